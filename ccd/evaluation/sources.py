"""Opens a release, an export, the authors' JSONL or a plain corpus as a `Dataset`."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints, ValidationError

from ccd.core.backend_settings import DownloadSettings
from ccd.core.directions import direction_of
from ccd.core.errors import InputError, ItemFailure, Rejection, Unavailable, describe_invalid
from ccd.core.files import inside
from ccd.core.hashing import sha256
from ccd.core.records import Strategy
from ccd.core.releases import (
    METADATA,
    checksums_of,
    is_release,
    newest_release,
    read_manifest,
    read_rows,
)
from ccd.core.settings import CorpusSettings
from ccd.core.taxonomy import EXPORTED_TAXONOMY, Taxonomy, load_taxonomy, words_of
from ccd.core.text_files import read_text
from ccd.corpus.cells import split_in_name, usual_split
from ccd.corpus.entries import Cell, Location
from ccd.corpus.json_files import json_items
from ccd.corpus.reader import open_corpus
from ccd.evaluation.dataset import Dataset, DatasetImage
from ccd.store.model_cache import cache_folder

# As the authors' scripts name a twin, and as our exports without groups do.
_NAMED_TWIN = re.compile(r"(.+)_contrast_\w+|(.*\b[0-9a-f]{16})-[0-9a-f]{16}")
_Text = Annotated[str, StringConstraints(strip_whitespace=True)]
_Filled = Annotated[_Text, StringConstraints(min_length=1)]
_BY_SPLIT = ("dataset_*.jsonl", "captions*.json", "data/*.parquet")
_PARQUET_COLUMNS = ["id", "captions", "anchor_id", "aspect", "origin", "strategy", "split"]


def _own_strategy(value: object) -> object:
    """Parquet holds it as JSON. Other people's files may have a field of that name too."""
    value = json.loads(value) if isinstance(value, str) and value.startswith("{") else value
    return value if isinstance(value, Strategy | dict) and "before" in dict(value) else None


class ListedImage(BaseModel):
    """An image as the authors' JSONL has it. `ccd export` adds `origin` and `strategy`."""

    image: _Filled
    captions: tuple[_Filled, ...] = Field(min_length=1)
    contrastive_aspect: _Text | None = None
    ori_image: _Text | None = None
    origin: _Text | None = None
    strategy: Annotated[Strategy | None, BeforeValidator(_own_strategy)] = None
    split: str | None = None
    # The words that point a user to it, and its bytes if a table holds them.
    place: str
    location: Location | None = None

    @classmethod
    def of(cls, row: object, place: str, location: Location | None = None) -> Self:
        try:
            own = {"place": place, "location": location}
            return cls.model_validate(row | own if isinstance(row, dict) else row)
        except ValidationError as error:
            problem = describe_invalid(error)
            raise InputError(f"{place} is not an image with its captions: {problem}.") from error

    @classmethod
    def of_row(cls, row: dict[str, Any], name: str, place: str, at: Location | None = None) -> Self:
        """From the fields of a release."""
        twin = {"contrastive_aspect": row.get("aspect"), "ori_image": row["anchor_id"]}
        return cls.of(row | twin | {"image": name}, place, at)


def folder_of(source: CorpusSettings) -> Path:
    """The dataset's own folder, if it is a release."""
    path = Path(source.path).expanduser()
    return path.parent if path.name == METADATA else path


def open_dataset(source: CorpusSettings) -> Dataset:
    path, split = Path(source.path).expanduser(), source.split or source.split_list
    if is_release(folder := folder_of(source)):
        return release_dataset(folder, split)
    if newest := newest_release(path / "releases"):
        raise InputError(f"{path} is a workspace. Name one of its releases, such as {newest}.")
    warnings: list[str] = []
    # These options choose among a corpus's columns and rows, which only its reader can do.
    is_chosen = source.caption_column or source.image_column or source.split_list
    kind, lines = ("", []) if is_chosen else _read_export(path, source.encoding, warnings)
    if not lines:
        return _corpus_dataset(path, source)
    lines, folder = _of_split(lines, split, path), path if path.is_dir() else path.parent
    images = folder / "images" if (folder / "images" / lines[0].image).is_file() else folder
    in_files = file_reader(Path(source.images or images).expanduser(), [n.image for n in lines])

    def read(row: int) -> bytes:
        return location.read() if (location := lines[row].location) else in_files(row)

    items = _items(lines, load_taxonomy(folder, EXPORTED_TAXONOMY), warnings)
    return Dataset(path.resolve().name, kind, items, read, warnings)


