"""The entities that a build knows, each once, from tables, folders and the corpus's pages."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ccd.core.errors import InputError
from ccd.core.hashing import digest
from ccd.core.records import UNKNOWN_LICENCE, Hit
from ccd.core.settings import CorpusSettings
from ccd.corpus.cells import IMAGE_SUFFIXES, caption_of, captions_in, text_of
from ccd.corpus.columns import IMAGE_NAMES, Columns
from ccd.corpus.entries import Corpus, Entry, Location
from ccd.corpus.image_folder import ImageFolder, best_fit, find_images
from ccd.corpus.listing import SAMPLE_ROWS, Reading, read_row
from ccd.corpus.plain_table import read_plain_table
from ccd.corpus.probe import Probe
from ccd.corpus.reader import existing
from ccd.engine.scanning import facts_of
from ccd.engine.steps import Context
from ccd.mmir.records import Item, Name, Source
from ccd.mmir.settings import UNKNOWN_LANGUAGE, EntitySettings
from ccd.mmir.text import NameIndex, choose, name_key
from ccd.mmir.wit import LATER_SECTION, MAIN_IMAGE, Placement, whole_number

# A title's way of telling namesakes apart: "Mercury (planet)", "Paris, Texas".
_QUALIFIER = re.compile(r"\s*[(（].*[)）]$|, .*")
# It lists nothing: a scanner asks it only where an image is.
_UNLISTED = Corpus("images", [])

_NAME_COLUMNS = ("entity", "name", "entity_name", "label")
_MORE_NAMES = re.compile(r"(?:(name|label)|alias(?:es)?|synonyms?)(?:_([a-z]{2,3})|_?\d+)?")
_QID = re.compile(r"(?:https?://\S+/)?(Q[1-9]\d*)", re.IGNORECASE)
_TABLES_IN_A_FOLDER = ("metadata.jsonl", "metadata.csv", "entities.csv")


@dataclass(slots=True, eq=False)
class ImageRequest:
    """An image that some source lists, and what reading it gave."""

    entry: Entry
    corpus: Corpus
    probe: Probe | None = None


@dataclass(frozen=True, slots=True)
class Offer:
    """A candidate image. A lower position ranks higher."""

    image: ImageRequest
    source: Source
    position: int


@dataclass(slots=True)
class Entity:
    id: str
    name: str
    names: list[Name]
    category: str | None = None
    wikidata: str | None = None
    # The code of the Wikipedia whose page it is.
    wiki: str | None = None
    awaits_wikidata: bool = False
    offers: list[Offer] = field(default_factory=list)

    @property
    def aliases(self) -> tuple[str, ...]:
        return tuple(sorted({name.text for name in self.names} - {self.name}))

    def absorb(self, other: "Entity") -> None:
        self.names += [name for name in other.names if name not in self.names]
        self.category = self.category or other.category
        self.wikidata = self.wikidata or other.wikidata
        self.offers += other.offers


def entity_id(*key: str) -> str:
    return f"entity-{digest(*key)[:12]}"


class Catalogue:
    def __init__(self) -> None:
        self.entities: dict[str, Entity] = {}
        self._merged_into: dict[str, str] = {}
        self._by_qid: dict[str, str] = {}
        self._with_images: set[str] = set()

    def add(self, entity: Entity) -> None:
        if self.entities.setdefault(entity.id, entity) is not entity:
            self.entities[entity.id].absorb(entity)

    def add_page_image(self, place: Placement, image: ImageRequest, listed: NameIndex) -> str:
        """Returns the id of the page's entity: one of those `listed`, if that has its name."""
        assert place.page
        language = None if place.language == UNKNOWN_LANGUAGE else place.language
        names = [Name(text=place.page, language=language)]
        if (short := _QUALIFIER.sub("", place.page)) not in ("", place.page):
            names.append(Name(text=short, language=language, is_alias=True))
        own = choose(listed.owners(place.page, place.language), None)
        own = own or entity_id("page", place.language, name_key(place.page))
        offers = [Offer(image, "page", place.position)]
        self.add(Entity(own, place.page, names, wiki=place.wiki, offers=offers))
        return own

    def adopt(self, known_as: str | None, item: Item) -> None:
        """Add what Wikidata knows. Pages of one item, in any language, become one entity."""
        assert item.qid
        known = self.entities.get(known_as or "")
        if known and not known.wiki:
            self._by_qid.setdefault(item.qid, own := known.id)
        else:
            own = self.id_of(item.qid)
        found = Entity(own, item.label, list(item.names), item.category, item.qid)
        if own not in self._with_images:
            self._with_images.add(own)
            found.offers += _offers(item.main_images, MAIN_IMAGE)
            found.offers += _offers(item.depictions, LATER_SECTION + 1)
        self.add(found)
        if known and known.id != own:
            self.add(replace(self.entities.pop(known.id), id=own))
            self._merged_into[known.id] = own

    def id_of(self, qid: str) -> str:
        return self._by_qid.get(qid, qid)

    def current(self, own: str | None) -> str | None:
        return self._merged_into.get(own or "", own)

    def index(self) -> NameIndex:
        index = NameIndex()
        for entity in self.entities.values():
            for name in entity.names:
                index.add(entity.id, name)
        return index

    def fingerprint(self, context: Context) -> str:
        """Of all that is known without reading any image."""
        found = hashlib.sha256()
        for entity in self.entities.values():
            known = (entity.id, entity.name, entity.names, entity.category, entity.wikidata)
            found.update(repr(known).encode())
            for offer in entity.offers:
                facts = facts_of(context, offer.image.corpus, offer.image.entry)
                found.update(f"{facts} {offer.source} {offer.position}".encode())
        return found.hexdigest()


