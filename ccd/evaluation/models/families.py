"""Multimodal LLM embedders: the prompt that each family was trained on, and running with it."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ccd.core.errors import InputError
from ccd.core.hashing import digest
from ccd.evaluation.models.checkpoint import Checkpoint, LocalEmbedder
from ccd.evaluation.models.embedder import Batch, Mixed

PLAIN = "plain"
_HELPFUL = "You are a helpful assistant."
_QWEN_IMAGE = "<|image_pad|>"
# Where the layers that an adapter for transformers 4 names are now.
_MOVED = {
    r"^(model\.|language_model\.model\.)?layers\.": "model.language_model.layers.",
    r"^(visual|vision_tower|multi_modal_projector)\.": r"model.\1.",
}


class Turns(NamedTuple):
    system: str | None
    user: Mixed


@dataclass(frozen=True)
class Family:
    """The vector is the last hidden state of the prompt's last token."""

    name: str
    # Finds it in a model's name.
    pattern: str
    turns: Callable[[Mixed, str | None], Turns]
    # What follows the opening of the assistant's turn. None for a prompt that has no turns.
    reply: str | None = ""
    # The fewest and the most pixels of an image.
    pixels: tuple[int, int] | None = None
    prepare: Callable[[Image.Image], Image.Image] = lambda image: image
    # Its own code numbers an image's patches as it does words, not by row and column.
    has_flat_positions: bool = False
    # A fixed prompt has no place for one, nor for text and images together.
    takes_instructions: bool = True
    # What a server needs, if the model's own chat template is not its prompt.
    template: str = ""


def _led_by(instruction: str | None, gap: str, parts: Mixed) -> Mixed:
    """The instruction stands before a text, and after an image."""
    if not instruction:
        return parts
    if isinstance(first := parts[0], str):
        return [instruction + gap + first, *parts[1:]]
    return [*parts, instruction]


def _plain(parts: Mixed, instruction: str | None) -> Turns:
    if len(parts) > 1 and instruction:
        return Turns(None, [*parts, instruction])
    return Turns(None, _led_by(instruction, " ", parts))


def _vlm2vec(parts: Mixed, instruction: str | None) -> Turns:
    """Words follow every image, as in its training. Else a patch would be the last token."""
    if not any(isinstance(part, str) for part in parts):
        instruction = instruction or "Represent the given image."
    return _plain(parts, instruction)


def _qwen3(parts: Mixed, instruction: str | None) -> Turns:
    system = (instruction or "").strip() or "Represent the user's input."
    return Turns(system + "." * (not unicodedata.category(system[-1]).startswith("P")), parts)


def _unime(parts: Mixed, instruction: str | None) -> Turns:
    if isinstance(parts[0], Image.Image):
        return Turns(None, [*parts, "Summary above image in one word:\n"])
    return Turns(None, [f"{parts[0]}\nSummary above sentence in one word:\n"])


def _unime_v2(parts: Mixed, instruction: str | None) -> Turns:
    if not any(isinstance(part, str) for part in parts):
        instruction = instruction or "Find an image caption describing the given image."
    return Turns(None, _led_by(instruction and instruction.strip(), "\n", parts))


def _on_patch_grid(image: Image.Image) -> Image.Image:
    width, height = (28 * max(1, round(side / 28)) for side in image.size)
    return image.resize((width, height))


_OPS = Family(
    "ops-mm",
    r"ops-?mm",
    lambda parts, instruction: Turns(instruction or _HELPFUL, parts),
    reply="<|endoftext|>",
    pixels=(256 * 28 * 28, 1280 * 28 * 28),
)
_GME = replace(
    _OPS, name="gme", pattern=r"\bgme\b", prepare=_on_patch_grid, has_flat_positions=True
)
FAMILIES = {
    family.name: family
    for family in (
        Family("qwen3-vl-embedding", r"qwen3-?vl-embed", _qwen3, pixels=(4 * 32**2, 1800 * 32**2)),
        _GME,
        _OPS,
        replace(
            _GME,
            name="rzenembed",
            pattern=r"rzen-?embed",
            turns=lambda parts, instruction: Turns(_HELPFUL, _led_by(instruction, "", parts)),
        ),
        Family(
            "vlm2vec",
            r"vlm2vec-(v2|qwen2)",
            _vlm2vec,
            reply=None,
            pixels=(4 * 28 * 28, 1280 * 28 * 28),
            # Its prompt has no <|vision_start|>, by which alone its code would find an image.
            has_flat_positions=True,
            template="vLLM's --chat-template examples/pooling/embed/template/vlm2vec_qwen2vl.jinja",
        ),
        Family("unime", r"unime-llava-onevision", _unime, takes_instructions=False),
        Family("unime-v2", r"unime-v2-llava", _unime_v2, prepare=lambda i: i.resize((1344, 1344))),
        Family(PLAIN, r"^$", _plain, reply=None),
    )
}


def family_of(*names: str) -> Family | None:
    for name in names:
        spelled = re.sub(r"[_ ]", "-", name.lower())
        for family in FAMILIES.values():
            if name and re.search(family.pattern, spelled):
                return family
    return None


def named_family(spec: str) -> tuple[Family | None, str]:
    """Splits FAMILY=MODEL. A folder's name may have an equals sign too."""
    found = re.fullmatch(r"([\w-]+)=(.+)", spec)
    if not found or Path(spec).exists():
        return None, spec
    if found[1].lower() not in FAMILIES:
        raise InputError(f"--model: '{found[1]}' is not a family. They are: {', '.join(FAMILIES)}.")
    return FAMILIES[found[1].lower()], found[2]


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