def release_dataset(release: Path, split: str | None = None) -> Dataset:
    manifest, warnings, lines, files = read_manifest(release), list[str](), [], {}
    for row in read_rows(release):
        lines.append(ListedImage.of_row(dict(row), row.id, f"{release}: {row.id}"))
        files[row.id] = row.file_name
    items = _items(_of_split(lines, split, release), manifest.taxonomy, warnings)
    read = file_reader(release, [files[item.name] for item in items])
    return Dataset(f"Release {manifest.version}", "release", items, read, warnings)


def _read_export(
    path: Path, encoding: str | None, warnings: list[str]
) -> tuple[str, list[ListedImage]]:
    """The format and the images of one file, or of a folder's. A plain corpus has none."""
    files = list(path.glob("*.jsonl")) if path.is_dir() else [path]
    if len(files) != 1:
        files = sorted(file for pattern in _BY_SPLIT for file in path.glob(pattern))
    lines: dict[str, ListedImage] = {}
    kind = ""
    for file in files:
        own, found = _read_file(file, encoding, warnings)
        for line in found:
            kind, line.split = own, line.split or split_in_name(file.stem)
            if lines.setdefault(line.image, line) is not line:
                raise InputError(f"{line.place} lists {line.image} again. Keep one line for each.")
    return kind, list(lines.values())


def _read_file(
    file: Path, encoding: str | None, warnings: list[str]
) -> tuple[str, Iterator[ListedImage]]:
    if file.is_file() and file.suffix.lower() == ".parquet":
        return "ccd Parquet export", _parquet_lines(file)
    is_json = file.is_file() and file.suffix.lower() in (".jsonl", ".ndjson", ".json")
    text = read_text(file, None, encoding) if is_json else ""
    if text.startswith('{"info": ') and '"anchor_id": ' in text:
        return "ccd COCO export", _coco_lines(file, json.loads(text))
    rows = json_items(file, warnings.append, encoding) if '"contrastive_aspect"' in text else ()
    return "CCD JSONL", (ListedImage.of(row, f"{where},") for where, row in rows)


def _coco_lines(file: Path, document: dict[str, Any]) -> Iterator[ListedImage]:
    images = {image["id"]: image | {"captions": []} for image in document["images"]}
    for annotation in document["annotations"]:
        images[annotation["image_id"]]["captions"].append(annotation["caption"])
    for number, row in images.items():
        anchor = {"anchor_id": images.get(row["anchor_id"], {}).get("file_name")}
        yield ListedImage.of_row(row | anchor, row["file_name"], f"{file}, image {number},")


def _parquet_lines(file: Path) -> Iterator[ListedImage]:
    from pyarrow import ArrowException, parquet  # type: ignore[import-untyped]

    try:
        table = parquet.ParquetFile(file)
        is_ours = {"image", *_PARQUET_COLUMNS} <= set(table.schema_arrow.names)
        for group in range(table.num_row_groups * is_ours):
            for at, row in enumerate(table.read_row_group(group, _PARQUET_COLUMNS).to_pylist()):
                image = Location(path=str(file), cell=Cell(group, at, "image"))
                yield ListedImage.of_row(row, row["id"], f"{file}: {row['id']}", image)
    except (ArrowException, OSError) as error:
        raise InputError(
            f"{file} cannot be read ({error}). Fetch it again, with Git LFS if it is cloned."
        ) from error


def _of_split(lines: list[ListedImage], split: str | None, path: Path) -> list[ListedImage]:
    if taken := [n for n in lines if split is None or usual_split(n.split) == usual_split(split)]:
        return taken
    named = ", ".join(sorted({line.split for line in lines if line.split})) or "none"
    wanted = f" in the split '{split}'. Its splits are: {named}" if split else ""
    raise InputError(f"{path} has no images{wanted}.")


