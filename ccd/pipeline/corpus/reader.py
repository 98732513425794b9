"""Detects a corpus's format and finds its images."""

import json
from pathlib import Path

from ccd.pipeline.corpus.coco import is_coco, read_coco
from ccd.pipeline.corpus.entries import Corpus, Entry, Location
from ccd.pipeline.corpus.rows import csv_rows, jsonl_rows, read_rows
from ccd.pipeline.corpus.settings import CorpusSettings
from ccd.pipeline.errors import InputError, Rejection
from ccd.pipeline.files import inside
from ccd.pipeline.records import UNKNOWN_LICENCE
from ccd.pipeline.text_files import read_text

_METADATA = ("metadata.jsonl", "metadata.csv")
_FORMATS = "COCO captions JSON, JSONL, or a folder of images with metadata.jsonl or metadata.csv"


def open_corpus(source: CorpusSettings, base: Path) -> Corpus:
    """Relative paths in `source` start from `base`."""
    path = base / Path(source.path).expanduser()
    if not path.exists():
        raise InputError(f"The corpus {path} does not exist.")
    warnings: list[str] = []
    name, entries = _read_folder(path, warnings) if path.is_dir() else _read_file(path, warnings)
    entries = _in_split(entries, source.split, path)
    for entry in entries:
        if source.licence and entry.licence == UNKNOWN_LICENCE:
            entry.licence = source.licence
    if source.images:
        images = base / Path(source.images).expanduser()
        if not images.is_dir():
            raise InputError(f"The images folder {images} does not exist.")
    else:
        images = _find_images(path, entries)

    def locate(entry: Entry) -> Location:
        if found := inside(images, entry.name):
            return Location(path=str(found))
        raise Rejection("outside_root", f"its path leads out of {images}")

    return Corpus(name, images, lambda: iter(entries), locate, warnings, len(entries))


def _read_file(path: Path, warnings: list[str]) -> tuple[str, list[Entry]]:
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        return "JSONL", read_rows(jsonl_rows(path), path)
    if suffix == ".csv":
        return "CSV", read_rows(csv_rows(path), path)
    if suffix == ".json":
        try:
            document = json.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}.") from error
        if is_coco(document):
            return "COCO captions", read_coco(document, path, warnings)
    raise InputError(f"Cannot tell what format {path} has. ccd reads {_FORMATS}.")


def _read_folder(folder: Path, warnings: list[str]) -> tuple[str, list[Entry]]:
    for pattern in ("", "*/"):
        files = sorted(file for name in _METADATA for file in folder.glob(pattern + name))
        entries = []
        for file in files:
            for entry in _read_file(file, warnings)[1]:
                if pattern:
                    entry.name = f"{file.parent.name}/{entry.name}"
                    entry.split = entry.split or file.parent.name
                entries.append(entry)
        if files:
            return "image folder with metadata", entries
    files = sorted([*folder.glob("*.json"), *folder.glob("*.jsonl")])
    if len(files) == 1:
        return _read_file(files[0], warnings)
    if files:
        names = ", ".join(file.name for file in files)
        raise InputError(f"{folder} holds several caption files ({names}). Name the one to read.")
    raise InputError(f"{folder} holds no captions. ccd reads {_FORMATS}.")


def _in_split(entries: list[Entry], split: str | None, path: Path) -> list[Entry]:
    if not entries:
        raise InputError(f"{path} lists no images.")
    if split is None:
        return entries
    if chosen := [entry for entry in entries if entry.split == split]:
        return chosen
    splits = ", ".join(sorted({entry.split for entry in entries if entry.split}))
    remedy = f"Its splits are: {splits}." if splits else "It has no splits; leave out --split."
    raise InputError(f"{path} has no split '{split}'. {remedy}")


def _find_images(path: Path, entries: list[Entry]) -> Path:
    folder = path if path.is_dir() else path.parent
    release = path.stem.rpartition("_")[2]
    places = [folder, folder / "images", folder / release, folder.parent / release]
    for place in places:
        if any((found := inside(place, entry.name)) and found.is_file() for entry in entries[:200]):
            return place
    return folder
