"""Holds a group at a review gate until people have decided."""

from ccd.pipeline.engine.trail import Trail
from ccd.pipeline.hashing import draw_from
from ccd.pipeline.records import Stage
from ccd.pipeline.review.consensus import ADJUDICATION, Decision, decide
from ccd.pipeline.review.settings import Gate, ReviewSettings
from ccd.pipeline.review.tasks import TASKS, CaptionsTask, StrategiesTask, Task, TwinTask
from ccd.pipeline.store.cache import Outcome
from ccd.pipeline.store.slots import Slot, SlotKey
from ccd.pipeline.store.verdicts import Verdicts

STAGES = {Gate.STRATEGIES: Stage.PROPOSE, Gate.TWINS: Stage.SCREEN, Gate.CAPTIONS: Stage.CAPTION}


def review_key(gate: Gate, strategy: int, attempt: int) -> SlotKey:
    return SlotKey(strategy, attempt, f"review {gate}")


class Gates:
    def __init__(self, settings: ReviewSettings, verdicts: Verdicts, trail: Trail) -> None:
        self._settings = settings
        self._verdicts = verdicts
        self._trail = trail

    def pass_through(
        self, key: SlotKey, task: StrategiesTask | TwinTask | CaptionsTask, item_id: str
    ) -> Decision | None:
        """People's decision, or None if the item goes by unseen. Raises `Unfinished` to wait."""
        gate = Gate(task.gate)
        share = self._settings.share(gate)
        if not (share or self._verdicts.any()):
            return None
        pinned = self._trail.pinned(key)
        shown = TASKS.validate_json(pinned.result) if pinned and pinned.result else task
        needs_people = isinstance(shown, TwinTask) and shown.credit_page is not None
        is_drawn = draw_from(item_id, gate).random() < share or (needs_people and share > 0)
        verdicts = self._verdicts.standing(shown.subject)
        if not (is_drawn or verdicts):
            return None
        # Turning a gate off does not set aside what people have already said.
        found = decide(shown, verdicts, self._settings.of(gate).people if is_drawn else 1)
        if isinstance(found, Decision):
            outcome, reason, detail = Outcome.DONE, None, f"by {', '.join(found.reviewers)}"
        elif is_drawn or (share and found.reason == ADJUDICATION):
            outcome, reason, detail = Outcome.WAITING, found.reason, found.detail
        else:
            return None
        result, is_pinned = shown.model_dump_json(), pinned is not None
        slot = Slot(STAGES[gate], shown.subject, outcome, reason, detail, result, pinned=is_pinned)
        self._trail.pass_through(key, slot)
        assert isinstance(found, Decision)
        if verdicts and not pinned:
            self._trail.pin_when_saved(key)
        return found

    def earlier(self, key: SlotKey) -> tuple[Task, Decision] | None:
        """What was decided at a gate that the group has since moved on from."""
        slot = self._trail.stored.get(key)
        if slot and slot.result:
            task = TASKS.validate_json(slot.result)
            found = decide(task, self._verdicts.standing(task.subject), people=1)
            return (task, found) if isinstance(found, Decision) else None
        return None
