"""What an mmir build keeps in the ledger's slots, and where it stands."""

from collections.abc import Iterator
from typing import TypeVar

from ccd.core.records import Record
from ccd.engine.status import Status, read_outcomes
from ccd.mmir import RECIPE, STAGES
from ccd.mmir.records import Leaked, Photo, Query, RankedEntity
from ccd.store.cache import Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import WHOLE_GROUP, Slot, SlotKey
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
