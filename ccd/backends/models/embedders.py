"""SigLIP 2 for what an image shows, DINOv2 for what it looks like. Vectors have unit length."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from ccd.backends.models.loading import LocalModel
from ccd.core.records import Picture
from ccd.images.compare import Floats


def _unit(output: Any) -> Floats:
    vector = np.asarray(output.pooler_output[0], np.float32)
    return np.asarray(vector / np.linalg.norm(vector), np.float32)


class ImageEmbedder(LocalModel):
    def image(self, picture: Picture) -> Floats:
        return self.image_by_hash(picture.blob, lambda: self._pictures.open(picture))

    def image_by_hash(self, sha256: str, load: Callable[[], Image.Image]) -> Floats:
        return self._seen.get(("embed", self.source.identity, sha256), lambda: self._embed(load()))

    def _embed(self, image: Image.Image) -> Floats:
        model, processor = self._loaded
        return _unit(model(**processor(images=image, return_tensors="pt")))

    def likeness(self, first: Picture, second: Picture) -> float:
        return float(self.image(first) @ self.image(second))


class TextMatcher(ImageEmbedder):
    processor_class = "AutoProcessor"

    def _embed(self, image: Image.Image) -> Floats:
        model, processor = self._loaded
        return _unit(model.get_image_features(**processor(images=image, return_tensors="pt")))

    def text(self, text: str) -> Floats:
        def embed() -> Floats:
            model, processor = self._loaded
            # SigLIP was trained on lower-case text padded to 64 tokens, and fails on other input.
            inputs = processor(
                text=[text.lower()],
                padding="max_length",
                max_length=64,
                truncation=True,
                return_tensors="pt",
            )
            return _unit(model.get_text_features(**inputs))

        return self._seen.get(("embed text", self.source.identity, text), embed)

    def match(self, picture: Picture, text: str) -> float:
        return float(self.image(picture) @ self.text(text))
