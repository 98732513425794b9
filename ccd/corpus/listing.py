"""Turns a table's rows into a corpus's entries, before images are looked for."""

import html
import json
import re
import unicodedata
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from ccd.core.errors import Rejection
from ccd.core.licences import may_edit, read_licence
from ccd.core.records import UNKNOWN_LICENCE
from ccd.core.settings import CorpusSettings
from ccd.corpus.cells import (
    caption_of,
    captions_in,
    flag,
    flagging,
    folded_split,
    images_in,
    is_url,
    names_in,
    text_of,
    without_secrets,
)
from ccd.corpus.columns import DETAILS, Columns, found_by, is_expression, plain_name
from ccd.corpus.entries import Corpus, Entry, KeptRow, Location

_MOST_WARNINGS = 1000
SAMPLE_ROWS = 200
MOST_HELD_ROWS = 10_000
# In a list that is not held whole, the rows of one image must lie within this many images.
MERGE_WINDOW = 1000
_ENTITY = re.compile(r"&#?\w+;")
_BLOCK = re.compile(r"</?(p|br|hr|div|[uo]l|li|h[1-6]|table|t[rdh])(\s[^<>]*)?/?>", re.IGNORECASE)
_STYLED = re.compile(r"</(strong|em|span|font|a)>", re.IGNORECASE)
_TAG = re.compile(r"</\w+>|<img\s", re.IGNORECASE)

# Each row with its place for messages, such as "c.jsonl, line 3".
Rows = Iterable[tuple[str, Any]]


@dataclass(eq=False)
class Reading:
    """One opening of a corpus: what the user asked for, and what they must be told."""

    source: CorpusSettings
    warnings: list[str] = field(default_factory=list)
    # Columns to keep for each row, by their `plain_name`; and every column that has been met.
    kept_columns: tuple[str, ...] = ()
    met_columns: set[str] = field(default_factory=set)
    # The kind of each warning so far, or else its text.
    warned: set[str] = field(default_factory=set)
    # How each split was first spelled, so that "Train" and "train" make no two.
    splits: dict[str, str] = field(default_factory=dict)

    def warn(self, message: str, kind: str = "") -> None:
        """A file may be read several times, so each warning, or each `kind`, is kept once."""
        if len(self.warned) >= _MOST_WARNINGS and (kind or message) not in self.warned:
            kind, message = "", f"There are more warnings than these {_MOST_WARNINGS:,}."
        if (kind or message) not in self.warned:
            self.warned.add(kind or message)
            self.warnings.append(message)

    def drops(self, fields: dict[str, Any], place: str) -> bool:
        if key := flag(fields):
            self.warn(f"{place} is marked by {key}. Such captions are left out.", key)
            return True
        return False

    def kept(self, row: dict[Any, Any], captions: Iterable[str]) -> tuple[KeptRow]:
        """The row's cells in the kept columns, as text. A list or an object is written as JSON."""
        cells = {plain_name(key): cell for key, cell in row.items()}
        self.met_columns.update(cells)
        dump = partial(json.dumps, ensure_ascii=False, default=str)
        own = ((name, cells[name]) for name in self.kept_columns if name in cells)
        texts = {n: text_of(dump(c) if c and isinstance(c, list | dict) else c) for n, c in own}
        return (KeptRow(tuple(captions), texts),)

    def plain(self, text: str, *, is_description: bool = False) -> str:
        """Without HTML. Outside a description, a lone `<b>` may be meant as it is written."""
        if "<" not in text and "&" not in text:
            return text
        text, entities = _ENTITY.subn(lambda entity: html.unescape(entity[0]), text)
        if _BLOCK.search(text) or (_TAG if is_description or entities else _STYLED).search(text):
            from bs4 import BeautifulSoup

            text = " ".join(BeautifulSoup(_BLOCK.sub(r" \g<0>", text), "html.parser").text.split())
        elif _TAG.search(text):
            self.warn(f"Captions such as {text[:80]!r} hold HTML tags, kept as text.", "tags")
        return caption_of(text)


