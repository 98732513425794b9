"""Writes an export, which appears whole or not at all."""

import shutil
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ccd.pipeline.errors import InputError
from ccd.pipeline.evaluation.sources import require_outside_releases
from ccd.pipeline.export.authors import image_name, write_authors
from ccd.pipeline.export.clip_benchmark import write_clip_benchmark
from ccd.pipeline.export.coco import write_coco
from ccd.pipeline.export.mteb import write_mteb
from ccd.pipeline.export.parquet import COLUMNS, write_parquet
from ccd.pipeline.export.selection import Selection
from ccd.pipeline.licences import licence_url
from ccd.pipeline.progress import Progress
from ccd.pipeline.release.documents import write_attribution
from ccd.pipeline.release.manifest import read_manifest
from ccd.pipeline.release.rows import Row
from ccd.pipeline.templating import render

WRITERS: dict[str, Callable[[Selection, Path], None]] = {
    "ccd": write_authors,
    "parquet": write_parquet,
    "mteb": write_mteb,
    "clip-benchmark": write_clip_benchmark,
    "coco": write_coco,
}


@dataclass(frozen=True)
class Exported:
    anchors: int
    twins: int
    left_out: int
    notes: list[str]


def export_release(
    release: Path, format: str, out: Path, licence: str | None, progress: Progress
) -> Exported:
    if format not in WRITERS:
        raise InputError(f"'{format}' is not a format. The formats are: {', '.join(WRITERS)}.")
    if licence not in (None, "commercial"):
        raise InputError("--licence takes only 'commercial'. Leave it out to export every image.")
    selection = Selection(release, read_manifest(release), licence is not None, progress)
    out = _require_empty(out)
    tally = _tally(selection)
    anchors, twins = tally["origin"]["corpus"], tally["aspect"].total()
    # MTEB holds each anchor twice: as a candidate and as a query.
    progress.start("Writing images", anchors + twins + (anchors if format == "mteb" else 0))
    # A folder that exists may be a mount point, or the shell's own, so it is filled in place.
    draft = (out if out.exists() else out.parent) / f".{uuid.uuid4().hex}.partial"
    draft.mkdir(parents=True)
    try:
        WRITERS[format](selection, draft)
        _write_documents(selection, format, tally, draft)
        _move(draft, out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    counts = selection.manifest.counts
    left_out = counts.anchors + counts.twins - anchors - twins
    return Exported(anchors, twins, left_out, selection.notes)


def _require_empty(out: Path) -> Path:
    require_outside_releases(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Give --out a new one.")
    return out.resolve()


def _move(draft: Path, out: Path) -> None:
    if not out.exists():
        draft.rename(out)
        return
    for path in list(draft.iterdir()):
        path.rename(out / path.name)


def _tally(selection: Selection) -> dict[str, Counter[str]]:
    tally = {name: Counter[str]() for name in ("origin", "aspect", "licence", "verification")}
    for row in selection.rows():
        for name, counts in tally.items():
            counts.update(filter(None, [getattr(row, name)]))
    if not tally["origin"]:
        raise InputError(
            f"No anchor in {selection.release} has a licence that allows commercial use. "
            "Its README.md lists the licences."
        )
    return tally


def _write_documents(
    selection: Selection, format: str, tally: dict[str, Counter[str]], folder: Path
) -> None:
    def renamed(row: Row) -> Row:
        name = image_name(row) if format == "ccd" else f"{row.id}.jpg"
        in_folder = format in ("ccd", "coco")
        return row.model_copy(update={"file_name": f"images/{name}" if in_folder else name})

    write_attribution(folder, map(renamed, selection.rows()))
    card = render(
        "export_card.md",
        selection=selection,
        format=format,
        tally=tally,
        columns=COLUMNS,
        licence_url=licence_url,
    )
    (folder / "README.md").write_text(card, encoding="utf-8")
