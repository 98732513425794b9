"""`ccd fix` and `ccd drop`. Each records a verdict on its group, which every walk applies."""

from collections.abc import Iterable
from typing import Any

from ccd.core.errors import InputError
from ccd.core.hashing import ID_DIGITS, digest
from ccd.core.records import Captions, Record
from ccd.core.release_records import FIXED, Description, FinishedGroup, Member
from ccd.core.wording import has_words, one_line, wordings
from ccd.pipeline.planned import screened_twins
from ccd.pipeline.state import GroupRun
from ccd.pipeline.why import find
from ccd.store.cache import Outcome
from ccd.store.ledger import Ledger
from ccd.store.reviews import Verdict, Verdicts
from ccd.store.slots import WHOLE_GROUP, SlotKey
from ccd.store.workspace import Workspace

DROPPED = "dropped"
_BUILDER = "builder"


class Amendment(Record):
    """A drop, unless it has a `text`."""

    image: str
    # A fix follows the original that its caption rewrites, should the captions change in number.
    original: str = ""
    place: int = 0
    text: str | None = None

    def place_in(self, image: Description) -> int | None:
        places = [k for k, text in enumerate(_originals_of(image)) if text == self.original]
        return self.place if self.place in places else next(iter(places), None)


def _originals_of(image: Description) -> Captions:
    """One for each caption, which an imported dataset need not have."""
    is_paired = len(image.original_captions) == len(image.captions)
    return image.original_captions if is_paired else ("",) * len(image.captions)


def _subject(anchor_id: str) -> str:
    return digest(_BUILDER, anchor_id)


def amendments_of(verdicts: Verdicts, anchor_id: str) -> list[Amendment]:
    """Oldest first."""
    history = verdicts.history(_subject(anchor_id))
    latest = {verdict.source: number for number, verdict in enumerate(history)}
    answers = (history[number].answer for number in sorted(latest.values()))
    return [Amendment.model_validate(answer) for answer in answers if answer]


def require_kept(group: GroupRun, key: SlotKey, twin_id: str) -> None:
    """Raises `Rejection` for a dropped twin."""
    if Amendment(image=twin_id) in amendments_of(group.verdicts, group.anchor.id):
        detail = f"the builder dropped {twin_id}; `ccd drop --undo` brings it back"
        group.rejected.add(twin_id)
        raise group.slots.reject(key, DROPPED, detail, **_as_a_verdict(group))


def dropped_strategies(group: GroupRun) -> set[int]:
    """Of those that the walk has been through."""
    return {key.strategy for key in group.slots.visited if key.step == "drop"}


def with_fixes(group: GroupRun, form: FinishedGroup) -> FinishedGroup:
    fixes = [each for each in amendments_of(group.verdicts, group.anchor.id) if each.text]
    if not fixes:
        return form
    form, faults = _fixed(form, fixes)
    for number, fix in enumerate(fixes, start=1):
        detail = f'the builder made caption {fix.place + 1} of {fix.image} "{fix.text}"'
        detail += f", which is not used: {faults[fix]}" if fix in faults else ""
        key = SlotKey(WHOLE_GROUP, number, "fix")
        group.slots.decided(key, Outcome.DONE, detail=detail, **_as_a_verdict(group))
    return form


def _as_a_verdict(group: GroupRun) -> dict[str, Any]:
    """Pinned, so that `ccd why` shows it, and `--redo` counts it among the verdicts."""
    return {"request": _subject(group.anchor.id), "pinned": True}


def _fixed(
    form: FinishedGroup, fixes: Iterable[Amendment]
) -> tuple[FinishedGroup, dict[Amendment, str]]:
    """The group with those fixes that leave it sound, and why each of the others does not."""
    images = {member.description.id: member.description for member in form.members}
    faults, places = {}, {}
    for fix in fixes:
        if fix.image not in images:
            faults[fix] = "the image is no longer in its group"
        elif (place := fix.place_in(images[fix.image])) is None:
            faults[fix] = "the corpus no longer has the caption that it rewrote"
        elif not has_words(fix.text or ""):
            faults[fix] = "it has no words"
        else:
            places[fix.image, place] = fix
    while True:
        now = {own: _rewritten(image, places) for own, image in images.items()}
        clashes = (
            (where, other)
            for where, fix in reversed(places.items())
            for other, image in now.items()
            if other != fix.image and wordings((fix.text or "",)) <= wordings(image.captions)
        )
        if not (clash := next(clashes, None)):
            break
        faults[places.pop(clash[0])] = f"{clash[1]} has the same caption"
    members = (Member(picture=m.picture, description=now[m.description.id]) for m in form.members)
    return FinishedGroup(members=tuple(members)), faults


def _rewritten(image: Description, places: dict[tuple[str, int], Amendment]) -> Description:
    own = {k: fix.text for (image_id, k), fix in places.items() if image_id == image.id}
    if not own:
        return image
    writer = (image.provenance.captioned_by or "the corpus").partition(FIXED)[0]
    credit = f"{writer}{FIXED}{', '.join(str(k + 1) for k in sorted(own))}"
    changes = {
        "captions": tuple(own.get(k, text) for k, text in enumerate(image.captions)),
        "provenance": image.provenance.model_copy(update={"captioned_by": credit}),
    }
    return image.model_copy(update=changes)


