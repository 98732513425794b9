"""Opens a release, the authors' JSONL or a plain corpus as a `Dataset`."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from ccd.core.backend_settings import DownloadSettings
from ccd.core.errors import InputError, ItemFailure, Rejection, Unavailable, describe_invalid
from ccd.core.files import inside
from ccd.core.hashing import sha256
from ccd.core.releases import (
    METADATA,
    DamagedRelease,
    checksums_of,
    newest_release,
    read_manifest,
    read_rows,
)
from ccd.core.settings import CorpusSettings
from ccd.core.taxonomy import load_taxonomy
from ccd.core.text_files import read_text
from ccd.corpus.cells import usual_split
from ccd.corpus.entries import Entry, Location
from ccd.corpus.formats import is_release
from ccd.corpus.json_files import json_items
from ccd.corpus.reader import open_corpus
from ccd.evaluation.dataset import Dataset, DatasetImage
from ccd.store.model_cache import cache_folder

_Text = Annotated[str, StringConstraints(strip_whitespace=True)]
_Filled = Annotated[_Text, StringConstraints(min_length=1)]


def folder_of(source: CorpusSettings) -> Path:
    """The dataset's own folder, if it is a release."""
    path = Path(source.path).expanduser()
    return path.parent if path.name == METADATA else path


def open_dataset(source: CorpusSettings) -> Dataset:
    path = Path(source.path).expanduser()
    if is_release(folder := folder_of(source)):
        return release_dataset(folder, source.split or source.split_list)
    if newest := newest_release(path / "releases"):
        raise InputError(f"{path} is a workspace. Name one of its releases, such as {newest}.")
    files = list(path.glob("*.jsonl")) if path.is_dir() else [path]
    if len(files) == 1 and _is_authors_file(files[0], source.encoding):
        return _authors_dataset(files[0], source)
    return _corpus_dataset(path, source)


def release_dataset(release: Path, split: str | None = None) -> Dataset:
    version = read_manifest(release).version
    items: list[DatasetImage] = []
    files, positions, splits = [], {}, set()
    for row in read_rows(release):
        splits.add(row.split)
        if split is not None and usual_split(row.split) != usual_split(split):
            continue
        if row.anchor_id is None:
            positions[row.id] = len(items)
        if not row.captions or (row.anchor_id or row.id) not in positions:
            raise DamagedRelease(f"{row.id} lacks its anchor or its captions. Run `ccd verify`.")
        anchor = positions[row.anchor_id] if row.anchor_id else None
        items.append(DatasetImage(row.id, row.captions, anchor, row.aspect, row.origin, row.split))
        files.append(row.file_name)
    if not items:
        named = ", ".join(sorted(filter(None, splits))) or "none"
        wanted = f" in the split '{split}'. Its splits are: {named}" if split else ""
        raise InputError(f"{release} has no images{wanted}.")
    warnings = _scored_as_one(items)
    return Dataset(f"Release {version}", "release", items, file_reader(release, files), warnings)


def _scored_as_one(items: list[DatasetImage]) -> list[str]:
    splits = sorted({item.split for item in items if item.split})
    warning = f"The splits {', '.join(splits)} are scored as one; --split takes one."
    return [warning] if len(splits) > 1 else []


def _authors_dataset(path: Path, source: CorpusSettings) -> Dataset:
    if source.split or source.split_list:
        raise InputError(f"{path} has no splits; leave out --split.")
    warnings: list[str] = []
    items = _read_authors_file(path, warnings, source.encoding)
    images = path.parent / "images"
    if source.images:
        images = Path(source.images).expanduser()
    elif not (images / items[0].name).is_file():
        images = path.parent
    read = file_reader(images, [item.name for item in items])
    return Dataset(path.name, "CCD JSONL", items, read, warnings)


def _corpus_dataset(path: Path, source: CorpusSettings) -> Dataset:
    corpus = open_corpus(source, Path.cwd())
    entries = list(corpus.entries())
    warnings = list(corpus.warnings)
    items = _items(entries, path, warnings)
    bare = sum(not item.captions for item in items)
    if bare == len(items):
        raise InputError(
            corpus.lacks_captions or f"{path} has no captions. `ccd inspect` shows how it is read."
        )
    if bare:
        warnings.append(f"{bare} images have no caption; they can be retrieved, but ask nothing.")
    warnings += _scored_as_one(items)

    downloads = cache_folder() / "downloads"

    def read(row: int) -> bytes:
        # An image is read more than once, so one from a URL is kept.
        try:
            return corpus.locate(entries[row]).fetched_into(downloads, DownloadSettings()).read()
        except ItemFailure as error:
            raise Unavailable(
                f"Cannot download image {row + 1} of {path}: {error}. Run this again to go on."
            ) from error

    return Dataset(path.resolve().name, corpus.format, items, read, warnings)


