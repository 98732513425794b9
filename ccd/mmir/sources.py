"""Compares the corpus and the entities' images with what the last build had of them."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from itertools import islice

from ccd.core.errors import Rejection
from ccd.core.hashing import ID_DIGITS, digest
from ccd.corpus.entries import Corpus, Entry
from ccd.engine.losses import DISPLACED, Expected, LossGuard, still_listed
from ccd.engine.scanning import locate_for
from ccd.engine.steps import Context, steps_for
from ccd.mmir.entities import Catalogue
from ccd.mmir.records import Photo, RankedEntity
from ccd.mmir.stages.ingest import PhotoIngest
from ccd.mmir.status import results
from ccd.store.ledger import Ledger

_GONE = "it is no longer listed, or its pixels have changed"


class Fingerprint:
    """Of all that decides what a build makes, taken without reading any image."""

    def __init__(self, context: Context, ledger: Ledger, catalogue: Catalogue) -> None:
        self._context = context
        steps = steps_for(context).fingerprint
        barred = sorted(ledger.takedowns.pictures())
        limit = [ledger.db.get_meta(key) for key in ("limit", "sample_seed")]
        given = digest(version("ccd"), context.settings, steps, barred, limit)
        self._start = hashlib.sha256(given.encode())
        for entity in catalogue.entities.values():
            known = (entity.id, entity.name, entity.names, entity.category, entity.wikidata)
            self._start.update(repr(known).encode())
            for offer in entity.offers:
                self._start.update(self._facts(offer.image.corpus, offer.image.entry))
                self._start.update(f"{offer.source} {offer.position}".encode())
        self._so_far, self._entries = self._start.copy(), 0

    def note(self, corpus: Corpus, entry: Entry) -> None:
        """Before the image is read, so that one that changes meanwhile is read again next time."""
        self._so_far.update(self._facts(corpus, entry))
        self._entries += 1

    def as_stored(self, *, is_whole: bool) -> dict[str, object]:
        units = None if is_whole else self._entries
        return {"units": units, "fingerprint": self._so_far.hexdigest()}

    def matches(self, stored: dict[str, int | str | None], corpora: Sequence[Corpus]) -> bool:
        found, units = self._start.copy(), stored["units"]
        listed = ((corpus, entry) for corpus in corpora for entry in corpus.entries())
        for corpus, entry in islice(listed, units if isinstance(units, int) else None):
            found.update(self._facts(corpus, entry))
        return found.hexdigest() == stored["fingerprint"]

    def _facts(self, corpus: Corpus, entry: Entry) -> bytes:
        try:
            location = locate_for(self._context, corpus, entry)
            state = (location.key, location.stamp())
        except Rejection as error:
            state = (error.reason, error.detail)
        credit = (entry.licence, entry.creator, entry.title, entry.source_url)
        return repr((entry.name, entry.captions, entry.split, credit, entry.rows, state)).encode()


def guard_photos(losses: LossGuard, ingested: PhotoIngest, corpora: Iterable[Corpus]) -> None:
    ledger, faults = losses.ledger, ingested.faults()
    beyond = set[str]()
    if not ingested.is_whole:
        left = {photo.name for photo in results(ledger, Photo) if photo.id not in ingested.photos}
        left -= {*faults, *(photo.name for photo in ingested.photos.values())}
        beyond = still_listed(left, corpora)
    if not losses.has_new_limit():
        faults, beyond = faults | dict.fromkeys(beyond, DISPLACED), set()

    def expected() -> Iterator[Expected]:
        for photo in results(ledger, Photo):
            had = len(ledger.slots.items_starting(f"{photo.id}-"))
            was_released = ledger.takedowns.was_released(photo.id)
            if not (had or was_released) or photo.name in beyond or ledger.takedowns.why(photo.id):
                continue
            fault = None
            if photo.id not in ingested.photos:
                fault = faults.get(photo.name, _GONE)
            elif (has := ingested.captions.count_starting(f"{photo.id}-")) < had:
                fault = f"{has} of its {had} captions are left"
            yield Expected(photo.id, photo.name, was_released, fault, photo.id in ingested.photos)

    losses.check(
        "The corpus", "photos", expected(), ingested.photos.__contains__, ingested.skipped()
    )
    losses.note_limit()


def guard_entity_images(losses: LossGuard, catalogue: Catalogue) -> None:
    """Those of the user's tables and folders. A page's images come and go with the corpus."""
    read, unread, faults = set[str](), set[str](), dict[str, str]()
    for offer in (offer for entity in catalogue.entities.values() for offer in entity.offers):
        name, probe = offer.image.entry.name, offer.image.probe
        if probe is None:
            unread.add(name)
        elif probe.picture and probe.sha256:
            read.add(probe.sha256[:ID_DIGITS])
        else:
            faults[name] = probe.detail

    def expected() -> Iterator[Expected]:
        takedowns = losses.ledger.takedowns
        for image in (i for entity in results(losses.ledger, RankedEntity) for i in entity.images):
            if image.source in ("table", "folder") and not takedowns.why(image.id):
                is_there = image.id in read or image.name in unread
                fault = None if is_there else faults.get(image.name, _GONE)
                yield Expected(image.id, image.name, takedowns.was_released(image.id), fault)

    losses.check("The source of entities", "images", expected(), read.__contains__)
