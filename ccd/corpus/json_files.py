"""JSON and JSONL in the shapes that caption files come in, and the licences in COCO's."""

import gc
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ccd.core.errors import InputError
from ccd.core.licences import read_licence
from ccd.core.records import UNKNOWN_LICENCE
from ccd.core.text_files import JSON_LINES, Warn, plain_suffix, read_json_values
from ccd.corpus.cells import (
    caption_of,
    flagging,
    images_in,
    looks_like_image,
    split_in_name,
    text_of,
    without_secrets,
)
from ccd.corpus.columns import IMAGE_NAMES, FirstRows, caption_family, plain_name
from ccd.corpus.entries import Corpus, Entry
from ccd.corpus.listing import SAMPLE_ROWS, Reading, Rows, corpus_of, entries_in, in_split

_COCO_NAME = re.compile(r"(?:^|[/\\])coco_(?:train|val|test)20\d\d_\d{12}\.\w+$", re.IGNORECASE)
# The 2014 and 2017 editions name one photo differently, but by the same number.
_NUMBER = re.compile(r"(?:^|_)(\d{12})\.\w+$")
_ID = re.compile(r"(?!(?:train|val|test|dev))[^\s.]*\d{2}\S*|\d+")
_ONLY_CAPTIONS = "ccd reads COCO's captions_*.json files."
_CONSEQUENCE = "A third of COCO forbids edits, and an image with no licence is edited."


def read_json(path: Path, reading: Reading) -> Corpus:
    source = (path, reading.warn, reading.source.encoding)
    with ExitStack() as afterwards:
        # The collector would walk a million fresh objects again and again, and free none.
        afterwards.callback(gc.enable if gc.isenabled() else gc.disable)
        gc.disable()
        (_, document), *more = islice(read_json_values(*source), 2)
        if not more and not (plain_suffix(path) in JSON_LINES and _is_nested_row(document)):
            corpus = _read_document(document, path, reading)
            # Or the collector's next run would walk all of it.
            del document
            return corpus
    return _read_rows("JSONL", partial(json_items, *source), path, reading)


def json_items(path: Path, warn: Warn, encoding: str | None) -> Rows:
    """The items of a list or the lines of JSONL, each with its place for messages."""
    for at, (line, value) in enumerate(read_json_values(path, warn, encoding)):
        if isinstance(value, list) and not at:
            yield from _items(path, value)
        else:
            yield f"{path}, line {line}", value


def _items(path: Path, items: list[Any]) -> Rows:
    return ((f"{path}, item {number}", item) for number, item in enumerate(items, start=1))


def _read_rows(kind: str, rows: Callable[[], Rows], path: Path, reading: Reading) -> Corpus:
    def objects() -> Rows:
        for place, row in rows():
            if not isinstance(row, dict):
                raise InputError(f"{place}, is not an object with an image and captions.")
            yield place, row

    sample = [row for _, row in islice(objects(), SAMPLE_ROWS)]
    columns = FirstRows(sample, path, reading.warn).columns(reading.source)
    return corpus_of(kind, columns, lambda: entries_in(objects(), columns, reading), reading)


def _read_document(document: Any, path: Path, reading: Reading) -> Corpus:
    if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
        return _read_coco(document, path, reading)
    kind, records = _records_in(document, path, reading.source.image_column)
    corpus = _read_rows(kind, partial(_items, path, records), path, reading)
    # BLIP has one file for each split.
    corpus.through(partial(in_split, split=split_in_name(path.stem)))
    return corpus


def _records_in(document: Any, path: Path, image_key: str | None) -> tuple[str, list[Any]]:
    match document:
        case list():
            return "JSON list", document
        case {"images": [{"sentences": _, "filename": _}, *_] as images}:
            return "Karpathy JSON", [_with_folder(image) for image in images]
        case {"columns": list(names), "data": [list(), *_] as rows}:
            return "JSON table", [dict(zip(names, row, strict=False)) for row in rows]
        case dict() if any(map(looks_like_image, document)):
            rows = (v if isinstance(v, dict) else {"captions": v} for v in document.values())
            named = zip(document, rows, strict=True)
            return "JSON by image name", [row | {"file_name": name} for name, row in named]
        case dict() if _is_one_row(document, image_key):
            return "JSONL", [document]
        case dict() if records := _records_in_object(document, path, image_key):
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


