"""Caption: captions come in rounds. Losing a twin keeps them, and gaining one starts anew."""

from collections.abc import Iterator, Sequence
from functools import partial

from ccd.backends.protocols import Captioner
from ccd.backends.vlm.captioner import VlmCaptioner
from ccd.core.caption_guards import group_faults
from ccd.core.errors import ItemFailure, Rejection
from ccd.core.records import (
    Anchor,
    CaptionRequest,
    Captions,
    GroupCaptions,
    Proposal,
    Record,
    Strategy,
    Twin,
)
from ccd.core.wording import wordings
from ccd.engine.steps import Step
from ccd.pipeline.backends import TwinBackends
from ccd.pipeline.corrected_captions import names_any, own_captions, places_in, without_struck_names
from ccd.pipeline.planned import PROPOSAL
from ccd.pipeline.state import Captioned, GroupRun, GroupTwin
from ccd.store.slots import WHOLE_GROUP, Slot, SlotKey

THE_CORPUS = "the corpus"


class CaptionRound(Record):
    """What one captioning of a group covered."""

    request: CaptionRequest


def steps(backends: TwinBackends) -> Iterator[Step]:
    captioner = backends.captioner
    told = {"backends.checker": captioner.is_checked} if isinstance(captioner, VlmCaptioner) else {}
    yield Step.of("caption", captioner, partial(write_captions, captioner), told=told)


def caption(group: GroupRun) -> Captioned:
    """Has a worker run `write_captions`. A twin that gets none leaves, or has its anchor's."""
    if not group.accepted:
        return Captioned()
    number, request = _round(group)
    key = SlotKey(WHOLE_GROUP, number, "caption")

    def answer_to(request: CaptionRequest) -> GroupCaptions:
        group.slots.accept(key._replace(step="caption round"), CaptionRound(request=request))
        return group.slots.resolve(key, request).read(GroupCaptions)

    try:
        if _breaks_a_guard(group, key, request, written := answer_to(request)):
            written = answer_to(request.model_copy(update={"again": True}))
    except Rejection:
        group.accepted[:] = [item for item in group.accepted if item.reviewers]
        written = GroupCaptions(anchor=request.captions, twins={}, made_by=THE_CORPUS)
    by_image = {group.anchor.id: written.anchor} | written.twins
    originals, mixed = without(request.captions, written.left_out), set()
    for item in [item for item in group.accepted if item.twin.id not in written.twins]:
        # No captioner discards a twin that people passed. They write its captions, or drop it.
        if item.reviewers:
            by_image[item.twin.id] = written.anchor
            mixed.add(item.twin.id)
        else:
            group.drop(item, "indistinguishable", written.dropped[item.twin.id])
    for item in group.accepted:
        # An added twin that lacks a caption gets a full set, in which its own then stand.
        given = own_captions(item.addition, group.anchor)
        own = dict(zip(group.anchor.captions, given, strict=True))
        if item.addition and not all(own.values()):
            pairs = zip(originals, by_image[item.twin.id], strict=True)
            by_image[item.twin.id] = tuple(own.get(original) or text for original, text in pairs)
            mixed |= {item.twin.id} if any(own.values()) else set()
    return Captioned(originals, by_image, written.made_by, number, request.twins, frozenset(mixed))


def _breaks_a_guard(
    group: GroupRun, key: SlotKey, request: CaptionRequest, written: GroupCaptions
) -> bool:
    """A paid answer outlasts an upgrade, unless today's guards show it to be wrong."""
    slots = group.slots
    if slots.pinned(key) or not isinstance(group.backends.captioner, VlmCaptioner):
        return False
    own = {t.id: written.twins.get(t.id, ()) for t in request.twins if not t.captions}
    originals = without(request.captions, written.left_out)
    faults = group_faults(own | {request.anchor_id: written.anchor}, originals)
    return bool(written.twins) and slots.is_older(slots.visited[key], key.step) and any(faults)


def without(captions: Captions, place: int | None) -> Captions:
    return tuple(caption for k, caption in enumerate(captions) if k != place)


