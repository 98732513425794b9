"""CSV, TSV and Excel sheets, which may have a title above the header or no header at all."""

import csv
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any, NamedTuple

from ccd.core.errors import InputError
from ccd.core.settings import CorpusSettings
from ccd.core.text_files import MAX_LINE_CHARACTERS, read_lines
from ccd.corpus.cells import looks_like_image, split_in_name, text_of
from ccd.corpus.columns import IMAGE_NAMES, FirstRows, caption_family, plain_name
from ccd.corpus.entries import Corpus, Entry
from ccd.corpus.listing import SAMPLE_ROWS, Reading, RowReader, corpus_of, in_split, merged

# A row's number in its file, and its cells up to the last that is filled in. None is empty.
TableRow = tuple[int, list[str]]

_CAPTION_NUMBER = re.compile(r"(#\w+)*#\d+$")
_NUMBER_AND_CAPTION = re.compile(r"\s*(\d+)\s+(\S.*)", re.DOTALL)
_KINDS = {"\t": "TSV", ",": "CSV", ";": "CSV with semicolons", "|": "CSV with pipes"}
_ID = re.compile(r"\s*(?=\S*\d)[\w./\\#-]+\s*")
_HEADING = re.compile(r"[A-Za-z_]+")
_MOST_LINES_IN_A_ROW = 500
_NAME_THE_IMAGES = "Give it a header such as image,caption, or name the column with --image-column."
_TOKEN_THEN_SPACES = re.compile(r"^([\w./-]+(?:#\w+)*#\d+|\S+\.\w+#\d+) +")

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
MAX_UNPACKED_BYTES = 512 * 2**20
_LAST_ROW = 2**20
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
# openpyxl lets through whatever its parsers raise.
_DAMAGE = (zipfile.BadZipFile, zlib.error, OSError, LookupError, ValueError, TypeError, SyntaxError)


class Shape(NamedTuple):
    header: list[str]
    # How many rows come before the first row of data.
    skipped: int
    has_header: bool


