"""Parquet shards with the images inside, and the export that is one such table with Croissant."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from ccd.core.batches import batched
from ccd.core.hashing import sha256_of_file
from ccd.core.licences import licence_url
from ccd.core.release_records import Row
from ccd.release.export.selection import SelectedGroups

Cells = dict[str, Any]
Pair = tuple[str, str]

_ROWS_PER_GROUP, _GROUPS_PER_SHARD = 100, 25
COLUMNS = {
    "id": "The image's id",
    "image": "The released JPEG",
    "captions": "Captions that fit only this image within its group",
    "original_captions": "The anchor's captions in the corpus",
    "anchor_id": "A twin's anchor; null for an anchor",
    "aspect": "What differs from the anchor; null for an anchor",
    "origin": "corpus, edit or search",
    "strategy": "What changed from what to what, as JSON; null for an anchor",
    "source_image": "The anchor's name in the corpus",
    "split": "The anchor's split in the corpus",
    "licence": "The image's SPDX licence id, or unknown",
    "creator": "Who made the image",
    "source_url": "Where the image is from",
    "verification": "machine or human",
    "provenance": "How the image and its captions were made, as JSON",
    "sha256": "The JPEG's checksum",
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


def image_cell(selection: SelectedGroups, row: Row) -> Cells:
    return {"bytes": selection.image(row), "path": f"{row.id}.jpg"}


def _type_of(cell: object) -> tuple[Any, object]:
    """As Arrow stores it, and as `datasets` names it. A null or an empty list stands for text."""
    match cell:
        case {"bytes": bytes()}:
            return pa.struct({"bytes": pa.binary(), "path": pa.string()}), {"_type": "Image"}
        case dict():
            parts = {name: _type_of(part) for name, part in cell.items()}
            return pa.struct({n: parts[n][0] for n in parts}), {n: parts[n][1] for n in parts}
        case list() | tuple():
            stored, named = _type_of(next(iter(cell), None))
            return pa.list_(stored), [named]
    dtype = {int: "int32", float: "float64"}.get(type(cell), "string")
    return pa.type_for_alias(dtype), {"_type": "Value", "dtype": dtype}


def write_shards(folder: Path, split: str, rows: Iterator[Cells]) -> None:
    """The first row gives the columns. Only one row group is in memory at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (example := next(rows, None)):
        return
    stored, named = _type_of(example)
    schema = pa.schema(stored, {"huggingface": json.dumps({"info": {"features": named}})})
    groups = batched(chain([example], rows), _ROWS_PER_GROUP * (1 if "image" in example else 100))
    for number, first in enumerate(groups):
        with pq.ParquetWriter(folder / f"{split}-{number:05}.parquet", schema) as shard:
            for group in chain([first], islice(groups, _GROUPS_PER_SHARD - 1)):
                shard.write_table(pa.Table.from_pylist(group, schema))


def write_mteb_split(
    task: Path, split: str, queries: Iterator[Cells], corpus: Iterator[Cells], right: Iterable[Pair]
) -> None:
    """`right` has the id of each query, beside that of each of its answers."""
    qrels = ({"query-id": query, "corpus-id": answer, "score": 1} for query, answer in right)
    for part, rows in {"queries": queries, "corpus": corpus, "qrels": qrels}.items():
        write_shards(task / part, split, rows)


def write_parquet(selection: SelectedGroups, folder: Path) -> None:
    for split in selection.splits:
        write_shards(folder / "data", split, map(partial(_cells, selection), selection.rows(split)))
    croissant = json.dumps(_croissant(selection, folder), indent=1)
    (folder / "croissant.json").write_text(croissant + "\n", encoding="utf-8")
    if not (selection.manifest.dataset.authors and selection.manifest.dataset.url):
        selection.notes.append(
            "croissant.json lacks a creator or an address. Set authors and url under [dataset] in "
            "ccd.toml, and export the release that `ccd release` then cuts."
        )


def _cells(selection: SelectedGroups, row: Row) -> Cells:
    cells = dict(row) | {
        "image": image_cell(selection, row),
        "strategy": row.strategy and row.strategy.model_dump_json(),
        "provenance": row.provenance.model_dump_json(),
    }
    return {name: cells[name] for name in COLUMNS} | row.model_dump(include={"extra"})


def _croissant(selection: SelectedGroups, folder: Path) -> dict[str, Any]:
    manifest, licences = selection.manifest, sorted({row.licence for row in selection.rows()})
    parquet = {"encodingFormat": "application/x-parquet"}
    shards = {path.relative_to(folder).as_posix(): path for path in sorted(folder.glob("data/*"))}
    files = [
        {"@type": "cr:FileObject", "@id": name, "contentUrl": name, "sha256": sha256_of_file(path)}
        for name, path in shards.items()
    ]
    file_set = {"@type": "cr:FileSet", "@id": "shards", "includes": "data/*.parquet"}
    fields = [_field(name, description) for name, description in COLUMNS.items()]
    for name in next(selection.rows()).extra:
        fields.append(_field("extra", f"The corpus's column {name}", name))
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


def _field(name: str, description: str, part: str = "") -> dict[str, Any]:
    source: dict[str, Any] = {"fileSet": {"@id": "shards"}, "extract": {"column": name}}
    if name == "image" or part:
        inner = json.dumps(part, ensure_ascii=False) if part else "bytes"
        source["transform"] = {"jsonPath": inner}
    return {
        "@type": "cr:Field",
        "@id": f"images/{name}" + f"_{quote(part, safe='')}" * bool(part),
        "description": description,
        "dataType": "sc:ImageObject" if name == "image" else "sc:Text",
        "source": source,
        **({"repeated": True} if name.endswith("captions") else {}),
    }
