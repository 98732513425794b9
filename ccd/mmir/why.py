"""Tells what happened to a photo, a caption or an entity, for `ccd why`."""

from collections.abc import Iterator

from ccd.core.errors import InputError
from ccd.core.records import Credit
from ccd.engine.status import SHORTEST_PREFIX, Line, step_line
from ccd.mmir import STAGES
from ccd.mmir.leaks import MEANINGS
from ccd.mmir.records import (
    Item,
    Leaked,
    Linked,
    Obtained,
    Photo,
    PresenceResult,
    Query,
    RankedEntity,
)
from ccd.mmir.status import is_photo
from ccd.store.ledger import Ledger
from ccd.store.slots import Slot, SlotKey, Target

_MOST_ITEMS = 50


def find_targets(ledger: Ledger, text: str) -> list[Target]:
    """A photo comes with its captions, whose ids start with its own."""
    named = ledger.slots.items_named(text, ("photo", "entity", "imageless"))
    if not named and ledger.slots.of_group(text) and not is_photo(ledger, text):
        return [Target(text)]
    starts = named or [text] * (len(text) >= SHORTEST_PREFIX)
    found = [
        Target(item)
        for start in starts
        for item in ledger.slots.items_starting(start)
        if item == start or not named or item.startswith(f"{start}-")
    ]
    if not found:
        raise InputError(
            f"This workspace has no photo, query or entity '{text}'. Give an id from a release or "
            "its report, an entity's name, or a photo's name as the corpus has it."
        )
    return found


def history(ledger: Ledger, text: str) -> Line:
    items = find_targets(ledger, text)[:_MOST_ITEMS]
    lines = [Line(item, below=list(_steps(ledger, item))) for item, _ in items]
    return lines[0] if len(lines) == 1 else Line(text, below=lines)


def _steps(ledger: Ledger, item_id: str) -> Iterator[Line]:
    def in_order(pair: tuple[SlotKey, Slot]) -> tuple[bool, bool, int, int]:
        key, slot = pair
        is_early = slot.stage in STAGES.up_to("propose")
        return not is_early, key.strategy == 0, key.strategy, STAGES.place_of(key.step)

    for key, slot in sorted(ledger.slots.of_group(item_id).items(), key=in_order):
        if slot.live:
            detail = _finding(key.step, slot) if slot.result else slot.detail
            step = f"{key.step} {key.strategy}" if key.strategy else key.step
            yield step_line(step, slot, detail)


def _finding(step: str, slot: Slot) -> str:
    match step:
        case "photo":
            photo = slot.read(Photo)
            return f"{photo.name} ({photo.credit.licence})"
        case "wikidata":
            item = slot.read(Item)
            return f"{item.qid}, {item.label}" if item.qid else "it has no such item"
        case "linked":
            linked = slot.read(Linked)
            names = (f"{linked.caption[slice(*k.spans[0])]} is {k.entity_id}" for k in linked.links)
            return f"{linked.caption} ({'; '.join(names)})"
        case "credit":
            return slot.read(Credit).licence
        case "image":
            return slot.read(Obtained).name
        case "confirm" | "find":
            seen = slot.read(PresenceResult)
            return f"{seen.confidence:.2f} by {seen.made_by} {seen.evidence}".strip()
        case "entity" | "imageless":
            entity = slot.read(RankedEntity)
            ranked = ", ".join(f"{image.name} ({image.id})" for image in entity.images)
            return f"{entity.name} has {ranked or 'no image'}"
        case "leaked":
            return MEANINGS[slot.read(Leaked).leak]
        case "query":
            query = slot.read(Query)
            return f"{query.text} (with {', '.join(mask.image_id for mask in query.masks)})"
    return slot.detail
