"""What an mmir build keeps in the ledger's slots: where it stands, and what became of an item."""

from collections.abc import Iterator
from typing import TypeVar

from ccd.core.errors import InputError
from ccd.core.records import Credit, Record
from ccd.engine.status import SHORTEST_PREFIX, Line, Status, read_outcomes, step_line
from ccd.mmir import RECIPE, STAGES, records
from ccd.mmir.records import Leaked, Photo, Query, RankedEntity
from ccd.store.cache import Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import WHOLE_GROUP, Slot, SlotKey, Target
from ccd.store.workspace import Workspace

R = TypeVar("R", bound=Record)

_SLOTS: dict[type[Record], tuple[str, str]] = {
    Photo: ("ingest", "photo"),
    RankedEntity: ("screen", "entity"),
    Query: ("caption", "query"),
    Leaked: ("caption", "leaked"),
}
# Whether all passes have run since the photos, entities or retractions last changed.
CONSISTENT = "mmir consistent"
_MOST_ITEMS = 50


def key(step: str, number: int = WHOLE_GROUP) -> SlotKey:
    """`number` tells an entity's candidates apart, or a caption's entities."""
    return SlotKey(number, 0, step)


def store_photo(ledger: Ledger, photo: Photo) -> None:
    slot = Slot("ingest", "", Outcome.DONE, result=photo.model_dump_json())
    ledger.slots.put(photo.id, {key("photo"): slot})


def is_photo(ledger: Ledger, item_id: str) -> bool:
    return key("photo") in ledger.slots.of_group(item_id)


def stored(ledger: Ledger, kind: type[Record]) -> Iterator[str]:
    """As JSON, in order of id."""
    return ledger.slots.results(*_SLOTS[kind])


def results(ledger: Ledger, kind: type[R]) -> Iterator[R]:
    return map(kind.model_validate_json, stored(ledger, kind))


def count_of(ledger: Ledger, kind: type[Record]) -> int:
    return ledger.slots.count_done(*_SLOTS[kind])


class MmirStatus(Status):
    """`anchors` counts the photos, and `unfinished_groups` the captions and entities."""

    recipe: str = RECIPE
    # The keys of `status --json` are the same for every recipe.
    twins: int = 0
    per_twin: None = None
    entities: int
    queries: int
    # Queries whose canonical images leaked, whether they were mended or rejected.
    leaks: int

    @property
    def contents(self) -> str:
        unfinished = f", {self.unfinished_groups} items unfinished" * bool(self.unfinished_groups)
        return (
            f"{self.anchors} photos, {self.entities} entities with an image, "
            f"{self.queries} queries, {self.leaks} leaks caught{unfinished}"
        )

    @property
    def lack(self) -> str | None:
        return None if self.queries or not self.anchors or self.is_open else "query"


def read_status(workspace: Workspace, ledger: Ledger) -> MmirStatus:
    with ledger.db.transaction():
        photos = count_of(ledger, Photo)
        # A pass that has not run has left no slots to count.
        uncounted = 0 if ledger.db.get_meta(CONSISTENT) else photos
        return MmirStatus(
            **read_outcomes(workspace, ledger, STAGES, photos),
            unfinished_groups=ledger.slots.count_unfinished_items() or uncounted,
            entities=count_of(ledger, RankedEntity),
            queries=count_of(ledger, Query),
            leaks=count_of(ledger, Leaked),
        )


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
        at, slot = pair
        is_early = slot.stage in STAGES.up_to("propose")
        return not is_early, at.strategy == 0, at.strategy, STAGES.place_of(at.step)

    for at, slot in sorted(ledger.slots.of_group(item_id).items(), key=in_order):
        if slot.live:
            detail = _finding(at.step, slot) if slot.result else slot.detail
            step = f"{at.step} {at.strategy}" if at.strategy else at.step
            yield step_line(step, slot, detail)


def _finding(step: str, slot: Slot) -> str:
    match step:
        case "photo":
            photo = slot.read(Photo)
            return f"{photo.name} ({photo.credit.licence})"
        case "wikidata":
            item = slot.read(records.Item)
            return f"{item.qid}, {item.label}" if item.qid else "it has no such item"
        case "linked":
            linked = slot.read(records.Linked)
            names = (f"{linked.caption[slice(*k.spans[0])]} is {k.entity_id}" for k in linked.links)
            return f"{linked.caption} ({'; '.join(names)})"
        case "credit":
            return slot.read(Credit).licence
        case "image":
            return slot.read(records.Obtained).name
        case "confirm" | "find":
            seen = slot.read(records.PresenceResult)
            return f"{seen.confidence:.2f} by {seen.made_by} {seen.evidence}".strip()
        case "entity" | "imageless":
            entity = slot.read(RankedEntity)
            ranked = ", ".join(f"{image.name} ({image.id})" for image in entity.images)
            return f"{entity.name} has {ranked or 'no image'}"
        case "leaked":
            return records.LEAKS[slot.read(Leaked).leak]
        case "query":
            query = slot.read(Query)
            return f"{query.text} (with {', '.join(mask.image_id for mask in query.masks)})"
    return slot.detail
