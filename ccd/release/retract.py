"""Takes an image, and its copies, out of all later releases of any recipe."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ccd.core.errors import InputError
from ccd.core.hashing import ID_DIGITS
from ccd.core.records import Picture
from ccd.core.release_records import BaseManifest
from ccd.core.releases import all_releases, read_manifest_as
from ccd.engine.duplicates import Copies
from ccd.release.withheld import claim_releases, files_showing
from ccd.store.ledger import Ledger
from ccd.store.pictures import BlobStore, Pictures
from ccd.store.workspace import Workspace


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
            claim_releases(workspace)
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
