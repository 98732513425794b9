"""The last part of the migration to ledger format 3, whose answers record their questions.

Earlier formats kept only a hash. So an item is walked once over its slots as they are, and each
slot is taken to answer what the walk asks of it. Each item is one transaction.
"""

from dataclasses import replace

from ccd.core.records import Request
from ccd.engine.item_slots import ItemSlots, Unfinished
from ccd.engine.steps import Steps
from ccd.store.cache import UNRECORDED, Maker, Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import Slot, SlotKey


class QuestionRecorder(ItemSlots):
    """A walk with these asks no backend, and writes nothing until `record`."""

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
