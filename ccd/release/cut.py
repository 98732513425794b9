"""Cuts a release of any recipe. It appears whole or not at all."""

import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, Generic

from ccd.core.batches import batched, on_all_cores
from ccd.core.errors import InputError, ItemFailure
from ccd.core.files import can_rename, force_to_disk, inside, link
from ccd.core.hashing import sha256_of_file
from ccd.core.messages import command
from ccd.core.progress import Progress
from ccd.core.records import Picture, Record
from ccd.core.release_records import M
from ccd.core.releases import MANIFEST, Version, checksums_of, newest_release, version_of
from ccd.engine.steps import Steps
from ccd.images.codec import decode
from ccd.release.diff import Diff, paired
from ccd.store.cache import Answer, encoding_request
from ccd.store.ledger import Ledger
from ccd.store.receipts import Spending
from ccd.store.workspace import Workspace


@dataclass
class Cut(ABC, Generic[M]):
    workspace: Workspace
    ledger: Ledger
    steps: Steps
    progress: Progress

    # The files that are its content, and those of them whose changes decide its number.
    tables: ClassVar[Sequence[str]]
    numbered_by: ClassVar[Sequence[str]]
    diff: ClassVar[type[Diff]]

    def run(self) -> tuple[Path, bool]:
        """The release that holds what is finished, and whether it had to be written."""
        newest, stamp = newest_release(self.workspace.releases), self._stamp()
        settings = self.steps.settings
        stamp = [stamp, packaging] if (packaging := settings.packaging()) else stamp
        log, last = self.ledger.releases, self.ledger.db.get_meta("released")
        # A release that is gone may be written again, but only with the content that it had.
        if (gone := log.missing_newest(self.workspace.releases)) and last != [gone, stamp]:
            log.require_newest(self.workspace.releases)
        before: M | None = self.diff.read_manifest(newest) if newest else None
        if newest:
            log.require_sealed(newest)
            if last == [newest.name, stamp]:
                return newest, False
        with _drafting(self.workspace) as draft:
            self._write_tables(draft)
            tables = {name: sha256_of_file(draft / name) for name in self.tables}
            is_same = before and not gone and before.dataset == settings.dataset
            if newest and before and is_same and tables.items() <= before.checksums.items():
                release = newest
            else:
                release = self.workspace.releases / (gone or self._number(newest, draft))
                manifest = self._manifest(draft, self._making_of(release.name))
                if newest and before:
                    manifest = self._following(newest, draft, before, manifest)
                self._publish(draft, release, manifest, newest)
        self.ledger.db.set_meta("released", [release.name, stamp])
        return release, release != newest

    def _number(self, newest: Path | None, draft: Path) -> str:
        previous = version_of(newest.name) if newest else None
        highest = version_of(self.ledger.releases.highest_number() or "")
        if highest and highest != previous:
            # That release has been given up, so nothing tells how this one differs from it.
            return f"{highest[0] + 1}.0.0"
        if not (newest and previous):
            return "1.0.0"
        steps = (_next_version(previous, newest / name, draft / name) for name in self.numbered_by)
        return ".".join(map(str, max(steps)))

    def _making_of(self, number: str) -> dict[str, Any]:
        """The fields of a manifest that say when and how it was made."""
        steps = self.steps.by_name
        return {
            "version": number,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "ccd_version": version("ccd"),
            "dollars_spent": Spending(self.workspace.root).total(),
            "settings": self.steps.settings.publishable(),
            "models": {
                name: step.identity.model_dump(exclude={"prompts"}) for name, step in steps.items()
            },
            "prompts": dict(pair for s in steps.values() for pair in s.identity.prompts.items()),
            "checksums": {},
        }

    def _following(self, previous: Path, draft: Path, before: M, manifest: M) -> M:
        changes = self.diff.summary(previous, draft, before, manifest)
        return manifest.model_copy(update={"changes": changes})

    def _publish(self, draft: Path, release: Path, manifest: M, previous: Path | None) -> None:
        images = self._images(draft)
        self.progress.start(f"Writing release {release.name}", len(images))
        self._place(images, draft, previous)
        texts = {name: sha256_of_file(draft / name) for name in self._document(draft, manifest)}
        manifest = manifest.model_copy(update={"checksums": texts | images})
        (draft / MANIFEST).write_text(manifest.as_text() + "\n", encoding="utf-8")
        # After a power cut, the new name must not have reached the disk before the files.
        force_to_disk(draft)
        release.parent.mkdir(exist_ok=True)
        self.ledger.releases.announce(release.name, draft)
        draft.rename(release)
        self.ledger.releases.note(release)

    def _place(self, images: dict[str, str], draft: Path, previous: Path | None) -> None:
        """An unchanged image shares the previous release's file, once that has been checked."""
        earlier, damaged = checksums_of(previous) if previous else {}, 0
        for name, blob in self.progress.counted(images.items()):
            is_unchanged = earlier.get(name) == blob
            old = inside(previous, name) if previous and is_unchanged else None
            is_sound = old and old.is_file() and sha256_of_file(old) == blob
            damaged += is_unchanged and not is_sound
            if not (old and is_sound and link(old, draft / name)):
                shutil.copyfile(self.steps.pictures.blobs.path(blob), draft / name)
        if damaged:
            self.progress.say(
                f"{damaged} image(s) of {previous} are missing or altered. The new release has "
                f"sound ones; {command('verify', self.workspace.root)} lists the damage."
            )

    def _jpegs(self, images: Iterable[tuple[str, Picture]], count: int) -> Iterator[str]:
        """The blob of each image's JPEG. One encoder makes them all, so none gives itself away."""
        ledger, quality = self.ledger, self.steps.settings.images.jpeg_quality
        self.progress.start("Encoding images", count)
        for batch in batched(images):
            requests = [encoding_request(picture.blob, quality) for _, picture in batch]
            known = zip(batch, map(ledger.cache.get, requests), strict=True)
            blobs = list(on_all_cores(lambda each: self._encoded(*each[0], each[1]), known))
            with ledger.db.transaction():
                ledger.cache.put_results(dict(zip(requests, blobs, strict=True)))
                ledger.takedowns.note_released(batch)
            yield from self.progress.counted(blobs)

    def _encoded(self, image_id: str, picture: Picture, known: Answer | None) -> str:
        pictures, quality = self.steps.pictures, self.steps.settings.images.jpeg_quality
        if known and known.result and pictures.blobs.is_sound(known.result):
            return known.result
        try:
            return pictures.for_release(decode(pictures.blobs.get(picture.blob)), quality)
        except ItemFailure as error:
            raise InputError(
                f"Cannot release {image_id}: {error}. Restore it from a backup, or run "
                f"`ccd build --redo acquire --only {image_id}`."
            ) from error

    @abstractmethod
    def _stamp(self) -> object:
        """While the ledger remembers it for the newest release, the content is the same."""

    @abstractmethod
    def _write_tables(self, draft: Path) -> None: ...

    @abstractmethod
    def _manifest(self, draft: Path, making_of: dict[str, Any]) -> M: ...

    @abstractmethod
    def _images(self, draft: Path) -> dict[str, str]:
        """The blob of each image file that the tables name."""

    @abstractmethod
    def _document(self, draft: Path, manifest: M) -> Iterable[str]:
        """Write what people read. Returns the name of every file that is not an image."""


