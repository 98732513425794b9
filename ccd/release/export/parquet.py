"""Parquet shards with the images inside, and the export that is one such table with Croissant."""

import json
from collections.abc import Collection, Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from ccd.core.hashing import sha256_of_file
from ccd.core.licences import licence_url
from ccd.core.release_records import Row
from ccd.release.export.selection import SelectedGroups

Kind = Literal["text", "texts", "integer", "number", "image", "images"]

_STRING = {"_type": "Value", "dtype": "string"}
_IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
# Each kind of column as Arrow stores it, and as `datasets` names it.
_KINDS: dict[Kind, tuple[Any, object]] = {
    "text": (pa.string(), _STRING),
    "texts": (pa.list_(pa.string()), [_STRING]),
    "integer": (pa.int32(), {"_type": "Value", "dtype": "int32"}),
    "number": (pa.float64(), {"_type": "Value", "dtype": "float64"}),
    "image": (_IMAGE, {"_type": "Image"}),
    "images": (pa.list_(_IMAGE), [{"_type": "Image"}]),
}
_ROWS_PER_GROUP, _GROUPS_PER_SHARD = 100, 25
COLUMNS: dict[str, tuple[Kind, str]] = {
    "id": ("text", "The image's id"),
    "image": ("image", "The released JPEG"),
    "captions": ("texts", "Captions that fit only this image within its group"),
    "original_captions": ("texts", "The anchor's captions in the corpus"),
    "anchor_id": ("text", "A twin's anchor; null for an anchor"),
    "aspect": ("text", "What differs from the anchor; null for an anchor"),
    "origin": ("text", "corpus, edit or search"),
    "strategy": ("text", "What changed from what to what, as JSON; null for an anchor"),
    "source_image": ("text", "The anchor's name in the corpus"),
    "split": ("text", "The anchor's split in the corpus"),
    "licence": ("text", "The image's SPDX licence id, or unknown"),
    "creator": ("text", "Who made the image"),
    "source_url": ("text", "Where the image is from"),
    "verification": ("text", "machine or human"),
    "provenance": ("text", "How the image and its captions were made, as JSON"),
    "sha256": ("text", "The JPEG's checksum"),
}
_CROISSANT_TERMS = (
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format "
    "includes isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated "
    "replace samplingRate separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _CROISSANT_TERMS.split()},
}

QRELS: dict[str, Kind] = {"query-id": "text", "corpus-id": "text", "score": "integer"}


def image_cell(selection: SelectedGroups, row: Row) -> dict[str, object]:
    return {"bytes": selection.image(row), "path": f"{row.id}.jpg"}


def write_shards(
    folder: Path,
    columns: dict[str, Kind],
    rows: Iterable[dict[str, Any]],
    split: str = "test",
    extra: Collection[str] = (),
) -> None:
    """Only one row group is in memory at a time. `extra` names the parts of a last column."""
    kinds = {name: _KINDS[kind] for name, kind in columns.items()}
    if extra:
        kinds["extra"] = pa.struct(dict.fromkeys(extra, pa.string())), dict.fromkeys(extra, _STRING)
    features = json.dumps({"info": {"features": {name: kinds[name][1] for name in kinds}}})
    schema = pa.schema({name: kinds[name][0] for name in kinds}, {"huggingface": features})
    size, rest = _ROWS_PER_GROUP * (1 if "image" in columns.values() else 100), iter(rows)
    groups = iter(lambda: list(islice(rest, size)), [])
    folder.mkdir(parents=True, exist_ok=True)
    for number, first in enumerate(groups):
        with pq.ParquetWriter(folder / f"{split}-{number:05}.parquet", schema) as shard:
            for group in chain([first], islice(groups, _GROUPS_PER_SHARD - 1)):
                shard.write_table(pa.Table.from_pylist(group, schema))


def write_parquet(selection: SelectedGroups, folder: Path) -> None:
    kinds = {name: kind for name, (kind, _) in COLUMNS.items()}
    for split in selection.splits:
        cells = (_cells(selection, row) for row in selection.rows(split))
        write_shards(folder / "data", kinds, cells, split, next(selection.rows()).extra)
    croissant = json.dumps(_croissant(selection, folder), indent=1)
    (folder / "croissant.json").write_text(croissant + "\n", encoding="utf-8")
    if not (selection.manifest.dataset.authors and selection.manifest.dataset.url):
        selection.notes.append(
            "croissant.json lacks a creator or an address. Set authors and url under [dataset] in "
            "ccd.toml, and export the release that `ccd release` then cuts."
        )


def _cells(selection: SelectedGroups, row: Row) -> dict[str, Any]:
    return dict(row) | {
        "image": image_cell(selection, row),
        "strategy": row.strategy and row.strategy.model_dump_json(),
        "provenance": row.provenance.model_dump_json(),
    }


def _croissant(selection: SelectedGroups, folder: Path) -> dict[str, Any]:
    manifest, licences = selection.manifest, sorted({row.licence for row in selection.rows()})
    parquet = {"encodingFormat": "application/x-parquet"}
    shards = {path.relative_to(folder).as_posix(): path for path in sorted(folder.glob("data/*"))}
    files = [
        {"@type": "cr:FileObject", "@id": name, "contentUrl": name, "sha256": sha256_of_file(path)}
        for name, path in shards.items()
    ]
    file_set = {"@type": "cr:FileSet", "@id": "shards", "includes": "data/*.parquet"}
    fields = [_field(name, *column) for name, column in COLUMNS.items()]
    for name in next(selection.rows()).extra:
        fields.append(_field("extra", "text", f"The corpus's column {name}", name))
    about = manifest.dataset
    authors = [{"@type": "sc:Person", "name": name} for name in about.authors]
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": about.name or "contrastive-retrieval-benchmark",
        "description": "Anchor photos, and twins that differ from them in one labelled aspect. "
        "Each image has its own licence.",
        "version": manifest.version,
        "datePublished": manifest.created[:10],
        "license": [licence_url(licence) or licence for licence in licences],
        "url": about.url or "README.md",
        "creator": authors or {"@type": "sc:Organization", "name": "Not stated"},
        **({"citeAs": about.citation} if about.citation else {}),
        "distribution": [entry | parquet for entry in (*files, file_set)],
        "recordSet": [
            {"@type": "cr:RecordSet", "@id": "images", "key": {"@id": "images/id"}, "field": fields}
        ],
    }


def _field(name: str, kind: Kind, description: str, part: str = "") -> dict[str, Any]:
    source: dict[str, Any] = {"fileSet": {"@id": "shards"}, "extract": {"column": name}}
    if kind == "image" or part:
        source["transform"] = {
            "jsonPath": json.dumps(part, ensure_ascii=False) if part else "bytes"
        }
    return {
        "@type": "cr:Field",
        "@id": f"images/{name}" + f"_{quote(part, safe='')}" * bool(part),
        "description": description,
        "dataType": "sc:ImageObject" if kind == "image" else "sc:Text",
        "source": source,
        **({"repeated": True} if kind == "texts" else {}),
    }
