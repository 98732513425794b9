"""Stops a build that has lost much of its sources, or images that cannot be made again for free."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ccd.core.errors import Accident
from ccd.core.files import read_inside
from ccd.core.hashing import sha256, sha256_of_file
from ccd.core.messages import command, first_few
from ccd.core.progress import Progress
from ccd.core.releases import DamagedRelease, all_releases, checksums_of
from ccd.corpus.entries import Corpus
from ccd.corpus.probe import PLACEHOLDER
from ccd.engine.steps import Steps
from ccd.store.groups import Unusable
from ccd.store.ledger import Ledger
from ccd.store.pictures import BlobStore
from ccd.store.references import References, Use
from ccd.store.workspace import Workspace

UNLISTED, REPLACED = "it is no longer listed", "its pixels have changed"
_CHECKED = "blobs checked"


class Expected(NamedTuple):
    """An item that the last build had."""

    id: str
    name: str
    was_released: bool
    # None if it is still there.
    fault: str | None
    # It is still there, with fewer captions or twins.
    is_partial: bool = False


@dataclass
class LossGuard:
    ledger: Ledger
    root: Path
    share: float
    # Whether the user has said that the loss is meant.
    is_confirmed: bool
    progress: Progress

    def check_corpus(
        self,
        items: Iterable[Expected],
        is_there: Callable[[str], object],
        skipped: Iterable[Unusable],
        cut_short: list[Corpus],
    ) -> None:
        """`cut_short` are those that the limit kept from being read to their end."""
        self.check("The corpus", "photos", self._within_limit(items, cut_short), is_there, skipped)
        self.ledger.db.set_meta("limit applied", self.ledger.limit())
        self.ledger.photos.note_listed()

    def _within_limit(self, items: Iterable[Expected], unread: list[Corpus]) -> Iterator[Expected]:
        """What lies beyond a new limit, or outside a new sample, is meant to go."""
        unlisted = []
        for item in items:
            if item.fault == UNLISTED:
                unlisted.append(item)
            else:
                yield item
        beyond = _still_listed({item.name for item in unlisted}, unread)
        is_new = self.ledger.limit() != self.ledger.db.get_meta("limit applied")
        for item in unlisted:
            if item.name not in beyond:
                yield item
            elif not is_new:
                yield item._replace(fault="others now come before it, and fill the limit")

    def check(
        self,
        source: str,
        unit: str,
        items: Iterable[Expected],
        is_there: Callable[[str], object],
        skipped: Iterable[Unusable] = (),
    ) -> None:
        """Call it before the ledger takes the loss in. Small ones add up until a release."""
        total, released, lost = 0, 0, list[Expected]()
        for item in items:
            total += 1
            released += item.was_released
            lost += [item] if item.fault else []
        if self.ledger.photos.are_reread():
            lost = self._not_corrections(lost, skipped)
        db, newest = self.ledger.db, self.ledger.releases.highest_number()
        since, before = db.get_meta(key := f"lost {source} {unit}") or (newest, [])
        earlier = [Expected(*each) for each in before if since == newest and not is_there(each[0])]
        total += len(earlier)
        released += sum(item.was_released for item in earlier)
        gone = [item for item in lost if not item.is_partial]
        for alike in ([*gone, *earlier] if gone else [], [i for i in lost if i.is_partial]):
            of_release = [item for item in alike if item.was_released]
            if self._is_much(len(of_release), released):
                self._stop(source, of_release, f"{released} released {unit}")
            elif self._is_much(len(alike), total):
                self._stop(source, alike, f"{total} {unit}")
        db.set_meta(key, None if self.is_confirmed else [newest, [*gone, *earlier]])

    def _not_corrections(self, lost: list[Expected], skipped: Iterable[Unusable]) -> list[Expected]:
        """It is no accident if a newer reader drops false captions, copies and placeholders."""
        dropped = {name for name, reason, _ in skipped if reason in ("duplicate", PLACEHOLDER)}
        rest = [item for item in lost if not (item.is_partial or item.name in dropped)]
        if count := len(lost) - len(rest):
            self.progress.say(f"This ccd leaves out {count} photo(s), or some of their captions.")
        return rest

    def _is_much(self, lost: int, total: int) -> bool:
        return lost > max(1, self.share * total)

    def _stop(self, source: str, lost: list[Expected], whole: str) -> None:
        count = f"{source} has lost {'part of ' * lost[0].is_partial}{len(lost)} of its {whole}"
        if self.is_confirmed:
            self.progress.say(f"{count}, which --allow-loss confirms.")
            return
        named = first_few([f"{item.name} ({item.fault})" for item in lost])
        confirm = command("build", self.root, "--allow-loss")
        raise Accident(
            f"{count}: {named}. Nothing was released. Check that it is wholly mounted and "
            f"written, and build again. If the loss is meant, run {confirm} "
            f"once, or raise release.max_loss (now {self.share:g}) in ccd.toml."
        )


def _still_listed(names: set[str], corpora: Iterable[Corpus]) -> set[str]:
    unseen = set(names)
    for entry in (entry for corpus in corpora for entry in corpus.entries()) if names else ():
        unseen.discard(entry.released.source_image if entry.released else entry.name)
        if not unseen:
            break
    return names - unseen


@dataclass
class BlobGuard:
    """Finds blobs that are missing or altered, and has them made again where that costs nothing.

    `look` before the sources are read, `mend` after, and `settle` before a release.
    """

    workspace: Workspace
    ledger: Ledger
    progress: Progress
    # Whether the user has said that the loss is meant.
    is_confirmed: bool

    def __post_init__(self) -> None:
        self._blobs, self._records = BlobStore(self.workspace.blobs), References(self.ledger.db)
        self._found, self._awaited = set[str](), set[str]()

    def look(self) -> set[str]:
        """The blobs that are lost. Only a file that has changed since the last look is read."""
        checked = self.ledger.db.get_meta(_CHECKED) or [-1, 0]
        changes = self._blobs.change_times()
        state = [len(changes), max(changes.values(), default=0)]
        if state == checked:
            return set()
        for blob in [blob for blob, changed in changes.items() if changed >= checked[1]]:
            if sha256_of_file(path := self._blobs.path(blob)) != blob:
                # Every step takes a missing blob for one to be made.
                os.unlink(path)
                del changes[blob]
        lost = self._records.among(set(changes))
        self.ledger.db.set_meta(_CHECKED, [-1, state[1]] if lost else state)
        self._found |= lost
        return lost

    def mend(self, steps: Steps) -> None:
        """Raises `Accident` if work that is in use would have to be bought again."""
        if not (lost := self._still_lost()):
            return
        uses = [use for use in self._records.uses(lost) if _makes_images(use, steps)]
        costly = [use for use in uses if not _is_free(use, steps)]
        if costly and not self.is_confirmed:
            raise self._accident(costly)
        self._awaited |= {use.blob for use in uses}
        with self.ledger.db.transaction():
            self._records.forget_uses(uses)
            self._records.forget_answers(self._awaited)
            for use in uses:
                self.ledger.groups.reopen(use.anchor_id)

    def settle(self, *, is_finished: bool) -> None:
        """What is lost by now is not coming back, unless its step still waits."""
        if self.look() and (lost := self._still_lost()):
            uses = self._records.uses(lost)
            if not is_finished:
                lost -= self._awaited | {use.blob for use in uses}
            elif needed := [use for use in uses if use.was_requested]:
                raise self._accident(needed)
            if lost:
                self._give_up(lost)
        if mended := sum(self._blobs.path(blob).exists() for blob in self._found):
            self.progress.say(f"{mended} missing or altered blob(s) were made again.")
        self._found, self._awaited = set(), set()

    def _give_up(self, lost: set[str]) -> None:
        with self.ledger.db.transaction():
            self._records.forget_blobs(lost - set(self._records.needed(self._blobs)))
            if kept := lost.intersection(self._records.named()):
                self._records.write_off(kept)
        self.progress.say(
            f"{len(lost)} missing or altered blob(s), such as {self._blobs.path(min(lost))}, were "
            "not made again. No group in the corpus needs them now."
        )

    def _still_lost(self) -> set[str]:
        """After those that a release holds have been copied from it."""
        lost = {blob for blob in self._found if not self._blobs.path(blob).exists()}
        for release in reversed(all_releases(self.workspace.releases)):
            with suppress(DamagedRelease):
                for name, blob in checksums_of(release).items() if lost else ():
                    with suppress(OSError):
                        if blob in lost and sha256(data := read_inside(release, name)) == blob:
                            lost.remove(self._blobs.put(data))
        return lost

    def _accident(self, uses: list[Use]) -> Accident:
        first = {self._blobs.path(use.blob): use for use in uses}
        named = first_few([f"the {use.step} of {use.name} ({at})" for at, use in first.items()])
        confirm = command("build", self.workspace.root, "--allow-loss")
        return Accident(
            f"{len(first)} image blob(s) are missing or altered, and cannot be made again for "
            f"free: {named}. Nothing was released. Mount their disk, copy them from a "
            f"backup, or `ccd add` those that were added. Or run {confirm} "
            "to have new ones made, which may differ."
        )


def _makes_images(use: Use, steps: Steps) -> bool:
    return steps.makes_images and (use.stage == "acquire" or use.step in steps.by_name)


def _is_free(use: Use, steps: Steps) -> bool:
    """Whether asking again costs no money, and should give the same image."""
    step = steps.by_name.get(use.step)
    if not (step and use.was_requested):
        return False
    # Today's code may make another image, which must not replace one that people have seen.
    is_repeatable = not use.pinned or use.maker == steps.makers[use.step].id
    return (is_repeatable and not step.batching.is_costly) or step.name.startswith("fetch ")
