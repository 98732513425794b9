"""The attribution, licence file and report, which every kind of release has."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from ccd.core.directions import Tally
from ccd.core.licences import licence_url
from ccd.core.release_records import FORMAT_VERSION, Manifest, Row
from ccd.core.templating import render
from ccd.core.text_files import write_csv
from ccd.core.wording import marked_words

ATTRIBUTION, LICENCE = "ATTRIBUTION.csv", "LICENSE.md"


class Attribution(NamedTuple):
    file: str
    title: str | None
    creator: str | None
    source: str
    licence: str
    changes: str = "Re-encoded, and possibly scaled."


def write_attribution(folder: Path, credits: list[Attribution]) -> None:
    """ATTRIBUTION.csv, and the LICENSE.md that leads to it."""
    header = ("file", "title", "creator", "source", "licence", "licence_url", "changes")
    lines = ((*each[:-1], licence_url(each.licence), each.changes) for each in credits)
    write_csv(folder / ATTRIBUTION, header, lines)
    write_licence(folder, dict(Counter(each.licence for each in credits).most_common()))


def write_licence(folder: Path, licences: Mapping[str, int]) -> None:
    # A card may link its licence only as this file, or by a URL.
    (folder / LICENCE).write_text(render(LICENCE, counts={"licences": licences}), encoding="utf-8")


def attribution_of(row: Row, file: str, format_version: int = FORMAT_VERSION) -> Attribution:
    source = row.source_url or row.provenance.found_as or row.source_image
    credit = Attribution(file, row.provenance.title, row.creator, source, row.licence)
    if row.origin != "edit":
        return credit
    # An export of a release of format 1 stays as it was, and does not name an edit's maker.
    maker = row.provenance.made_by
    by = f" by {maker}" if format_version > 1 and maker and maker != "imported" else ""
    instruction = row.strategy.instruction if row.strategy else ""
    return credit._replace(changes=f"Adapted from {row.anchor_id}{by}. {instruction}".strip())


# The first are in the page. The rest are in scripts, since a local page may read no other file.
_GROUPS_PER_FILE = 1000


def write_report(
    folder: Path,
    manifest: Manifest,
    groups: Iterator[list[Row]],
    has_image: Callable[[Row], bool] = lambda row: True,
) -> None:
    tally = Tally(manifest.taxonomy)

    def next_batch() -> str:
        taken = list(islice(groups, _GROUPS_PER_FILE))
        for row in chain.from_iterable(taken):
            tally.add(row.strategy)
        batch = [[_entry(group, row, has_image(row)) for row in group] for group in taken]
        # No caption can then close the script that it stands in.
        return json.dumps(batch, separators=(",", ":")).replace("<", "\\u003c")

    files, first = math.ceil(manifest.counts.anchors / _GROUPS_PER_FILE), next_batch()
    scripts = [f"report-{number}.js" for number in range(2, files + 1)]
    for name in scripts:
        (folder / name).write_text(f"addGroups({next_batch()});\n", encoding="utf-8")
    shown = {"manifest": manifest, "first": first, "scripts": scripts, "balance": tally.balance}
    (folder / "report.html").write_text(render("report.html", **shown), encoding="utf-8")


def _entry(group: list[Row], row: Row, has_image: bool) -> dict[str, object]:
    return {
        **row.model_dump(include={"id", "aspect", "origin", "licence", "verification", "split"}),
        "file": row.file_name if has_image else None,
        "detail": (row.strategy and row.strategy.change) if row.anchor_id else row.source_image,
        "captions": [_runs(group, row, k) for k in range(len(row.captions))],
    }


def _runs(group: list[Row], row: Row, k: int) -> list[str]:
    """Plain and marked by turns: a twin against its anchor, the anchor against all its twins."""
    others = group[1:] if row.anchor_id is None else group[:1]
    runs = marked_words(row.captions[k], (other.captions[k] for other in others))
    return [""] * bool(runs and runs[0][1]) + [text for text, _ in runs]
