"""The attribution and licence file, which every kind of release has."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from ccd.core.licences import licence_url, terms
from ccd.core.releases import FORMAT_VERSION, Row
from ccd.core.templating import render
from ccd.core.text_files import write_csv

ATTRIBUTION, LICENCE = "ATTRIBUTION.csv", "LICENSE.md"
REENCODED = "Re-encoded, and possibly scaled."


def write_attribution(
    folder: Path, rows: Iterable[Row], format_version: int = FORMAT_VERSION
) -> None:
    # An export of a release of format 1 stays as it was, and does not name an edit's maker.
    write_credits(folder, (_attribution(row, names_maker=format_version > 1) for row in rows))


def write_credits(folder: Path, lines: Iterable[tuple[str | None, ...]]) -> None:
    """ATTRIBUTION.csv, and the LICENSE.md that leads to it."""
    header = ("file", "title", "creator", "source", "licence", "licence_url", "changes")
    licences = Counter[str]()

    def counted(line: tuple[str | None, ...]) -> tuple[str | None, ...]:
        licences[str(line[header.index("licence")])] += 1
        return line

    write_csv(folder / ATTRIBUTION, header, map(counted, lines))
    write_licence(folder, dict(licences.most_common()))


def write_licence(folder: Path, licences: Mapping[str, int]) -> None:
    # A card may link its licence only as this file, or by a URL.
    text = render(LICENCE, counts={"licences": licences}, terms=terms, licence_url=licence_url)
    (folder / LICENCE).write_text(text, encoding="utf-8")


def _attribution(row: Row, *, names_maker: bool) -> tuple[str | None, ...]:
    changes = REENCODED
    if row.origin == "edit":
        maker = row.provenance.made_by
        by = f" by {maker}" if names_maker and maker and maker != "imported" else ""
        instruction = row.strategy.instruction if row.strategy else ""
        changes = f"Adapted from {row.anchor_id}{by}. {instruction}"
    source = row.source_url or row.provenance.found_as or row.source_image
    licence = (row.licence, licence_url(row.licence))
    return (row.file_name, row.provenance.title, row.creator, source, *licence, changes.strip())
