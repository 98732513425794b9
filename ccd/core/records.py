"""The immutable records that pass between stages, and the requests that steps are asked."""

import math
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from ccd.core.hashing import ID_DIGITS

Method = Literal["edit", "search"]
Operation = Literal["recolour", "scenery", "mirror", "restyle"]
Captions = tuple[str, ...]
# An edit is pasted onto its anchor, or kept as delivered: `redrawn` if it could not be aligned.
Alignment = Literal["pasted", "as_delivered", "redrawn"]
# Left, top, right and bottom, as shares of the width and height.
Box = tuple[float, float, float, float]

UNKNOWN_LICENCE = "unknown"
MAIN_RECIPE = "twins"
# As `backends.checker`, and as `provenance.checked_by` of a twin that no model has checked.
UNCHECKED = "none"
# With their anchor, they must fit one request to the captioner and one reviewer's screen.
MOST_TWINS = 8


class Record(BaseModel):
    # Without validation, a default of 0 and a stated 0 would hash as 0 and 0.0.
    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)


class SettingsTable(Record, use_attribute_docstrings=True):
    """A table of `ccd.toml`. The string under a field describes it, there and in the docs."""


class Picture(Record):
    """An image in the blob store that is known to decode."""

    blob: str
    width: int
    height: int
    phash: str


class Credit(Record):
    licence: str = UNKNOWN_LICENCE
    creator: str | None = None
    title: str | None = None
    source_url: str | None = None


class Anchor(Record):
    id: str
    picture: Picture
    captions: Captions
    source_image: str
    split: str | None = None
    credit: Credit = Credit()
    # The model that wrote its captions, if the corpus had none.
    described_by: str | None = None
    # For a group taken whole from an earlier dataset: the blob that holds its `FinishedGroup`.
    imported: str | None = None
    # The names that corrections have taken out of its captions, which no later release repeats.
    struck: tuple[str, ...] = ()
    # Its values in the columns that `corpus.keep_columns` and `release.split_by` name.
    cells: dict[str, tuple[str, ...]] = Field({}, exclude_if=lambda cells: not cells)


class Described(Record):
    """A model's captions for a photo that came without any."""

    captions: Captions
    made_by: str


class Strategy(Record):
    """One planned difference: `subject` goes from `before` to `after`."""

    aspect: str
    method: Method
    subject: str
    before: str
    after: str
    instruction: str
    query: str
    # Set where an exact pixel edit can make the change.
    operation: Operation | None = None
    # Who wears a recoloured garment, or what a mirrored subject stands beside.
    related: str | None = None

    @property
    def has_states(self) -> bool:
        """False for a builder's own strategy that has only an instruction."""
        return bool(self.before and self.after)

    @property
    def change(self) -> str:
        if not self.has_states:
            return self.instruction
        states = f"{self.before} → {self.after}"
        return states if self.subject == self.before else f"{self.subject}: {states}"


class Direction(NamedTuple):
    """One way of a change. With its reverse, it makes a cell of the two-way weights."""

    aspect: str
    # The name of one of the taxonomy's two-way changes, or empty for free text.
    change: str
    # Empty where any subject may stand for another.
    subject: str
    before: str
    after: str

    @property
    def reverse(self) -> "Direction":
        return self._replace(before=self.after, after=self.before)

    def __str__(self) -> str:
        about = self.subject or self.change
        return f"{about}: " * bool(about) + f"{self.before or '-'} → {self.after or '-'}"


# Directions, each with the number of twins or plans by which it is ahead of its reverse.
Leads = tuple[tuple[Direction, int], ...]


class Addition(Record):
    """A row from `ccd add`: a twin that was made elsewhere, or a strategy of the builder's own."""

    strategy: Strategy
    made_by: str
    # The twin's bytes, and its name in the table.
    blob: str | None = None
    name: str | None = None
    captions: Captions = ()
    credit: Credit = Credit()
    # The anchor's captions at the time, which its own captions follow one for one.
    originals: Captions = ()


class Proposal(Record):
    key_details: tuple[str, ...] = ()
    strategies: tuple[Strategy, ...] = ()
    # Why a kind of twin was not proposed, for `ccd why`.
    declined: tuple[str, ...] = ()
    made_by: str | None = None


class Hit(Record):
    """An image that a search found. `ref` is its URL, or its SHA-256 in a local pool."""

    provider: str
    ref: str
    name: str
    credit: Credit
    # The service reports no licence, so a reviewer must read it off the source page.
    needs_credit: bool = False


class Hits(Record):
    hits: tuple[Hit, ...] = ()


class LookAlike(Record):
    picture: Picture
    captions: Captions