def _corpus_dataset(path: Path, source: CorpusSettings) -> Dataset:
    corpus = open_corpus(source, Path.cwd())
    entries = list(corpus.entries())
    warnings = list(corpus.warnings)
    if (bare := sum(not entry.captions for entry in entries)) == len(entries):
        raise InputError(
            corpus.lacks_captions or f"{path} has no captions. `ccd inspect` shows how it is read."
        )
    if bare:
        warnings.append(f"{bare} images have no caption; they can be retrieved, but ask nothing.")
    # The authors' columns can come in a CSV or Parquet file too.
    lines = [
        ListedImage.model_construct(
            image=e.name,
            captions=tuple(e.captions),
            contrastive_aspect=e.aspect,
            ori_image=e.aspect and e.twin_of,
            origin=e.origin,
            split=e.split,
            place=f"{path}: {e.name}",
        )
        for e in entries
    ]

    def read(row: int) -> bytes:
        # An image is read more than once, so one from a URL is kept.
        location, downloads = corpus.locate(entries[row]), cache_folder() / "downloads"
        try:
            return location.fetched_into(downloads, DownloadSettings()).read()
        except ItemFailure as error:
            raise Unavailable(
                f"Cannot download image {row + 1} of {path}: {error}. Run this again to go on."
            ) from error

    items = _items(lines, load_taxonomy(), warnings)
    return Dataset(path.resolve().name, corpus.format, items, read, warnings)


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


def _items(lines: list[ListedImage], taxonomy: Taxonomy, warnings: list[str]) -> list[DatasetImage]:
    """Links each twin to its anchor."""
    # The authors' evaluator takes every anchor for a .jpg, so the extension is no part of a name.
    anchors: dict[str, list[int]] = {}
    for row, line in enumerate(lines):
        if not line.contrastive_aspect:
            for name in {line.image, _stem(line.image), PurePosixPath(line.image).stem}:
                anchors.setdefault(name, []).append(row)
    labels = {line.contrastive_aspect for line in lines if not line.strategy}
    aspects = {label: _aspect(label, taxonomy, warnings) for label in sorted(filter(None, labels))}
    items = []
    for line in lines:
        anchor = _anchor_of(line, anchors)
        if anchor is not None and not (line.captions and lines[anchor].captions):
            raise InputError(f"{line.place} is a twin. It and its anchor both need captions.")
        label, way = line.contrastive_aspect or "", direction_of(line.strategy, taxonomy)
        aspect = line.strategy.aspect if line.strategy else aspects.get(label)
        items.append(
            DatasetImage(line.image, line.captions, anchor, aspect, line.origin, line.split, way)
        )
    unlabelled = [item for item in items if not item.aspect]
    lookalikes = sum(i.name.partition("_")[0] in anchors for i in unlabelled if "_" in i.name)
    if by_name := sum(item.anchor is not None for item in unlabelled):
        warnings.append(f"{by_name} images are taken for twins by their names, with no aspect.")
    elif lookalikes > len(items) / 4:
        warnings.append(
            f"{lookalikes} images are named like twins, but are scored as anchors. If they are "
            "twins, give each a contrastive_aspect."
        )
    if len(splits := sorted({item.split for item in items if item.split})) > 1:
        warnings.append(f"The splits {', '.join(splits)} are scored as one; --split takes one.")
    return items


def _stem(name: str) -> str:
    return re.sub(r"\.\w{3,4}$", "", name)


def _anchor_of(line: ListedImage, anchors: dict[str, list[int]]) -> int | None:
    if not line.contrastive_aspect:
        if line.ori_image and line.ori_image != line.image:
            raise InputError(f"{line.place} has an ori_image but no contrastive_aspect. Add one.")
        named = _NAMED_TWIN.fullmatch(_stem(line.image))
        found = anchors.get(named[1] or named[2], []) if named else []
        return found[0] if len(found) == 1 else None
    folder, slash, file = (line.ori_image or line.image).rpartition("/")
    if not line.ori_image:
        file = file.partition("_")[0]
    wanted = folder + slash + file
    for name in (wanted, _stem(wanted), _stem(file)):
        if len(found := anchors.get(name, [])) == 1:
            return found[0]
    raise InputError(
        f"{line.place} is a twin of {wanted}, but the file does not list exactly one such anchor. "
        "Give its anchor's full name as ori_image."
    )


def _aspect(label: str, taxonomy: Taxonomy, warnings: list[str]) -> str:
    spelled = label.replace("&", " and ")
    if not (aspect := taxonomy.id_of(spelled)):
        aspect = f"other.{'-'.join(words_of(spelled))}"
        warnings.append(f"'{label}' is not one of the paper's aspects; it is {aspect}.")
    return aspect
