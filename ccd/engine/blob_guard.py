"""Finds blobs that are missing or altered, and has them made again where that costs nothing."""

import os
from contextlib import suppress
from dataclasses import dataclass

from ccd.core.accidents import Accident
from ccd.core.files import read_inside
from ccd.core.hashing import sha256, sha256_of_file
from ccd.core.messages import command, first_few
from ccd.core.progress import Progress
from ccd.core.releases import DamagedRelease, all_releases, checksums_of
from ccd.engine.steps import Steps
from ccd.store.ledger import Ledger
from ccd.store.pictures import BlobStore
from ccd.store.references import References, Use
from ccd.store.workspace import Workspace

_CHECKED = "blobs checked"


@dataclass
class BlobGuard:
    """`look` before the sources are read, `mend` after, and `settle` before a release."""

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
