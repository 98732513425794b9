"""Corpora with a row for each image or each caption: JSONL, and an image folder's metadata."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ccd.pipeline.corpus.entries import Entry
from ccd.pipeline.errors import InputError
from ccd.pipeline.licences import read_licence
from ccd.pipeline.text_files import read_text

NumberedRows = Iterable[tuple[int, object]]

_IMAGE = ("file_name", "image", "filename", "image_path", "path", "file")
_CAPTIONS = ("captions", "caption", "text", "texts", "sentences")


def jsonl_rows(path: Path) -> Iterator[tuple[int, object]]:
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}, line {number}, is not valid JSON: {error}.") from error


def csv_rows(path: Path) -> Iterator[tuple[int, object]]:
    reader = csv.DictReader(io.StringIO(read_text(path)))
    for row in reader:
        if None in row:
            raise InputError(
                f"{path}, line {reader.line_num}, has more cells than the header. "
                "Put quotes around a caption that holds a comma."
            )
        yield reader.line_num, row


def read_rows(rows: NumberedRows, path: Path) -> list[Entry]:
    """Rows that name the same image add their captions together."""
    entries: dict[str, Entry] = {}
    for number, row in rows:
        entry = _read_row(row, f"{path}, line {number},")
        if entry.name in entries:
            entries[entry.name].captions += entry.captions
        else:
            entries[entry.name] = entry
    return list(entries.values())


def _read_row(row: object, place: str) -> Entry:
    if not isinstance(row, dict):
        raise InputError(f"{place} is not an object with an image and its captions.")
    cells = {str(key).strip().lower(): value for key, value in row.items()}

    def text(*keys: str) -> str | None:
        value = next((cells[key] for key in keys if cells.get(key) is not None), "")
        return str(value).strip() or None

    name = text(*_IMAGE)
    if name is None:
        raise InputError(f"{place} names no image. Use one of the keys {', '.join(_IMAGE)}.")
    stated: Any = next((cells[key] for key in _CAPTIONS if cells.get(key) is not None), [])
    captions = stated if isinstance(stated, list) else [stated]
    if not all(isinstance(caption, str) for caption in captions):
        raise InputError(f"{place} has a caption that is not text.")
    return Entry(
        name=name,
        captions=[caption.strip() for caption in captions if caption.strip()],
        split=text("split"),
        licence=read_licence(text("licence", "license")),
        creator=text("creator", "author"),
        title=text("title"),
        source_url=text("source_url"),
    )