class RowReader:
    """Reads the rows that have one header."""

    def __init__(self, header: Sequence[object], columns: Columns, reading: Reading) -> None:
        self._header = header
        self._expressions = list(filter(is_expression, (columns.image, *columns.captions)))
        self._has_flags = any(map(flagging, header))
        names = [*map(plain_name, header), *self._expressions]
        self._reading, self._columns, self._warn = reading, columns, reading.warn
        self._image = names.index(columns.image) if columns.image in names else None
        self.caption_cells = [at for at, name in enumerate(names) if columns.holds_captions(name)]
        if not columns.family:
            self.caption_cells.sort(key=lambda at: columns.captions.index(names[at]))
        free = {n: at for at, n in enumerate(names) if at not in (self._image, *self.caption_cells)}
        places = ((what, [free[n] for n in known if n in free]) for what, known in DETAILS.items())
        self._details = {detail: found for detail, found in places if found}
        is_description = bool(re.search("desc|body|html", " ".join(columns.captions)))
        self._plain = partial(reading.plain, is_description=is_description)

    def read(self, place: str, cells: Sequence[object], name: str = "") -> Entry | None:
        """`name` is given where the row is a file beside its image."""
        row: dict[Any, Any] = {}
        if self._expressions or self._has_flags or self._reading.kept_columns:
            row = dict(zip(self._header, cells, strict=False))
            cells = [*cells, *(found_by(expression, row) for expression in self._expressions)]
        cell = cells[self._image] if self._image is not None else None
        images = [(name, None)] if name else images_in(cell)
        if not images:
            self._warn(f"{place}, names no image, and is left out.")
            return None
        if len(images) > 1:
            self._warn(
                f"{place}, has {len(images)} images, and is left out. Choose one, and its captions,"
                f" as in --image-column '{self._columns.image}[0]' and --caption-column."
            )
            return None
        ((name, stored),) = images
        if isinstance(cell, str) and len(listed := names_in(name)) > 1:
            several = "has several images in one cell. The first of such a cell is taken"
            self._warn(f"{place}, {several}.", "several")
            name = listed[0]
        entry = Entry(name, location=stored if isinstance(stored, Location) else None)
        if is_url(name):
            entry.location = entry.location or Location(url=name)
            entry.name = entry.source_url = without_secrets(name)
        if not (self._has_flags and self._reading.drops(row, f"{place},")):
            entry.captions = self._captions(place, cells)
        if self._details:
            self._describe(entry, cells)
        if self._reading.kept_columns:
            entry.rows = self._reading.kept(row, entry.captions)
        return entry

    def _captions(self, place: str, cells: Sequence[object]) -> list[str]:
        captions: list[str] = []
        for at in self.caption_cells:
            try:
                captions += filter(None, map(self._plain, captions_in(cells[at])))
            except ValueError:
                self._warn(f"{place}, has a caption that is not text, which is left out.")
        if self._columns.captions and not captions:
            self._warn(f"{place}, has no caption.")
        return captions[:1] if self._columns.takes_first_caption else captions

    def _describe(self, entry: Entry, cells: Sequence[object]) -> None:
        stated = {
            detail: next(filter(None, (text_of(cells[at]) for at in places)), "")
            for detail, places in self._details.items()
        }
        if not stated.get("aspect"):
            stated.pop("twin_of", None)
        version = stated.pop("licence_version", "")
        if licence := stated.pop("licence", ""):
            entry.licence = read_licence(licence if is_url(licence) else f"{licence} {version}")
        for detail, text in stated.items():
            if text:
                setattr(entry, detail, without_secrets(text) if is_url(text) else text)
        if entry.split:
            entry.split = self._reading.splits.setdefault(folded_split(entry.split), entry.split)


_reader_for = lru_cache(maxsize=256)(RowReader)


