"""Admits the twins of an earlier dataset. They keep their pixels and captions."""

from collections.abc import Iterator
from functools import partial

from ccd.core.licences import allowed_by
from ccd.core.records import UNKNOWN_LICENCE, Candidate, Captions, ScreenRequest, Strategy, Twin
from ccd.core.release_records import Description, FinishedGroup, Member, less_rejected
from ccd.core.wording import wordings
from ccd.engine.duplicates import RETRACTED
from ccd.engine.item_slots import all_that_pass
from ccd.pipeline.amendments import require_kept
from ccd.pipeline.state import GroupRun, GroupTwin
from ccd.store.claims import Claim
from ccd.store.slots import SlotKey

IMPORTED = "imported"
# Beside a workspace's own strategies, imported twins are numbered from here.
_FIRST_BESIDE = 101


def stands_whole(group: GroupRun) -> bool:
    return bool(group.anchor.imported) and not (group.additions or group.was_proposed)


def whole_group(group: GroupRun) -> FinishedGroup:
    """The group as its dataset has it, less the twins that cannot be released."""
    anchor, *twins = _members(group)
    # A release of ours has been through every check.
    is_vetted = anchor.description.provenance.made_by != IMPORTED
    if not is_vetted:
        anchor = anchor.model_copy(update={"description": _credited(group, anchor.description)})
    numbered = dict(enumerate(twins, start=1))
    kept = _admitted(group, numbered, anchor.description.captions, is_vetted=is_vetted)
    group.claims.release_twins(group.anchor.id, keep=set(kept))
    if not kept:
        return less_rejected(FinishedGroup(members=(anchor, *twins)), lambda twin: True)
    return FinishedGroup(members=(anchor, *kept.values()))


def beside_own_twins(group: GroupRun) -> Iterator[GroupTwin]:
    """The dataset's twins, as further members of a group that has twins of its own."""
    ids = {item.twin.id for item in group.accepted}
    numbered = enumerate(_members(group)[1:], start=_FIRST_BESIDE)
    others = {number: twin for number, twin in numbered if twin.description.id not in ids}
    if others:
        # Their claims from when the group stood whole would be taken for copies of them.
        keep = {item.strategy_number for item in group.accepted} | others.keys()
        group.claims.release_twins(group.anchor.id, keep)
    for number, member in _admitted(group, others, group.anchor.captions).items():
        told, picture = member.description, member.picture
        strategy = told.strategy or _unstated(told)
        twin = Twin(id=told.id, picture=picture, strategy=strategy, captions=told.captions)
        candidate = Candidate(blob=picture.blob, made_by=IMPORTED)
        yield GroupTwin(twin, number, attempt=0, candidate=candidate, imported=told)


def _members(group: GroupRun) -> tuple[Member, ...]:
    if not (blob := group.anchor.imported):
        return ()
    return FinishedGroup.model_validate_json(group.backends.pictures.blobs.get(blob)).members


def _admitted(
    group: GroupRun, twins: dict[int, Member], anchors: Captions, *, is_vetted: bool = False
) -> dict[int, Member]:
    def admit(numbered: tuple[int, Member]) -> tuple[int, Member]:
        number, twin = numbered
        require_kept(group, SlotKey(number, 0, "drop"), twin.description.id)
        twin = twin if is_vetted else _screened(group, number, twin, anchors, taken)
        _claim(group, number, twin)
        taken.update(wordings(twin.description.captions))
        return number, twin

    taken = wordings(anchors)
    return dict(all_that_pass(admit, twins.items()))


def _screened(
    group: GroupRun, number: int, twin: Member, anchors: Captions, taken: set[str]
) -> Member:
    described, key = _credited(group, twin.description), partial(SlotKey, number, 0)
    licence, policy = described.licence, group.settings.licences.policy
    is_allowed = {"edit": group.settings.may_edit(licence), "search": allowed_by(policy, licence)}
    if not is_allowed.get(described.origin, True):
        detail = f"{licence} does not allow a twin by {described.origin}"
        raise group.slots.reject(key("licence"), "licence_not_allowed", detail)
    if len(described.captions) != len(anchors) or wordings(described.captions) & taken:
        detail = f"it needs {len(anchors)} captions that no other image in its group has"
        raise group.slots.reject(key("captioned"), "indistinguishable", detail)
    # It is screened as another photo is, which leaves its pixels as they are.
    request = ScreenRequest(
        anchor=group.anchor.picture,
        candidate=Candidate(blob=twin.picture.blob, made_by=IMPORTED),
        strategy=_unstated(described).model_copy(update={"method": "search"}),
    )
    group.slots.resolve(key("screen"), request)
    return Member(picture=twin.picture, description=described)


def _credited(group: GroupRun, image: Description) -> Description:
    """An edit has its anchor's licence, and so has an image that may be one and states none."""
    is_unstated = image.licence == UNKNOWN_LICENCE and image.origin != "search"
    if not (is_unstated or image.origin == "edit"):
        return image
    credit = group.anchor.credit
    inherited = {
        "licence": credit.licence,
        "creator": image.creator or credit.creator,
        "source_url": image.source_url or credit.source_url,
    }
    return image.model_copy(update=inherited)


def _claim(group: GroupRun, number: int, twin: Member) -> None:
    """In a whole group it outranks any new copy of it."""
    is_whole, key = number < _FIRST_BESIDE, partial(SlotKey, number, 0)
    claim = Claim(group.anchor.id, number, twin.description.id, twin.picture, settled=is_whole)
    if objection := group.claims.retractions.objection(claim.item_id, twin.picture):
        raise group.slots.reject(key("retraction"), RETRACTED, objection)
    if (winner := group.claims.resolve(claim)) and not is_whole:
        raise group.slots.reject(key("unique"), "duplicate", f"it is the same picture as {winner}")


def _unstated(twin: Description) -> Strategy:
    blank = dict.fromkeys(("subject", "before", "after", "instruction", "query"), "")
    method = "edit" if twin.origin == "edit" else "search"
    return Strategy.model_validate(blank | {"aspect": twin.aspect, "method": method})