def _offers(hits: Iterable[Hit], position: int) -> list[Offer]:
    entries = (Entry(hit.ref, location=Location(url=hit.ref), **dict(hit.credit)) for hit in hits)
    return [Offer(ImageRequest(entry, _UNLISTED), "wikidata", position) for entry in entries]


# An entity, its image if it has one, and the position that is stated for that.
_Listed = tuple[Entity, Entry | None, int | None]


def read_entities(
    text: str, settings: EntitySettings, base: Path, corpus: Corpus, warnings: list[str]
) -> list[Entity]:
    """One for each row or file. The catalogue joins those that have the same id."""
    path = existing(base, text, "entity table or folder")
    path = next((path / name for name in _TABLES_IN_A_FOLDER if (path / name).is_file()), path)
    reading = Reading(CorpusSettings(path=text), warnings)
    listed = list(_in_folder(path) if path.is_dir() else _in_table(path, reading))
    if not listed:
        raise InputError(f"{path} holds no entities. Give a table of them, or a folder of images.")
    if not (settings.pages or settings.wikidata or any(entry for _, entry, _ in listed)):
        raise InputError(
            f"{path} names no images. Give it a column `image`, or add --entities wikidata."
        )
    names = [entry.name for _, entry, _ in listed if entry and not entry.location][:SAMPLE_ROWS]
    if path.is_dir():
        folder = ImageFolder(path)
    elif settings.images:
        folder = best_fit(names, existing(base, settings.images, "folder of entity images"))[1]
    else:
        folder = _folder_with(names, path.parent, corpus.images)
    if names and folder.root.resolve() == corpus.images.resolve():
        _credit_as_in(corpus, [entry for _, entry, _ in listed if entry])
    if names and not any(map(folder.has, names)):
        reading.warn(
            f"The images that {path} names, such as {names[0]}, are not in {folder.root}. "
            "Name their folder with entities.images in ccd.toml."
        )
    images = replace(_UNLISTED, folder=folder)
    # With no positions at all it is 0: ahead of any page's image, since the user chose it.
    unplaced = 1 + max((at for _, _, at in listed if at is not None), default=-1)
    source: Source = "folder" if path.is_dir() else "table"
    for entity, entry, at in listed:
        if entry:
            position = unplaced if at is None else at
            entity.offers.append(Offer(ImageRequest(entry, images), source, position))
    return _sharing_ids([entity for entity, _, _ in listed])


