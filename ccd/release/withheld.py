"""Keeps a workspace's takedowns in force wherever its releases go."""

import os
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ccd.core.errors import InputError, ItemFailure
from ccd.core.files import CONFIG_FILE
from ccd.core.messages import command
from ccd.core.records import Picture
from ccd.core.releases import checksums_of, image_ids, read_manifest
from ccd.engine.duplicates import RETRACTED
from ccd.store.database import copy_database
from ccd.store.ledger import Ledger
from ccd.store.pictures import BlobStore
from ccd.store.safeguards import Barred, Safeguards
from ccd.store.workspace import Workspace

# In an export without corpus images: the way back to its release. It is never published.
MADE_FROM = ".made-from"
_OWNER = ".workspace"
# For a retracted image of which only the id is left.
NO_PICTURE = Picture(blob="unknown", width=0, height=0, phash="0" * 16)


def workspace_of(release: Path) -> Workspace | None:
    """None for a copy that has left its workspace."""
    with suppress(OSError):
        release = release.resolve() / (release / MADE_FROM).read_text(encoding="utf-8")
    # Either the folder that was named or the workspace's releases/ may be a link.
    places = (Path(os.path.abspath(release)), release.resolve())
    roots = [place.parents[1] for place in places if place.parent.name == "releases"]
    with suppress(OSError):
        roots.append(Path((release.resolve().parent / _OWNER).read_text(encoding="utf-8")))
    return next((Workspace(root) for root in roots if (root / CONFIG_FILE).is_file()), None)


def claim_releases(workspace: Workspace) -> None:
    """Where releases/ is a link to another disk, nothing there leads back to the takedowns."""
    if workspace.releases.is_symlink():
        (workspace.releases / _OWNER).write_text(str(workspace.root), encoding="utf-8")


def takedowns_of(release: Path) -> dict[str, Barred]:
    """Those of its workspace, which is left as it is and may be in the middle of a build."""
    workspace = workspace_of(release)
    kept = workspace and Safeguards.read(workspace.safeguards)
    if workspace and not kept and workspace.ledger_file.exists():
        with tempfile.TemporaryDirectory() as scratch:
            copy_database(workspace.ledger_file, copy := Path(scratch, "ledger"))
            with Ledger(copy) as ledger:
                kept = Safeguards.of(ledger.db)
    return kept.takedowns if kept else {}


def listed_as_retracted(withdrawn: dict[str, str]) -> set[str]:
    return {image for image, reason in withdrawn.items() if reason == RETRACTED}


def files_showing(images: Collection[str], release: Path) -> list[str]:
    checksums = checksums_of(release) if images else {}
    return [name for name, own in image_ids(checksums).items() if own in images]


def require_none_retracted(release: Path, refused: str, records: Path | None = None) -> None:
    """`records` holds the manifest, if the folder itself does not."""
    files = files_showing(takedowns_of(release), records or release)
    if (held := sorted({Path(name).stem for name in files})) and (
        workspace := workspace_of(release)
    ):
        raise InputError(
            f"Nothing was {refused}: {release} holds {len(held)} image(s) that have since been "
            f"retracted, such as {held[0]}. Use a later release, which "
            f"{command('build', workspace.root)} makes."
        )


def inherit_takedowns(release: Path, workspace: Workspace, ledger: Ledger) -> None:
    """Bars here all that was retracted where a release that is taken in comes from."""
    source, barred = workspace_of(release), takedowns_of(release)
    listed = read_manifest(release, checked=False).withdrawn
    images = (barred.keys() | listed_as_retracted(listed)) - ledger.takedowns.pictures().keys()
    with ledger.db.transaction():
        for image in sorted(images):
            picture = barred[image].picture if image in barred else NO_PICTURE
            if source and image in barred:
                # Only its pixels tell a copy of it from a picture that is merely alike.
                with suppress(ItemFailure):
                    BlobStore(workspace.blobs).put(BlobStore(source.blobs).get(picture.blob))
            ledger.takedowns.add({image: picture}, f"it was retracted from {release}")
            ledger.groups.reopen_as(image.partition("-")[0], None)