def _items(entries: list[Entry], path: Path, warnings: list[str]) -> list[DatasetImage]:
    """The authors' columns can come in a CSV or Parquet file too."""
    anchors = {e.name: row for row, e in enumerate(entries) if e.captions and not e.aspect}
    aspects = _aspect_ids({entry.aspect or "" for entry in entries}, warnings)
    items = []
    for entry in entries:
        anchor = anchors.get(entry.twin_of or "") if entry.aspect else None
        if entry.aspect and (anchor is None or not entry.captions):
            raise InputError(f"{path}: the twin {entry.name} and its anchor both need captions.")
        aspect = aspects.get(entry.aspect or "")
        items.append(
            DatasetImage(
                entry.name, tuple(entry.captions), anchor, aspect, entry.origin, entry.split
            )
        )
    return items


def file_reader(folder: Path, names: list[str]) -> Callable[[int], bytes]:
    checksums = checksums_of(folder) if is_release(folder) else None

    def read(row: int) -> bytes:
        if not (path := inside(folder, names[row])):
            raise Rejection("outside_root", f"its path leads out of {folder}")
        data = Location(path=str(path)).read()
        if checksums is not None and checksums.get(names[row]) != sha256(data):
            raise Rejection("unreadable", f"{names[row]} was altered after the release")
        return data

    return read


class _Line(BaseModel):
    """Of the JSONL in which MSCOCO-CCD and Flickr30k-CCD are published."""

    image: _Filled
    captions: tuple[_Filled, ...] = Field(min_length=1)
    contrastive_aspect: _Text | None = None
    ori_image: _Text | None = None
    # Not in the authors' own files; `ccd export` adds it.
    origin: _Text | None = None


def _is_authors_file(path: Path, encoding: str | None) -> bool:
    is_json = path.is_file() and path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    return is_json and '"contrastive_aspect"' in read_text(path, None, encoding)


def _read_authors_file(path: Path, warnings: list[str], encoding: str | None) -> list[DatasetImage]:
    lines = _read_lines(path, warnings, encoding)
    # The authors' evaluator takes every anchor for a .jpg, so the extension is no part of a name.
    anchors: dict[str, list[int]] = {}
    for row, line in enumerate(lines.values()):
        if not line.contrastive_aspect:
            for name in {line.image, _stem(line.image), PurePosixPath(line.image).stem}:
                anchors.setdefault(name, []).append(row)
    aspects = _aspect_ids({line.contrastive_aspect or "" for line in lines.values()}, warnings)
    items = []
    for place, line in lines.items():
        if line.contrastive_aspect:
            anchor = _anchor_of(line, anchors, place)
            origin = line.origin if line.origin in ("edit", "search") else None
            aspect = aspects[line.contrastive_aspect]
            items.append(DatasetImage(line.image, line.captions, anchor, aspect, origin))
        elif line.ori_image and line.ori_image != line.image:
            raise InputError(f"{place} has an ori_image but no contrastive_aspect. Add one.")
        else:
            items.append(DatasetImage(line.image, line.captions))
    return items


def _read_lines(path: Path, warnings: list[str], encoding: str | None) -> dict[str, _Line]:
    """The rows, keyed by the words that point a user to each."""
    lines, names = {}, set()
    for where, row in json_items(path, warnings.append, encoding):
        place = f"{where},"
        try:
            line = _Line.model_validate(row)
        except ValidationError as error:
            raise InputError(
                f"{place} is not an image with its captions: {describe_invalid(error)}."
            ) from error
        if line.image in names:
            raise InputError(f"{place} lists {line.image} again. Keep one line for each image.")
        names.add(line.image)
        lines[place] = line
    return lines


def _stem(name: str) -> str:
    return re.sub(r"\.\w{3,4}$", "", name)


def _anchor_of(twin: _Line, anchors: dict[str, list[int]], place: str) -> int:
    folder, slash, file = (twin.ori_image or twin.image).rpartition("/")
    if not twin.ori_image:
        file = file.partition("_")[0]
    wanted = folder + slash + file
    for name in (wanted, _stem(wanted), _stem(file)):
        if len(found := anchors.get(name, [])) == 1:
            return found[0]
    raise InputError(
        f"{place} is a twin of {wanted}, but the file does not list exactly one such anchor. "
        "Give its anchor's full name as ori_image."
    )


def _aspect_ids(labels: set[str], warnings: list[str]) -> dict[str, str]:
    known = {
        _slug(name): aspect.id
        for aspect in load_taxonomy().aspects
        for name in (aspect.id, aspect.label, *aspect.aliases)
    }
    ids = {}
    for label in sorted(labels - {""}):
        ids[label] = known.get(_slug(label), f"other.{_slug(label)}")
        if _slug(label) not in known:
            warnings.append(f"'{label}' is not one of the paper's aspects; it is {ids[label]}.")
    return ids


def _slug(label: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", label.casefold().replace("&", " and ")))