def _sharing_ids(entities: list[Entity]) -> list[Entity]:
    """People often give an entity's id in only one of its rows."""
    ids: dict[str, set[str]] = {}
    for entity in entities:
        ids.setdefault(entity_id(name_key(entity.name)), set()).add(entity.id)
    for entity in entities:
        if len(stated := ids.get(entity.id, set()) - {entity.id}) == 1:
            (entity.id,) = stated
    return entities


def _folder_with(names: list[str], home: Path, corpus_images: Path) -> ImageFolder:
    beside = find_images(names, home)
    count, with_corpus = best_fit(names, corpus_images)
    return with_corpus if count > sum(map(beside.has, names)) else beside


def _credit_as_in(corpus: Corpus, entries: list[Entry]) -> None:
    """A table that names the corpus's own photos need not repeat their licences."""
    lacking = [entry for entry in entries if entry.licence == UNKNOWN_LICENCE]
    names = {entry.name for entry in lacking}
    credits = {photo.name: photo.credit for photo in corpus.entries() if photo.name in names}
    for entry in lacking:
        for part, value in credits.get(entry.name, ()):
            setattr(entry, part, value or getattr(entry, part))


def _in_folder(folder: Path) -> Iterator[_Listed]:
    """`dog.jpg`, `dog/1.jpg` or `animal/dog/1.jpg`."""
    for parent, subfolders, files in os.walk(folder):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__")))
        for file in (Path(parent, name).relative_to(folder) for name in sorted(files)):
            if file.suffix[1:].lower() in IMAGE_SUFFIXES and not file.name.startswith("."):
                *above, written = file.parent.parts or (file.stem,)
                name = caption_of(written.replace("_", " "))
                category = above[-1].casefold() if above else None
                entity = Entity(entity_id(name_key(name)), name, [Name(text=name)], category)
                yield entity, Entry(file.as_posix()), None


def _in_table(path: Path, reading: Reading) -> Iterator[_Listed]:
    for place, row in read_plain_table(path, _NAME_COLUMNS, reading):
        if not (name := caption_of(_first(row, _NAME_COLUMNS))):
            reading.warn(f"{place}, names no entity, and is left out.")
            continue
        position = whole_number(stated := _first(row, ("position",)))
        if stated and position is None:
            raise InputError(f"{place}: the position '{stated}' is not a whole number.")
        image = next((column for column in IMAGE_NAMES if text_of(row.get(column))), None)
        entry = read_row(place, row, Columns(image, ()), reading) if image else None
        yield _entity(name, row, place), entry, position


def _first(row: dict[str, object], columns: tuple[str, ...]) -> str:
    return next(filter(None, (text_of(row.get(column)) for column in columns)), "")


def _entity(name: str, row: dict[str, object], place: str) -> Entity:
    stated = _first(row, ("wikidata", "wikidata_id", "qid"))
    # A plain `id` may number the rows, so it counts only if it is Wikidata's.
    found = _QID.fullmatch(stated or _first(row, ("entity_id", "id")))
    if stated and not found:
        raise InputError(f"{place}: '{stated}' is not a Wikidata id such as Q144.")
    qid = found[1].upper() if found else None
    names = [Name(text=name)]
    for column, value in row.items():
        if kind := _MORE_NAMES.fullmatch(column):
            texts = [caption_of(text_of(value))] if kind[1] else _aliases(value, place)
            more = (Name(text=t, language=kind[2], is_alias=not kind[1]) for t in texts if t)
            names += [each for each in more if each not in names]
    given = _first(row, ("entity_id",))
    own = qid or (entity_id("id", given) if given else entity_id(name_key(name)))
    return Entity(own, name, names, _first(row, ("category", "type")).casefold() or None, qid)


def _aliases(value: object, place: str) -> list[str]:
    try:
        listed = captions_in(value)
    except ValueError as error:
        raise InputError(f"{place}: its aliases are not text or a list of texts.") from error
    if isinstance(value, list) or len(listed) != 1:
        return listed
    separator = r"[|;\n]" if re.search(r"[|;\n]", listed[0]) else "[,，、،]"
    return [alias.strip() for alias in re.split(separator, listed[0])]
