"""The user's own embedder, as a Python object or named as `module:attribute`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ccd.core.errors import InputError
from ccd.core.hashing import digest
from ccd.evaluation.models.embedder import Batch, Embedder
from ccd.evaluation.ranking import unit

_METHODS = ("embed_images", "embed_texts")


class EmbeddingModel(Protocol):
    """A row for each input, all of one length. docs/extending.md has its optional members."""

    def embed_images(self, images: list[Image.Image], /) -> ArrayLike: ...

    def embed_texts(self, texts: list[str], /) -> ArrayLike: ...


class OwnModel(Embedder):
    """A class is made on first use, so that only one model is in memory at a time."""

    reports_cuts = False

    def __init__(self, given: Any, name: str | None = None) -> None:
        kind = given if isinstance(given, type) else type(given)
        stated = getattr(given, "name", None)
        self.label = stated if stated and isinstance(stated, str) else name or kind.__name__
        if lacking := [each for each in _METHODS if not callable(getattr(given, each, None))]:
            raise InputError(f"{self.label} is not a model: it has no {' and no '.join(lacking)}.")
        self.takes_instructions = getattr(given, "takes_instructions", False) is True
        self._given = given
        self._width: int | None = None

    @cached_property
    def _loaded(self) -> Any:
        return self._given() if isinstance(self._given, type) else self._given

    @cached_property
    def batch_size(self) -> int:  # type: ignore[override]
        size = getattr(self._loaded, "batch_size", Embedder.batch_size)
        if not isinstance(size, int) or size < 1:
            raise InputError(f"{self.label}: batch_size must be a whole number of at least 1.")
        return size

    @cached_property
    def identity(self) -> str:  # type: ignore[override]
        # One name can stand for many weights, as in training; what they answer tells them apart.
        image = self.images([Image.radial_gradient("L").convert("RGB")], None)
        text, _ = self.texts(["A photo of a dog."], None)
        answers = unit(np.concatenate([image, text])).tobytes().hex()
        return digest("own", self.label, str(getattr(self._loaded, "version", "")), answers)

    def images(self, images: Sequence[Image.Image], instruction: str | None) -> Batch:
        return self._rows("embed_images", list(images), instruction)

    def texts(self, texts: Sequence[str], instruction: str | None) -> tuple[Batch, list[bool]]:
        return self._rows("embed_texts", list(texts), instruction), [False] * len(texts)

    def _rows(self, method: str, inputs: list[Any], instruction: str | None) -> Batch:
        options = {"instruction": instruction} if self.takes_instructions else {}
        count, answer = len(inputs), getattr(self._loaded, method)(inputs, **options)
        try:
            rows = np.asarray(answer, np.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{self.label}: {method} must return an array: {error}") from error
        if rows.ndim != 2 or len(rows) != count or not rows.size:
            raise InputError(
                f"{self.label}: {method} gave the shape {rows.shape} for {count} inputs. "
                "It must return one row for each."
            )
        self._width = self._width or rows.shape[1]
        if rows.shape[1] != self._width:
            raise InputError(
                f"{self.label}: {method} gave rows of {rows.shape[1]} numbers, after rows of "
                f"{self._width}. Images and texts need the same length."
            )
        return rows