def read_row(
    place: str, row: dict[str, Any], columns: Columns, reading: Reading, name: str = ""
) -> Entry | None:
    """For rows whose keys may differ from one to the next."""
    return _reader_for(tuple(row), columns, reading).read(place, list(row.values()), name)


def entries_in(rows: Rows, columns: Columns, reading: Reading) -> Iterator[Entry]:
    return filter(None, (read_row(place, row, columns, reading) for place, row in rows))


def corpus_of(
    kind: str, columns: Columns, entries: Callable[[], Iterator[Entry]], reading: Reading
) -> Corpus:
    """A long list of links or embedded images is streamed; any other is held."""

    def stream() -> Iterator[Entry]:
        return merged(entries(), reading, MERGE_WINDOW if is_long else None)

    stored = next((entry.location for entry in entries()), None)
    is_long = stored and next(islice(entries(), MOST_HELD_ROWS, None), None)
    kind = "URL list in " * bool(stored and stored.url) + f"{kind} ({columns})"
    listed = stream if is_long else list(stream())
    return Corpus(kind, listed, lacks_captions=columns.lacks_captions)


def in_split(entries: Iterable[Entry], split: str | None) -> Iterator[Entry]:
    """For the rows that name no split of their own."""
    for entry in entries:
        entry.split = entry.split or split
        yield entry


def _name_key(entry: Entry) -> str:
    link = entry.location and entry.location.url
    return link or unicodedata.normalize("NFC", entry.name.replace("\\", "/"))


def merged(
    entries: Iterable[Entry],
    reading: Reading,
    window: int | None = None,
    key_of: Callable[[Entry], str] = _name_key,
    locate: Callable[[Entry], Location | None] = lambda entry: entry.location,
) -> Iterator[Entry]:
    """Rows that have the same image add their captions together, within one split."""

    def finished(entry: Entry) -> Entry:
        # A table with a row for each question or box repeats the one caption.
        if entry.row_count > 1 == len(set(entry.captions)):
            del entry.captions[1:]
        return entry

    waiting: OrderedDict[str, Entry] = OrderedDict()
    for entry in entries:
        earlier = waiting.setdefault(key := key_of(entry), entry)
        if earlier.split and entry.split and earlier.split != entry.split:
            earlier = waiting.setdefault(f"{key}\0{entry.split}", entry)
        if earlier is not entry:
            if _are_stored_alike(earlier, entry, locate):
                absorb(earlier, entry, reading)
            else:
                waiting[f"\0{id(entry)}"] = entry
        if window and len(waiting) > window:
            yield finished(waiting.popitem(last=False)[1])
    yield from map(finished, waiting.values())


def absorb(entry: Entry, later: Entry, reading: Reading) -> None:
    """People often give the credit in only one of an image's rows, and its captions in all."""
    is_repeat = len(later.captions) > 1 and set(later.captions) <= set(entry.captions)
    if not is_repeat:
        entry.captions += later.captions
    if later.name != entry.name and entry.location and not entry.source_url:
        entry.name_count += 1
        same = f"{entry.name} and {later.name} are the same picture. Such copies are read as one"
        reading.warn(f"{same} image, with all their captions.", "copies")
    entry.row_count += 1
    entry.rows += later.rows
    # Where rows disagree, one that forbids edits is believed.
    if entry.licence == UNKNOWN_LICENCE or may_edit(entry.licence) > may_edit(later.licence):
        entry.licence = later.licence
    for detail in ("split", "creator", "title", "source_url"):
        setattr(entry, detail, getattr(entry, detail) or getattr(later, detail))


def _are_stored_alike(
    first: Entry, second: Entry, locate: Callable[[Entry], Location | None]
) -> bool:
    """Embedded images can share a name without being the same."""
    try:
        one, other = locate(first), locate(second)
        return one == other or bool(one and other and one.read() == other.read())
    except Rejection:
        return False
