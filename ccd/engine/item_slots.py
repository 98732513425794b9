"""The slots that one walk over an item goes through: where the ledger is replayed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ccd.backends.protocols import Batching
from ccd.core.errors import FaultCause, Rejection
from ccd.core.hashing import digest
from ccd.core.records import Record, Request
from ccd.engine.consensus import ADJUDICATION, PEOPLE
from ccd.engine.jobs import Job
from ccd.engine.steps import Step, Steps
from ccd.store.cache import UNRECORDED, Answer, Maker, Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import GroupSlots, Slot, SlotKey

BUDGET = "budget"
GIVE_UP_AFTER = 3
GAVE_UP = "gave_up"
_TOLD_BY_AN_ANSWER = ("outcome", "reason", "detail", "cause", "limit", "result")
A = TypeVar("A")
T = TypeVar("T")
# For each budget, the hashes of the requests charged to it.
Granted = dict[str, set[str]]


class Unfinished(Exception):
    """The next step has no answer yet."""


@dataclass(frozen=True)
class Budget:
    """Caps the requests of one build. With no limits, it allows everything."""

    limits: dict[str, int] = field(default_factory=dict)
    granted: Granted = field(default_factory=dict)

    def grant(self, step: Step, request_hash: str) -> bool:
        """A request is charged once, however often its item is walked."""
        if step.budget not in self.limits:
            return True
        granted = self.granted.setdefault(step.budget, set())
        if len(granted) < self.limits[step.budget]:
            granted.add(request_hash)
        return request_hash in granted


NO_LIMIT = Budget()


def _is_revived(slot: Slot, batching: Batching) -> bool:
    """Whether it gave up under a limit that has been raised since."""
    limits = {FaultCause.MAX_TOKENS: batching.max_tokens, FaultCause.TIMEOUT: batching.timeout}
    return slot.reason == GAVE_UP and slot.cause in limits and limits[slot.cause] > slot.limit


def answered(slot: Slot, answer: Answer, build: int) -> Slot:
    """The slot once its request has had this answer."""
    failures = slot.failures + (answer.outcome is Outcome.FAILED)
    if answer.outcome is Outcome.FAILED and (failures >= GIVE_UP_AFTER or answer.is_last_try):
        answer = answer.model_copy(update={"outcome": Outcome.REJECTED, "reason": GAVE_UP})
    told = {name: getattr(answer, name) for name in _TOLD_BY_AN_ANSWER}
    return replace(slot, **told, failures=failures, build=build)


class ItemSlots:
    def __init__(
        self, ledger: Ledger, item_id: str, steps: Steps, build: int = -1, budget: Budget = NO_LIMIT
    ) -> None:
        """By default, for a walk that is no part of a build."""
        self._ledger, self.item_id, self._build, self._budget = ledger, item_id, build, budget
        self.steps = steps.by_name
        self._makers = steps.makers
        self.stage_of = steps.stages.of_step
        # Whether free results of older code stand too: all, or those of these attempts.
        self.keeps_older = False
        self.closed: set[tuple[int, int]] = set()
        self._salts = ledger.salts.of_group(item_id)
        self.stored = ledger.slots.of_group(item_id)
        self.visited: GroupSlots = {}
        self.pin_when_saved: list[SlotKey] = []
        self.jobs: dict[SlotKey, Job] = {}

    def pinned(self, key: SlotKey) -> Slot | None:
        slot = self.stored.get(key)
        return slot if slot and slot.pinned else None

    def resolve(self, key: SlotKey, request: Request) -> Slot:
        """The slot's final answer, from its pin, itself or the cache. Else a job is noted."""
        if pinned := self.pinned(key):
            return self.pass_through(key, pinned)
        step = self.steps.get(key.step)
        if step is None:
            raise Rejection("declined", f"no backend for {key.step} is configured")
        slot = self._slot_for(key, request)
        if not slot.is_final:
            slot = self._cached(key, slot) or self._ask(key, slot, request)
        return self.pass_through(key, slot)

    def holds(self, key: SlotKey, request: Request) -> bool:
        """Whether the stored slot is for this request, whether or not it has its answer."""
        return self._slot_for(key, request) is self.stored.get(key)

    def is_older(self, slot: Slot, step: str) -> bool:
        maker = self._ledger.makers.get(slot.maker or "")
        return bool(maker and maker.is_older_than(self._makers[step]))

    def question(self, key: SlotKey, request: Request) -> str:
        return digest(key.step, request.content(), self.salt(key))

    def salt(self, key: SlotKey) -> int:
        """How often its stage has been redone."""
        return self._salts(self.stage_of(key.step), key.strategy)

    def _stands(self, key: SlotKey, maker_id: str | None) -> bool:
        """Free work is redone after an upgrade, and costly work only when the user changes it."""
        today = self._makers[key.step]
        if maker_id == today.id:
            return True
        if not ((maker := self._ledger.makers.get(maker_id or "")) and maker.honours(today)):
            return False
        is_kept = self.keeps_older or key[:2] in self.closed
        return is_kept or self.steps[key.step].batching.is_costly or maker.is_like(today)

    def _slot_for(self, key: SlotKey, request: Request) -> Slot:
        """The stored one if it stands, else a new one."""
        slot, question = self.stored.get(key), self.question(key, request)
        if slot and slot.question == question and self._stands(key, slot.maker):
            if _is_revived(slot, self.steps[key.step].batching):
                return replace(slot, outcome=Outcome.PENDING, failures=0, cut_offs=0)
            return slot
        stage, maker = self.stage_of(key.step), self._makers[key.step].id
        return Slot(stage, digest(question, maker), Outcome.PENDING, question=question, maker=maker)

    def _cached(self, key: SlotKey, slot: Slot) -> Slot | None:
        answers = self._ledger.cache.answers_to(slot.question or "")
        for request, answer in sorted(answers, key=lambda pair: pair[0] != slot.request):
            if self._stands(key, answer.maker):
                found = replace(slot, request=request, maker=answer.maker, failures=0, cut_offs=0)
                return answered(found, answer, self._build)
        return None

    def _ask(self, key: SlotKey, slot: Slot, request: Request) -> Slot:
        """It keeps its key through an upgrade, and so the parts of it that are paid for."""
        if slot.outcome is not Outcome.PENDING and slot.build == self._build:
            return slot
        step = self.steps[key.step]
        slot = replace(slot, maker=self._makers[key.step].id, cause=None)
        if step.budget and not self._budget.grant(step, slot.request):
            detail = f"budget.{step.budget} allows {self._budget.limits[step.budget]} in each build"
            return replace(slot, outcome=Outcome.WAITING, reason=BUDGET, detail=detail)
        self.jobs[key] = Job(step.name, request, self.salt(key), slot)
        detail = "" if slot.reason == BUDGET else slot.detail
        return replace(slot, outcome=Outcome.PENDING, reason=None, detail=detail)

    def prefetch(self, key: SlotKey, request: Request, beside: SlotKey) -> None:
        """While another slot is asked for, have this answer cached before any slot needs it."""
        if beside not in self.jobs:
            return
        slot = self._slot_for(key, request)
        if not (slot.is_final or self._cached(key, slot)):
            slot = self._ask(key, slot, request)
            if key in self.jobs and key not in self.stored:
                # This tells `ccd gc` that an open group may yet want the answer.
                self.visited[key] = replace(slot, live=False)

    def revive(self, place: tuple[int, int]) -> bool:
        """Forget the attempt's results whose images `ccd gc` has freed; False if it has none."""
        freed = {
            key: Slot(slot.stage, "", Outcome.PENDING)
            for key, slot in self.stored.items()
            if key[:2] == place and slot.freed
        }
        if freed:
            self._ledger.slots.put(self.item_id, freed)
            self.stored |= freed
            self.visited = {key: slot for key, slot in self.visited.items() if key[:2] != place}
            self.jobs = {key: job for key, job in self.jobs.items() if key[:2] != place}
        return bool(freed)

    def pass_through(self, key: SlotKey, slot: Slot) -> Slot:
        """Note the slot, and go on only if it is done."""
        self.visited[key] = slot if slot.live else replace(slot, live=True)
        if slot.outcome is Outcome.REJECTED:
            raise Rejection(slot.reason or "", slot.detail)
        if slot.outcome is not Outcome.DONE:
            raise Unfinished
        return slot

    def decided(self, key: SlotKey, outcome: Outcome, **told: Any) -> None:
        """Record a step that the ledger's writer decides for itself."""
        self.visited[key] = replace(Slot(self.stage_of(key.step), "", outcome), **told)

    def accept(self, key: SlotKey, result: Record | None = None, kind: str | None = None) -> None:
        """`status` counts by `kind`."""
        stored, is_pinned = result and result.model_dump_json(), bool(self.pinned(key))
        self.decided(key, Outcome.DONE, reason=kind, result=stored, pinned=is_pinned)

    def reject(self, key: SlotKey, reason: str, detail: str, **told: Any) -> Rejection:
        self.decided(key, Outcome.REJECTED, reason=reason, detail=detail, **told)
        return Rejection(reason, detail)

    def hold(self, key: SlotKey, detail: str) -> Unfinished:
        """Note that the item waits for another, whose own slot gives the cause."""
        self.decided(key, Outcome.PENDING, detail=detail)
        return Unfinished()

    def give_up(self, key: SlotKey, reason: str) -> None:
        """Make a failure final."""
        self.visited[key] = replace(self.visited[key], outcome=Outcome.REJECTED, reason=reason)

    def keep_pinned_rejection(self, key: SlotKey) -> None:
        """People have since seen a later attempt, which this one must not come back to replace."""
        if (pinned := self.pinned(key)) and pinned.outcome is Outcome.REJECTED:
            self.pass_through(key, pinned)

    def waits_only_for_people(self) -> bool:
        return all(
            slot.is_final or slot.reason in (PEOPLE, ADJUDICATION) for slot in self.visited.values()
        )

    def save(self, *, unfinished: bool) -> None:
        slots = dict(self.visited)
        for key, slot in self.stored.items():
            # An unfinished group may come back to a slot, and needs its count of failures then.
            if key not in slots and (slot.pinned or unfinished):
                slots[key] = replace(slot, live=False)
        self._ledger.slots.remove(self.item_id, self.stored.keys() - slots.keys())
        changed = {key: slot for key, slot in slots.items() if slot != self.stored.get(key)}
        self._ledger.slots.put(self.item_id, changed)
        for key in self.pin_when_saved:
            self._ledger.slots.pin(self.item_id, key)


