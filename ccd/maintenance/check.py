"""Checks a whole workspace: its ledger, the blobs that it names, and its releases."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ccd.core.batches import on_all_cores
from ccd.core.errors import RESTORE_LEDGER, Accident, Unavailable, explained
from ccd.core.files import CONFIG_FILE
from ccd.core.progress import Progress
from ccd.core.releases import MANIFEST, DamagedRelease, all_releases, checksums_of
from ccd.recipes import of_release, of_workspace
from ccd.release.verify import file_faults
from ccd.store.pictures import BlobStore
from ccd.store.references import References
from ccd.store.safeguards import seal_of
from ccd.store.workspace import Workspace


def verify_folder(folder: Path, progress: Progress) -> list[str]:
    """A workspace's, or else a release's."""
    if (folder / CONFIG_FILE).is_file():
        return verify_workspace(Workspace(folder), progress)
    return of_release(folder).verify(folder, progress)


def verify_workspace(
    workspace: Workspace, progress: Progress, *, every_release: bool = True
) -> list[str]:
    """Every fault found. Without `every_release`, older ones may have been moved away."""
    blobs = BlobStore(workspace.blobs)
    progress.start("Checking the ledger", None)
    try:
        with workspace.reading() as ledger, ledger.db.transaction():
            ledger.db.require_sound()
            named, seals = References(ledger.db).among(set()), ledger.releases.seals()
    except (Accident, sqlite3.DatabaseError) as error:
        # A full disk, or another program's lock, is no reason to reach for a backup.
        if isinstance(known := explained(error), Unavailable):
            raise known from error
        return [str(known or f"The ledger is damaged: {error}. {RESTORE_LEDGER}")]
    wanted = (workspace.releases / name for name in (seals if every_release else list(seals)[-1:]))
    return [
        *(f"{release} is missing" for release in wanted if not release.is_dir()),
        *_blob_faults(blobs, named, progress),
        *_release_faults(workspace, seals, progress),
    ]


def _blob_faults(blobs: BlobStore, named: set[str], progress: Progress) -> Iterator[str]:
    def fault_of(blob: str) -> str | None:
        if not blobs.path(blob).is_file():
            return f"{blobs.path(blob)} is missing"
        return None if blobs.is_sound(blob) else f"{blobs.path(blob)} is altered"

    progress.start("Checking blobs", len(names := named | set(blobs.names())))
    yield from filter(None, progress.counted(on_all_cores(fault_of, sorted(names))))


def _release_faults(
    workspace: Workspace, seals: dict[str, str | None], progress: Progress
) -> Iterator[str]:
    """Only the newest has its records checked too, since releases share most of their images."""
    releases = all_releases(workspace.releases)
    for release in releases:
        if seals.get(release.name) not in (None, seal_of(release)):
            yield f"{release}: {MANIFEST} is not the one that this workspace wrote"
        try:
            if release == releases[-1]:
                faults = of_workspace(workspace).verify(release, progress)
            else:
                faults = list(file_faults(release, checksums_of(release), progress))
        except DamagedRelease as error:
            faults = [str(error)]
        yield from (f"{release}: {fault}" for fault in faults)
