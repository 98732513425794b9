"""Reads the corpus into photos and captions, and the entities of its pages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from ccd.core.errors import Rejection
from ccd.core.hashing import ID_DIGITS, digest
from ccd.core.progress import Progress
from ccd.core.records import Picture
from ccd.core.settings import CorpusSettings
from ccd.corpus.cells import split_in_name, usual_split
from ccd.corpus.entries import Corpus, Entry
from ccd.corpus.inspect import nothing_usable
from ccd.corpus.probe import DETAIL, PLACEHOLDER, Placeholders, Probe, probe_of
from ccd.engine.duplicates import RETRACTED, Retractions
from ccd.engine.jobs import Runner
from ccd.engine.sampling import Sample
from ccd.mmir.entities import Catalogue
from ccd.mmir.image_reader import ImageReader, ImageRequest
from ccd.mmir.leaks import LeakIndex, urls_of
from ccd.mmir.records import Photo
from ccd.mmir.settings import MmirSettings
from ccd.mmir.wit import placements
from ccd.store.database import Database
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

    settings: MmirSettings
    catalogue: Catalogue
    leak_index: LeakIndex
    retractions: Retractions
    reader: ImageReader
    db: Database
    # Told of each entry, before anything is done with it.
    note: Callable[[Corpus, Entry], None]

    def __post_init__(self) -> None:
        self.photos = ScratchMap(self.db, "photos", Photo)
        self.captions = ScratchMap(self.db, "captions", Caption)
        # Whether the corpus was read to its end, and not just to the limit.
        self.is_whole = False
        self._unusable: list[tuple[ImageRequest, Probe | None]] = []
        self._pages: dict[ImageRequest, list[str | None]] = {}
        self._listed = self.catalogue.index()
        self._placeholders = Placeholders()

    def read(
        self,
        corpora: Sequence[tuple[CorpusSettings, Corpus]],
        limit: int | None,
        sample: Sample,
        runner: Runner,
        progress: Progress,
    ) -> None:
        sizes = [corpus.size for _, corpus in corpora]
        size = sum(filter(None, sizes)) if all(sizes) else None
        progress.start("Reading the corpus", min(filter(None, (limit, size)), default=None))
        parts = [self._captioned(source, sample.ordered(corpus)) for source, corpus in corpora]
        images = sample.merged(parts, lambda image: image.entry)
        is_exhausted, failed = False, self.reader.failed
        # A link that may yet work keeps its place, so faults do not change which are taken.
        while not is_exhausted:
            if (wanted := limit and limit - len(self.photos) - len(failed)) == 0:
                break
            is_exhausted = True
            for image in progress.counted(self.reader.read(runner, islice(images, wanted))):
                is_exhausted = False
                self._take(image)
                if not self.photos:
                    failed.require_online()
        self.is_whole = is_exhausted
        if not self.photos:
            example = next((f"{name}: {detail}" for name, _, detail in self.skipped()), "")
            raise failed.outage() if failed else nothing_usable(corpora[0][1], example)

    def skipped(self) -> Iterator[tuple[str, str | None, str]]:
        """The name, reason and detail of each image that is finally unusable."""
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
            self.note(corpus, entry)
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
        is_plain = partial(self.reader.may_be_placeholder, picture)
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
