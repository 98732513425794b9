"""The paper's method: the stages in order, for one anchor.

A stage takes its answer from the ledger. Where there is none yet, it notes a job and raises
`Unfinished`, and the group is walked again from the top once the answer has come.
"""

from functools import partial

from ccd.core.errors import Rejection
from ccd.core.records import MOST_TWINS, Strategy
from ccd.core.release_records import FinishedGroup
from ccd.engine.item_slots import Unfinished
from ccd.pipeline import acquire, caption, dedup, imported, propose, review, screen
from ccd.pipeline.amendments import DROPPED, require_kept
from ccd.pipeline.release import finished_group
from ccd.pipeline.stages import of_each_stage
from ccd.pipeline.state import Attempt, GroupRun, GroupTwin


def make_group(group: GroupRun) -> FinishedGroup:
    """Raises `Rejection` if the anchor itself cannot be used."""
    dedup.require_unique_anchor(group)
    if imported.stands_whole(group):
        return imported.whole_group(group)
    proposal = propose.propose(group)
    strategies, reviewers = review.review_strategies(group, proposal)
    make_twins(group, strategies)
    captions = caption.caption(group)
    captions = review.review_captions(group, captions)
    return finished_group(group, proposal.made_by, reviewers, captions)


def make_twin(attempt: Attempt) -> GroupTwin:
    """Raises `Rejection` to go on to the strategy's next attempt."""
    candidate = acquire.acquire(attempt)
    twin = screen.align_and_screen(attempt, candidate)
    require_kept(attempt.group, twin.key("drop"), twin.twin.id)
    # The check, dedup and review, as stages.py lists them.
    for stage, judge in of_each_stage("judge").items():
        twin = attempt.group.within(stage, partial(judge, attempt.group, twin))
    return twin


def make_twins(group: GroupRun, planned: dict[int, Strategy]) -> None:
    """Every strategy is tried before any is waited for, so that their jobs run side by side."""
    unfinished: set[int] = set()
    for number, strategy in acquire.strategies_to_follow(group, planned, unfinished):
        try:
            _follow(group, number, strategy)
        except Unfinished:
            unfinished.add(number)
    if group.anchor.imported and unfinished:
        raise Unfinished
    group.accepted += imported.beside_own_twins(group)
    group.accepted.sort(key=lambda twin: twin.strategy_number)
    for twin in group.accepted[MOST_TWINS:]:
        group.drop(twin, "group_full", f"it has {MOST_TWINS} twins")
    in_use = unfinished | {twin.strategy_number for twin in group.accepted}
    group.claims.release_twins(group.anchor.id, keep=in_use)
    if unfinished:
        raise Unfinished


def _follow(group: GroupRun, number: int, strategy: Strategy) -> None:
    for attempt in acquire.attempts(group, number, strategy):
        try:
            group.accepted.append(acquire.remaking_freed_images(attempt, make_twin))
            return
        except Rejection as rejection:
            dedup.withdraw(attempt)
            if rejection.reason == DROPPED or acquire.has_cost_enough(attempt):
                break
        except Unfinished:
            if not acquire.gives_way(attempt):
                raise
    group.claims.release(group.anchor.id, number)
