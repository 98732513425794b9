"""What a group's stored slots say of its plans and its twins, also outside a walk."""

from ccd.core.records import Proposal, Screened, Strategy, twin_id
from ccd.core.review_tasks import StrategiesAnswer, StrategiesTask
from ccd.engine.consensus import Decision, decide
from ccd.store.ledger import Ledger
from ccd.store.slots import WHOLE_GROUP, GroupSlots, SlotKey, result_of

PROPOSAL = SlotKey(WHOLE_GROUP, 0, "propose")
PLAN_REVIEW = SlotKey(WHOLE_GROUP, 0, "review strategies")


def screened_twins(anchor_id: str, slots: GroupSlots) -> dict[SlotKey, str]:
    """The id of each twin that got one, by the slot in which it was screened."""
    found = {key: result_of(slot, Screened) for key, slot in slots.items() if key.step == "screen"}
    return {key: twin_id(anchor_id, each.picture) for key, each in found.items() if each}


def proposal_of(ledger: Ledger, anchor_id: str) -> Proposal:
    return result_of(ledger.slots.get(anchor_id, PROPOSAL), Proposal) or Proposal()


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