def _records_in_object(document: dict[str, Any], path: Path, image_key: str | None) -> list[Any]:
    values = list(document.values())
    lists = {key: value for key, value in document.items() if _is_list_of_objects(value)}
    if lists and all(map(split_in_name, lists)):
        return [
            {"split": key, **row} if isinstance(row, dict) else row
            for key, rows in lists.items()
            for row in rows
        ]
    if len(lists) != 1 and document and all(map(_ID.fullmatch, document)):
        return _keyed_by_id(document)
    if len(lists) > 1:
        raise InputError(f"{path} holds several lists ({', '.join(lists)}). Save one by itself.")
    if lists:
        return list(*lists.values())
    # The rows may lie under one key, beside others that describe the set.
    for value in values:
        if isinstance(value, dict) and any(map(_names_an_image, islice(value.values(), 1))):
            return _records_in_object(value, path, image_key)
    if not all(isinstance(value, dict) for value in values):
        return []
    # pandas writes an object for each column by default, and one for each row on request.
    is_named = not {*IMAGE_NAMES, plain_name(image_key)}.isdisjoint(map(plain_name, document))
    is_column = [all(map(looks_like_image, v.values())) for v in values if _names_an_image(v)]
    if not is_named and not (is_column and all(is_column)):
        return _keyed_by_id(document)
    rows = dict.fromkeys(row for column in values for row in column)
    return [{name: column.get(row) for name, column in document.items()} for row in rows]


def _keyed_by_id(document: dict[str, Any]) -> list[Any]:
    """Where a row names no image, its key does."""
    return [
        row | {"image_id": row.get("image_id", key)}
        if isinstance(row, dict)
        else {"image_id": key, "captions": row}
        for key, value in document.items()
        for row in (value if _is_list_of_objects(value) else [value])
    ]


def _names_an_image(row: object) -> bool:
    return isinstance(row, dict) and any(map(looks_like_image, row.values()))


def _is_nested_row(document: object) -> bool:
    cells = document.values() if isinstance(document, dict) else ()
    listed = (images_in(cell) for cell in cells if not _is_list_of_objects(cell))
    is_keyed = any(isinstance(cell, dict) for cell in cells)
    return not is_keyed and any(len(each) == 1 and looks_like_image(each[0][0]) for each in listed)


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _with_folder(image: Any) -> Any:
    """Karpathy's COCO file keeps each image's folder apart from its name."""
    if isinstance(image, dict) and image.get("filename") and (folder := image.pop("filepath", "")):
        image["filename"] = f"{folder}/{image['filename']}"
    return image


def _read_coco(document: dict[str, Any], path: Path, reading: Reading) -> Corpus:
    entries = _read_coco_images(document, path, reading)
    captions_of = {image_id: entry.captions for image_id, entry in entries.items()}
    number = 0
    try:
        keys, asked = set().union(*document["annotations"]), reading.source.caption_column
        has_flags = any(map(flagging, keys))
        key = "caption" if "caption" in keys else asked
        for number, annotation in enumerate(document["annotations"]):
            image_id, text = annotation["image_id"], annotation.get(key)
            captions = captions_of.get(image_id if type(image_id) is int else _id(image_id))
            # Nearly every caption is plain, and there can be 600,000.
            is_plain = type(text) is str and text.isascii() and text.isprintable()
            caption = text.strip() if is_plain else caption_of(text)
            if captions is not None and caption:
                if not (has_flags and reading.drops(annotation, f"{path}: annotations[{number}]")):
                    captions.append(reading.plain(caption))
            elif "caption" not in annotation and "category_id" in annotation:
                raise InputError(f"{path} holds objects, not captions. {_ONLY_CAPTIONS}")
            else:
                problem = "is for an image that is not listed" if caption else "has no caption"
                reading.warn(f"{path}: annotations[{number}] {problem}.")
    except (KeyError, TypeError, AttributeError) as error:
        raise _not_coco(path, f"annotations[{number}]", error) from error
    for entry in entries.values() if reading.kept_columns else ():
        entry.rows = tuple(row._replace(captions=tuple(entry.captions)) for row in entry.rows)
    return Corpus("COCO captions", list(entries.values()))


