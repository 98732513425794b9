"""The immutable records that pass between stages."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ccd.pipeline.hashing import ID_DIGITS

Method = Literal["edit", "search"]
Operation = Literal["recolour", "mirror", "restyle"]
Captions = tuple[str, ...]
# Left, top, right and bottom, as shares of the width and height.
Box = tuple[float, float, float, float]

UNKNOWN_LICENCE = "unknown"
MAIN_RECIPE = "twins"


class Record(BaseModel):
    # Without validation, a default of 0 and a stated 0 would hash as 0 and 0.0.
    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)


class Stage(StrEnum):
    INGEST = "ingest"
    PROPOSE = "propose"
    ACQUIRE = "acquire"
    SCREEN = "screen"
    CAPTION = "caption"
    RELEASE = "release"

    @property
    def order(self) -> int:
        return _STAGE_ORDER[self]


_STAGE_ORDER = {stage: order for order, stage in enumerate(Stage)}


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


class Check(Record):
    """A model's finding that the intended change is there."""

    evidence: str
    made_by: str | None = None


class Twin(Record):
    id: str
    picture: Picture
    strategy: Strategy


class GroupCaptions(Record):
    """Captions for each image of a group. A twin in `dropped` could not be captioned apart."""

    anchor: Captions
    twins: dict[str, Captions]
    dropped: dict[str, str] = {}
    made_by: str | None = None


def twin_id(anchor_id: str, picture: Picture) -> str:
    return f"{anchor_id}-{picture.blob[:ID_DIGITS]}"
