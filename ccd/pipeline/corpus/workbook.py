"""Excel workbooks."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl  # type: ignore[import-untyped, unused-ignore]
from openpyxl.utils import cell, escape  # type: ignore[import-untyped, unused-ignore]

from ccd.pipeline.corpus.cells import text_of
from ccd.pipeline.corpus.entries import Entry
from ccd.pipeline.corpus.listing import Listing, Reading
from ccd.pipeline.corpus.rows import SAMPLE_ROWS, merged
from ccd.pipeline.corpus.splits import split_in_name
from ccd.pipeline.corpus.tables import TableRow, filled, find_shape, read_table
from ccd.pipeline.errors import InputError

MAX_UNPACKED_BYTES = 512 * 2**20
_LAST_ROW = 2**20
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
# openpyxl lets through whatever its parsers raise.
_DAMAGE = (zipfile.BadZipFile, zlib.error, OSError, LookupError, ValueError, TypeError, SyntaxError)


def read_workbook(path: Path, reading: Reading) -> Listing:
    """Every visible sheet that holds a table of images is read."""
    sheets = visible_sheets(path)
    shapes = {
        title: find_shape(rows[: 2 * SAMPLE_ROWS], reading.source) for title, rows in sheets.items()
    }
    listings: dict[str, Listing] = {}
    for title, shape in shapes.items():
        if shape and len(sheets[title]) > shape.skipped:
            place, rows = f"{path}, sheet {title}, row", partial(iter, sheets[title])
            listings[title] = read_table(f"Excel sheet {title}", rows, shape, place, reading)
    if not listings:
        raise InputError(
            f"{path} has no sheet with rows that name images. Give it a header such as image, "
            "caption, or name the column with --image-column (`image_column` in ccd.toml)."
        )
    listings = {t: each for t, each in listings.items() if not each.lacks_captions} or listings
    for title, unread in sheets.items():
        if unread and title not in listings:
            reading.warn(f"{path}, sheet {title}, has no images with captions, and is left out.")
    entries: list[Entry] = []
    for title, listing in listings.items():
        for entry in listing.entries:
            entry.split = entry.split or split_in_name(title)
            entries.append(entry)
    first = next(iter(listings.values()))
    formats = " and ".join(listing.format for listing in listings.values())
    return Listing(formats, list(merged(entries)), lacks_captions=first.lacks_captions)


def visible_sheets(path: Path) -> dict[str, list[TableRow]]:
    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as file, warnings.catch_warnings():
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                most = MAX_UNPACKED_BYTES // 2**20
                raise InputError(f"{path} unpacks to over {most} MiB. Save its table as CSV.")
            # They are about styles and extensions, which are not read.
            warnings.filterwarnings("ignore", module="openpyxl")
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
                return {sheet.title: list(_rows(sheet, archive)) for sheet in visible}
    except _DAMAGE as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it again as .xlsx or CSV, "
            "without a password."
        ) from error


def _rows(sheet: Any, archive: zipfile.ZipFile) -> Iterator[TableRow]:
    """A cell that is merged downwards, as an image beside its captions is, fills each row."""
    # openpyxl reports merged cells only if it may hold every cell of a sheet as an object.
    last_rows = {
        (int(top), cell.column_index_from_string(column.decode()) - 1): int(bottom)
        for column, top, bottom in _MERGED.findall(archive.read(sheet._worksheet_path))
    }
    carried: dict[int, tuple[int, str]] = {}
    # Some programs state a sheet's size wrongly, which would cut it short.
    sheet.reset_dimensions()
    for number, values in zip(range(1, _LAST_ROW + 1), sheet.values, strict=False):
        cells = filled([text_of(escape.unescape(text_of(value))) for value in values])
        if not cells:
            continue
        for at, text in enumerate(cells if last_rows else ()):
            if bottom := last_rows.get((number, at)):
                carried[at] = (bottom, text)
        for at, (bottom, text) in carried.items():
            if number <= bottom:
                cells += [""] * (at + 1 - len(cells))
                cells[at] = text
        yield number, cells
