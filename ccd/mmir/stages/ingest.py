"""Reads the corpus into photos and captions, and the entities of its pages."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from ccd.core.errors import ItemFailure, Rejection
from ccd.core.hashing import ID_DIGITS, digest
from ccd.core.progress import Progress
from ccd.core.records import Picture
from ccd.core.settings import CorpusSettings
from ccd.corpus.cells import split_in_name, usual_split
from ccd.corpus.entries import Corpus, Entry
from ccd.corpus.probe import DETAIL, PLACEHOLDER, Placeholders, Probe, probe_of
from ccd.engine.copies import Copies
from ccd.engine.duplicates import RETRACTED, Retractions
from ccd.engine.sampling import Sample
from ccd.engine.scanning import facts_of
from ccd.images.borders import may_be_placeholder
from ccd.mmir.entities import Catalogue
from ccd.mmir.image_reader import ImageReader, ImageRequest
from ccd.mmir.leaks import LeakIndex, urls_of
from ccd.mmir.records import Photo
from ccd.mmir.settings import MmirSettings
from ccd.mmir.wit import placements
from ccd.store.groups import Unusable
from ccd.store.scratch_map import ScratchMap


@dataclass(frozen=True, slots=True)
class Caption:
    id: str
    photo_id: str
    text: str
    language: str
    # The entity whose page it stands on.
    page: str | None


class PhotoIngest:
    """Copies of a photo become one photo, which gets the captions and the URLs of them all."""

    def __init__(
        self, settings: MmirSettings, catalogue: Catalogue, reader: ImageReader, copies: Copies
    ) -> None:
        self.settings, self.catalogue = settings, catalogue
        self.reader, self.copies = reader, copies
        db, radius = reader.ledger.db, settings.screen.duplicate_radius
        self.photos = ScratchMap(db, "photos", Photo)
        self.captions = ScratchMap(db, "captions", Caption)
        self.leak_index = LeakIndex(copies, radius, ScratchMap(db, "pictures", Picture))
        self.retractions = Retractions(reader.ledger, copies.pictures)
        self._unusable: list[tuple[ImageRequest, Probe | None]] = []
        self._pages: dict[ImageRequest, list[str | None]] = {}
        self._listed = catalogue.index()
        self._placeholders = Placeholders()

    def read(self, corpora: list[Corpus], sample: Sample, progress: Progress) -> None:
        def read(most: int | None) -> Iterator[ImageRequest]:
            return progress.counted(self.reader.read(islice(images, most)))

        intake, limit = self.reader.intake, self.reader.ledger.db.get_meta("limit")
        sizes = [corpus.size for corpus in corpora]
        size = sum(filter(None, sizes)) if all(sizes) else None
        progress.start("Reading the corpus", min(filter(None, (limit, size)), default=None))
        parts = map(self._captioned, self.settings.sources, map(sample.ordered, corpora))
        images = sample.merged(list(parts), lambda image: image.entry)
        for image in intake.up_to(limit, read, self.photos.__len__):
            self._take(image)
        if not self.photos:
            example = next((f"{name}: {detail}" for name, _, detail in self.skipped()), "")
            raise intake.why_empty(corpora[0], example)

    def skipped(self) -> Iterator[Unusable]:
        """Less the links that may yet work."""
        for image, objection in self._unusable:
            if (probe := objection or image.probe) and not probe.awaits_download:
                yield image.entry.name, probe.reason, probe.detail

    def faults(self) -> dict[str, str]:
        """By name, why an image gave no photo, for now or for good."""
        found = ((image.entry.name, why or image.probe) for image, why in self._unusable)
        return {name: probe.detail for name, probe in found if probe}

    def _captioned(self, source: CorpusSettings, corpus: Corpus) -> Iterator[ImageRequest]:
        # WIT has a file for each split, and no column that says so.
        split = split_in_name(Path(source.path).name)
        for entry in corpus.entries():
            self.reader.intake.note_facts(facts_of(self.reader.context, corpus, entry))
            entry = replace(entry, split=entry.split or split)
            image = ImageRequest(entry, corpus)
            places = list(placements(entry, self.settings.queries.language))
            pages = [
                self.catalogue.add_page_image(place, image, self._listed)
                if place.page and self.settings.entities.pages
                else None
                for place in places
            ]
            try:
                entry.require_captions()
                if not any(place.captions for place in places):
                    raise Rejection("no_captions", "the corpus gives it no caption of its own")
            except Rejection as error:
                self._unusable.append((image, probe_of(error)))
                continue
            self._pages[image] = pages
            yield image

    def _take(self, image: ImageRequest) -> None:
        pages = self._pages.pop(image)
        if not (image.probe and image.probe.picture):
            self._unusable.append((image, None))
            return
        try:
            photo = self._photo(image, image.probe)
        except Rejection as error:
            self._unusable.append((image, probe_of(error)))
            return
        places = placements(image.entry, self.settings.queries.language)
        for place, page in zip(places, pages, strict=True):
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
