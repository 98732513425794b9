"""Review: holds a group at each of the three gates until people have decided."""

from dataclasses import replace
from functools import partial

from ccd.core.hashing import draw_from
from ccd.core.licences import allowed_by
from ccd.core.records import (
    Box,
    Captions,
    Check,
    GroupCaptions,
    Proposal,
    Screened,
    Strategy,
    twin_id,
)
from ccd.core.review_tasks import (
    TASKS,
    CaptionedImage,
    CaptionsAnswer,
    CaptionsTask,
    StrategiesAnswer,
    StrategiesTask,
    TwinAnswer,
    TwinTask,
)
from ccd.core.settings import Gate
from ccd.engine.consensus import (
    ADJUDICATION,
    Decision,
    answers_by_person,
    decide,
    responses_of,
    wording_so_far,
)
from ccd.engine.item_slots import Unfinished
from ccd.pipeline.caption import THE_CORPUS, CaptionRound
from ccd.pipeline.corrected_captions import names_any, places_in, without_struck_names
from ccd.pipeline.dedup import withdraw
from ccd.pipeline.planned import PLAN_REVIEW
from ccd.pipeline.state import Attempt, Captioned, GroupRun, GroupTwin, review_key
from ccd.store.cache import Outcome
from ccd.store.slots import WHOLE_GROUP, SlotKey, result_of

_STATES = {"subject", "before", "after"}


def review_strategies(
    group: GroupRun, proposal: Proposal
) -> tuple[dict[int, Strategy], tuple[str, ...]]:
    """The strategies to follow, by number, as people corrected them; and who did."""
    anchor, strategies = group.anchor, dict(enumerate(proposal.strategies, start=1))
    task = StrategiesTask(gate="strategies", anchor=anchor.picture, strategies=proposal.strategies)
    decision = _decision(group, PLAN_REVIEW, task, anchor.id) if strategies else None
    if decision is None:
        return strategies, ()
    assert isinstance(decision.answer, StrategiesAnswer)
    for number, answer in enumerate(decision.answer.strategies, start=1):
        strategies[number] = answer.applied_to(strategies[number])
        if answer.rejection:
            key, detail = SlotKey(number, 0, "plan verdict"), "people rejected the strategy"
            group.slots.reject(key, answer.rejection, detail)
            if held := group.claims.held(anchor.id, number):
                group.rejected.add(held.item_id)
            del strategies[number]
    return strategies, decision.reviewers


def was_made_for_another_plan(attempt: Attempt) -> bool:
    """Whether people have seen its twin, and have since corrected what was to change."""
    slots, place = attempt.group.slots, (attempt.strategy_number, attempt.number)
    screened = slots.pinned(attempt.key("screen"))
    if attempt.addition or not (screened and screened.result):
        return False
    own = twin_id(attempt.group.anchor.id, screened.read(Screened).picture)
    if (checked := result_of(slots.pinned(attempt.key("check")), Check)) and checked.planned:
        plans = [checked.planned]
    elif seen := result_of(slots.pinned(review_key(Gate.TWINS, *place)), TwinTask):
        plans = [seen.strategy]
    else:
        rounds = (s for k, s in sorted(slots.stored.items()) if k.step == "caption round")
        twins = (twin for slot in rounds for twin in slot.read(CaptionRound).request.twins)
        plans = [twin.strategy for twin in twins if twin.id == own]
    wanted, *made = (
        without_struck_names(plan, attempt.group.anchor).model_dump(include=_STATES)
        for plan in (attempt.strategy, *plans)
    )
    if not made or wanted in made:
        return False
    slots.reject(attempt.key("verdict"), "plan_corrected", "people changed its plan")
    slots.pass_through(attempt.key("screen"), screened)
    withdraw(attempt)
    return True


def _region(group: GroupRun, item: GroupTwin) -> Box | None:
    """Where a local edit is."""
    screened = result_of(group.slots.visited.get(item.key("screen")), Screened)
    return (screened and screened.region) or item.candidate.region