def _filled(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _find_shape(rows: Sequence[TableRow], source: CorpusSettings) -> Shape | None:
    """The shape of the table that starts with these rows, if it names any image."""
    cells = [row for _, row in rows]
    with_images = [at for at, row in enumerate(cells) if any(map(looks_like_image, row))]
    marks = [_marks_as_header(row, source) for row in cells[:50]]
    best = max(marks, default=0)
    if best:
        at = marks.index(best)
        # Of two header rows, the lower one names the columns.
        while marks[at + 1 : at + 2] == [best]:
            at += 1
    elif with_images:
        at = with_images[0] - 1
    else:
        return _shape_with_ids(cells, source)
    has_header = at >= 0 and bool(best or sum(map(bool, cells[at])) > 1)
    width = min((len(cells[place]) for place in with_images if len(cells[place]) > 1), default=1)
    named = enumerate(cells[at] if has_header else map(str, range(1, width + 1)), start=1)
    header = [name if plain_name(name) else f"column {column}" for column, name in named]
    return Shape(header, at + 1, has_header)


def _shape_with_ids(cells: list[list[str]], source: CorpusSettings) -> Shape | None:
    """Its images have no extension, and no header has a known name for them."""
    if not (rows := [row for row in cells if len(row) > 1]):
        return None
    if all(map(_HEADING.fullmatch, rows[0])) or any(caption_family(plain_name(c)) for c in rows[0]):
        return Shape(rows[0], cells.index(rows[0]) + 1, has_header=True)
    if not (source.image_column or "").isdecimal():
        rows = [row for row in rows if _ID.fullmatch(row[0])]
    if 2 * len(rows) <= len(cells):
        return None
    header = [str(at + 1) for at in range(min(map(len, rows)))]
    return Shape(header, cells.index(rows[0]), has_header=False)


def _marks_as_header(row: list[str], source: CorpusSettings) -> int:
    if any(map(looks_like_image, row)):
        return 0
    names = set(map(plain_name, row))
    asked = set(map(plain_name, (source.caption_column or "").split(",")))
    asked = {name for name in asked if name and not name.isdecimal()}
    image = plain_name(source.image_column)
    if names.isdisjoint([image] if image and not image.isdecimal() else IMAGE_NAMES):
        return 0
    return 1 + (len(row) > 1) + any(name in asked or caption_family(name) for name in names)


def _read_table(
    kind: str,
    rows: Callable[[], Iterator[TableRow]],
    shape: Shape,
    place: str,
    reading: Reading,
    delimiter: str | None = None,
) -> Corpus:
    origin = place.rpartition(", ")[0]
    head = list(islice(rows(), shape.skipped + SAMPLE_ROWS))
    above, body = head[: shape.skipped], [cells for _, cells in head[shape.skipped :]]
    if not body:
        raise InputError(f"{origin} lists no images: it has a header and no rows.")
    blank = dict.fromkeys(shape.header, "")
    sample = [blank | dict(zip(shape.header, cells, strict=False)) for cells in body]
    columns = FirstRows(sample, origin, reading.warn).columns(reading.source)
    reader = RowReader(shape.header, columns, reading)
    for number, cells in above:
        if any(map(looks_like_image, cells)):
            reading.warn(f"{place} {number}, lies above the header, and is left out.")
    is_flickr = [*map(plain_name, shape.header[-2:])] == ["comment_number", "comment"]
    header_row, width = above[-1][1] if shape.has_header else None, len(shape.header)

    def entries() -> Iterator[Entry]:
        for number, cells in islice(rows(), shape.skipped, None):
            # Files that were joined end to end repeat their header.
            if cells == header_row:
                continue
            if len(cells) > width or is_flickr:
                cells, problem = _mended(cells, width, delimiter, reader.caption_cells)
                if problem:
                    reading.warn(f"{place} {number}, {problem}.")
            padded = cells + [""] * (width - len(cells))
            if cells and (entry := reader.read(f"{place} {number}", padded)):
                if not entry.location and "#" in entry.name:
                    entry.name = _CAPTION_NUMBER.sub("", entry.name)
                yield entry

    kind += " without a header" * (not shape.has_header)
    return corpus_of(kind, columns, entries, reading)


def _mended(
    cells: list[str], width: int, delimiter: str | None, captions_at: list[int]
) -> tuple[list[str], str]:
    """A row that is too long, or has the damage known of copies of Flickr30k's results.csv."""
    last = width - 1
    if len(cells) > width:
        if delimiter is None:
            return cells[:width], "has cells under no heading, which are left out"
        if captions_at == [last]:
            whole = [*cells[:last], delimiter.join(cells[last:])]
            return whole, "has more cells than columns; they are read as one caption"
        remedy = f"Put quotes around a caption that holds {delimiter!r}"
        return [], f"has more cells than columns, and is left out. {remedy}"
    if len(cells) == last and (found := _NUMBER_AND_CAPTION.fullmatch(cells[-1])):
        problem = "lacks the separator before its caption, which is still read"
        return [*cells[:-1], *found.groups()], problem
    caption = cells[-1] if len(cells) == width else ""
    # Its captions have a space before each comma, which a cut leaves behind.
    if delimiter == "," and caption.endswith(" ") and caption.rstrip()[-1] not in ".!?":
        remedy = "The original results.csv, separated by |, has the whole caption"
        return cells, f"seems to have been cut at a comma ('{text_of(caption)[-40:]}'). {remedy}"
    return cells, ""


def read_delimited(path: Path, reading: Reading) -> Corpus:
    keys = (*IMAGE_NAMES, plain_name(reading.source.image_column))
    delimiter = delimiter_of(path, keys, reading)
    rows = partial(delimited_rows, path, delimiter, reading)
    if not (head := list(islice(rows(), 2 * SAMPLE_ROWS))):
        raise InputError(f"{path} is empty.")
    if not (shape := _find_shape(head, reading.source)):
        raise InputError(f"{path} has no column that names images. {_NAME_THE_IMAGES}")
    kind = _KINDS.get(delimiter, "Text")
    return _read_table(kind, rows, shape, f"{path}, line", reading, delimiter)


def delimiter_of(path: Path, keys: Collection[str], reading: Reading) -> str:
    """The one that sets apart the most images' names, and a header with one of these columns.

    `csv.Sniffer` and CleverCSV go by regularity, and so split captions at their commas.
    """
    head = list(islice(_lines(path, reading), 2 * SAMPLE_ROWS))

    def fit(delimiter: str) -> tuple[int, int, bool]:
        rows = [cells for _, cells, _ in _split(head, delimiter) if len(cells) > 1]
        others = [row for row in rows if not any(map(looks_like_image, row))]
        names = set(map(plain_name, chain.from_iterable(others))) - {""}
        ids = sum(bool(_ID.fullmatch(row[0])) for row in rows)
        is_on_every_line = len(rows) >= sum(bool(line.strip()) for _, line in head)
        with_images = _count_lines(rows) - _count_lines(others)
        return with_images + (not names.isdisjoint(keys)), ids, is_on_every_line

    best = max(_KINDS, key=fit)
    starts = (word for _, line in head for word in line.split()[:1])
    has_names = any(_ID.fullmatch(word) or looks_like_image(word) for word in starts)
    return " " if has_names and not any(fit(best)[:2]) and any(fit(" ")[:2]) else best


def _count_lines(rows: list[list[str]]) -> int:
    return len(rows) + sum(cell.count("\n") for row in rows for cell in row)


def delimited_rows(path: Path, delimiter: str, reading: Reading) -> Iterator[TableRow]:
    for number, cells, has_stray_quote in _split(_lines(path, reading), delimiter):
        # Files with tabs or pipes are seldom quoted, so there a quote is plain text.
        if has_stray_quote and delimiter in ",;":
            problem = "has a quote that does not close its cell; it is read as text"
            reading.warn(f"{path}, line {number}, {problem}.")
        if _filled(cells) and not cells[0].startswith("```"):
            yield number, cells


def _lines(path: Path, reading: Reading) -> Iterator[tuple[int, str]]:
    for number, line in read_lines(path, reading.warn, reading.source.encoding):
        # An editor may have turned a token file's tabs into spaces.
        yield number, _TOKEN_THEN_SPACES.sub("\\1\t", line) if "#" in line else line


def _split(
    lines: Iterable[tuple[int, str]], delimiter: str
) -> Iterator[tuple[int, list[str], bool]]:
    """Rows by `csv.reader`, and whether each has a stray quote, which swallows no other row."""
    source = iter(lines)
    while numbered := next(source, None):
        number, line = numbered
        cells, is_stray = line.split(delimiter), False
        if delimiter == " ":
            cells = line.split(maxsplit=1)
        elif '"' in line:
            source, ahead = tee(source)
            text = _row_from(line, ahead, delimiter)
            reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                cells = next(reader)
                for _ in range(reader.line_num - 1):
                    next(source)
            except csv.Error:
                is_stray = any(cell.lstrip()[:1] == '"' for cell in cells)
            # While it lives, every later line is kept for it.
            del ahead, text, reader
        yield number, cells, is_stray


def _row_from(first: str, later: Iterator[tuple[int, str]], delimiter: str) -> Iterator[str]:
    """The lines that a row may span: up to the next that has an image in the same column."""
    line = first
    for _ in range(_MOST_LINES_IN_A_ROW + 1):
        # A space after the closing quote is no reason to doubt the quotes.
        bare = line.rstrip(" ")
        yield (bare if bare.endswith('"') else line) + "\n"
        number, line = next(later, (0, ""))
        pairs = zip(first.split(delimiter), line.split(delimiter), strict=False)
        if not number or (delimiter in line and any(all(map(looks_like_image, p)) for p in pairs)):
            return


def read_workbook(path: Path, reading: Reading) -> Corpus:
    """Every visible sheet that holds a table of images is read."""
    sheets = visible_sheets(path)
    tables: dict[str, Corpus] = {}
    for title, rows in sheets.items():
        shape = _find_shape(rows[: 2 * SAMPLE_ROWS], reading.source)
        if shape and len(rows) > shape.skipped:
            kind, place = f"Excel sheet {title}", f"{path}, sheet {title}, row"
            tables[title] = _read_table(kind, partial(iter, rows), shape, place, reading)
    if not tables:
        raise InputError(f"{path} has no sheet with rows that name images. {_NAME_THE_IMAGES}")
    tables = {t: each for t, each in tables.items() if not each.lacks_captions} or tables
    for title, unread in sheets.items():
        if unread and title not in tables:
            reading.warn(f"{path}, sheet {title}, has no images with captions, and is left out.")
    entries = (e for t, each in tables.items() for e in in_split(each.entries(), split_in_name(t)))
    first = next(iter(tables.values()))
    formats = " and ".join(corpus.format for corpus in tables.values())
    return Corpus(formats, list(merged(entries, reading)), lacks_captions=first.lacks_captions)


def visible_sheets(path: Path) -> dict[str, list[TableRow]]:
    import openpyxl  # type: ignore[import-untyped, unused-ignore]

    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as file, warnings.catch_warnings():
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                most = MAX_UNPACKED_BYTES // 2**20
                raise InputError(f"{path} unpacks to over {most} MiB. Save its table as CSV.")
            # They are about styles and extensions, which are not read.
            warnings.filterwarnings("ignore", module="openpyxl")
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
                return {sheet.title: list(_sheet_rows(sheet, archive)) for sheet in visible}
    except _DAMAGE as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it again as .xlsx or CSV, "
            "without a password."
        ) from error


def _sheet_rows(sheet: Any, archive: zipfile.ZipFile) -> Iterator[TableRow]:
    """A cell that is merged downwards, as an image beside its captions is, fills each row."""
    from openpyxl.utils import cell, escape  # type: ignore[import-untyped, unused-ignore]

    # openpyxl reports merged cells only if it may hold every cell of a sheet as an object.
    last_rows = {
        (int(top), cell.column_index_from_string(column.decode()) - 1): int(bottom)
        for column, top, bottom in _MERGED.findall(archive.read(sheet._worksheet_path))
    }
    carried: dict[int, tuple[int, str]] = {}
    # Some programs state a sheet's size wrongly, which would cut it short.
    sheet.reset_dimensions()
    for number, values in zip(range(1, _LAST_ROW + 1), sheet.values, strict=False):
        cells = _filled([text_of(escape.unescape(text_of(value))) for value in values])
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