def _next_version(previous: Version, old_table: Path, new_table: Path) -> Version:
    """A changed or lost row is a major step, an added one a minor, and other files a patch."""
    (major, minor, patch), has_grown = previous, False
    for was, now in paired(_contents(old_table), _contents(new_table), itemgetter("id")):
        if was and was != now:
            return major + 1, 0, 0
        has_grown |= not was
    return (major, minor + 1, 0) if has_grown else (major, minor, patch + 1)


def _contents(table: Path) -> Iterator[dict[str, Any]]:
    with table.open(encoding="utf-8") as lines:
        for line in lines:
            yield json.loads(line) | {"file_name": None, "sha256": None}


@contextmanager
def _drafting(workspace: Workspace) -> Iterator[Path]:
    """A folder to write in, which is dropped unless it is published."""
    draft, releases = workspace.scratch / "release", workspace.releases
    if releases.exists() and not can_rename(workspace.root, releases):
        draft = releases / ".release.partial"
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "images").mkdir(parents=True)
    try:
        yield draft
    finally:
        for folder in (draft, workspace.scratch):
            shutil.rmtree(folder, ignore_errors=True)


def write_table(path: Path, rows: Iterable[Record]) -> None:
    write_lines(path, (row.model_dump(mode="json") for row in rows))


def write_lines(path: Path, rows: Iterable[object]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as table:
        # ASCII only: some readers take U+2028 in a caption for the end of a line.
        table.writelines(json.dumps(row) + "\n" for row in rows)