def judge(group: GroupRun, item: GroupTwin) -> GroupTwin:
    twin, hit, verdict = item.twin, item.hit, item.key("verdict")
    task = TwinTask(
        gate="twins",
        anchor=group.anchor.picture,
        twin=twin.picture,
        strategy=twin.strategy,
        credit_page=hit.credit.source_url or hit.ref if hit and hit.needs_credit else None,
        region=_region(group, item),
    )
    key = review_key(Gate.TWINS, item.strategy_number, item.attempt)
    if decision := _decision(group, key, task, twin.id):
        answer = decision.answer
        assert isinstance(answer, TwinAnswer)
        if answer.rejection:
            raise group.slots.reject(verdict, answer.rejection, "people rejected it")
        strategy = twin.strategy.model_copy(update={"aspect": answer.aspect})
        if hit and hit.needs_credit:
            entered = {"licence": answer.licence, "creator": answer.creator}
            hit = hit.model_copy(update={"credit": hit.credit.model_copy(update=entered)})
        twin = twin.model_copy(update={"strategy": strategy})
        item = replace(item, twin=twin, hit=hit, reviewers=decision.reviewers)
    if hit and not allowed_by(group.settings.licences.policy, hit.credit.licence):
        detail = f"its source page gives the licence as {hit.credit.licence}"
        raise group.slots.reject(verdict, "licence_not_allowed", detail)
    group.slots.accept(item.key("accepted"))
    return item


def review_captions(group: GroupRun, written: Captioned) -> Captioned:
    key, anchor_id = review_key(Gate.CAPTIONS, WHOLE_GROUP, written.number), group.anchor.id
    if group.accepted and (decision := _decision(group, key, _task(group, written), anchor_id)):
        assert isinstance(decision.answer, CaptionsAnswer)
        written = replace(written, by_image=decision.answer.captions, reviewers=decision.reviewers)
    elif written.number > 1:
        worded = _with_wording(group, written, is_final=True)
        changed = {image for image, texts in worded.items() if texts != written.by_image[image]}
        written = replace(written, by_image=worded, by_people=written.by_people | changed)
    for item in list(group.accepted):
        if item.twin.id not in written.by_image:
            group.drop(item, "dropped", "people dropped it while checking captions")
        elif written.by_image[item.twin.id] == written.by_image[anchor_id]:
            group.drop(item, "indistinguishable", "it got no captions, and review is off")
        else:
            group.slots.accept(item.key("captioned"), kind=item.alignment)
    return written if group.accepted else _alone(group)


def _alone(group: GroupRun) -> Captioned:
    """An anchor with no twin has its own captions, but for those that people have rewritten."""
    anchor, captions = group.anchor, list(group.anchor.captions)
    for key, slot in sorted(group.slots.stored.items()):
        if key.step == f"review {Gate.CAPTIONS}" and slot.result:
            task = slot.read(CaptionsTask)
            said = _wording_given(group, task).get(anchor.id, task.images[0].captions)
            # A task that was made again shows people's earlier wording as its own.
            drafted = result_of(group.slots.stored.get(key._replace(step="caption")), GroupCaptions)
            shown = drafted.anchor if drafted else task.originals
            for place, k in enumerate(places_in(task.originals, anchor.captions)):
                if k is not None and said[k] not in shown and not names_any(anchor, [said[k]]):
                    captions[place] = said[k]
    if tuple(captions) == anchor.captions:
        return Captioned(anchor.captions, {anchor.id: anchor.captions})
    edited = frozenset([anchor.id])
    return Captioned(anchor.captions, {anchor.id: tuple(captions)}, THE_CORPUS, by_people=edited)


def _task(group: GroupRun, written: Captioned) -> CaptionsTask:
    anchor, captions = group.anchor, _with_wording(group, written, is_final=False)
    regions = {item.twin.id: _region(group, item) for item in group.accepted}
    first = CaptionedImage(
        id=anchor.id, picture=anchor.picture, change=None, captions=captions[anchor.id]
    )
    twins = (
        CaptionedImage(
            id=twin.id,
            picture=twin.picture,
            change=f"{plan.subject}: {plan.after}" if plan.has_states else plan.instruction,
            aspect=plan.aspect,
            captions=captions[twin.id],
            region=regions.get(twin.id),
        )
        for twin, plan in ((twin, twin.strategy) for twin in written.twins if twin.id in captions)
    )
    return CaptionsTask(gate="captions", originals=written.originals, images=(first, *twins))


