"""A group's plans as the last build left them, for those who read the ledger outside a walk."""

from ccd.core.records import Proposal, Strategy
from ccd.core.review_tasks import StrategiesAnswer, StrategiesTask
from ccd.engine.consensus import Decision, decide
from ccd.store.ledger import Ledger
from ccd.store.slots import WHOLE_GROUP, SlotKey

PROPOSAL = SlotKey(WHOLE_GROUP, 0, "propose")
PLAN_REVIEW = SlotKey(WHOLE_GROUP, 0, "review strategies")


def proposal_of(ledger: Ledger, anchor_id: str) -> Proposal:
    slot = ledger.slots.get(anchor_id, PROPOSAL)
    return slot.read(Proposal) if slot and slot.result else Proposal()


def plans_by_number(ledger: Ledger, anchor_id: str) -> dict[int, Strategy]:
    """Those that were proposed, as people corrected them, and those that were added."""
    proposed = {n: plan for n, (plan, _) in enumerate(_reviewed(ledger, anchor_id), start=1)}
    return proposed | {n: each.strategy for n, each in ledger.additions.of_group(anchor_id).items()}


def plans_to_fulfil(ledger: Ledger, anchor_id: str) -> list[Strategy]:
    """Less those that came with an image, and any that people have rejected or have yet to see."""
    own = [item.strategy for item in ledger.additions.of_group(anchor_id).values() if not item.blob]
    return [plan for plan, has_passed in _reviewed(ledger, anchor_id) if has_passed] + own


def _reviewed(ledger: Ledger, anchor_id: str) -> list[tuple[Strategy, bool]]:
    if not (review := ledger.slots.get(anchor_id, PLAN_REVIEW)):
        return [(plan, True) for plan in proposal_of(ledger, anchor_id).strategies]
    task = review.read(StrategiesTask)
    found = decide(task, ledger.verdicts.standing(task.subject), people=1)
    if not (review.is_final and isinstance(found, Decision)):
        return [(plan, False) for plan in task.strategies]
    assert isinstance(found.answer, StrategiesAnswer)
    judged = zip(task.strategies, found.answer.strategies, strict=True)
    return [(answer.applied_to(plan), not answer.rejection) for plan, answer in judged]
