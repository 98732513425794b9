"""Dedup: keeps out an image that was retracted, or that the dataset already has."""

from ccd.core.records import Screened, twin_id
from ccd.engine.duplicates import RETRACTED
from ccd.pipeline.state import Attempt, GroupRun, GroupTwin
from ccd.store.claims import Claim
from ccd.store.slots import WHOLE_GROUP, SlotKey, result_of

_ANCHOR = SlotKey(WHOLE_GROUP, 0, "anchor")


def require_unique_anchor(group: GroupRun) -> None:
    anchor, claims = group.anchor, group.claims
    if objection := claims.retractions.objection(anchor.id, anchor.picture):
        claims.release_twins(anchor.id, keep=set())
        claims.release(anchor.id, WHOLE_GROUP)
        raise group.slots.reject(_ANCHOR, RETRACTED, objection)
    claim = Claim(anchor.id, WHOLE_GROUP, anchor.id, anchor.picture, group.is_settled)
    if winner := claims.resolve(claim):
        claims.release_twins(anchor.id, keep=set())
        raise group.slots.reject(_ANCHOR, "duplicate", f"it is the same picture as {winner}")


def judge(group: GroupRun, item: GroupTwin) -> GroupTwin:
    twin, slots, key = item.twin, group.slots, item.key("unique")
    if objection := group.claims.retractions.objection(twin.id, twin.picture):
        raise slots.reject(item.key("retraction"), RETRACTED, objection)
    slots.keep_pinned_rejection(key)
    is_settled = slots.pinned(key) is not None
    claim = Claim(group.anchor.id, item.strategy_number, twin.id, twin.picture, is_settled)
    if winner := group.claims.resolve(claim):
        raise slots.reject(key, "duplicate", f"it is the same picture as {winner}")
    slots.accept(key)
    return item


def withdraw(attempt: Attempt) -> None:
    """A twin that was turned down after it got its id gives up its claim to its picture."""
    group = attempt.group
    if screened := result_of(group.slots.visited.get(attempt.key("screen")), Screened):
        group.rejected.add(own := twin_id(group.anchor.id, screened.picture))
        held = group.claims.held(group.anchor.id, attempt.strategy_number)
        if held and held.item_id == own:
            group.claims.release(group.anchor.id, attempt.strategy_number)