def _with_wording(group: GroupRun, written: Captioned, *, is_final: bool) -> dict[str, Captions]:
    """The captions, with what people settled on in earlier rounds wherever its original stands."""
    captions = dict(written.by_image)
    for number in range(1, written.number):
        key = review_key(Gate.CAPTIONS, WHOLE_GROUP, number)
        if not (task := result_of(group.slots.stored.get(key), CaptionsTask)):
            continue
        # People's wording outlasts a corrected caption, but no new twin that they did not compare.
        if is_final and written.by_image.keys() - {image.id for image in task.images}:
            continue
        given, places = _wording_given(group, task), places_in(task.originals, written.originals)
        for image, own in list(captions.items()):
            if said := given.get(image):
                captions[image] = tuple(
                    text if k is None or names_any(group.anchor, [said[k]]) else said[k]
                    for k, text in zip(places, own, strict=True)
                )
            elif given and is_final:
                del captions[image]
    return captions


def _wording_given(group: GroupRun, task: CaptionsTask) -> dict[str, Captions]:
    verdicts = group.verdicts.standing(task.subject)
    found = decide(task, verdicts, people=1)
    if isinstance(found, Decision) and isinstance(found.answer, CaptionsAnswer):
        return found.answer.captions
    answers = answers_by_person(responses_of(verdicts)).values()
    return wording_so_far(task, answers) if answers else {}


def _without_retracted(group: GroupRun, task: CaptionsTask) -> CaptionsTask:
    """An open task is made again, from the wording that people have given so far."""
    objection = group.claims.retractions.objection
    kept = [image for image in task.images if not objection(image.id, image.picture)]
    if len(kept) == len(task.images):
        return task
    wording = _wording_given(group, task)
    images = (i.model_copy(update={"captions": wording.get(i.id, i.captions)}) for i in kept)
    return task.model_copy(update={"images": tuple(images)})


def _decision(
    group: GroupRun, key: SlotKey, task: StrategiesTask | TwinTask | CaptionsTask, item_id: str
) -> Decision | None:
    """People's decision, or None if the item goes by unseen. Raises `Unfinished` to wait."""
    gate, settings = Gate(task.gate), group.settings.review
    share = settings.share(gate)
    if isinstance(task, CaptionsTask) and settings.tool != "none":
        anchor, *twins = task.images
        # People must write those that a twin lacks.
        share = 1 if any(twin.captions == anchor.captions for twin in twins) else share
    if not (share or group.verdicts.any()):
        return None
    pinned = group.slots.pinned(key)
    shown = TASKS.validate_json(pinned.result) if pinned and pinned.result else task
    needs_people = isinstance(shown, TwinTask) and shown.credit_page is not None
    is_drawn = draw_from(item_id, gate).random() < share or (needs_people and share > 0)
    verdicts = group.verdicts.standing(shown.subject)
    if not (is_drawn or verdicts):
        return None
    # Turning a gate off does not set aside what people have already said.
    people = settings.of(gate).people if is_drawn else 1
    found = decide(shown, verdicts, people)
    if isinstance(shown, CaptionsTask) and not isinstance(found, Decision):
        shown = _without_retracted(group, shown)
        found = decide(shown, verdicts := group.verdicts.standing(shown.subject), people)
    stored, is_pinned = shown.model_dump_json(), pinned is not None
    note = partial(group.slots.decided, key, request=shown.subject, result=stored, pinned=is_pinned)
    if not isinstance(found, Decision):
        if not (is_drawn or (share and found.reason == ADJUDICATION)):
            return None
        note(Outcome.WAITING, reason=found.reason, detail=found.detail)
        raise Unfinished
    note(Outcome.DONE, detail=f"by {', '.join(found.reviewers)}")
    if verdicts and not pinned:
        group.slots.pin_when_saved.append(key)
    return found
