"""What a builder has fixed or dropped. Each is a verdict on its group, which every walk applies."""

from collections.abc import Iterable
from typing import Any

from ccd.core.hashing import digest
from ccd.core.records import Captions, Record
from ccd.core.release_records import Description, FinishedGroup, Member
from ccd.core.typed_text import FIXED, has_words
from ccd.core.wording import wordings
from ccd.pipeline.state import GroupRun
from ccd.store.cache import Outcome
from ccd.store.reviews import Verdict, Verdicts
from ccd.store.slots import WHOLE_GROUP, SlotKey

DROPPED = "dropped"
_BUILDER = "builder"


class Amendment(Record):
    """A drop, unless it has a `text`."""

    image: str
    # A fix follows the original that its caption rewrites, should the captions change in number.
    original: str = ""
    place: int = 0
    text: str | None = None

    def as_verdict(self, anchor_id: str, *, undone: bool = False) -> Verdict:
        return Verdict(
            subject=_subject(anchor_id),
            gate=_BUILDER,
            reviewer=_BUILDER,
            source=digest(self.image, self.original, self.place, self.text is None)[:16],
            answer=None if undone else self.model_dump(),
        )

    def place_in(self, image: Description) -> int | None:
        places = [k for k, text in enumerate(originals_of(image)) if text == self.original]
        return self.place if self.place in places else next(iter(places), None)


def originals_of(image: Description) -> Captions:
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
    form, faults = fixed(form, fixes)
    for number, fix in enumerate(fixes, start=1):
        detail = f'the builder made caption {fix.place + 1} of {fix.image} "{fix.text}"'
        detail += f", which is not used: {faults[fix]}" if fix in faults else ""
        key = SlotKey(WHOLE_GROUP, number, "fix")
        group.slots.decided(key, Outcome.DONE, detail=detail, **_as_a_verdict(group))
    return form


def _as_a_verdict(group: GroupRun) -> dict[str, Any]:
    """Pinned, so that `ccd why` shows it, and `--redo` counts it among the verdicts."""
    return {"request": _subject(group.anchor.id), "pinned": True}


def fixed(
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
