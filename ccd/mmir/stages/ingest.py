"""Reads the corpus into photos and captions, and the entities of its pages."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice, tee
from pathlib import Path

from ccd.core.errors import ItemFailure, Rejection
from ccd.core.hashing import ID_DIGITS, digest
from ccd.core.progress import Progress
from ccd.core.records import Picture
from ccd.core.settings import CorpusSettings
from ccd.corpus.cells import split_in_name, usual_split
from ccd.corpus.entries import Corpus, Entry
from ccd.corpus.probe import DETAIL, PLACEHOLDER, Placeholders, Probe, probe_of
from ccd.engine.duplicates import RETRACTED, Copies, Retractions
from ccd.engine.intake import Intake, Sample
from ccd.engine.jobs import Runner
from ccd.engine.losses import REPLACED, UNLISTED, Expected, LossGuard
from ccd.engine.scanning import Scanner, facts_of
from ccd.images.borders import may_be_placeholder
from ccd.mmir.entities import Catalogue, ImageRequest
from ccd.mmir.leaks import LeakIndex, urls_of
from ccd.mmir.records import Photo
from ccd.mmir.status import CONSISTENT, results, store_photo
from ccd.mmir.steps import MmirContext
from ccd.mmir.wit import Placement, placements
from ccd.store.groups import Unusable
from ccd.store.ledger import Ledger
from ccd.store.scratch_map import ScratchMap


@dataclass(frozen=True, slots=True)
class Caption:
    id: str
    photo_id: str
    text: str
    language: str
    # The entity whose page it stands on.
    page: str | None


@dataclass
class PhotoIngest:
    """Copies of a photo become one photo, which gets the captions and the URLs of them all."""

    ledger: Ledger
    runner: Runner
    context: MmirContext
    intake: Intake
    catalogue: Catalogue
    copies: Copies
    scanner: type[Scanner]

    def __post_init__(self) -> None:
        self.settings = self.context.settings
        db, radius = self.ledger.db, self.settings.screen.duplicate_radius
        self.photos = ScratchMap(db, "photos", Photo)
        self.captions = ScratchMap(db, "captions", Caption)
        self.leak_index = LeakIndex(self.copies, radius, ScratchMap(db, "pictures", Picture))
        self.retractions = Retractions(self.ledger, self.copies.pictures)
        self._unusable: list[tuple[ImageRequest, Probe | None]] = []
        # Where each image that is being read stands, and the entity of the page there.
        self._places: dict[ImageRequest, list[tuple[Placement, str | None]]] = {}
        self._listed = self.catalogue.index()
        self._placeholders = Placeholders()

    def run(self, corpora: list[Corpus], losses: LossGuard, progress: Progress) -> None:
        ledger, sample = self.ledger, self.intake.sample
        self._read(corpora, sample, progress)
        with ledger.db.transaction():
            cut_short = [] if self.intake.is_whole else corpora
            losses.check_corpus(self._had(), self.photos.__contains__, self.skipped(), cut_short)
            ledger.db.set_meta(CONSISTENT, False)
            sample.remember()
            ledger.slots.keep_only(self.photos, "ingest")
            ledger.slots.keep_only(self.captions, "caption")
            for photo in self.photos.values():
                store_photo(ledger, photo)

    def scan(self, images: Iterable[ImageRequest]) -> Iterator[ImageRequest]:
        """In order, each with its probe."""
        for corpus, group in groupby(images, key=lambda image: image.corpus):
            bare = replace(corpus, is_bare=True)
            scanner = self.scanner(self.ledger, self.runner, self.context, bare)
            ahead, behind = tee(group)
            for entry, probe in scanner.scan(image.entry for image in ahead):
                image = next(behind)
                image.probe = probe
                self.intake.note_probe(entry, probe, partial(_give_up, scanner, image))
                yield image

    def _read(self, corpora: list[Corpus], sample: Sample, progress: Progress) -> None:
        def read(most: int | None) -> Iterator[ImageRequest]:
            return progress.counted(self.scan(islice(images, most)))

        limit, sizes = self.ledger.db.get_meta("limit"), [corpus.size for corpus in corpora]
        size = sum(filter(None, sizes)) if all(sizes) else None
        progress.start("Reading the corpus", min(filter(None, (limit, size)), default=None))
        parts = map(self._captioned, self.settings.sources, map(sample.ordered, corpora))
        images = sample.merged(list(parts), lambda image: image.entry)
        for image in self.intake.up_to(limit, read, self.photos.__len__):
            self._take(image)
        if not self.photos:
            example = next((f"{name}: {detail}" for name, _, detail in self.skipped()), "")
            raise self.intake.why_empty(corpora[0], example)

    def skipped(self) -> Iterator[Unusable]:
        """Less the links that may yet work."""
        for image, objection in self._unusable:
            if (probe := objection or image.probe) and not probe.awaits_download:
                yield image.entry.name, probe.reason, probe.detail

    def _had(self) -> Iterator[Expected]:
        """The last build's photos, and what has become of them."""
        ledger, photos = self.ledger, self.photos
        left = {photo.name for photo in results(ledger, Photo) if photo.id not in photos}
        replaced = left and left.intersection(photo.name for photo in photos.values())
        unusable = ((image.entry.name, why or image.probe) for image, why in self._unusable)
        faults = dict.fromkeys(replaced, REPLACED) | {n: why.detail for n, why in unusable if why}
        for photo in results(ledger, Photo):
            had = len(ledger.slots.items_starting(f"{photo.id}-"))
            was_released = ledger.takedowns.was_released(photo.id)
            if not (had or was_released) or ledger.takedowns.why(photo.id):
                continue
            fault = None
            if photo.id not in photos:
                fault = faults.get(photo.name, UNLISTED)
            elif (has := self.captions.count_starting(f"{photo.id}-")) < had:
                fault = f"{has} of its {had} captions are left"
            yield Expected(photo.id, photo.name, was_released, fault, photo.id in photos)

    def _captioned(self, source: CorpusSettings, corpus: Corpus) -> Iterator[ImageRequest]:
        # WIT has a file for each split, and no column that says so.
        split = split_in_name(Path(source.path).name)
        for entry in corpus.entries():
            self.intake.note_facts(facts_of(self.context, corpus, entry))
            entry = replace(entry, split=entry.split or split)
            image = ImageRequest(entry, corpus)
            rows = placements(entry, self.settings.queries.language)
            places = [(place, self._page_of(place, image)) for place in rows]
            try:
                entry.require_captions()
                if not any(place.captions for place, _ in places):
                    raise Rejection("no_captions", "the corpus gives it no caption of its own")
            except Rejection as error:
                self._unusable.append((image, probe_of(error)))
                continue
            self._places[image] = places
            yield image

    def _page_of(self, place: Placement, image: ImageRequest) -> str | None:
        is_entity = place.page and self.settings.entities.pages
        return self.catalogue.add_page_image(place, image, self._listed) if is_entity else None

    def _take(self, image: ImageRequest) -> None:
        places = self._places.pop(image)
        if not (image.probe and image.probe.picture):
            self._unusable.append((image, None))
            return
        try:
            photo = self._photo(image, image.probe)
        except Rejection as error:
            self._unusable.append((image, probe_of(error)))
            return
        for place, page in places:
            for text in place.captions:
                own = f"{photo}-{digest(text, place.language)[:8]}"
                self.captions.setdefault(own, Caption(own, photo, text, place.language, page))

    def _require_no_placeholder(self, own: str, image: ImageRequest, picture: Picture) -> None:
        def is_plain() -> bool:
            # A dry run has no pixels.
            with suppress(ItemFailure):
                return may_be_placeholder(self.copies.pictures.open(picture))
            return False

        if not (names := self._placeholders.note(own, image.entry, is_plain)):
            return
        # Under its first names it was taken for a photo.
        if self.photos.pop(own, None):
            self.leak_index.remove(own)
            for caption in [each for each in self.captions if each.startswith(own)]:
                del self.captions[caption]
            why = Probe(reason=PLACEHOLDER, detail=DETAIL)
            self._unusable += [(ImageRequest(Entry(n), image.corpus), why) for n in names[:-1]]
        raise Rejection(PLACEHOLDER, DETAIL)

    def _photo(self, image: ImageRequest, probe: Probe) -> str:
        assert probe.picture and probe.sha256
        entry, picture, own = image.entry, probe.picture, probe.sha256[:ID_DIGITS]
        if objection := self.retractions.objection(own, picture):
            raise Rejection(RETRACTED, objection)
        self._require_no_placeholder(own, image, picture)
        if earlier := next(iter(self.leak_index.copies_of(picture)), None):
            photo = self.photos[earlier]
        else:
            known = {"name": entry.name, "split": entry.split, "credit": entry.credit}
            photo = Photo(id=own, picture=picture, urls=(), **known)
            self.leak_index.add(own, picture, entry.split)
        urls = tuple(sorted({*photo.urls, *urls_of(entry)}))
        self.photos[photo.id] = photo.model_copy(update={"urls": urls})
        self.leak_index.add_urls(photo.id, urls)
        if usual_split(photo.split) != usual_split(entry.split):
            detail = f"it is the same picture as {photo.name}, of the split {photo.split}"
            raise Rejection("other_split", detail)
        return photo.id


def _give_up(scanner: Scanner, image: ImageRequest, final: Probe) -> None:
    image.probe = final
    scanner.settle(image.entry, final)
