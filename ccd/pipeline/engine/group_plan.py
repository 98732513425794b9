"""The groups that a build has to advance."""

from collections.abc import Iterator

from ccd.pipeline.engine.budget import Budget
from ccd.pipeline.engine.claims import Claims
from ccd.pipeline.engine.planner import GroupWalk
from ccd.pipeline.engine.toolkit import Context, toolkit_for
from ccd.pipeline.engine.work import Job
from ccd.pipeline.records import Stage
from ccd.pipeline.store.ledger import Ledger
from ccd.pipeline.store.slots import SlotKey


class GroupPlan:
    title = "Making twins"

    def __init__(self, ledger: Ledger, context: Context, until: Stage) -> None:
        settings = context.settings
        self._ledger = ledger
        self._toolkit = toolkit_for(context)
        self._claims = Claims(ledger, self._toolkit.pictures, settings.screen.duplicate_radius)
        # A build that stops before acquiring spends nothing, so no budget holds anything up.
        self._budget = Budget(settings.budget if until.order >= Stage.ACQUIRE.order else None)
        self.disturbed = self._claims.disturbed

    def due(self) -> tuple[int, Iterator[str]]:
        groups, basis = self._ledger.groups, self._toolkit.basis
        return groups.count_due(basis), groups.due(basis)

    def walk(self, item_id: str, build: int) -> dict[SlotKey, Job]:
        if group := self._ledger.groups.get(item_id):
            parts = (self._ledger, self._toolkit, self._claims)
            return GroupWalk(*parts, build, group, self._budget).walk()
        return {}
