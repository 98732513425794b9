"""Multimodal LLM embedders, run by transformers' own classes with their family's prompt."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ccd.core.errors import InputError
from ccd.core.hashing import digest
from ccd.evaluation.models.checkpoint import Checkpoint, LocalEmbedder
from ccd.evaluation.models.embedder import Batch, Mixed
from ccd.evaluation.models.families import Family, Turns

_QWEN_IMAGE = "<|image_pad|>"
# Where the layers that an adapter for transformers 4 names are now.
_MOVED = {
    r"^(model\.|language_model\.model\.)?layers\.": "model.language_model.layers.",
    r"^(visual|vision_tower|multi_modal_projector)\.": r"model.\1.",
}


class PromptedModel(LocalEmbedder):
    why_no_instructions = "has a fixed prompt"
    batch_size = 8

    def __init__(self, checkpoint: Checkpoint, family: Family) -> None:
        from transformers.models.auto import modeling_auto

        super().__init__(checkpoint)
        self._family = family
        kind = str(checkpoint.base.config.get("model_type"))
        is_known = kind in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
        if not is_known or ((family.pixels or family.reply is None) and "qwen" not in kind):
            raise InputError(
                f"{self.label} is a {kind} model, which ccd cannot run as {family.name}. Serve it "
                "with vLLM, wrap it as your own embedder, or give --embeddings."
            )
        self.identity = digest(self.identity, family.name, family.has_flat_positions)
        self._home = checkpoint.processor_home
        self.takes_instructions = self.takes_mixed_input = family.takes_instructions

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModelForImageTextToText, AutoProcessor

        # The code that these models bring was written for older transformers, and is never run.
        options: dict[str, Any] = {"trust_remote_code": False}
        processor = self._home.load(AutoProcessor, **options)
        if pixels := self._family.pixels:
            size = processor.image_processor.size
            size.shortest_edge, size.longest_edge = pixels
        processor.tokenizer.padding_side = "right"
        options["dtype"] = self._precision(self._device())
        return self._load(AutoModelForImageTextToText, "lm_head", _MOVED, **options), processor

    def mixed(self, inputs: Sequence[Mixed], instruction: str | None) -> Batch:
        import torch

        (model, processor), family = self._loaded, self._family
        literal = [[self._literal(p) if isinstance(p, str) else p for p in i] for i in inputs]
        prompts = [self._prompt(family.turns(parts, instruction)) for parts in literal]
        images = [[family.prepare(p) for p in parts if not isinstance(p, str)] for parts in inputs]
        batch = processor(
            text=prompts, images=images if any(images) else None, padding=True, return_tensors="pt"
        ).to(model.device, model.dtype)
        mask = batch["attention_mask"]
        if family.has_flat_positions:
            batch["position_ids"] = (mask.cumsum(1) - 1).expand(3, -1, -1)
        states = model.model(**batch, use_cache=False).last_hidden_state
        return np.asarray(states[torch.arange(len(mask)), mask.sum(1) - 1].float().cpu())

    def _literal(self, text: str) -> str:
        """A caption that spells a special token must not become one."""
        tokens = (t.content for t in self._loaded[1].tokenizer.added_tokens_decoder.values())
        special = "|".join(map(re.escape, tokens))
        return re.sub(special, lambda found: f"{found[0][0]} {found[0][1:]}", text)

    def _prompt(self, turns: Turns) -> str:
        family = self._family
        if family.reply is None:
            return " ".join(p if isinstance(p, str) else _QWEN_IMAGE for p in turns.user)
        if turns.system is None:
            content = [
                {"type": "text", "text": p} if isinstance(p, str) else {"type": "image"}
                for p in turns.user
            ]
            chat = [{"role": "user", "content": content}]
            return str(self._loaded[1].apply_chat_template(chat, add_generation_prompt=True))
        image = f"<|vision_start|>{_QWEN_IMAGE}<|vision_end|>"
        user = "".join(part if isinstance(part, str) else image for part in turns.user)
        return (
            f"<|im_start|>system\n{turns.system}<|im_end|>\n<|im_start|>user\n{user}<|im_end|>\n"
            f"<|im_start|>assistant\n{family.reply}"
        )
