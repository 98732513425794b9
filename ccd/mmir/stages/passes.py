"""Runs one pass over its items for the scheduler."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from typing import Any, ClassVar, Generic, TypeVar

from ccd.core.errors import Rejection
from ccd.core.records import Picture
from ccd.engine.item_slots import ItemSlots, QuestionRecorder, Unfinished
from ccd.engine.jobs import Job
from ccd.engine.steps import steps_for
from ccd.mmir.entities import Entity
from ccd.mmir.records import PresenceRequest, PresenceResult, RankedEntity
from ccd.mmir.stages.ingest import PhotoIngest
from ccd.store.scratch_map import ScratchMap
from ccd.store.slots import WHOLE_GROUP, SlotKey

T = TypeVar("T")

# For a result that comes from the sources, the steps whose requests it decides.
_ASKED_ABOUT = {"image": ("credit", "confirm"), "linked": ("find",)}


def look_for(
    entity: Entity | RankedEntity, picture: Picture, slots: ItemSlots, at: SlotKey
) -> PresenceResult:
    known = {"name": entity.name, "category": entity.category, "aliases": entity.aliases}
    return slots.resolve(at, PresenceRequest(picture=picture, **known)).read(PresenceResult)


class Pass(ABC, Generic[T]):
    title: str
    # An item goes through several passes, and each sees only the slots of its own stages.
    stages: ClassVar[tuple[str, ...]]
    # The class of its results, if later passes need them.
    result: ClassVar[Any] = None

    def __init__(self, ingested: PhotoIngest, items: Collection[str]) -> None:
        self._ingested, self._catalogue, self.items = ingested, ingested.catalogue, items
        self._ledger, self._steps = ingested.ledger, steps_for(ingested.context)
        self.to_replan: set[str] = set()
        # Of the items that are done.
        self.results: ScratchMap[T] = ScratchMap(self._ledger.db, type(self).__name__, self.result)
        self.unfinished: set[str] = set()

    def walk(self, slots: ItemSlots) -> dict[SlotKey, Job]:
        item_id = slots.item_id
        if any(slot.question is None for slot in slots.stored.values()):
            self._record_questions(item_id)
            slots.stored = self._ledger.slots.of_group(item_id)
        stored = slots.stored.items()
        slots.stored = {key: slot for key, slot in stored if slot.stage in self.stages}
        self.unfinished.discard(item_id)
        try:
            with suppress(Rejection):
                if (result := self._follow(item_id, slots)) is not None:
                    self.results[item_id] = result
        except Unfinished:
            self.unfinished.add(item_id)
        slots.save(unfinished=item_id in self.unfinished)
        return slots.jobs

    def _record_questions(self, item_id: str) -> None:
        """The sources have been read anew, so only what they still ask alike is recorded."""
        recorder = QuestionRecorder(self._ledger, item_id, self._steps)
        with suppress(Rejection, Unfinished):
            self._follow(item_id, recorder)
        for source, now in recorder.visited.items():
            was = recorder.stored.get(source, now)
            if (was.result, was.detail) == (now.result, now.detail):
                continue
            decided = _ASKED_ABOUT.get(source.step, ())
            for own, slot in recorder.stored.items():
                is_about = source.strategy in (WHOLE_GROUP, own.strategy)
                if slot.question is None and is_about and own.step in decided:
                    recorder.asked.pop(own, None)
                    self._ledger.slots.remove(item_id, [own])
        recorder.record()

    @abstractmethod
    def _follow(self, item_id: str, slots: ItemSlots) -> T | None:
        """Raises `Unfinished` while an answer is missing, and `Rejection` to end the item."""
