"""Tells items that fail by their own fault from a step that fails whatever it is asked.

A server can pass its probe and still fail every real request of one kind. So failures are judged
together, once nothing else is left to do, and count against an item only if they single it out.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from ccd.core.errors import OUTAGE_REMEDY, FaultCause, Unavailable
from ccd.engine.jobs import answer_after
from ccd.store.cache import Answer, Outcome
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


@dataclass
class _StepTally:
    answered: int = 0
    last_answered_turn: int = -1
    in_a_row: int = 0
    last_detail: str = ""
    failures: list[Unanswered] = field(default_factory=list)


class OutageWatch:
    def __init__(self, ledger: Ledger, priced: set[str]) -> None:
        self._ledger, self._priced = ledger, priced
        # For each step that is out, in how many builds in a row.
        self._before: dict[str, int] = ledger.db.get_meta(_OUTAGES) or {}
        self._now = dict(self._before)
        self._tallies: dict[str, _StepTally] = defaultdict(_StepTally)

    def note_answer(self, step: str, turn: int) -> None:
        tally = self._tallies[step]
        tally.answered += 1
        tally.last_answered_turn, tally.in_a_row = max(turn, tally.last_answered_turn), 0
        if self._now.pop(step, None):
            self._ledger.db.set_meta(_OUTAGES, self._now)

    def note_failure(self, failure: Unanswered) -> None:
        tally = self._tallies[failure.key.step]
        tally.failures.append(failure)
        tally.in_a_row += 1
        tally.last_detail = failure.answer.detail

    def halt(self, step: str) -> Answer | None:
        """Each build of an outage tries further, so a run of bad items cannot block the rest."""
        tally = self._tallies[step]
        most = _WITH_A_PRICE if step in self._priced else _IN_A_ROW
        is_halted = tally.in_a_row >= most * (1 + self._before.get(step, 0))
        return waiting_out(step, tally.last_detail) if is_halted else None

    def take_failures(self, step: str) -> list[Unanswered]:
        failures, self._tallies[step].failures = self._tallies[step].failures, []
        return failures

    def is_outage(self, step: str, failures: list[Unanswered]) -> bool:
        is_out = bool(self.halt(step)) or self._points_at_the_step(step, failures)
        if is_out:
            self._now[step] = self._before.get(step, 0) + 1
            self._ledger.db.set_meta(_OUTAGES, self._now)
        return is_out

    def _points_at_the_step(self, step: str, failures: list[Unanswered]) -> bool:
        tally, items = self._tallies[step], {failure.item_id for failure in failures}
        if len(items) <= FEW_ITEMS and all(failure.answer.is_last_try for failure in failures):
            return False
        if not tally.answered and (step in self._now or not all(map(self._was_blamed, items))):
            return True
        since = {each.item_id for each in failures if each.turn > tally.last_answered_turn}
        if tally.answered and (len(since) >= FEW_ITEMS or len(items) > max(1, tally.answered)):
            return True
        alike = defaultdict(set)
        for failure in failures:
            alike[kind_of(failure.answer.detail)].add(failure.item_id)
        tried = tally.answered or self._count_answered(step)
        return is_many(max(map(len, alike.values())), tried + len(items))

    def _count_answered(self, step: str) -> int:
        final = (Outcome.DONE, Outcome.REJECTED)
        tally = self._ledger.slots.tally()
        return sum(
            count for _, own, outcome, *_, count in tally if own == step and outcome in final
        )

    def _was_blamed(self, item_id: str) -> bool:
        """Whether it has failed before, while others were answered."""
        return any(slot.failures for slot in self._ledger.slots.of_group(item_id).values())


def waiting_out(step: str, detail: str) -> Answer:
    last_line = detail.strip().rpartition("\n")[2].rstrip(".")
    said = f"Requests for {step} fail one after another, which is taken for an outage: {last_line}."
    return answer_after(Unavailable(f"{said} {OUTAGE_REMEDY}", FaultCause.OUTAGE))
