"""Walks a group through the stages, and stores how far it came."""

from functools import partial

from ccd.core.errors import Rejection
from ccd.core.release_records import Description, FinishedGroup, less_rejected
from ccd.engine.duplicates import DuplicateResolver
from ccd.engine.item_slots import ItemSlots, Unfinished
from ccd.engine.jobs import Job, Runner
from ccd.pipeline.amendments import with_fixes
from ccd.pipeline.backends import TwinContext
from ccd.pipeline.balance import Waves
from ccd.pipeline.corrected_captions import as_corrected
from ccd.pipeline.group import make_group
from ccd.pipeline.state import GroupRun
from ccd.pipeline.unrecorded import record_questions
from ccd.store.groups import GroupState
from ccd.store.ledger import Ledger
from ccd.store.slots import SlotKey


class GroupPlan:
    def __init__(self, ledger: Ledger, context: TwinContext, runner: Runner) -> None:
        self._ledger, self._steps, self._within = ledger, context.steps, runner.here
        record_questions(ledger, context)
        radius = context.settings.screen.duplicate_radius
        self._claims = DuplicateResolver(ledger, self._steps.pictures, radius)
        self.to_replan = self._claims.to_replan
        self.waves = Waves(ledger, self._steps.taxonomy)

    def due(self) -> list[str]:
        return self._ledger.groups.due(self._steps.plan_hash)

    def walk(self, slots: ItemSlots) -> dict[SlotKey, Job]:
        ledger, steps, item_id = self._ledger, self._steps, slots.item_id
        if not (stored := ledger.groups.get(item_id)):
            return {}
        known = (stored.anchor, stored.finished, ledger.additions.of_group(item_id))
        group = GroupRun(steps, slots, self._claims, ledger.verdicts, *known, self._within)
        form: FinishedGroup | None
        try:
            finished = make_group(group)
            state, form, twins = GroupState.FINISHED, finished, len(finished.members) - 1
        except Rejection:
            state, form, twins = GroupState.REJECTED, None, 0
        except Unfinished:
            state = GroupState.IN_REVIEW if slots.waits_only_for_people() else GroupState.PENDING
            form = group.last and less_rejected(group.last, partial(_is_rejected, group))
            twins = len(group.accepted)
        form = form and as_corrected(form, group.anchor)
        form = form and with_fixes(group, form)
        slots.save(unfinished=state in (GroupState.PENDING, GroupState.IN_REVIEW))
        ledger.groups.save(item_id, state, steps.plan_hash, twins, form)
        return self.waves.guided(item_id, slots.jobs)


def _is_rejected(group: GroupRun, twin: Description) -> bool:
    may_edit = group.settings.may_edit(group.anchor.credit.licence)
    return twin.id in group.rejected or (twin.origin == "edit" and not may_edit)
