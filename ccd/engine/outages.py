"""Tells items that fail by their own fault from a step that fails whatever it is asked.

A server can pass its probe and still fail every real request of one kind. So failures are judged
together, once nothing else is left to do, and count against an item only if they single it out.
"""

import re
from collections import defaultdict
from typing import NamedTuple

from ccd.core.errors import OUTAGE_REMEDY, FaultCause, Unavailable
from ccd.engine.jobs import answer_after
from ccd.engine.steps import Step
from ccd.store.cache import Answer
from ccd.store.ledger import Ledger
from ccd.store.slots import SlotKey

# So many items may fail alike by their own fault, or this share of all if that is more.
FEW_ITEMS = 3
_SMALL_SHARE = 0.1
# After so many failures with no answer between them, the step's other requests are not sent.
_IN_A_ROW, _WITH_A_PRICE = 32, 13
_OUTAGES = "failing steps"


class Unanswered(NamedTuple):
    item_id: str
    key: SlotKey
    request: str
    answer: Answer
    # Its place among the requests, in the order in which they were sent.
    turn: int


def is_many(failed: int, tried: int) -> bool:
    return failed > max(FEW_ITEMS, _SMALL_SHARE * tried)


def kind_of(detail: str) -> str:
    """The same for failures that differ only in numbers and ids."""
    return re.sub(r"\w*\d\w*", "", detail)


class OutageWatch:
    """Of one step, in one build."""

    def __init__(self, ledger: Ledger, step: Step) -> None:
        self._ledger, self._name = ledger, step.name
        # In how many builds in a row the step has been out: before this one, and by now.
        self._before = self._now = (ledger.db.get_meta(_OUTAGES) or {}).get(step.name, 0)
        # Each build of an outage tries further, so a run of bad items cannot block the rest.
        self._patience = (_WITH_A_PRICE if step.batching.price else _IN_A_ROW) * (1 + self._before)
        self._answered, self._last_answered_turn = 0, -1
        self._in_a_row, self._last_detail = 0, ""
        # Those that have yet to be judged.
        self.failures: list[Unanswered] = []

    def note_answer(self, turn: int) -> None:
        self._answered += 1
        self._last_answered_turn, self._in_a_row = max(turn, self._last_answered_turn), 0
        if self._now:
            self._note_builds_out(0)

    def note_failure(self, failure: Unanswered) -> None:
        self.failures.append(failure)
        self._in_a_row += 1
        self._last_detail = failure.answer.detail

    def halt(self) -> Answer | None:
        is_halted = self._in_a_row >= self._patience
        return waiting_out(self._name, self._last_detail) if is_halted else None

    def is_outage(self, failures: list[Unanswered]) -> bool:
        if is_out := bool(self.halt()) or self._points_at_the_step(failures):
            self._note_builds_out(self._before + 1)
        return is_out

    def _note_builds_out(self, builds: int) -> None:
        db, self._now = self._ledger.db, builds
        by_step = (db.get_meta(_OUTAGES) or {}) | {self._name: builds}
        db.set_meta(_OUTAGES, {step: count for step, count in by_step.items() if count})

    def _points_at_the_step(self, failures: list[Unanswered]) -> bool:
        answered, items = self._answered, {failure.item_id for failure in failures}
        if not answered and (self._now or not all(map(self._was_blamed, items))):
            return True
        since = {each.item_id for each in failures if each.turn > self._last_answered_turn}
        if answered and (len(since) >= FEW_ITEMS or len(items) > answered):
            return True
        alike = defaultdict(set)
        for failure in failures:
            alike[kind_of(failure.answer.detail)].add(failure.item_id)
        tried = answered or self._ledger.slots.count_final(self._name)
        return is_many(max(map(len, alike.values())), tried + len(items))

    def _was_blamed(self, item_id: str) -> bool:
        """Whether it has failed before, while others were answered."""
        return any(slot.failures for slot in self._ledger.slots.of_group(item_id).values())


def waiting_out(step: str, detail: str) -> Answer:
    last_line = detail.strip().rpartition("\n")[2].rstrip(".")
    said = f"Requests for {step} fail one after another, which is taken for an outage: {last_line}."
    return answer_after(Unavailable(f"{said} {OUTAGE_REMEDY}", FaultCause.OUTAGE))
