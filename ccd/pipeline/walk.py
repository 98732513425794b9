"""Walks a group through the stages, and stores how far it came."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from itertools import chain
from typing import Self

from ccd.core.errors import Rejection
from ccd.core.release_records import Description, FinishedGroup, less_rejected
from ccd.engine.duplicates import DuplicateResolver
from ccd.engine.item_slots import Budget, Granted, ItemSlots, Unfinished
from ccd.engine.jobs import Job, Runner
from ccd.pipeline.amendments import with_fixes
from ccd.pipeline.balance import Waves
from ccd.pipeline.corrected_captions import as_corrected
from ccd.pipeline.group import make_group
from ccd.pipeline.state import GroupRun
from ccd.pipeline.steps import TwinContext
from ccd.pipeline.unrecorded import record_questions
from ccd.store.groups import GroupState
from ccd.store.ledger import Ledger
from ccd.store.slots import SlotKey


class GroupPlan:
    title = "Making twins"

    def __init__(
        self,
        ledger: Ledger,
        context: TwinContext,
        until: str,
        granted: Granted | None = None,
        runner: Runner | None = None,
    ) -> None:
        self._ledger, self._steps, settings = ledger, context.steps, context.settings
        record_questions(ledger, context)
        self._within = (runner or Runner()).here
        self._only: list[str] | None = None
        # For an estimate, which takes it that free work will come out as it did.
        self.keeps_older = False
        radius = settings.screen.duplicate_radius
        self._claims = DuplicateResolver(ledger, self._steps.pictures, radius)
        # A build that stops before acquiring spends nothing, so no budget holds anything up.
        spends = "acquire" in context.STAGES.up_to(until)
        limits = settings.budget.model_dump(exclude_none=True) if spends else None
        self._budget = Budget(limits, granted)
        self.to_replan = self._claims.to_replan
        self.waves = Waves(ledger, self._steps.chosen.taxonomy)

    def narrowed_to(self, ids: list[str]) -> Self:
        plan = copy(self)
        plan.title, plan._only = "Looking at finished groups again", ids
        return plan

    def due(self) -> tuple[int, Iterator[str]]:
        if self._only is not None:
            return len(self._only), iter(self._only)
        groups, plan_hash = self._ledger.groups, self._steps.plan_hash
        # Money goes first to finishing what it has been spent on.
        begun = dict.fromkeys(groups.begun(plan_hash))
        others = (anchor_id for anchor_id in groups.due(plan_hash) if anchor_id not in begun)
        return groups.count_due(plan_hash), chain(begun, others)

    def walk(self, item_id: str, build: int) -> dict[SlotKey, Job]:
        ledger, steps = self._ledger, self._steps
        if not (stored := ledger.groups.get(item_id)):
            return {}
        slots = ItemSlots(ledger, item_id, steps, build, self._budget)
        slots.keeps_older = self.keeps_older
        known = (stored.anchor, stored.finished, ledger.additions.of_group(item_id))
        group = GroupRun(steps.chosen, slots, self._claims, ledger.verdicts, *known, self._within)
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