class LookAlikes(Record):
    found: tuple[LookAlike, ...] = ()


class Candidate(Record):
    """Bytes from an editor or a search, not yet screened."""

    blob: str
    made_by: str
    seed: int | None = None
    # Where the editor meant the change to be, if it knows.
    region: Box | None = None


class Screened(Record):
    picture: Picture
    phash_distance: int
    change: float
    alignment: Alignment | None = None
    # What was pasted.
    region: Box | None = None
    # The editor's faults that were taken out.
    mended: tuple[str, ...] = ()


class Check(Record):
    """What a checker saw. A rejection may carry one too."""

    evidence: str
    made_by: str | None = None
    differences: tuple[str, ...] = ()
    # What a retry has to avoid.
    faults: tuple[str, ...] = ()
    # Where it shows one clean change, but another than was planned.
    planned: Strategy | None = None
    shown: Strategy | None = None


class Twin(Record):
    id: str
    picture: Picture
    strategy: Strategy
    # Those that came with it, which are used as they are.
    captions: Captions = ()
    # All that its check saw to differ from the anchor.
    differences: tuple[str, ...] = ()


class GroupCaptions(Record):
    """Captions for each image of a group. A twin in `dropped` could not be captioned apart."""

    anchor: Captions
    twins: dict[str, Captions]
    dropped: dict[str, str] = {}
    made_by: str | None = None
    # The place of an original caption of which no true rewrite could be had. No image has it.
    left_out: int | None = None


def twin_id(anchor_id: str, picture: Picture) -> str:
    return f"{anchor_id}-{picture.blob[:ID_DIGITS]}"


class Abilities(Record):
    """What the configured backends can deliver for one anchor."""

    operations: tuple[Operation, ...] = ()
    free_edits: bool = False
    pool_search: bool = False
    web_search: bool = False

    @property
    def methods(self) -> tuple[Method, ...]:
        able: dict[Method, bool] = {
            "edit": self.free_edits or bool(self.operations),
            "search": self.pool_search or self.web_search,
        }
        return tuple(method for method in able if able[method])

    def can_deliver(self, strategy: Strategy) -> bool:
        if strategy.method == "search":
            return "search" in self.methods
        return self.free_edits or strategy.operation in self.operations


class Request(Record):
    """What a step is asked."""

    # These may guide an answer, which still stands when they change.
    ASIDES: ClassVar[set[str]] = set()

    def content(self) -> dict[str, Any]:
        """Less its defaults, so that a new field leaves the questions of stored answers alone."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude=self.ASIDES)


class PictureRequest(Request):
    anchor: Picture


class ProposeRequest(Request):
    # A plan is for the photo, and outlasts a corrected caption and other photos' plans. The rest
    # belong to its maker.
    ASIDES = {"captions", "leads", "abilities", "aspects", "most", "restyles_per_twin"}

    anchor_id: str
    anchor: Picture
    captions: Captions
    abilities: Abilities
    # In the order in which to try them.
    aspects: tuple[str, ...]
    most: int
    look_alikes: tuple[LookAlike, ...] = ()
    restyles_per_twin: float = math.inf
    leads: Leads = ()

    def content(self) -> dict[str, Any]:
        able = self.abilities.model_dump(exclude_defaults=True, exclude={"operations"})
        return super().content() | {"abilities": able, "methods": self.abilities.methods}


class EditRequest(Request):
    ASIDES = {"advice"}

    anchor_id: str
    anchor: Picture
    strategy: Strategy
    attempt: int
    # What was wrong with the attempt before.
    advice: str = ""

    @property
    def prompt(self) -> str:
        return f"{self.strategy.instruction} {self.advice}".strip()


class SearchRequest(Request):
    query: str
    # Given only to a provider that ranks by likeness, so that others share cached replies.
    anchor: Picture | None = None


class FetchRequest(Request):
    ref: str


class ScreenRequest(Request):
    ASIDES = {"earlier"}

    anchor: Picture
    candidate: Candidate
    strategy: Strategy
    # The twin that this attempt gave before, which keeps its id if it comes out the same.
    earlier: Picture | None = None


class CheckRequest(Request):
    ASIDES = {"captions", "other_aspects"}

    anchor: Picture
    twin: Picture
    strategy: Strategy
    captions: Captions
    twin_captions: Captions = ()
    # Those under which it may be kept, if it shows another change than was planned.
    other_aspects: tuple[str, ...] = ()


class CaptionRequest(Request):
    anchor_id: str
    anchor: Picture
    captions: Captions
    twins: tuple[Twin, ...]
    # Set where the stored answer breaks a guard that was made after it.
    again: bool = False
