"""Parquet and Arrow files, whose rows hold an image's bytes, its name or its URL."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import pyarrow  # type: ignore[import-untyped, unused-ignore]
from pyarrow import parquet

from ccd.core.errors import InputError
from ccd.corpus.cells import split_in_name, text_of
from ccd.corpus.columns import FirstRows, plain_name
from ccd.corpus.entries import Cell, Corpus, Entry, Location, arrow_batches
from ccd.corpus.listing import SAMPLE_ROWS, Reading, Rows, corpus_of, entries_in, in_split

_BYTES = (pyarrow.binary(), pyarrow.large_binary(), pyarrow.binary_view())


def read_shards(splits: Mapping[Path, str | None], reading: Reading) -> Corpus:
    """The shards of one table, each with its split if that is known."""
    first = next(iter(splits))
    sample = [row for _, row in islice(shard_rows(first, reading), SAMPLE_ROWS)]
    first_rows = FirstRows(sample, first, reading.warn)
    embedded = [plain_name(name) for name in _embedded_in(next(_stored_rows(first))[0])]
    columns = first_rows.columns(reading.source, embedded)

    def entries() -> Iterator[Entry]:
        for path, split in splits.items():
            split = split or split_in_name(path.stem) or split_in_name(path.parent.name)
            yield from in_split(entries_in(shard_rows(path, reading), columns, reading), split)

    kind = "Arrow" if first.suffix == ".arrow" else "Parquet"
    corpus = corpus_of(kind + " with embedded images" * bool(embedded), columns, entries, reading)
    return replace(corpus, may_repeat=bool(embedded))


def shard_rows(path: Path, reading: Reading) -> Rows:
    """Each embedded image is an object with a `path`, and a `Location` for its `bytes`."""

    def placed(value: Any, cell: Cell, name: str) -> object:
        if isinstance(value, list):
            cells = (cell._replace(column=f"{cell.column}\0{at}") for at in range(len(value)))
            return [placed(item, own, name) for item, own in zip(value, cells, strict=True)]
        stated = text_of(value.get("path")) if isinstance(value, dict) else ""
        if stated and not value.get("bytes", True):
            return stated
        return {"path": stated or name, "bytes": Location(path=str(path), cell=cell)}

    numbers, blank = count(1), None
    for number, (schema, group, at, row) in enumerate(_stored_rows(path), start=1):
        if not blank:
            blank, embedded = dict.fromkeys(schema.names), _embedded_in(schema)
            classes = _class_names(schema, reading)
        names = (text_of(row.get(key)) for key in ("file_name", "filename", "key"))
        name = next(filter(None, names), f"{path.name}#{next(numbers)}")
        images = {n: placed(row.get(n), Cell(group, at, n), name) for n in embedded}
        labels = {n: named.get(row[n]) for n, named in classes.items()}
        yield f"{path}, row {number}", blank | row | images | labels


def _stored_rows(path: Path) -> Iterator[tuple[Any, int, int, dict[str, Any]]]:
    """Each with the file's schema, its row group and its place there."""
    try:
        if path.suffix == ".arrow":
            groups = ((batch.schema, [_without_bytes(batch)]) for batch in arrow_batches(str(path)))
        else:
            file = parquet.ParquetFile(path)
            groups = (
                (file.schema_arrow, file.iter_batches(256, [group], _needed_columns(file, group)))
                for group in range(file.num_row_groups)
            )
        for group, (schema, batches) in enumerate(groups):
            rows = (row for batch in batches for row in batch.to_pylist())
            yield from ((schema, group, at, row) for at, row in enumerate(rows))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Fetch it again; a clone made without Git LFS holds "
            "only pointers."
        ) from error


def _embedded_in(schema: Any) -> list[str]:
    def holds_bytes(kind: Any) -> bool:
        return "bytes" in kind.names if pyarrow.types.is_struct(kind) else kind in _BYTES

    return [f.name for f in schema if holds_bytes(getattr(f.type, "value_type", f.type))]


def _class_names(schema: Any, reading: Reading) -> dict[str, dict[int, str]]:
    """`datasets` stores a class as its number. A column that is kept gets the names."""
    stated = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return {
        column: dict(enumerate(feature["names"]))
        for column, feature in stated.get("info", {}).get("features", {}).items()
        if plain_name(column) in reading.kept_columns and "names" in feature
    }


def _without_bytes(batch: Any) -> Any:
    """The file is mapped, so what is not touched is never read."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name in _embedded_in(batch.schema):
        if columns[name].type in _BYTES:
            columns[name] = columns[name].is_valid()
        elif pyarrow.types.is_struct(kind := columns[name].type):
            parts = dict(zip(kind.names, columns[name].flatten(), strict=True))
            parts["bytes"] = parts["bytes"].is_valid()
            columns[name] = pyarrow.table(parts).to_struct_array()
    return pyarrow.table(columns)


def _needed_columns(file: Any, group: int) -> list[str]:
    """Images' bytes are read only to learn which rows have none, or how long a list is."""
    chunks, embedded = file.metadata.row_group(group), _embedded_in(file.schema_arrow)
    leaves = {(c := chunks.column(at)).path_in_schema: c for at in range(chunks.num_columns)}
    needed = [name for name in file.schema_arrow.names if name not in embedded]
    for name in embedded:
        own = [leaf for leaf in leaves if leaf.startswith(f"{name}.")]
        paths = [leaf for leaf in own if leaf.endswith(".path")]
        stats = [leaves[leaf].statistics for leaf in own if leaf not in paths]
        is_full = all(each and each.has_null_count and not each.null_count for each in stats)
        needed += paths if paths and is_full else own
    return needed
