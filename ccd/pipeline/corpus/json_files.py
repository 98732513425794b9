"""JSON and JSONL, in the shapes that caption files come in."""

import gc
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from ccd.pipeline.corpus.cells import looks_like_image, text_of
from ccd.pipeline.corpus.coco import is_coco, read_coco
from ccd.pipeline.corpus.columns import IMAGE_NAMES, caption_family, plain_name
from ccd.pipeline.corpus.listing import Listing, Reading
from ccd.pipeline.corpus.rows import read_records
from ccd.pipeline.corpus.splits import split_in_name
from ccd.pipeline.errors import InputError
from ccd.pipeline.text_files import read_lines, read_text

# Text that was copied from a page or a chat.
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)


class _SeveralValues(InputError):
    """More follows the first JSON value, as in JSONL."""


def parse_json(text: str, origin: object, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        kind = _SeveralValues if error.msg == "Extra data" else InputError
        raise kind(
            f"{origin}, line {first_line + error.lineno - 1}, is not valid JSON: {error.msg} at "
            f"column {error.colno}. JSON allows no comments and no comma after the last item."
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(
            f"{origin}, from line {first_line}, is nested too deeply or holds a vast number. "
            "Keep only the images and their captions."
        ) from error


def read_jsonl(path: Path, reading: Reading) -> Listing:
    """People give either extension to either format, so the content decides."""
    start = [line.strip() for _, line in islice(_lines(path, reading), 2)]
    if len(start) < 2 or start[0].startswith("[") or start[0] == "{":
        return read_json(path, reading)
    return _read_lines(path, reading)


def read_json(path: Path, reading: Reading) -> Listing:
    with _without_collection():
        try:
            return _read_document(parse_json(_text(path, reading), path), path, reading)
        except _SeveralValues:
            return _read_lines(path, reading)


def _text(path: Path, reading: Reading) -> str:
    text = read_text(path, reading.warn)
    if not text or text.isspace():
        raise InputError(f"{path} is empty.")
    return _FENCE.sub("", text) if _FENCE.match(text) else text


def _lines(path: Path, reading: Reading) -> Iterator[tuple[int, str]]:
    for number, line in read_lines(path, reading.warn):
        if line.strip() and not _FENCE.match(line):
            yield number, line


def json_items(path: Path, reading: Reading) -> Iterator[tuple[str, object]]:
    """The items of a list or the lines of JSONL, each with its place for messages."""
    try:
        document = parse_json(_text(path, reading), path)
    except _SeveralValues:
        for number, line in _lines(path, reading):
            yield f"{path}, line {number}", parse_json(line, path, number)
        return
    for number, item in enumerate(document if isinstance(document, list) else [document], 1):
        yield f"{path}, item {number}", item


def _read_lines(path: Path, reading: Reading) -> Listing:
    def records() -> Iterator[tuple[int, object]]:
        return ((number, parse_json(line, path, number)) for number, line in _lines(path, reading))

    return read_records("JSONL", records, f"{path}, line", reading)


@contextmanager
def _without_collection() -> Iterator[None]:
    """The collector would walk a million fresh objects again and again, and free none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_document(document: Any, path: Path, reading: Reading) -> Listing:
    if is_coco(document):
        return read_coco(document, path, reading)
    kind, records = _records_in(document, path, reading.source.image_column)
    listing = read_records(kind, lambda: enumerate(records, start=1), f"{path}, item", reading)
    # BLIP has one file for each split.
    if isinstance(listing.entries, list) and (split := split_in_name(path.stem)):
        for entry in listing.entries:
            entry.split = entry.split or split
    return listing


def _records_in(document: Any, path: Path, image_key: str | None) -> tuple[str, list[Any]]:
    match document:
        case list():
            return "JSON list", document
        case {"images": [{"sentences": _, "filename": _}, *_] as images}:
            return "Karpathy JSON", [_with_folder(image) for image in images]
        case {"columns": list(names), "data": [list(), *_] as rows}:
            return "JSON table", [dict(zip(names, row, strict=False)) for row in rows]
        case dict() if any(map(looks_like_image, document)):
            return "JSON by image name", [
                {**value, "file_name": name}
                if isinstance(value, dict)
                else {"file_name": name, "captions": value}
                for name, value in document.items()
            ]
        case dict() if _is_one_row(document, image_key):
            return "JSONL", [document]
        case dict() if records := _records_in_object(document, path):
            return "JSON", records
    raise InputError(
        f"{path} holds no list of images. ccd reads COCO's, Karpathy's and BLIP's JSON, and "
        'lists such as [{"image": "a.jpg", "captions": ["A dog."]}].'
    )


def _is_one_row(document: dict[str, Any], image_key: str | None) -> bool:
    keys = {plain_name(key) for key, value in document.items() if text_of(value)}
    lists = [key for key, value in document.items() if _is_list_of_objects(value)]
    if not all(caption_family(plain_name(key)) for key in lists):
        return False
    named = not keys.isdisjoint([*IMAGE_NAMES, plain_name(image_key)])
    return named or any(map(looks_like_image, document.values()))


def _records_in_object(document: dict[str, Any], path: Path) -> list[Any]:
    values = list(document.values())
    lists = {key: value for key, value in document.items() if _is_list_of_objects(value)}
    if lists and all(map(split_in_name, lists)):
        return [
            {"split": key, **row} if isinstance(row, dict) else row
            for key, rows in lists.items()
            for row in rows
        ]
    if len(lists) > 1:
        raise InputError(f"{path} holds several lists ({', '.join(lists)}). Save one by itself.")
    if lists:
        return list(*lists.values())
    if not all(isinstance(value, dict) for value in values):
        return []
    # pandas writes an object for each column by default, and one for each row on request.
    if all(key.isdecimal() for key in document):
        return values
    rows = dict.fromkeys(row for column in values for row in column)
    return [{name: column.get(row) for name, column in document.items()} for row in rows]


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _with_folder(image: Any) -> Any:
    """Karpathy's COCO file keeps each image's folder apart from its name."""
    if isinstance(image, dict) and image.get("filename") and (folder := image.pop("filepath", "")):
        image["filename"] = f"{folder}/{image['filename']}"
    return image
