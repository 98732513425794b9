"""Stops a build whose sources have lost more than a small share of what it has worked on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ccd.core.accidents import Accident
from ccd.core.messages import command, first_few
from ccd.core.progress import Progress
from ccd.corpus.entries import Corpus
from ccd.corpus.probe import PLACEHOLDER
from ccd.store.groups import Unusable
from ccd.store.ledger import Ledger

UNLISTED, REPLACED = "it is no longer listed", "its pixels have changed"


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
        is_there: Callable[[str], bool],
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
        is_there: Callable[[str], bool],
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
