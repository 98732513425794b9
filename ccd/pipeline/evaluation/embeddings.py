"""One model's vectors for a dataset, and the npz file that can hold them."""

import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from ccd.pipeline.errors import InputError
from ccd.pipeline.evaluation.dataset import Dataset
from ccd.pipeline.evaluation.ranking import Space, Vectors, unit

Direction = Literal["i2t", "t2i"]
DIRECTIONS: tuple[Direction, ...] = ("i2t", "t2i")
_ARRAYS = ("image", "text", "image_query", "text_query")


@dataclass(frozen=True)
class Embeddings:
    # Both directions share one space, unless the model embeds a query with an instruction.
    spaces: dict[Direction, Space]
    # None where that is not known.
    truncated_captions: int | None = None
    instructions: dict[Direction, str] = field(default_factory=dict)

    @property
    def invalid(self) -> int:
        """How many images and captions have a vector with no direction."""
        i2t, t2i = self.spaces["i2t"], self.spaces["t2i"]
        sides = ((i2t.images, t2i.images), (i2t.texts, t2i.texts))
        return sum(int(np.isnan(one[:, 0] + other[:, 0]).sum()) for one, other in sides)


def spaces_of(
    dataset: Dataset,
    image: Vectors,
    text: Vectors,
    image_query: Vectors | None = None,
    text_query: Vectors | None = None,
) -> dict[Direction, Space]:
    plain = Space(image, text, dataset.owners)
    return {
        "i2t": plain if image_query is None else Space(image_query, text, dataset.owners),
        "t2i": plain if text_query is None else Space(image, text_query, dataset.owners),
    }


def read_npz(path: Path, dataset: Dataset) -> Embeddings:
    try:
        with path.open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            if not {"image", "text"} <= set(archive.files):
                held = ", ".join(archive.files) or "nothing"
                raise InputError(f"{path} must hold the arrays image and text; it holds {held}.")
            arrays = {n: _vectors(archive, n, path, dataset) for n in _ARRAYS if n in archive}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not an npz file of numbers: {error}. "
            "Write it with numpy.savez(file, image=..., text=...)."
        ) from error
    widths = {name: array.shape[1] for name, array in arrays.items()}
    if len(set(widths.values())) > 1:
        listed = ", ".join(f"{name} has {width}" for name, width in widths.items())
        raise InputError(f"{path}: all arrays need the same number of columns, but {listed}.")
    return Embeddings(spaces_of(dataset, **arrays))


def _vectors(archive: NpzFile, name: str, path: Path, dataset: Dataset) -> Vectors:
    array = np.asarray(archive[name])
    is_image = name.startswith("image")
    rows, what = (len(dataset.items), "image") if is_image else (len(dataset.owners), "caption")
    if array.ndim != 2 or len(array) != rows or not array.shape[1]:
        raise InputError(
            f"{path}: {name} has the shape {array.shape}, but {dataset.name} has {rows} {what}s. "
            f"It needs one row for each {what}, in the dataset's order."
        )
    if array.dtype.kind not in "fiu":
        raise InputError(f"{path}: {name} holds {array.dtype}. Save it as float32.")
    return unit(array)