def write_captions(captioner: Captioner, request: CaptionRequest) -> GroupCaptions:
    written = captioner.caption(request)
    for texts in (written.anchor, *written.twins.values()):
        if len(texts) != len(request.captions) or not all(map(str.strip, texts)):
            raise ItemFailure("the captioner did not write one caption for each original")
    kept, dropped = {}, {}
    anchor = without(written.anchor, written.left_out)
    taken = wordings(anchor)
    for twin in request.twins:
        texts = (twin.id not in written.dropped and twin.captions) or written.twins.get(twin.id, ())
        if not (captions := without(texts, written.left_out)):
            dropped[twin.id] = written.dropped.get(twin.id, "it was given no captions")
        elif wordings(captions) & taken:
            dropped[twin.id] = "it shares a caption with another image in its group"
        else:
            kept[twin.id] = captions
            taken |= wordings(captions)
    return GroupCaptions(
        anchor=anchor,
        twins=kept,
        dropped=dropped,
        made_by=captioner.identity.made_by(),
        left_out=written.left_out,
    )


def _round(group: GroupRun) -> tuple[int, CaptionRequest]:
    anchor, slots = group.anchor, group.slots
    twins = tuple(_to_caption(group, item) for item in group.accepted)
    request = CaptionRequest(
        anchor_id=anchor.id, anchor=anchor.picture, captions=anchor.captions, twins=twins
    )
    was_seen = group.last is not None and group.is_settled
    rounds = sorted((key for key in slots.stored if key.step == "caption round"), reverse=True)
    for key in rounds:
        earlier = slots.stored[key].read(CaptionRound).request
        written = key._replace(step="caption")
        is_kept = slots.pinned(key) or (was_seen and slots.holds(written, earlier))
        if is_kept and _covers(earlier, slots.stored.get(written), request, anchor):
            return key.attempt, earlier
    return 1 + max((key.attempt for key in rounds if slots.pinned(key)), default=0), request


def _as_planned(group: GroupRun, item: GroupTwin) -> Strategy:
    """The rules word an added twin that fulfils one of their plans as they would their own."""
    strategy, slot = item.twin.strategy, group.slots.visited.get(PROPOSAL)
    if item.addition and slot and slot.result and not group.backends.captioner.batching.is_costly:
        stated = {"instruction", "subject", "before", "after"}
        for plan in slot.read(Proposal).strategies:
            if plan.model_dump(include=stated) == strategy.model_dump(include=stated):
                return strategy.model_copy(update=plan.model_dump(include={"operation", "related"}))
    return strategy


def _to_caption(group: GroupRun, item: GroupTwin) -> Twin:
    anchor = group.anchor
    own = own_captions(item.addition, anchor)
    changes = {
        "strategy": without_struck_names(_as_planned(group, item), anchor),
        "captions": item.twin.captions or (tuple(own) if all(own) else ()),
    }
    return item.twin.model_copy(update=changes)


def _covers(
    earlier: CaptionRequest, slot: Slot | None, wanted: CaptionRequest, anchor: Anchor
) -> bool:
    """Captions outlast the loss of a twin or of an original, unless they repeat a name from it."""
    places = [k for k in places_in(earlier.captions, wanted.captions) if k is not None]
    if earlier.captions != wanted.captions:
        if anchor.imported or len(places) < len(wanted.captions) or not (slot and slot.result):
            return False
        written = slot.read(GroupCaptions)
        originals = without(earlier.captions, written.left_out)
        columns = zip(originals, written.anchor, *written.twins.values(), strict=True)
        kept = [
            text for original, *texts in columns if original in wanted.captions for text in texts
        ]
        if not kept or names_any(anchor, kept):
            return False
    return _changes(wanted.twins, range(len(places))) <= _changes(earlier.twins, places)


def _changes(twins: tuple[Twin, ...], places: Sequence[int]) -> set[tuple[str, ...]]:
    """Captions do not depend on a twin's aspect, which people may correct later."""
    return {
        (t.id, t.strategy.before, t.strategy.after, *(t.captions[k] for k in places if t.captions))
        for t in twins
    }
