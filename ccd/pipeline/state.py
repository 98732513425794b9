"""What the stages share while they walk one group."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ccd.core.records import Addition, Alignment, Anchor, Candidate, Captions, Hit, Strategy, Twin
from ccd.core.release_records import WITH_PEOPLE, Description, FinishedGroup
from ccd.core.settings import Gate
from ccd.engine.duplicates import DuplicateResolver
from ccd.engine.item_slots import ItemSlots
from ccd.pipeline.backends import TwinBackends
from ccd.pipeline.planned import PROPOSAL
from ccd.pipeline.settings import TwinSettings
from ccd.store.reviews import Verdicts
from ccd.store.slots import WHOLE_GROUP, SlotKey


def review_key(gate: Gate, strategy: int, attempt: int) -> SlotKey:
    return SlotKey(strategy, attempt, f"review {gate}")


@dataclass(frozen=True)
class GroupTwin:
    """A twin, and how it came to be in its group."""

    twin: Twin
    strategy_number: int
    attempt: int
    candidate: Candidate
    hit: Hit | None = None
    addition: Addition | None = None
    alignment: Alignment | None = None
    checked_by: str | None = None
    # Whether it shows another change than its plan's, which people then have not seen.
    is_relabelled: bool = False
    # Empty unless people passed the image.
    reviewers: tuple[str, ...] = ()
    # How an earlier dataset describes it.
    imported: Description | None = None

    def key(self, step: str) -> SlotKey:
        return SlotKey(self.strategy_number, self.attempt, step)


@dataclass(frozen=True)
class Captioned:
    originals: Captions = ()
    by_image: dict[str, Captions] = field(default_factory=dict)
    made_by: str | None = None
    # The round, and the twins that it was written for.
    number: int = 0
    twins: tuple[Twin, ...] = ()
    # The images of which people worded some of the captions.
    by_people: frozenset[str] = frozenset()
    # Empty unless people passed the captions.
    reviewers: tuple[str, ...] = ()

    def writer_of(self, image: str) -> str | None:
        return self.made_by and self.made_by + WITH_PEOPLE * (image in self.by_people)


@dataclass
class GroupRun:
    """It depends only on the ledger and the settings, so a walk can be repeated at any time."""

    backends: TwinBackends
    slots: ItemSlots
    claims: DuplicateResolver
    verdicts: Verdicts
    anchor: Anchor
    # The form in which releases hold the group now.
    last: FinishedGroup | None
    additions: dict[int, Addition]
    # Does work on the ledger's own thread, as a part of the named stage.
    within: Callable[[str, Callable[[], Any]], Any] = lambda stage, work: work()
    accepted: list[GroupTwin] = field(default_factory=list)
    # The ids of twins that were turned down on this walk.
    rejected: set[str] = field(default_factory=set)

    @property
    def settings(self) -> TwinSettings:
        return self.backends.settings

    @property
    def is_settled(self) -> bool:
        """Whether any of the group has been released or shown to people."""
        held = self.claims.held(self.anchor.id, WHOLE_GROUP)
        is_pinned = any(slot.pinned for slot in self.slots.stored.values())
        return bool(self.anchor.imported or is_pinned or (held and held.settled))

    def drop(self, item: GroupTwin, reason: str, detail: str) -> None:
        """Take an accepted twin out again. Its strategy makes no other attempt."""
        self.slots.reject(item.key("captioned"), reason, detail)
        self.accepted.remove(item)

    @property
    def was_proposed(self) -> bool:
        slot = self.slots.stored.get(PROPOSAL)
        return bool(slot and slot.live)


@dataclass(frozen=True)
class Attempt:
    """One try at a strategy: an edit, a search hit, or an added image."""

    group: GroupRun
    strategy_number: int
    number: int
    strategy: Strategy
    hit: Hit | None = None
    # How many hits, and edits for a plan since corrected, came before the strategy's first edit.
    hits_before: int = 0

    @property
    def addition(self) -> Addition | None:
        return self.group.additions.get(self.strategy_number)

    def key(self, step: str) -> SlotKey:
        return SlotKey(self.strategy_number, self.number, step)
