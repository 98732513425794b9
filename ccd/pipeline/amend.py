"""`ccd fix` and `ccd drop`: checks what the builder asks, and records it for the next build."""

from collections.abc import Iterable

from ccd.core.errors import InputError
from ccd.core.hashing import ID_DIGITS
from ccd.core.release_records import FinishedGroup
from ccd.core.typed_text import one_line
from ccd.pipeline.amendments import Amendment, amendments_of, fixed, originals_of
from ccd.pipeline.planned import screened_twins
from ccd.pipeline.why import find
from ccd.store.cache import Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import SlotKey
from ccd.store.workspace import Workspace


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
        members = fixed(form, earlier)[0].members if form else ()
        image = next((m.description for m in members if m.description.id == image_id), None)
        if not (form and image):
            raise InputError(
                f"{image_id} has no finished captions to fix. `ccd why` says where it stands."
            )
        if not 1 <= number <= len(image.captions):
            raise InputError(f"--caption takes 1 to {len(image.captions)} for {image_id}.")
        place = number - 1
        original = originals_of(image)[place]
        fix = Amendment(image=image_id, original=original, place=place, text=one_line(text))
        if fault := fixed(form, [*earlier, fix])[1].get(fix):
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
    with ledger.db.transaction():
        ledger.verdicts.add(amendment.as_verdict(anchor_id, undone=undone))
        for key in pin:
            ledger.slots.pin(anchor_id, key)
        ledger.groups.reopen(anchor_id)
