"""Tells a proposer which way the earlier plans went, whatever the order in which they came in.

Photos are planned in waves, by their place in the corpus. A photo is told of the plans of
earlier waves alone, and waits for those. Edits and captions go on meanwhile.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from ccd.core.directions import direction_of, leads_of
from ccd.core.records import Direction, Leads, Proposal
from ccd.core.taxonomy import Taxonomy
from ccd.engine.jobs import Job
from ccd.pipeline.planned import PROPOSAL
from ccd.store.ledger import Ledger
from ccd.store.slots import SlotKey
from ccd.store.yields import Yields

_SMALLEST_WAVE = 32
# Later waves grow, so that many workers are kept busy, yet stay too small to tip the balance.
_WAVE_SHARE = 16
_STRICT_UP_TO, _MOST_LAG = 64, 192


def wave_start(position: int) -> int:
    start = 0
    while (end := start + max(_SMALLEST_WAVE, start // _WAVE_SHARE)) <= position:
        start = end
    return start


def told_up_to(position: int) -> int:
    """Later photos go without the newest plans, or every wave would wait for its slowest reply."""
    return wave_start(position - min(max(0, position - _STRICT_UP_TO) * 3 // 4, _MOST_LAG))


class Waves:
    def __init__(self, ledger: Ledger, taxonomy: Taxonomy) -> None:
        self._ledger, self._taxonomy = ledger, taxonomy
        # The places of the groups whose plans are on their way.
        self._planning: dict[str, int] = {}
        self._counted_to = 0
        self._counts: Counter[Direction] = Counter()
        self._leads: Leads = ()

    def must_wait(self, anchor_id: str, under_way: Collection[str]) -> bool:
        places = [place for other, place in self._planning.items() if other in under_way]
        return bool(places) and min(places) < told_up_to(self._ledger.groups.position(anchor_id))

    def guided(self, anchor_id: str, jobs: dict[SlotKey, Job]) -> dict[SlotKey, Job]:
        """A group's jobs, with the leads put into its request for a plan."""
        self._planning.pop(anchor_id, None)
        if any(job.slot.stage == PROPOSAL.step for job in jobs.values()):
            self._planning[anchor_id] = self._ledger.groups.position(anchor_id)
        if not (job := jobs.get(PROPOSAL)):
            return jobs
        leads = self._leads_before(told_up_to(self._planning[anchor_id]))
        request = job.request.model_copy(update={"leads": leads})
        return jobs | {PROPOSAL: replace(job, request=request)}

    def _leads_before(self, end: int) -> Leads:
        if end != self._counted_to:
            if end < self._counted_to:
                self._counted_to, self._counts = 0, Counter()
            for stored in Yields(self._ledger.db).proposals(self._counted_to, end):
                for plan in Proposal.model_validate_json(stored).strategies:
                    # Free text seldom recurs, and would swell every request.
                    if (way := direction_of(plan, self._taxonomy)) and (
                        way.change or plan.operation
                    ):
                        self._counts[way] += 1
            self._counted_to, self._leads = end, leads_of(self._counts)
        return self._leads
