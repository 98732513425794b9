"""Frees the blobs that no release, verdict or open item needs."""

from dataclasses import dataclass

from ccd.core.errors import InputError
from ccd.core.hashing import ID_DIGITS
from ccd.core.progress import Progress
from ccd.core.releases import all_releases, image_ids
from ccd.recipes import of_workspace, settings_of
from ccd.store.cache import encoding_request
from ccd.store.pictures import BlobStore, Thumbnails
from ccd.store.references import References
from ccd.store.workspace import Workspace


@dataclass(frozen=True)
class Freed:
    blobs: int
    bytes: int
    kept_blobs: int
    # Those of them that only a later build might need.
    paid_edits: int


def collect_garbage(
    workspace: Workspace, progress: Progress, *, dry_run: bool = False, paid: bool = False
) -> Freed:
    blobs, recipe = BlobStore(workspace.blobs), of_workspace(workspace)
    try:
        quality = settings_of(workspace).images.jpeg_quality
    except InputError:
        # A slip in the settings must not stop gc: JPEGs that it then frees are encoded again.
        quality = None
    with workspace.holding_blobs(), workspace.writing() as ledger:
        progress.start("Finding what is needed", None)
        stored = set(blobs.names())
        unneeded, released_groups = set(stored), set[str]()
        for release in all_releases(workspace.releases):
            # This refuses one that is damaged, or that may name its images in a newer way.
            checksums = recipe.cut.diff.read_manifest(release).checksums
            unneeded.difference_update(checksums.values())
            released_groups.update(own[:ID_DIGITS] for own in image_ids(checksums).values())
        ledger.releases.require_newest(workspace.releases)
        ledger.require_no_stop("freed")
        with ledger.db.transaction():
            ledger.releases.forget_missing(workspace.releases)
            references = References(ledger.db)
            bought = set() if paid else set(references.paid_edits())
            references.forget_departed_groups(released_groups, paid=paid)
            unneeded.difference_update(references.needed(blobs))
            spared, unneeded = len(unneeded & bought), unneeded - bought
            if quality is not None:
                # The JPEGs that lie ready for a release.
                jpegs = (ledger.cache.get(encoding_request(b, quality)) for b in stored - unneeded)
                unneeded -= {answer.result for answer in jpegs if answer}
            references.forget_blobs(unneeded)
            if dry_run:
                ledger.db.undo()
        files = [*map(blobs.path, unneeded), *blobs.half_written()]
        size = sum(path.stat().st_size for path in files)
        if not dry_run:
            # Were the power to fail, the ledger must not come back naming deleted files.
            ledger.db.flush()
            progress.start("Deleting", len(files))
            for path in progress.counted(files):
                path.unlink()
            for thumbnail in map(Thumbnails(workspace.thumbnails).path, unneeded):
                thumbnail.unlink(missing_ok=True)
    return Freed(len(unneeded), size, len(stored) - len(unneeded), spared)
