"""Models packaged for sentence-transformers."""

from collections.abc import Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image

from ccd.core.errors import InputError
from ccd.core.hashing import digest
from ccd.evaluation.models.checkpoint import Checkpoint, LocalEmbedder
from ccd.evaluation.models.embedder import Batch, Mixed


class SentenceModel(LocalEmbedder):
    batch_size = 8

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.config
        has_parts = any(key.endswith("_config") for key in config.keys() - {"quantization_config"})
        if config and not (has_parts or checkpoint.brings_code or checkpoint.is_dual_encoder):
            raise InputError(f"{self.label} cannot embed both images and text.")
        # A dual encoder would read one as the start of the caption.
        self.takes_instructions = not checkpoint.is_dual_encoder
        self._is_siglip = str(config.get("model_type")).startswith("siglip")
        self.identity = digest(self.identity, self._is_siglip)
        if config and not checkpoint.brings_code:
            _ = checkpoint.processor_home

    @cached_property
    def _loaded(self) -> Any:
        from sentence_transformers import SentenceTransformer

        device = self._device()
        precision = {"dtype": self._precision(device)}
        loader = SimpleNamespace(from_pretrained=SentenceTransformer)
        model = self._checkpoint.load(loader, device=str(device), model_kwargs=precision)
        if self._is_siglip:
            limit = model[0].model.config.text_config.max_position_embeddings
            model[0].processing_kwargs["text"] = {"padding": "max_length", "max_length": limit}
        return model

    def images(self, images: Sequence[Image.Image], instruction: str | None) -> Batch:
        return self._encode(images, instruction, "images")

    def texts(self, texts: Sequence[str], instruction: str | None) -> tuple[Batch, list[bool]]:
        # SigLIP was trained on lower-case text padded to its limit, and fails on other input.
        texts = [text.lower() if self._is_siglip else text for text in texts]
        vectors = self._encode(texts, instruction, "text")
        return vectors, [self._is_cut(text, instruction) for text in texts]

    @cached_property
    def takes_mixed_input(self) -> bool:  # type: ignore[override]
        return self.takes_instructions and all(map(self._loaded.supports, ("message", "image")))

    def mixed(self, inputs: Sequence[Mixed], instruction: str | None) -> Batch:
        def as_content(part: str | Image.Image) -> dict[str, object]:
            kind = "text" if isinstance(part, str) else "image"
            return {"type": kind, kind: part}

        chats = [[{"role": "user", "content": list(map(as_content, parts))}] for parts in inputs]
        return self._encode(chats, instruction, "text with images")

    def _encode(self, inputs: Sequence[Any], instruction: str | None, kind: str) -> Batch:
        model = self._loaded
        try:
            found = model.encode(list(inputs), prompt=instruction, show_progress_bar=False)
        except ValueError as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{self.label} cannot embed {kind}: {cause}") from error
        return np.asarray(found)

    def _is_cut(self, text: str, instruction: str | None) -> bool:
        """A text is at the limit if more words change no token, whatever template surrounds it."""
        model = self._loaded
        prompt = instruction or model.prompts.get(model.default_prompt_name)

        def tokens(text: str) -> list[object]:
            inputs = model.preprocess([text], prompt=prompt).values()
            return [value.tolist() for value in inputs if hasattr(value, "tolist")]

        return tokens(f"{text} and more") == tokens(text)
