"""Parquet files, whose rows hold an image's bytes, its name or its URL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import pyarrow  # type: ignore[import-untyped, unused-ignore]
from pyarrow import parquet

from ccd.core.errors import InputError
from ccd.corpus.cells import split_in_name, text_of
from ccd.corpus.columns import plain_name
from ccd.corpus.entries import Cell, Entry, Location
from ccd.corpus.listing import SAMPLE_ROWS, Listing, Reading, RowReader, listing_of


def read_parquet(paths: Sequence[Path], reading: Reading) -> Listing:
    """The shards of one table."""
    with opened(paths[0]) as file:
        schema = file.schema_arrow
    sample = list(islice(_rows(paths[0], reading), SAMPLE_ROWS)) or [dict.fromkeys(schema.names)]
    embedded = [plain_name(field.name) for field in schema if _holds_bytes(field.type)]
    if len(embedded) > 1 and "image" not in embedded and not reading.source.image_column:
        raise InputError(
            f"{paths[0]} has several columns of images. Choose with --image-column "
            f"(`image_column` in ccd.toml) from: {', '.join(embedded)}."
        )
    image = "image" if "image" in embedded else next(iter(embedded), None)
    columns = reading.columns(sample, paths[0], image)

    def entries() -> Iterator[Entry]:
        for path in paths:
            split, reader = split_in_name(path.stem) or split_in_name(path.parent.name), None
            for number, row in enumerate(_rows(path, reading), start=1):
                reader = reader or RowReader(list(row), columns, f"{path}, row", reading)
                if entry := reader.read(number, list(row.values())):
                    entry.split = entry.split or split
                    yield entry

    first = next(entries(), None)
    is_embedded = first and first.location and first.location.cell
    kind = "Parquet with embedded images" if is_embedded else "Parquet"
    return replace(listing_of(kind, columns, entries, reading), may_repeat=bool(is_embedded))


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        with parquet.ParquetFile(path) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(
            f"{path} cannot be read as Parquet ({error}). Fetch it again; a clone made without "
            "Git LFS holds only pointers."
        ) from error


def _holds_bytes(kind: Any) -> bool:
    kind = getattr(kind, "value_type", kind)
    if pyarrow.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return kind in (pyarrow.binary(), pyarrow.large_binary(), pyarrow.binary_view())


def _rows(path: Path, reading: Reading) -> Iterator[dict[str, Any]]:
    """Each embedded image is an object with a `path`, and a `Location` for its `bytes`."""

    def placed(value: Any, cell: Cell, name: str) -> object:
        if isinstance(value, list):
            cells = (cell._replace(column=f"{cell.column}\0{at}") for at in range(len(value)))
            return [placed(item, own, name) for item, own in zip(value, cells, strict=True)]
        stated = text_of(value.get("path")) if isinstance(value, dict) else ""
        if stated and not value.get("bytes", True):
            return stated
        return {"path": stated or name, "bytes": Location(path=str(path), cell=cell)}

    with opened(path) as file:
        embedded = [field.name for field in file.schema_arrow if _holds_bytes(field.type)]
        numbers, blank = count(1), dict.fromkeys(file.schema_arrow.names)
        for group in range(file.num_row_groups):
            wanted = _needed_columns(file, group, embedded)
            batches = file.iter_batches(256, row_groups=[group], columns=wanted)
            for at, row in enumerate(row for batch in batches for row in batch.to_pylist()):
                names = (text_of(row.get(key)) for key in ("file_name", "filename", "key"))
                name = next(filter(None, names), f"{path.name}#{next(numbers)}")
                images = {n: placed(row.get(n), Cell(group, at, n), name) for n in embedded}
                yield blank | row | images


def _needed_columns(file: Any, group: int, embedded: list[str]) -> list[str]:
    """Images' bytes are read only to learn which rows have none, or how long a list is."""
    chunks = file.metadata.row_group(group)
    leaves = {(c := chunks.column(at)).path_in_schema: c for at in range(chunks.num_columns)}
    needed = [name for name in file.schema_arrow.names if name not in embedded]
    for name in embedded:
        own = [leaf for leaf in leaves if leaf.startswith(f"{name}.")]
        paths = [leaf for leaf in own if leaf.endswith(".path")]
        stats = [leaves[leaf].statistics for leaf in own if leaf not in paths]
        is_full = all(each and each.has_null_count and not each.null_count for each in stats)
        needed += paths if paths and is_full else own
    return needed
