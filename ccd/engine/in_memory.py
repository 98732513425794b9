"""Stores a corpus that is in memory, so that later builds and other processes can read it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pandas
import pyarrow  # type: ignore[import-untyped, unused-ignore]
from PIL import Image, ImageOps

from ccd.core.errors import InputError
from ccd.core.settings import Settings
from ccd.corpus.reader import open_corpus
from ccd.engine.new_workspace import require_free
from ccd.engine.settings_file import parse_settings


@contextmanager
def stored(table: object, root: Path, source: dict[str, Any]) -> Iterator[None]:
    """Points `source`, a `[corpus]` table, at the copy, which goes again if what follows fails."""
    if (folder := require_free(root) / "corpus").exists():
        raise InputError(f"The corpus would replace {folder}. Choose another workspace.")
    try:
        _save(table, folder)
        source["path"] = str(folder)
        source.setdefault("images", _folder_of_named_files(source))
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _save(table: object, folder: Path) -> None:
    if isinstance(table, pandas.DataFrame):
        named = table.reset_index() if any(table.index.names) else table
        table = datasets.Dataset(pyarrow.table({str(n): _column(c) for n, c in named.items()}))
    if not isinstance(table, datasets.Dataset | datasets.DatasetDict):
        raise InputError(
            "A corpus is a path, a datasets.Dataset or a pandas.DataFrame; not "
            f"{type(table).__name__}. Load a dataset without `streaming`."
        )
    if not len(table):
        raise InputError("The corpus lists no images.")
    try:
        table.with_format(None).save_to_disk(str(folder))
    except OSError as error:
        raise InputError(f"The corpus cannot be stored in {folder}: {error}.") from error


def _folder_of_named_files(source: dict[str, Any]) -> str | None:
    """Paths in a table start from the current folder, as they do in the program that made it."""
    settings = parse_settings(Settings, {"corpus": source}, "The settings")
    entries = open_corpus(settings.corpus, Path.cwd()).entries()
    folders = {os.path.dirname(entry.name) for entry in entries if not entry.location}
    is_absolute = folders and all(map(os.path.isabs, folders))
    return os.path.commonpath(list(folders)) if is_absolute else "." if folders else None


def _column(cells: Any) -> Any:
    values = cells.map(_as_stored) if cells.dtype == object else cells
    try:
        return pyarrow.array(values, from_pandas=True)
    except pyarrow.ArrowException:
        # A column of mixed types is read as a spreadsheet's would be.
        return pyarrow.array(cells.map(str, na_action="ignore"), from_pandas=True)


def _as_stored(cell: object) -> object:
    if isinstance(cell, np.ndarray) and cell.ndim > 1:
        return datasets.Image().encode_example(cell)
    if not isinstance(cell, Image.Image):
        return os.fspath(cell) if isinstance(cell, os.PathLike) else cell
    file = Path(getattr(cell, "filename", ""))
    # Pillow has `tile` until it reads the pixels, which may then be changed.
    if file.is_file() and getattr(cell, "tile", None):
        return {"bytes": file.read_bytes(), "path": file.name}
    # The copy has no format, and so is stored without loss.
    copy = datasets.Image().encode_example(ImageOps.exif_transpose(cell))
    return {"bytes": copy["bytes"], "path": file.name or None}
