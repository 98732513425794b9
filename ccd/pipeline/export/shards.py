"""Parquet shards that Hugging Face `datasets` loads with their images decoded."""

import json
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from ccd.pipeline.export.selection import Selection
from ccd.pipeline.release.rows import Row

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


def image_cell(selection: Selection, row: Row) -> dict[str, object]:
    return {"bytes": selection.image(row), "path": f"{row.id}.jpg"}


def write_shards(
    folder: Path, columns: dict[str, Kind], rows: Iterable[dict[str, Any]], split: str = "test"
) -> None:
    """Only one row group is in memory at a time."""
    features = {name: _KINDS[kind][1] for name, kind in columns.items()}
    schema = pa.schema(
        {name: _KINDS[kind][0] for name, kind in columns.items()},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    size, rest = _ROWS_PER_GROUP * (1 if "image" in columns.values() else 100), iter(rows)
    groups = iter(lambda: list(islice(rest, size)), [])
    folder.mkdir(parents=True, exist_ok=True)
    for number, first in enumerate(groups):
        with pq.ParquetWriter(folder / f"{split}-{number:05}.parquet", schema) as shard:
            for group in chain([first], islice(groups, _GROUPS_PER_SHARD - 1)):
                shard.write_table(pa.Table.from_pylist(group, schema))
