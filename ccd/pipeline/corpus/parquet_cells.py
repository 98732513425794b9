"""Reads one embedded image from a Parquet file."""

import threading
from typing import Any, NamedTuple

from ccd.pipeline.errors import Rejection

MAX_ROW_GROUP_BYTES = 2 * 2**30
_KEPT_BYTES = 256 * 2**20

# Parquet gives up only a whole row group at a time, and neighbouring rows are asked for next.
_recent: dict[tuple[str, str, int, str], Any] = {}
_lock = threading.Lock()


class Cell(NamedTuple):
    row_group: int
    row: int
    column: str


def read_cell(path: str, stamp: str, cell: Cell) -> bytes:
    key = (path, stamp, cell.row_group, cell.column)
    with _lock:
        if key not in _recent:
            while len(_recent) > 1 and sum(kept.nbytes for kept in _recent.values()) > _KEPT_BYTES:
                del _recent[next(iter(_recent))]
            _recent[key] = _read_column(path, cell)
        value = _recent[key][cell.row].as_py()
    data = value.get("bytes") if isinstance(value, dict) else value
    if not isinstance(data, bytes):
        raise Rejection("missing", f"its row in {path} holds no image")
    return data


def _read_column(path: str, cell: Cell) -> Any:
    import pyarrow  # type: ignore[import-untyped, unused-ignore]
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            if file.metadata.row_group(cell.row_group).total_byte_size > MAX_ROW_GROUP_BYTES:
                most = MAX_ROW_GROUP_BYTES // 2**30
                raise Rejection("too_large", f"its row group in {path} is over {most} GiB")
            return file.read_row_group(cell.row_group, columns=[cell.column]).column(0)
    except (pyarrow.ArrowException, OSError) as error:
        raise Rejection("unreadable", f"{path} is damaged: {error}") from error
