"""What pretrained models share: a name for cache keys, loading on first need, and windows."""

import ctypes
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ccd.backends.models.weights import Weights
from ccd.core.errors import Unavailable
from ccd.core.hashing import digest, sha256
from ccd.core.records import Box, Picture
from ccd.images.compare import Floats
from ccd.store.model_cache import ModelCache
from ccd.store.pictures import Pictures

_SAMPLE_BYTES = 2**20
_M_MMAP_THRESHOLD = -3

# A window shows a model one part of a picture, so that it sees that part in more detail.
WHOLE: Box = (0, 0, 1, 1)


class ModelSource:
    """A local folder, or a Hugging Face name with an optional `@revision`."""

    def __init__(self, spec: str, root: Path | None = None) -> None:
        folder = (root or Path()) / os.path.expanduser(spec)
        self.revision: str | None = None
        if folder.is_dir():
            self.location, self.label = str(folder), folder.resolve().name
            self.identity = _folder_identity(folder)
        else:
            self.location, _, revision = spec.partition("@")
            self.label, self.identity, self.revision = self.location, spec, revision or None
        self.weights = Weights(self.location, self.revision)

    def load(self, loader: Any, **options: Any) -> Any:
        """Call `loader.from_pretrained`, asking the network only for what is not on disk."""
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        options["revision"] = self.revision
        try:
            return loader.from_pretrained(self.location, local_files_only=True, **options)
        except (OSError, ValueError, TypeError, AttributeError):
            # A half-downloaded model fails in many ways; the next call completes it.
            pass
        try:
            return loader.from_pretrained(self.location, **options)
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise Unavailable(
                f"Cannot load the model {self.label}: {cause} Check its name and that "
                "huggingface.co can be reached, or give a folder that holds it. `ccd fetch` "
                "prepares a machine that has no internet."
            ) from error


def _folder_identity(folder: Path) -> str:
    """Tell checkpoints apart, wherever they lie, without reading gigabytes."""
    parts = []
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if path.is_file() and not any(part.startswith(".") for part in relative.parts):
            size = path.stat().st_size
            with path.open("rb") as file:
                head = file.read(_SAMPLE_BYTES)
                file.seek(max(0, size - _SAMPLE_BYTES))
                parts.append((relative.as_posix(), size, sha256(head + file.read())))
    return f"folder@{digest(parts)[:16]}"


def _return_large_blocks_at_once() -> None:
    """glibc otherwise keeps freed tensors of up to 32 MiB, which adds a gigabyte to the peak."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)


class LocalModel:
    # By their names in transformers, which is imported only when a model is loaded.
    model_class = "AutoModel"
    processor_class = "AutoImageProcessor"

    def __init__(self, source: ModelSource, pictures: Pictures, seen: ModelCache) -> None:
        self.source = source
        self._pictures = pictures
        self._seen = seen

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import transformers

        _return_large_blocks_at_once()
        model = self._load_model(getattr(transformers, self.model_class))
        return model, self.source.load(getattr(transformers, self.processor_class))

    def _load_model(self, loader: Any, **options: Any) -> Any:
        import torch

        # Half precision is several times slower on most CPUs.
        return self.source.load(loader, dtype=torch.float32, **options).eval().requires_grad_(False)

    def _part(self, picture: Picture, window: Box) -> Image.Image:
        return self._pictures.open(picture).crop(_in_pixels(window, picture))


def _in_pixels(window: Box, picture: Picture) -> tuple[int, int, int, int]:
    left, top, right, bottom = np.multiply(window, (picture.width, picture.height) * 2).tolist()
    return int(left), int(top), int(np.ceil(right)), int(np.ceil(bottom))


def in_place(plane: Floats, window: Box, picture: Picture) -> Floats:
    """A model's map of a window, laid on the whole picture."""
    left, top, right, bottom = _in_pixels(window, picture)
    whole = np.zeros((picture.height, picture.width), np.float32)
    whole[top:bottom, left:right] = cv2.resize(plane, (right - left, bottom - top))
    return whole
