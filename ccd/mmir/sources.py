"""Compares the corpus and the entities' images with what the last build had of them."""

import hashlib
from collections.abc import Iterator

from ccd.core.hashing import ID_DIGITS
from ccd.corpus.entries import Corpus
from ccd.engine.losses import REPLACED, UNLISTED, Expected, LossGuard
from ccd.engine.scanning import facts_of
from ccd.engine.steps import Context
from ccd.mmir.entities import Catalogue
from ccd.mmir.records import Photo, RankedEntity
from ccd.mmir.stages.ingest import PhotoIngest
from ccd.mmir.status import results

_GONE = "it is no longer listed, or its pixels have changed"


def entities_hash(context: Context, catalogue: Catalogue) -> str:
    """Of all that is known of them without reading any image."""
    found = hashlib.sha256()
    for entity in catalogue.entities.values():
        known = (entity.id, entity.name, entity.names, entity.category, entity.wikidata)
        found.update(repr(known).encode())
        for offer in entity.offers:
            facts = facts_of(context, offer.image.corpus, offer.image.entry)
            found.update(f"{facts} {offer.source} {offer.position}".encode())
    return found.hexdigest()


def guard_photos(losses: LossGuard, ingested: PhotoIngest, corpora: list[Corpus]) -> None:
    ledger, photos = losses.ledger, ingested.photos
    left = {photo.name for photo in results(ledger, Photo) if photo.id not in photos}
    replaced = left and left.intersection(photo.name for photo in photos.values())
    faults = dict.fromkeys(replaced, REPLACED) | ingested.faults()

    def expected() -> Iterator[Expected]:
        for photo in results(ledger, Photo):
            had = len(ledger.slots.items_starting(f"{photo.id}-"))
            was_released = ledger.takedowns.was_released(photo.id)
            if not (had or was_released) or ledger.takedowns.why(photo.id):
                continue
            fault = None
            if photo.id not in photos:
                fault = faults.get(photo.name, UNLISTED)
            elif (has := ingested.captions.count_starting(f"{photo.id}-")) < had:
                fault = f"{has} of its {had} captions are left"
            yield Expected(photo.id, photo.name, was_released, fault, photo.id in photos)

    cut_short = [] if ingested.reader.intake.is_whole else corpora
    losses.check_corpus(expected(), photos.__contains__, ingested.skipped(), cut_short)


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
