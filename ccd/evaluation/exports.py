"""Reads the files that say which images are twins: the authors' JSONL, and our own exports."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints, ValidationError

from ccd.core.errors import InputError, describe_invalid
from ccd.core.records import Strategy
from ccd.core.text_files import read_text
from ccd.corpus.cells import split_in_name
from ccd.corpus.entries import Cell, Location
from ccd.corpus.json_files import json_items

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


def read_export(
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
