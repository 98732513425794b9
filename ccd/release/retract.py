"""Takes an image out of all later releases, and keeps that in force wherever releases go."""

import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ccd.core.errors import InputError, ItemFailure
from ccd.core.files import CONFIG_FILE
from ccd.core.hashing import ID_DIGITS
from ccd.core.messages import command
from ccd.core.records import Picture
from ccd.core.release_records import BaseManifest
from ccd.core.releases import all_releases, checksums_of, image_ids, read_manifest, read_manifest_as
from ccd.engine.duplicates import RETRACTED, Copies
from ccd.store.database import copy_database
from ccd.store.ledger import Ledger
from ccd.store.pictures import BlobStore, Pictures
from ccd.store.safeguards import Barred, Safeguards
from ccd.store.workspace import Workspace

# In an export without corpus images: the way back to its release. It is never published.
MADE_FROM = ".made-from"
_OWNER = ".workspace"
# For a retracted image of which only the id is left.
NO_PICTURE = Picture(blob="unknown", width=0, height=0, phash="0" * 16)


@dataclass(frozen=True)
class Retraction:
    image: str
    # Its copies under other ids, and the edits of it and of them.
    related: tuple[str, ...]
    # For each old release that holds any of them, the files.
    held_by: dict[Path, list[str]]


class Takedown(ABC):
    # How the user can name an image.
    naming: ClassVar[str]
    manifest: ClassVar[type[BaseManifest]]

    def __init__(self, workspace: Workspace, ledger: Ledger) -> None:
        self._workspace, self._ledger = workspace, ledger
        self._pictures = Pictures(BlobStore(workspace.blobs))
        self._releases = all_releases(workspace.releases)
        for release in self._releases:
            # A newer format is refused by name: it may name its images in ways that we would miss.
            read_manifest_as(self.manifest, release, checked=False)

    @classmethod
    def retract(cls, workspace: Workspace, image: str, reason: str) -> Retraction:
        """Repeating it changes nothing, and lists the old releases again."""
        if not reason.strip():
            raise InputError(
                "--reason is empty. Say why the image is retracted, for your own records."
            )
        with workspace.writing_in_turn() as ledger:
            self = cls(workspace, ledger)
            target, picture = self._find(image)
            with ledger.db.transaction():
                barred = self._with_edits({target: picture} | dict(self._copies(target, picture)))
                self._withdraw(set(barred), is_news=ledger.takedowns.add(barred, reason) > 0)
            ledger.db.flush()
            # Where releases/ is a link to another disk, nothing there leads back to the takedowns.
            if workspace.releases.is_symlink():
                (workspace.releases / _OWNER).write_text(str(workspace.root), encoding="utf-8")
        held_by = {r: files for r in self._releases if (files := files_showing(barred, r))}
        return Retraction(target, tuple(sorted(barred.keys() - {target})), held_by)

    def _find(self, image: str) -> tuple[str, Picture]:
        """There is no way back, so the start of an id is not enough."""
        target, *others = named = self._named(image) or [image]
        if others:
            ids = ", ".join(named)
            raise InputError(f"Several images have had the name '{image}': {ids}. Give one id.")
        if picture := self._picture_of(target):
            return target, picture
        if skipped := self._ledger.skipped.why(image):
            raise InputError(
                f"'{image}' was never taken in: {skipped[1]}. Remove it from the corpus, or "
                "retract the image that it copies."
            )
        raise InputError(f"This workspace has no image '{image}'. Give {self.naming}.")

    def _copies(self, target: str, picture: Picture) -> Iterator[tuple[str, Picture]]:
        """The same picture under other ids, now or in the past. A twin's anchor is never one."""
        copies = Copies(self._ledger, self._pictures)
        for own in sorted(self._known_ids() - {target, target[:ID_DIGITS]}):
            other = self._picture_of(own)
            if other and copies.may_be(other, picture) and copies.are_now(other, picture):
                yield own, other

    def _known_ids(self) -> set[str]:
        return self._ledger.takedowns.known_ids()

    def _with_edits(self, images: dict[str, Picture]) -> dict[str, Picture]:
        return images

    @abstractmethod
    def _named(self, name: str) -> list[str]: ...

    @abstractmethod
    def _picture_of(self, image_id: str) -> Picture | None:
        """From the ledger, or else from an old release."""

    @abstractmethod
    def _withdraw(self, barred: set[str], *, is_news: bool) -> None:
        """Keep them out of a release that is cut before any other build."""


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
    held = sorted({Path(name).stem for name in files})
    if held and (workspace := workspace_of(release)):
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
