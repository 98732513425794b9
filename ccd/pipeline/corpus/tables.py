"""Finds the header of a table, which may have a title above it or no header at all."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ccd.pipeline.corpus.cells import looks_like_image, text_of
from ccd.pipeline.corpus.columns import IMAGE_NAMES, caption_family, choose_columns, plain_name
from ccd.pipeline.corpus.entries import Entry
from ccd.pipeline.corpus.listing import Listing, Reading
from ccd.pipeline.corpus.rows import SAMPLE_ROWS, RowReader, listing_of
from ccd.pipeline.corpus.settings import CorpusSettings
from ccd.pipeline.errors import InputError

# A row's number in its file, and its cells up to the last that is filled in. None is empty.
TableRow = tuple[int, list[str]]

_CAPTION_NUMBER = re.compile(r"#\d+$")
_NUMBER_AND_CAPTION = re.compile(r"\s*(\d+)\s+(\S.*)", re.DOTALL)


@dataclass(frozen=True)
class Shape:
    header: list[str]
    # How many rows come before the first row of data.
    skipped: int
    has_header: bool
    # Of several ways to read a file, the one with the highest score is right.
    score: tuple[int, int, int, int]


def filled(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def find_shape(rows: Sequence[TableRow], source: CorpusSettings) -> Shape | None:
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
        return None
    has_header = at >= 0 and bool(best or sum(map(bool, cells[at])) > 1)
    widths = [len(cells[place]) for place in with_images if len(cells[place]) > 1]
    if has_header:
        header = [
            name if plain_name(name) else f"column {column}"
            for column, name in enumerate(cells[at], start=1)
        ]
    else:
        header = [str(column + 1) for column in range(min(widths, default=1))]
    fitting = sum(len(row) == len(header) for row in cells[at + 1 :])
    return Shape(header, at + 1, has_header, (best, len(with_images), len(widths), fitting))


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


def read_table(
    kind: str,
    rows: Callable[[], Iterator[TableRow]],
    shape: Shape,
    place: str,
    reading: Reading,
    delimiter: str | None = None,
) -> Listing:
    origin = place.rpartition(", ")[0]
    head = list(islice(rows(), shape.skipped + SAMPLE_ROWS))
    above, body = head[: shape.skipped], [cells for _, cells in head[shape.skipped :]]
    if not body:
        raise InputError(f"{origin} lists no images: it has a header and no rows.")
    sample = {
        plain_name(name): [cells[at] for cells in body if at < len(cells)]
        for at, name in enumerate(shape.header)
    }
    columns = choose_columns(sample, reading.source, origin)
    reader = RowReader(shape.header, columns, place, reading)
    for number, cells in above:
        if any(map(looks_like_image, cells)):
            reader.warn(number, "lies above the header, and is left out")
    mender = _Mender(shape.header, reader, delimiter)
    header_row = above[-1][1] if shape.has_header else None

    def entries() -> Iterator[Entry]:
        for number, cells in islice(rows(), shape.skipped, None):
            # Files that were joined end to end repeat their header.
            fitted = mender.fit(number, cells) if cells != header_row else None
            if fitted and (entry := reader.read(number, fitted)):
                if not entry.location and "#" in entry.name:
                    entry.name = _CAPTION_NUMBER.sub("", entry.name)
                yield entry

    return listing_of(kind if shape.has_header else f"{kind} without a header", columns, entries)


class _Mender:
    """Fits rows to the header's width, and says so wherever that changes their reading."""

    def __init__(self, header: list[str], reader: RowReader, delimiter: str | None) -> None:
        names = [plain_name(name) for name in header]
        self._width = len(header)
        self._reader = reader
        self._delimiter = delimiter
        self._ends_with_caption = reader.caption_cells == [len(header) - 1]
        self._is_flickr = names[-2:] == ["comment_number", "comment"]

    def fit(self, number: int, cells: list[str]) -> list[str] | None:
        if len(cells) > self._width:
            return self._shortened(number, cells)
        if self._is_flickr:
            cells = self._mended_flickr(number, cells)
        return cells + [""] * (self._width - len(cells))

    def _shortened(self, number: int, cells: list[str]) -> list[str] | None:
        last = self._width - 1
        if self._delimiter is None:
            self._reader.warn(number, "has cells under no heading, which are left out")
            return cells[: self._width]
        if self._ends_with_caption:
            self._reader.warn(number, "has more cells than columns; they are read as one caption")
            return [*cells[:last], self._delimiter.join(cells[last:])]
        self._reader.warn(
            number,
            "has more cells than columns, and is left out. Put quotes around a caption that "
            f"holds {self._delimiter!r}",
        )
        return None

    def _mended_flickr(self, number: int, cells: list[str]) -> list[str]:
        """Two kinds of damage that copies of Flickr30k's results.csv are known for."""
        if len(cells) == self._width - 1 and (found := _NUMBER_AND_CAPTION.fullmatch(cells[-1])):
            self._reader.warn(number, "lacks the separator before its caption, which is still read")
            return [*cells[:-1], found[1], found[2]]
        caption = cells[-1] if len(cells) == self._width else ""
        # Its captions have a space before each comma, which a cut leaves behind.
        if self._delimiter == "," and caption.endswith(" ") and caption.rstrip()[-1] not in ".!?":
            self._reader.warn(
                number,
                f"seems to have been cut at a comma ('{text_of(caption)[-40:]}'). The original "
                "results.csv, separated by |, has the whole caption",
            )
        return cells
