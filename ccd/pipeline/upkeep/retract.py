"""Takes an image, its copies and its edits out of all later releases."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ccd.pipeline.engine.copies import are_copies
from ccd.pipeline.engine.members import less_rejected
from ccd.pipeline.errors import InputError
from ccd.pipeline.hashing import ID_DIGITS
from ccd.pipeline.images.compare import SAME_PHASH_WITHIN, phash_distance
from ccd.pipeline.records import Picture
from ccd.pipeline.release.load import rows_of_group
from ccd.pipeline.release.rows import FinishedGroup
from ccd.pipeline.release.versions import all_releases
from ccd.pipeline.store.blobs import BlobStore
from ccd.pipeline.store.ledger import Ledger
from ccd.pipeline.store.pictures import Pictures
from ccd.pipeline.upkeep.traces import Trace, Traces
from ccd.pipeline.workspace import Workspace

_EVERY_HASH = """
    SELECT item_id, phash FROM released
    UNION SELECT item_id, phash FROM claims
    UNION SELECT anchor_id, json_extract(anchor, '$.picture.phash') FROM groups
    UNION SELECT json_extract(value, '$.description.id'), json_extract(value, '$.picture.phash')
        FROM groups, json_each(finished, '$.members')
"""


@dataclass(frozen=True)
class Retraction:
    image: str
    # Its copies under other ids, and the edits of it and of them.
    related: tuple[str, ...]
    # For each old release that holds any of them, the files.
    held_by: dict[Path, list[str]]


def retract(workspace: Workspace, image: str, reason: str) -> Retraction:
    """Repeating it changes nothing, and lists the old releases again."""
    require_reason(reason)
    pictures, releases = Pictures(BlobStore(workspace.blobs)), all_releases(workspace.releases)
    with workspace.writing() as ledger:
        traces = Traces(ledger, pictures, releases)
        target = _find(ledger, traces, image)
        with ledger.db.transaction():
            copies = [target, *_copies(ledger, traces, pictures, target)]
            barred = {trace.id: trace for copy in copies for trace in _with_edits(traces, copy)}
            record_retractions(ledger, {id: t.picture for id, t in barred.items()}, reason)
            for anchor_id in {id[:ID_DIGITS] for id in barred}:
                _withdraw(ledger, anchor_id, set(barred))
        ledger.db.flush()
    held_by = {release: files for release in releases if (files := _files(release, set(barred)))}
    return Retraction(target.id, tuple(sorted(barred.keys() - {target.id})), held_by)


def require_reason(reason: str) -> None:
    if not reason.strip():
        raise InputError("--reason is empty. Say why the image is retracted, for your own records.")


def record_retractions(ledger: Ledger, pictures: dict[str, Picture], reason: str) -> int:
    """Returns how many of them are new."""
    insert = "INSERT OR IGNORE INTO retractions (item_id, picture, reason) VALUES (?, ?, ?)"
    rows = ((id, picture.model_dump_json(), reason) for id, picture in pictures.items())
    return sum(ledger.db.run(insert, *row).rowcount for row in rows)


def _find(ledger: Ledger, traces: Traces, image: str) -> Trace:
    """There is no way back, so the start of an id is not enough."""
    named = ledger.db.run(
        "SELECT anchor_id FROM groups WHERE name = ?1 "
        "AND present = (SELECT max(present) FROM groups WHERE name = ?1)",
        image,
    ).fetchall()
    if len(named) > 1:
        ids = ", ".join(anchor_id for (anchor_id,) in named)
        raise InputError(f"Several images have had the name '{image}': {ids}. Give one id.")
    image_id = named[0][0] if named else image
    if found := traces.of_image(image_id):
        return found
    if detail := ledger.db.value("SELECT detail FROM skipped WHERE name = ?", image):
        raise InputError(
            f"'{image}' was never taken in: {detail}. Remove it from the corpus, or retract the "
            "image that it copies."
        )
    raise InputError(
        f"This workspace has no image '{image}'. Give a whole id from a release or its report, "
        "or an image's name as the corpus has it."
    )


def _copies(ledger: Ledger, traces: Traces, pictures: Pictures, target: Trace) -> Iterator[Trace]:
    """The same picture under other ids, now or in the past."""
    near = {
        item_id
        for item_id, phash in ledger.db.run(_EVERY_HASH)
        if phash_distance(phash, target.picture.phash) <= SAME_PHASH_WITHIN
    }
    for item_id in sorted(near - {target.id, target.id[:ID_DIGITS]}):
        other = traces.of_image(item_id)
        if other and are_copies(other.picture, target.picture, pictures, ledger.cache):
            yield other


def _with_edits(traces: Traces, image: Trace) -> list[Trace]:
    is_anchor = len(image.id) == ID_DIGITS
    twins = traces.of_group(image.id).values() if is_anchor else ()
    return [image, *(twin for twin in twins if twin.is_edit)]


def _withdraw(ledger: Ledger, anchor_id: str, barred: set[str]) -> None:
    """Cut the group's last finished form now, since `ccd release` may come before any build."""
    stored = ledger.db.value("SELECT finished FROM groups WHERE anchor_id = ?", anchor_id)
    form = None
    if stored and anchor_id not in barred:
        form = less_rejected(FinishedGroup.model_validate_json(stored), lambda t: t.id in barred)
    ledger.groups.reopen_as(anchor_id, form)


def _files(release: Path, barred: set[str]) -> list[str]:
    anchors = sorted({id[:ID_DIGITS] for id in barred})
    rows = (row for anchor_id in anchors for row in rows_of_group(release, anchor_id))
    return [row.file_name for row in rows if row.id in barred]
