"""CSV, TSV and their kin, such as Flickr's token files and Conceptual Captions."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from ccd.pipeline.corpus.cells import looks_like_image
from ccd.pipeline.corpus.listing import Listing, Reading
from ccd.pipeline.corpus.rows import SAMPLE_ROWS
from ccd.pipeline.corpus.tables import TableRow, filled, find_shape, read_table
from ccd.pipeline.errors import InputError
from ccd.pipeline.text_files import MAX_LINE_CHARACTERS, Warn, read_lines

KINDS = {"\t": "TSV", ",": "CSV", ";": "CSV with semicolons", "|": "CSV with pipes"}
_MOST_LINES_IN_A_ROW = 500
_TOKEN_THEN_SPACES = re.compile(r"^(\S+\.\w+#\d+) +")

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))


def read_delimited(path: Path, reading: Reading) -> Listing:
    head = list(islice(_lines(path, reading), 2 * SAMPLE_ROWS))
    if not any(line.strip() for _, line in head):
        raise InputError(f"{path} is empty.")
    shapes = {
        delimiter: shape
        for delimiter in KINDS
        if (shape := find_shape(list(split_rows(head, delimiter)), reading.source))
    }
    if not shapes:
        raise InputError(
            f"{path} has no column that names images. Give it a header such as image,caption, "
            "or name the column with --image-column (`image_column` in ccd.toml)."
        )
    delimiter = max(shapes, key=lambda candidate: shapes[candidate].score)
    place = f"{path}, line"

    def rows() -> Iterator[TableRow]:
        return split_rows(_lines(path, reading), delimiter, partial(_warn_at, place, reading))

    return read_table(KINDS[delimiter], rows, shapes[delimiter], place, reading, delimiter)


def _warn_at(place: str, reading: Reading, message: str) -> None:
    reading.warn(f"{place} {message}")


def _lines(path: Path, reading: Reading) -> Iterator[tuple[int, str]]:
    for number, line in read_lines(path, reading.warn):
        # An editor may have turned a token file's tabs into spaces.
        yield number, _TOKEN_THEN_SPACES.sub("\\1\t", line) if "#" in line else line


def split_rows(
    lines: Iterable[tuple[int, str]], delimiter: str, warn: Warn | None = None
) -> Iterator[TableRow]:
    """Like `csv.reader`, but a stray quote stays in its cell and swallows no other row."""
    source, ahead = iter(lines), deque[tuple[int, str]]()
    while numbered := (ahead.popleft() if ahead else next(source, None)):
        number, line = numbered
        cells = _quoted_row(line, source, ahead, delimiter) if '"' in line else None
        if cells is None:
            cells = line.split(delimiter)
            # Files with tabs or pipes are seldom quoted, so there a quote is plain text.
            if warn and delimiter in ",;" and any(cell.lstrip()[:1] == '"' for cell in cells):
                warn(f"{number}, has a quote that does not close its cell; it is read as text.")
        if filled(cells) and not line.startswith("```"):
            yield number, cells


def _quoted_row(
    line: str, source: Iterator[tuple[int, str]], ahead: deque[tuple[int, str]], delimiter: str
) -> list[str] | None:
    """The row that starts at `line`, or None if it is broken. Its other lines leave `ahead`."""
    taken = 0

    def lines() -> Iterator[str]:
        nonlocal taken
        yield _ended(line)
        while taken < _MOST_LINES_IN_A_ROW:
            if taken == len(ahead):
                ahead.extend(islice(source, 1))
            if taken == len(ahead) or _are_both_rows(line, ahead[taken][1], delimiter):
                return
            taken += 1
            yield _ended(ahead[taken - 1][1])

    try:
        cells = next(csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return None
    for _ in range(taken):
        ahead.popleft()
    return cells


def _ended(line: str) -> str:
    """A space after the closing quote is no reason to doubt the quotes."""
    bare = line.rstrip(" ")
    return (bare if bare.endswith('"') else line) + "\n"


def _are_both_rows(first: str, second: str, delimiter: str) -> bool:
    pairs = zip(first.split(delimiter), second.split(delimiter), strict=False)
    return delimiter in second and any(all(map(looks_like_image, pair)) for pair in pairs)