def _read_coco_images(
    document: dict[str, Any], path: Path, reading: Reading
) -> dict[object, Entry]:
    """The images by their ids, with their licences and without captions."""
    split, entries, place = split_in_name(path.stem), {}, "licenses"
    try:
        licences = {_id(item["id"]): _licence(item) for item in document.get("licenses") or []}
        for number, image in enumerate(document["images"]):
            place, image_id = f"images[{number}]", _id(image["id"])
            if image_id in entries:
                raise InputError(f"{path}: {place} repeats the id {image_id}. Ids must differ.")
            source_url = text_of(image.get("flickr_url") or image.get("coco_url"))
            if name := text_of(image["file_name"]):
                entries[image_id] = Entry(
                    name,
                    split=split,
                    licence=licences.get(_id(image.get("license")), UNKNOWN_LICENCE),
                    source_url=without_secrets(source_url) or None,
                    rows=reading.kept(image, ()) if reading.kept_columns else (),
                )
            else:
                reading.warn(f"{path}: {place} names no image, and is left out.")
    except (KeyError, TypeError, AttributeError) as error:
        raise _not_coco(path, place, error) from error
    return entries


def _id(value: object) -> object:
    """Some tools write ids as text."""
    is_number = isinstance(value, str) and value.isdecimal() and len(value) < 30
    return int(str(value)) if is_number else value


def _licence(item: dict[str, Any]) -> str:
    """The URL gives the version, and the name helps where the URL is not one that we know."""
    by_url, by_name = (read_licence(text_of(item.get(key))) for key in ("url", "name"))
    is_unclear = by_url == UNKNOWN_LICENCE or by_url.startswith("LicenseRef-http")
    return by_name if is_unclear and by_name != UNKNOWN_LICENCE else by_url


def _not_coco(path: Path, place: str, error: Exception) -> InputError:
    problem = f"has no {error}" if isinstance(error, KeyError) else "does not have COCO's form"
    return InputError(f"{path}: {place} {problem}. {_ONLY_CAPTIONS}")


def join_licences(corpus: Corpus, path: Path, reading: Reading) -> None:
    known: dict[str, Entry] = {}
    for file in sorted(path.glob("captions*.json")) if path.is_dir() else [path]:
        for _, document in read_json_values(file):
            if isinstance(document, dict) and document.get("licenses"):
                images = _read_coco_images(document, file, reading).values()
                known |= {_coco_key(entry.name): entry for entry in images}
    remedy = "Name the folder that holds COCO's captions_train*.json and captions_val*.json."
    if not known:
        raise InputError(f"{path} gives no licences. {remedy}")

    def joined(entries: Iterable[Entry]) -> Iterator[Entry]:
        found, missing, example = 0, 0, ""
        for entry in entries:
            if original := known.get(_coco_key(entry.name)):
                found += 1
                if entry.licence == UNKNOWN_LICENCE:
                    entry.licence = original.licence
                entry.source_url = entry.source_url or original.source_url
            elif not entry.twin_of:
                missing, example = missing + 1, example or entry.name
            yield entry
        named = f"images, such as {example}."
        if not found:
            raise InputError(f"{path} lists none of this corpus's {named} {remedy}")
        if missing:
            reading.warn(f"{path} has no licence for {missing} {named} {_CONSEQUENCE} {remedy}")

    corpus.through(joined)


def warn_of_unlicensed_coco(sample: Iterable[Entry], reading: Reading) -> None:
    if any(entry.licence == UNKNOWN_LICENCE and _COCO_NAME.search(entry.name) for entry in sample):
        reading.warn(
            f"These are COCO's images, without their licences. {_CONSEQUENCE} Name COCO's "
            "annotations folder with --licences-from (`licences_from` in ccd.toml)."
        )


def _coco_key(name: str) -> str:
    base = name.replace("\\", "/").rpartition("/")[2].casefold()
    number = _NUMBER.search(base)
    return number[1] if number else base