def all_that_pass(step: Callable[[A], T], items: Iterable[A]) -> list[T]:
    """Every item is tried before any is waited for, so that their jobs run side by side."""
    passed, is_unfinished = [], False
    for item in items:
        try:
            passed.append(step(item))
        except Rejection:
            continue
        except Unfinished:
            is_unfinished = True
    if is_unfinished:
        raise Unfinished
    return passed


class QuestionRecorder(ItemSlots):
    """The last part of the migration to ledger format 3, whose answers record their questions.

    Earlier formats kept only a hash. So an item is walked once over its slots as they are, and each
    slot is taken to answer what the walk asks of it. The walk asks no backend, and writes nothing
    until `record`, which is one transaction for each item.
    """

    def __init__(self, ledger: Ledger, item_id: str, steps: Steps) -> None:
        super().__init__(ledger, item_id, steps)
        self._lanes = ledger.db.get_meta("lanes before makers") or {}
        self.asked: dict[SlotKey, Request] = {}

    def resolve(self, key: SlotKey, request: Request) -> Slot:
        if (slot := self.stored.get(key)) is None:
            raise Unfinished
        if slot.question is not None:
            return super().resolve(key, request)
        self.asked.setdefault(key, request)
        return self.pass_through(key, slot)

    def prefetch(self, key: SlotKey, request: Request, beside: SlotKey) -> None:
        if key in self.stored and self.stored[key].question is None:
            self.asked.setdefault(key, request)

    def keep_pinned_rejection(self, key: SlotKey) -> None:
        if (slot := self.stored.get(key)) and slot.outcome is Outcome.REJECTED:
            self.pass_through(key, slot)

    def revive(self, place: tuple[int, int]) -> bool:
        return False

    def record(self) -> None:
        for key, request in self.asked.items():
            step = self.steps.get(key.step)
            # What another kind of backend said is no answer of this one's.
            if step and self._lanes.get(key.step, step.batching.resource) == step.batching.resource:
                maker = self._makers[key.step].model_dump() | {"version": UNRECORDED}
                self._ledger.makers.add(older := Maker(**maker))
                slot, question = self.stored[key], self.question(key, request)
                self._ledger.cache.label(slot.request, question, older.id)
                recorded = replace(slot, question=question, maker=older.id)
                self._ledger.slots.put(self.item_id, {key: recorded})
