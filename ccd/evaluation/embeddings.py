"""One model's vectors for a dataset, and the npz file that can hold them."""

import json
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from ccd.core.errors import InputError
from ccd.core.progress import Progress
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.ranking import Space, Vectors, unit

Direction = Literal["i2t", "t2i"]
DIRECTIONS: tuple[Direction, ...] = ("i2t", "t2i")
# For each array, how many rows it needs and what each stands for.
_Rows = dict[str, tuple[int, str]]
INPUTS = "inputs.json"
_MIXED_UP = (
    "Its rows may be in another order than ccd's, which lists the captions image by image. "
    "`--write-inputs DIR` writes out what to embed, in the right order."
)


@dataclass(frozen=True)
class Embeddings:
    # Both directions share one space, unless the model embeds a query with an instruction.
    spaces: dict[Direction, Space]
    # None where that is not known.
    truncated_captions: int | None = None
    instructions: dict[str, str] = field(default_factory=dict)
    # What to suspect if they are near chance.
    likely_fault: str = "Check its weights, its tokenizer and the prompt that it was trained on."

    @property
    def invalid(self) -> int:
        """How many images and captions have a vector with no direction."""
        i2t, t2i = self.spaces["i2t"], self.spaces["t2i"]
        sides = ((i2t.images, t2i.images), (i2t.texts, t2i.texts))
        return sum(int(np.isnan(one[:, 0] + other[:, 0]).sum()) for one, other in sides)


def read_npz(path: Path, dataset: Dataset) -> Embeddings:
    images, captions = (len(dataset.items), "image"), (len(dataset.owners), "caption")
    optional = {"image_query": images, "text_query": captions}
    arrays = read_arrays(path, dataset.name, {"image": images, "text": captions}, optional)
    plain = Space(arrays["image"], arrays["text"], dataset.owners)
    i2t = replace(plain, images=arrays["image_query"]) if "image_query" in arrays else plain
    t2i = replace(plain, texts=arrays["text_query"]) if "text_query" in arrays else plain
    return Embeddings({"i2t": i2t, "t2i": t2i}, likely_fault=_MIXED_UP)


def write_inputs(dataset: Dataset, folder: Path, progress: Progress) -> None:
    """An image whose file ccd cannot find is null in the list, and goes by its name alone."""
    images: list[str | None] = [None] * len(dataset.items)
    (folder / "images").mkdir(exist_ok=True)
    progress.start("Writing images", len(images))
    for row, item in enumerate(progress.counted(dataset.items)):
        with suppress(InputError):
            data = dataset.image_bytes(row)
            suffix = re.search(r"\.\w{3,4}$", item.name)
            images[row] = file = f"images/{row:07}{suffix[0] if suffix else '.jpg'}"
            (folder / file).write_bytes(data)
    names = [item.name for item in dataset.items]
    listed = {"images": images, "names": names, "texts": dataset.captions}
    (folder / INPUTS).write_text(json.dumps(listed, indent=1) + "\n")


def read_arrays(path: Path, dataset: str, needed: _Rows, optional: _Rows) -> dict[str, Vectors]:
    try:
        with path.open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            if any(name.endswith("data.pkl") for name in archive.files):
                raise InputError(
                    f"{path} is PyTorch's file, a pickle, which ccd does not open. Write an npz "
                    "with numpy.savez(file, image=image.numpy(), text=text.numpy())."
                )
            if not needed.keys() <= set(archive.files):
                held, names = ", ".join(archive.files) or "nothing", " and ".join(needed)
                raise InputError(f"{path} must hold the arrays {names}; it holds {held}.")
            arrays = {
                name: _vectors(np.asarray(archive[name]), f"{path}: {name}", dataset, *rows)
                for name, rows in (needed | optional).items()
                if name in archive
            }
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
    return arrays


def _vectors(array: NDArray[Any], place: str, dataset: str, rows: int, what: str) -> Vectors:
    if array.ndim != 2 or len(array) != rows or not array.shape[1]:
        raise InputError(
            f"{place} has the shape {array.shape}, but {dataset} has {rows} {what}s. "
            f"It needs one row for each {what}, in the dataset's order."
        )
    if array.dtype.kind not in "fiu":
        raise InputError(f"{place} holds {array.dtype}. Save it as float32.")
    # In place, which halves the memory needed.
    return unit(array, array if array.dtype == np.float32 else None)
