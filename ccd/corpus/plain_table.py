"""Reads a table that is not a corpus, in any of the formats that a corpus can have."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from ccd.core.errors import InputError
from ccd.corpus.columns import plain_name
from ccd.corpus.folders import DELIMITED, JSON, WORKBOOKS, suffix_by_content
from ccd.corpus.json_files import json_items
from ccd.corpus.listing import Reading, Rows
from ccd.corpus.sheets import TableRow, delimited_rows, delimiter_of, visible_sheets

# A row's place for messages, and its values by the `plain_name` of their columns.
PlainRow = tuple[str, dict[str, object]]
_Handler = Callable[[str], None]

_HEADER_WITHIN = 50


def _refuse(problem: str) -> None:
    raise InputError(problem)


def read_plain_table(
    path: Path, keys: Sequence[str], reading: Reading, on_bad_row: _Handler = _refuse
) -> Iterator[PlainRow]:
    """The header is the first row that has one of the `keys` columns."""
    suffix = suffix_by_content(path)
    if suffix in JSON:
        return _objects(json_items(path, reading.warn, reading.source.encoding), on_bad_row)
    if suffix == ".parquet":
        from ccd.corpus.shards import shard_rows

        return _objects(shard_rows(path, reading), on_bad_row)
    if suffix in WORKBOOKS:
        tables = {f"sheet {title}, row": iter(rows) for title, rows in visible_sheets(path).items()}
    elif suffix in DELIMITED:
        tables = {"line": delimited_rows(path, delimiter_of(path, keys, reading), reading)}
    else:
        raise InputError(
            f"ccd does not read {suffix} files such as {path}. Save it as CSV or .xlsx."
        )
    found = []
    for place, rows in tables.items():
        head = list(islice(rows, _HEADER_WITHIN))
        if marked := [row for row in head if set(map(plain_name, row[1])) & set(keys)]:
            # A title above the table may be one of the keys too, but fills only one cell.
            header = max(marked, key=lambda row: len(row[1]) > 1)
            found.append(_under(header, chain(head, rows), f"{path}, {place}", on_bad_row))
    if not found:
        raise InputError(f"{path} needs a header with a column named {' or '.join(keys)}.")
    return chain(*found)


def _objects(items: Rows, on_bad_row: _Handler) -> Iterator[PlainRow]:
    for place, item in items:
        if isinstance(item, dict):
            yield place, {plain_name(key): value for key, value in item.items()}
        else:
            on_bad_row(f"{place}, is not an object.")


def _under(
    header: TableRow, rows: Iterable[TableRow], place: str, on_bad_row: _Handler
) -> Iterator[PlainRow]:
    start, names = header[0], [plain_name(cell) for cell in header[1]]
    for number, cells in rows:
        # Files that were joined end to end repeat their header.
        if number <= start or cells == header[1]:
            continue
        if len(cells) > len(names):
            on_bad_row(
                f"{place} {number}, has more cells than the header has columns. Put quotes "
                "around a cell that holds the separator."
            )
        else:
            yield f"{place} {number}", dict(zip(names, cells, strict=False))
