"""Frees the blobs that nothing needs, and has the ledger forget them first."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ccd.pipeline.errors import InputError
from ccd.pipeline.progress import Progress
from ccd.pipeline.release.versions import all_releases
from ccd.pipeline.store.blobs import BlobStore
from ccd.pipeline.store.database import Database
from ccd.pipeline.store.slots import FREED
from ccd.pipeline.store.thumbnails import Thumbnails
from ccd.pipeline.upkeep.needs import named_by_ledger, names_in, ready_for_release, released_images
from ccd.pipeline.workspace import Workspace


@dataclass(frozen=True)
class Freed:
    blobs: int
    bytes: int
    kept_blobs: int


def collect_garbage(
    workspace: Workspace,
    progress: Progress,
    *,
    dry_run: bool = False,
    released: Callable[[Path], Iterable[tuple[str, str]]] = released_images,
) -> Freed:
    """`released` gives the item and the blob of each image in a release."""
    blobs, quality = BlobStore(workspace.blobs), _jpeg_quality(workspace)
    with workspace.holding_blobs(), workspace.writing() as ledger:
        progress.start("Finding what is needed", None)
        stored = set(blobs.names())
        unneeded, released_groups = set(stored), set()
        for anchor_id, blob in chain(*map(released, all_releases(workspace.releases))):
            released_groups.add(anchor_id)
            unneeded.discard(blob)
        with ledger.db.transaction():
            _forget_departed_groups(ledger.db, released_groups)
            unneeded.difference_update(named_by_ledger(ledger, blobs))
            if quality is not None:
                unneeded -= set(ready_for_release(ledger, stored - unneeded, quality))
            _forget_blobs(ledger.db, unneeded)
            if dry_run:
                ledger.db.undo()
        files = [*map(blobs.path, unneeded), *blobs.half_written()]
        size = sum(path.stat().st_size for path in files)
        if not dry_run:
            # Were the power to fail, the ledger must not come back naming deleted files.
            ledger.db.flush()
            progress.start("Deleting", len(files))
            for path in files:
                path.unlink()
                progress.advance()
            for thumbnail in map(Thumbnails(workspace.thumbnails).path, unneeded):
                thumbnail.unlink(missing_ok=True)
    return Freed(len(unneeded), size, len(stored) - len(unneeded))


def _jpeg_quality(workspace: Workspace) -> int | None:
    """A slip in the settings must not stop gc: JPEGs that it then frees are encoded again."""
    try:
        return workspace.settings().images.jpeg_quality
    except InputError:
        return None


def _forget_departed_groups(db: Database, released_groups: set[str]) -> None:
    """Those that have left the corpus, and that no release holds and no person has seen."""
    unseen = db.run(
        "SELECT anchor_id FROM groups WHERE NOT present "
        "AND NOT EXISTS (SELECT 1 FROM slots WHERE anchor_id = groups.anchor_id AND pinned)"
    )
    departed = [row for row in unseen if row[0] not in released_groups]
    for table in ("groups", "slots", "lost_to"):
        db.run_many(f"DELETE FROM {table} WHERE anchor_id = ?", departed)


def _forget_blobs(db: Database, blobs: set[str]) -> None:
    """An answer that names a freed blob has to be asked for again, should it ever be wanted."""

    def naming(query: str) -> list[tuple[object]]:
        return [(key,) for key, text in db.run(query) if not blobs.isdisjoint(names_in(text))]

    db.run_many("DELETE FROM cache WHERE request = ?", naming("SELECT request, answer FROM cache"))
    slots = naming("SELECT rowid, result FROM slots")
    db.run_many("DELETE FROM slots WHERE rowid = ? AND NOT live", slots)
    db.run_many(f"UPDATE slots SET detail = '{FREED}' WHERE rowid = ?", slots)
