"""What a corpus says of a caption beyond its text: its language, and its place on a page."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ccd.core.settings import CorpusSettings
from ccd.corpus.cells import caption_of
from ccd.corpus.entries import Corpus, Entry, KeptRow
from ccd.corpus.reader import open_corpus
from ccd.mmir.settings import UNKNOWN_LANGUAGE
from ccd.mmir.text import primary

# WIT gives no finer order on a page than this.
MAIN_IMAGE, LEAD_SECTION, LATER_SECTION = 1, 2, 3

_ATTRIBUTION, _ALT_TEXT = "caption_attribution_description", "caption_alt_text_description"
_COLUMNS = (
    *("language", "lang", "page_title", "page_url", "section_title", "is_main_image", "position"),
    *(_ATTRIBUTION, _ALT_TEXT, "attribution_passes_lang_id"),
)
# Kaggle's edition of WIT has a page's title and a caption in one cell.
_SEPARATOR = "[SEP]"
_WIKIPEDIA = re.compile(r"https?://([a-z-]+)\.wikipedia\.org/")


@dataclass(frozen=True, slots=True)
class Placement:
    captions: tuple[str, ...]
    language: str
    page: str | None
    position: int
    # The code of the page's Wikipedia, which can differ from its language's.
    wiki: str


def open_with_pages(source: CorpusSettings, base: Path) -> Corpus:
    return open_corpus(source, base, _COLUMNS)


def placements(entry: Entry, language: str) -> Iterator[Placement]:
    """One for each of the image's rows. `language` serves for those that state none."""
    for row in entry.rows or [KeptRow(tuple(entry.captions), {})]:
        cells, captions, page = row.cells, _captions(row), row.cells.get("page_title")
        if len(captions) == 1 and _SEPARATOR in captions[0]:
            page, _, caption = (part.strip() for part in captions[0].partition(_SEPARATOR))
            captions = (caption,) if caption else ()
        stated = cells.get("language") or cells.get("lang") or language
        code, dash, region = stated.partition("-")
        host = _WIKIPEDIA.match(cells.get("page_url", ""))
        wiki = host[1] if host else "en" if stated == UNKNOWN_LANGUAGE else primary(stated)
        tag = code.lower() + dash + region
        yield Placement(captions, tag, page or None, _position(cells), wiki)


def _captions(row: KeptRow) -> tuple[str, ...]:
    """An attribution comes from Commons, and WIT marks it if it is not in the row's language."""
    is_foreign = row.cells.get("attribution_passes_lang_id", "").lower() in ("false", "0")
    if is_foreign and row.captions == (caption_of(row.cells.get(_ATTRIBUTION, "")),):
        return tuple(filter(None, [caption_of(row.cells.get(_ALT_TEXT, ""))]))
    return row.captions


def _position(cells: dict[str, str]) -> int:
    if (stated := whole_number(cells.get("position", ""))) is not None:
        return stated
    if cells.get("is_main_image", "").lower() in ("true", "1"):
        return MAIN_IMAGE
    return LATER_SECTION if cells.get("section_title") else LEAD_SECTION


def whole_number(text: str) -> int | None:
    """A spreadsheet may write 2 as 2.0 or 2,00."""
    found = re.fullmatch(r"([0-9]{1,9})([.,]0{1,2})?", text)
    return int(found[1]) if found else None