def fix_caption(workspace: Workspace, name: str, number: int, text: str) -> tuple[str, str]:
    """Returns the image's id, and the caption that is replaced."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(
            "The caption is not valid UTF-8. Check your terminal's encoding."
        ) from None
    with workspace.writing_in_turn() as ledger:
        image_id, form, _ = _find(ledger, name)
        anchor_id = image_id[:ID_DIGITS]
        earlier = [each for each in amendments_of(ledger.verdicts, anchor_id) if each.text]
        members = _fixed(form, earlier)[0].members if form else ()
        image = next((m.description for m in members if m.description.id == image_id), None)
        if not (form and image):
            raise InputError(
                f"{image_id} has no finished captions to fix. `ccd why` says where it stands."
            )
        if not 1 <= number <= len(image.captions):
            raise InputError(f"--caption takes 1 to {len(image.captions)} for {image_id}.")
        place = number - 1
        original = _originals_of(image)[place]
        fix = Amendment(image=image_id, original=original, place=place, text=one_line(text))
        if fault := _fixed(form, [*earlier, fix])[1].get(fix):
            raise InputError(f"That caption cannot be used: {fault}.")
        slots = ledger.slots.of_group(anchor_id)
        rounds = [key for key, slot in slots.items() if key.step == "caption" and slot.live]
        _record(ledger, fix, pin=[key for key in rounds if slots[key].result])
        ledger.db.flush()
        return image_id, image.captions[place]


def drop_twins(workspace: Workspace, names: Iterable[str], *, undo: bool) -> dict[str, bool]:
    """For each twin's id, whether anything changed. If one is refused, none is dropped."""
    with workspace.writing_in_turn() as ledger:
        changed: dict[str, bool] = {}
        with ledger.db.transaction():
            for name in names:
                changed = dict([_drop(ledger, name, undo=undo)]) | changed
        ledger.db.flush()
    return dict(sorted(changed.items()))


def _drop(ledger: Ledger, name: str, *, undo: bool) -> tuple[str, bool]:
    image_id, _, made_at = _find(ledger, name)
    if len(image_id) == ID_DIGITS:
        raise InputError(
            f"{image_id} is an anchor, and only a twin can be dropped. To lose the whole "
            "group, take the photo out of the corpus."
        )
    drop = Amendment(image=image_id)
    if (drop in amendments_of(ledger.verdicts, image_id[:ID_DIGITS])) != undo:
        return image_id, False
    if made_at and not undo:
        _require_in_use(ledger, image_id, made_at)
    _record(ledger, drop, pin=[made_at] if made_at else [], undone=undo)
    return image_id, True


def _require_in_use(ledger: Ledger, image_id: str, made_at: SlotKey) -> None:
    """Dropping a rejected twin would end its strategy, and so lose the twin that took its place."""
    for key, slot in ledger.slots.of_group(image_id[:ID_DIGITS]).items():
        is_out = slot.live and slot.outcome is Outcome.REJECTED and key.step != "drop"
        if is_out and key[:2] == made_at[:2]:
            raise InputError(f"{image_id} is out already: it was rejected as {slot.reason}.")


def _find(ledger: Ledger, name: str) -> tuple[str, FinishedGroup | None, SlotKey | None]:
    """The image's whole id, its group's finished form, and for a twin the slot that made it."""
    name = name.strip()
    is_twin = name[ID_DIGITS : ID_DIGITS + 1] == "-" and not ledger.groups.named(name)
    anchor_id = find(ledger, name[:ID_DIGITS] if is_twin else name).anchor_id
    if (group := ledger.groups.get(anchor_id)) is None:
        raise InputError(f"{anchor_id} is no longer in the corpus, or lies beyond --limit.")
    known: dict[str, SlotKey | None] = {
        each.image: None for each in amendments_of(ledger.verdicts, anchor_id)
    }
    known |= {m.description.id: None for m in group.finished.members} if group.finished else {}
    live = {key: slot for key, slot in ledger.slots.of_group(anchor_id).items() if slot.live}
    known |= {own: key for key, own in screened_twins(anchor_id, live).items() if key.attempt}
    found = [own for own in known if own.startswith(name)] if is_twin else [anchor_id]
    if len(found) != 1:
        problem = "Several twins start with" if found else "This workspace has no twin"
        raise InputError(f"{problem} '{name}'. Give an id from a release or its report.")
    if ledger.takedowns.why(found[0]):
        raise InputError(f"{found[0]} was retracted, and is in no later release.")
    return found[0], group.finished, known.get(found[0])


def _record(ledger: Ledger, amendment: Amendment, pin: list[SlotKey], undone: bool = False) -> None:
    """Like any verdict it pins what it judges, which no new model then replaces."""
    anchor_id = amendment.image[:ID_DIGITS]
    source = digest(amendment.image, amendment.original, amendment.place, amendment.text is None)
    about = {"subject": _subject(anchor_id), "gate": _BUILDER, "reviewer": _BUILDER}
    answer = None if undone else amendment.model_dump()
    with ledger.db.transaction():
        ledger.verdicts.add(Verdict(**about, source=source[:16], answer=answer))
        for key in pin:
            ledger.slots.pin(anchor_id, key)
        ledger.groups.reopen(anchor_id)
