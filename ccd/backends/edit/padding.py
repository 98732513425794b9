"""Pads a photo to a shape that the editor takes, or redraws less often, and crops the edit back."""

from typing import Self

import numpy as np
from PIL import Image

from ccd.core.backend_settings import Shape
from ccd.images.codec import resized

_LONG_TO_SHORT = {"none": float("inf"), "5:4": 1.25, "square": 1.0}
# Editors round each side to a multiple of 32 or 64.
_ROUNDING = 0.04


class Padded:
    """One side grows at both ends, until the width is `ratio` times the height."""

    def __init__(self, photo: Image.Image, ratio: float, name: str) -> None:
        across = max(0, round(photo.height * ratio) - photo.width)
        down = 0 if across else max(0, round(photo.width / ratio) - photo.height)
        left, top = across // 2, down // 2
        self._box = (left, top, left + photo.width, top + photo.height)
        self.note = f", padded to {name}" if across or down else ""
        # A mirrored margin would show the subject twice.
        margins = ((top, down - top), (left, across - left), (0, 0))
        self.image = (
            Image.fromarray(np.pad(np.asarray(photo), margins, "edge")) if self.note else photo
        )

    @classmethod
    def to_shape(cls, photo: Image.Image, shape: Shape) -> Self:
        """A photo that is squarer than `shape` is left as it is."""
        most = _LONG_TO_SHORT[shape]
        return cls(photo, min(most, max(1 / most, photo.width / photo.height)), shape)

    def fits(self, edited: Image.Image) -> bool:
        stretch = edited.width * self.image.height / (edited.height * self.image.width)
        return abs(stretch - 1) <= _ROUNDING

    def crop_back(self, edited: Image.Image) -> Image.Image:
        return resized(edited, self.image.size).crop(self._box)
