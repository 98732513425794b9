"""What the steps of an mmir build are asked, and what they give."""

from typing import Literal

from ccd.core.records import Credit, Hit, Picture, Record, Request

# Where a name starts and ends in a caption.
Span = tuple[int, int]
Source = Literal["table", "folder", "page", "wikidata"]
Likeness = Literal["same_url", "thumbnail_url", "same_picture"]
Leak = Likeness | Literal["other_split"]
LEAKS: dict[Leak, str] = {
    "same_url": "the entity image has the target's URL",
    "thumbnail_url": "one is a thumbnail or another address of the other",
    "same_picture": "it is the target's file, or a re-encoded, resized or slightly cropped copy",
    "other_split": "it is a photo of another split",
}


class Photo(Record):
    id: str
    picture: Picture
    name: str
    split: str | None
    credit: Credit
    # Every address that it or a copy of it is known under.
    urls: tuple[str, ...]


class Name(Record):
    text: str
    # None for a name that holds in any language.
    language: str | None = None
    is_alias: bool = False


class Lookup(Request):
    """An item of Wikidata: by its id, else by a Wikipedia page's title, else by its name."""

    qid: str | None = None
    page: str | None = None
    name: str | None = None
    # That of the name, or of the page's Wikipedia.
    language: str
    # The languages in which its names are wanted.
    languages: tuple[str, ...]


class Item(Record):
    """What Wikidata and Commons hold. `qid` is None if they know no such entity."""

    qid: str | None = None
    label: str = ""
    category: str | None = None
    names: tuple[Name, ...] = ()
    main_images: tuple[Hit, ...] = ()
    depictions: tuple[Hit, ...] = ()


class CreditRequest(Request):
    file: str


class MentionsRequest(Request):
    picture: Picture
    caption: str
    language: str


class NamedMention(Record):
    name: str
    # As the caption writes it.
    forms: tuple[str, ...]


class Mentions(Record):
    found: tuple[NamedMention, ...]


class Link(Record):
    entity_id: str
    spans: tuple[Span, ...]


class Linked(Record):
    caption: str
    # In order of first appearance.
    links: tuple[Link, ...]


class PresenceRequest(Request):
    picture: Picture
    name: str
    category: str | None
    aliases: tuple[str, ...]


class PresenceResult(Record):
    confidence: float
    made_by: str
    evidence: str = ""


class Obtained(Record):
    name: str
    picture: Picture


class EntityImage(Record):
    id: str
    picture: Picture
    name: str
    source: Source
    credit: Credit
    urls: tuple[str, ...]
    position: int
    sighting: PresenceResult
    # The corpus's photos that it is, and how that shows.
    same_as: dict[str, Likeness]


class RankedEntity(Record):
    id: str
    name: str
    aliases: tuple[str, ...]
    category: str | None
    wikidata: str | None
    # The canonical one first.
    images: tuple[EntityImage, ...]


class Mask(Record):
    mask: str
    entity_id: str
    name: str
    spans: tuple[Span, ...]
    image_id: str
    is_canonical: bool
    # How sure the checker is that the entity is in the photo.
    confidence: float
    checked_by: str


class Query(Record):
    id: str
    photo: Photo
    caption: str
    language: str
    text: str
    masks: tuple[Mask, ...]
    linked_by: str


class Leaked(Record):
    """A query as it would be with its canonical images, had nothing been checked."""

    query: Query
    leak: Leak
    is_replaced: bool
