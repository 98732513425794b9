"""Begins a group only if the budget is likely to finish it."""

from collections.abc import Collection

from ccd.pipeline.dry_run import Forecaster
from ccd.pipeline.steps import TwinContext
from ccd.store.ledger import Ledger

# Times a group's expected cost. Before any is finished, the assumed rates may well be too high.
_MARGIN, _FOR_THE_FIRST = 1.25, 0.5


class Admission:
    def __init__(self, ledger: Ledger, context: TwinContext, until: str) -> None:
        self._ledger, self._context, self._until = ledger, context, until
        self._forecaster = Forecaster(ledger, context, until)
        self._costs: dict[str, float] = {}
        self._next_estimate = 1

    def can_afford(self, anchor_id: str, under_way: Collection[str]) -> bool:
        """Those under way count in full, whatever they have spent."""
        over = len(self._costs) - sum(each in self._costs for each in {anchor_id, *under_way})
        if over >= self._next_estimate:
            self._forecaster = Forecaster(self._ledger, self._context, self._until)
            self._next_estimate = 2 * over
        settings = self._context.settings
        # The first groups to finish are the cheap ones, so a small pilot needs more margin.
        finished = self._forecaster.finished
        margin = _MARGIN + 1 / finished if finished else 1 if under_way else _FOR_THE_FIRST
        self._costs[anchor_id] = cost = margin * self._forecaster.cost_of(anchor_id)
        promised = sum(self._costs.get(each, 0) for each in under_way)
        # Each request is first counted at the most that it can cost.
        headroom = settings.vlm.dollars(settings.vlm.max_tokens, settings.vlm.max_tokens)
        left = self._context.steps.deps.budget.left()
        return not cost or left is None or promised + cost + headroom <= left
