"""CLIP, SigLIP, BLIP, ALIGN, AltCLIP and their kin, through transformers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from ccd.core.errors import InputError
from ccd.evaluation.models.checkpoint import Checkpoint, LocalEmbedder
from ccd.evaluation.models.embedder import Batch
from ccd.evaluation.models.families import FAMILIES

_BLIP_RETRIEVAL = "BlipForImageTextRetrieval"


def _pooled(output: Any) -> Batch:
    return np.asarray(getattr(output, "pooler_output", output).float().cpu())


class DualEncoder(LocalEmbedder):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.base.config
        self._is_siglip = str(config.get("model_type")).startswith("siglip")
        self._is_blip = _BLIP_RETRIEVAL in (config.get("architectures") or ())
        if "text_config" not in config or not checkpoint.base.is_dual_encoder:
            raise self._unsupported()
        self._home = checkpoint if checkpoint.brings_code else checkpoint.processor_home

    def _unsupported(self) -> InputError:
        return InputError(
            f"{self.label} is neither a dual encoder nor a sentence-transformers model. If it is "
            f"a multimodal LLM, name its family, as in gme=MODEL; they are {', '.join(FAMILIES)}. "
            "Or wrap it as your own embedder, or give --embeddings."
        )

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import transformers

        # AutoModel would give BLIP's retrieval checkpoints a class that their weights do not fit.
        model_class = getattr(transformers, _BLIP_RETRIEVAL if self._is_blip else "AutoModel")
        model = self._load(model_class, "logit_", {}, dtype="float32")
        if not self._is_blip and not hasattr(model, "get_text_features"):
            raise self._unsupported()
        return model, self._home.load(transformers.AutoProcessor)

    def images(self, images: Sequence[Image.Image], instruction: str | None) -> Batch:
        model, processor = self._loaded
        inputs = processor.image_processor(list(images), return_tensors="pt").to(model.device)
        if self._is_blip:
            return _pooled(model.vision_proj(model.vision_model(**inputs).last_hidden_state[:, 0]))
        return _pooled(model.get_image_features(**inputs))

    def texts(self, texts: Sequence[str], instruction: str | None) -> tuple[Batch, list[bool]]:
        model, processor = self._loaded
        tokenizer = processor.tokenizer
        limit = _length_limit(tokenizer, model.config.text_config)
        # SigLIP was trained on lower-case text padded to its limit, and fails on other input.
        texts = [text.lower() if self._is_siglip else text for text in texts]
        cut = [len(tokens) > limit for tokens in tokenizer(texts, verbose=False)["input_ids"]]
        inputs = tokenizer(
            texts,
            padding="max_length" if self._is_siglip else "longest",
            max_length=limit,
            truncation=True,
            return_token_type_ids=False,
            return_tensors="pt",
        ).to(model.device)
        if self._is_blip:
            states = model.text_encoder(**inputs).last_hidden_state
            return _pooled(model.text_proj(states[:, 0])), cut
        return _pooled(model.get_text_features(**inputs)), cut


def _length_limit(tokenizer: Any, config: Any) -> int:
    positions = getattr(config, "max_position_embeddings", tokenizer.model_max_length)
    # AltCLIP's RoBERTa counts positions from just past its padding token.
    skipped = config.pad_token_id + 1 if config.model_type == "altclip_text_model" else 0
    return int(min(tokenizer.model_max_length, positions - skipped))


class ImageEncoder(LocalEmbedder):
    """A model with no text side, such as DINOv2."""

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoImageProcessor, AutoModel

        model = self._load(AutoModel, "logit_", {}, dtype="float32")
        return model, self._checkpoint.load(AutoImageProcessor)

    def images(self, images: Sequence[Image.Image], instruction: str | None) -> Batch:
        model, processor = self._loaded
        return _pooled(model(**processor(list(images), return_tensors="pt").to(model.device)))
