"""How each attempt at an edit is made: a quick draft or the paper's steps, its size and padding."""

import math
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

import numpy as np
from PIL import Image

from ccd.backends.deps import BackendDeps
from ccd.backends.protocols import GenerativeEditor, Identity
from ccd.core.backend_settings import EditSettings, Shape
from ccd.core.hashing import seed_from
from ccd.core.records import EditRequest, Strategy
from ccd.core.usage import current_salt
from ccd.images.codec import resized

# Guidance is silently off without a negative prompt, and the authors use this one.
NEGATIVE_PROMPT = " "
PAPER = (28, 4.0)
_LIGHTNING = "lightx2v/Qwen-Image-Lightning"
_PUBLISHED_LIGHTNING = {
    "Qwen/Qwen-Image-Edit": f"{_LIGHTNING}/Qwen-Image-Edit-Lightning-4steps-V1.0-bf16.safetensors",
    "Qwen/Qwen-Image-Edit-2509": (
        f"{_LIGHTNING}/Qwen-Image-Edit-2509/"
        "Qwen-Image-Edit-2509-Lightning-4steps-V1.0-bf16.safetensors"
    ),
}
_NO_DRAFT = "; there is no Lightning draft, so each attempt is a full one"
_LONG_TO_SHORT = {"none": float("inf"), "5:4": 1.25, "square": 1.0}
# Editors round each side to a multiple of 32 or 64.
_ROUNDING = 0.04


@dataclass(frozen=True)
class EditParams:
    steps: int
    guidance: float
    seed: int
    # The weights that make it a draft.
    draft: str | None = None

    def describe(self, model: str) -> str:
        kind = ", Lightning" if self.draft else ""
        return f"{model}, {self.steps} steps, guidance {self.guidance:g}{kind}"


class ScheduledEditor(GenerativeEditor):
    def __init__(self, settings: EditSettings, deps: BackendDeps, *, on_server: bool) -> None:
        self._settings, self._deps = settings, deps
        self._lightning: str | None = None
        if settings.preset == "ladder" and settings.lightning != "none":
            # A server loads weights only from its own disk, so it has a draft only if told where.
            name = settings.model.partition("@")[0]
            published = None if on_server else _PUBLISHED_LIGHTNING.get(name)
            self._lightning = published if settings.lightning == "auto" else settings.lightning
        self._quickest = EditParams(steps=2, guidance=1.0, seed=0, draft=self._lightning)
        self._draft_note = "" if self._lightning else _NO_DRAFT

    def attempts(self, strategy: Strategy) -> int:
        return 1 if self._settings.preset == "paper" else super().attempts(strategy)

    def _params(self, request: EditRequest, own: tuple[int, float] = PAPER) -> EditParams:
        """`own` has the steps and guidance that the model is meant for."""
        settings = self._settings
        if settings.preset == "paper":
            return EditParams(*own, seed=current_salt())
        seed = seed_from(request.anchor_id, request.strategy, request.attempt, current_salt())
        if self._lightning and request.attempt == 1:
            return EditParams(steps=4, guidance=1.0, seed=seed, draft=self._lightning)
        return EditParams(settings.steps or own[0], settings.guidance or own[1], seed)

    def _identity(self, name: str, model: str) -> Identity:
        affecting = {"preset", "steps", "guidance", "dtype", "pad_to", "extra", "omit"}
        settings = self._settings.model_dump(include=affecting)
        settings["lightning"] = self._lightning and PurePosixPath(self._lightning).name
        return Identity(name=name, table="edit", models={"editor": model}, settings=settings)


def working_size(width: int, height: int) -> tuple[int, int]:
    """The size at which the model sees its input. Asking for another makes edits shift and zoom."""
    across = math.sqrt(1024 * 1024 * width / height)
    return max(32, round(across / 32) * 32), max(32, round(across * height / width / 32) * 32)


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
        self.image = Image.fromarray(np.pad(np.asarray(photo), margins, "edge"))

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
