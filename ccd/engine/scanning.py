"""Probes the images of a corpus or pool that are new or changed."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Generic, TypeVar, cast

from PIL import Image

from ccd.backends.protocols import NO_MODEL
from ccd.core.errors import ItemFailure, Rejection, Unavailable
from ccd.core.hashing import ID_DIGITS
from ccd.corpus.download.addresses import Unreachable
from ccd.corpus.entries import Corpus, Entry, Location
from ccd.corpus.probe import DOWNLOAD_FAILED, Probe, probe, probe_of
from ccd.engine.jobs import Runner, batches_at_once
from ccd.engine.steps import Context, steps_for
from ccd.images.codec import decode
from ccd.store.cache import encoding_request
from ccd.store.ledger import Ledger
from ccd.store.photos import KnownPhoto

Unit = TypeVar("Unit")
Item = TypeVar("Item")
Found = TypeVar("Found", bound=Probe)

_BATCH = 64

DOWNLOADS = "downloads"
_DOWNLOADS_PER_BATCH = 8


@dataclass(frozen=True)
class Task(Generic[Item]):
    """`item` goes to a worker, unless a result is kept under `key` with this `stamp`."""

    key: str
    stamp: str
    item: Item


@dataclass
class Reader(ABC, Generic[Unit, Item, Found]):
    """Has workers read a corpus in units, images or whole groups, but for those that are known."""

    ledger: Ledger
    runner: Runner
    context: Context
    corpus: Corpus

    def __post_init__(self) -> None:
        self.pictures = steps_for(self.context).pictures

    @abstractmethod
    def units(self) -> Iterator[Unit]: ...

    @abstractmethod
    def facts(self, unit: Unit) -> str:
        """All that decides what becomes of a unit, without reading any image."""

    @abstractmethod
    def _task_for(self, unit: Unit) -> tuple[Entry, Task[Item] | Found]:
        """The unit's first entry, and what must be read or the rejection that needs no reading."""

    @abstractmethod
    def _submit(self, items: list[Item]) -> Future[list[Found]]: ...

    @abstractmethod
    def _kept(self, item: Item, stored: str) -> Found | None:
        """A stored result, if the files that it relies on are still there."""

    @abstractmethod
    def _amend(self, entry: Entry, found: Found) -> Found:
        """Has the last word on what has just been read."""

    def _batches_ahead(self) -> int:
        return batches_at_once(self.runner, NO_MODEL) + 1

    def scan(self, units: Iterator[Unit]) -> Iterator[tuple[Entry, Found]]:
        started: deque[Iterator[tuple[Entry, Found]]] = deque()
        while batch := [self._task_for(unit) for unit in islice(units, _BATCH)]:
            started.append(self._start(batch))
            if len(started) > self._batches_ahead():
                yield from started.popleft()
        yield from chain.from_iterable(started)

    def settle(self, entry: Entry, final: Probe) -> None:
        """Give this result for the entry from now on, if it is a unit by itself."""

    def _keep(self, task: Task[Item], found: Found) -> None:
        passing = {"reached_server", "by_products"}
        stored = found.model_dump_json(exclude_defaults=True, exclude=passing)
        self.ledger.cache.put_results(found.by_products)
        self.ledger.photos.put_probe(task.key, task.stamp, stored)

    def _start(self, work: list[tuple[Entry, Task[Item] | Found]]) -> Iterator[tuple[Entry, Found]]:
        """What is not known is submitted at once, and waited for only when the results are read."""
        known = [(self._known(t) or t) if isinstance(t, Task) else t for _, t in work]
        unread = {place: task for place, task in enumerate(known) if isinstance(task, Task)}
        future = self._submit([task.item for task in unread.values()]) if unread else None

        def finish() -> Iterator[tuple[Entry, Found]]:
            results = future.result() if future else []
            with self.ledger.db.transaction():
                for (place, task), found in zip(unread.items(), results, strict=True):
                    known[place] = found = self._amend(work[place][0], found)
                    # A file that could not be opened may open next time with the same stamp.
                    if not found.is_transient:
                        self._keep(task, found)
            yield from zip((entry for entry, _ in work), cast(list[Found], known), strict=True)

        return finish()

    def _known(self, task: Task[Item]) -> Found | None:
        stored = self.ledger.photos.probe(task.key, task.stamp)
        return self._kept(task.item, stored) if stored else None

    def _recognised(self, name: str, read: KnownPhoto, by_products: dict[str, str]) -> KnownPhoto:
        """A photo with the same name and pixels stays what it was, though its tags change."""
        photos, pictures = self.ledger.photos, self.pictures
        quality = self.context.settings.images.jpeg_quality
        jpeg = by_products.get(encoding_request(read.picture.blob, quality))
        seen = photos.from_bytes(read.id)
        found = KnownPhoto(seen.id, read.picture) if seen else read
        for known in [seen] if seen else photos.named(name):
            # After a recovery, only the released JPEG is known.
            if known.picture.blob in (read.picture.blob, jpeg):
                found = KnownPhoto(known.id, read.picture)
                break
            if pictures.shows(known.picture, pictures.open(read.picture)):
                found = known
                break
        photos.put(read.id, name, found)
        return found


def locate_for(context: Context, corpus: Corpus, entry: Entry) -> Location:
    """Where a build finds an image: for a link, that includes the workspace's copy."""
    location = corpus.locate(entry)
    if location.url:
        return location.fetched_into(context.root / DOWNLOADS, context.settings.download)
    return location


def facts_of(context: Context, corpus: Corpus, entry: Entry) -> str:
    """All that is known of an image without reading it."""
    try:
        location = locate_for(context, corpus, entry)
        state = (location.key, location.stamp())
    except Rejection as error:
        state = (error.reason, error.detail)
    credit = (entry.licence, entry.creator, entry.title, entry.source_url)
    return repr((entry.name, entry.captions, entry.split, credit, entry.rows, state))


@dataclass
class Scanner(Reader[Entry, Location, Probe]):
    is_pool: bool = False

    def units(self) -> Iterator[Entry]:
        return self.corpus.entries()

    def facts(self, unit: Entry) -> str:
        return facts_of(self.context, self.corpus, unit)

    def settle(self, entry: Entry, final: Probe) -> None:
        if isinstance(task := self._task_for(entry)[1], Task):
            self._keep(task, final)

    def _task_for(self, unit: Entry) -> tuple[Entry, Task[Location] | Probe]:
        settings, source = self.context.settings, "pool" if self.is_pool else "corpus"
        try:
            if not (self.is_pool or self.corpus.is_bare):
                unit.require_captions()
            location = locate_for(self.context, self.corpus, unit)
            stamp = f"{location.stamp()}:{settings.screen.min_side}:{settings.images.max_side}"
        except Rejection as error:
            return unit, probe_of(error)
        return unit, Task(f"{source}:{location.key}", stamp, location)

    def _batches_ahead(self) -> int:
        # The pool's batches run a model, which uses every core by itself.
        return 0 if self.is_pool else super()._batches_ahead()

    def _amend(self, entry: Entry, found: Probe) -> Probe:
        if not (found.picture and found.sha256):
            return found
        read = KnownPhoto(found.sha256[:ID_DIGITS], found.picture)
        own, picture = self._recognised(entry.name, read, found.by_products)
        return found.model_copy(update={"sha256": own, "picture": picture})

    def _submit(self, items: list[Location]) -> Future[list[Probe]]:
        name, function = ("index pool", probe_pool) if self.is_pool else ("ingest", probe_anchors)
        return self.runner.submit(name, function, self.context, items)

    def _kept(self, item: Location, stored: str) -> Probe | None:
        if (known := Probe.model_validate_json(stored)).picture:
            return known if self.pictures.blobs.path(known.picture.blob).exists() else None
        return None if known.sha256 and item.url and not os.path.exists(item.path) else known


def probe_anchors(context: Context, locations: Sequence[Location]) -> list[Probe]:
    return _probe_all(context, locations, steps_for(context).take_in)


def probe_pool(context: Context, locations: Sequence[Location]) -> list[Probe]:
    """Also embeds each image, so that the long wait for a large pool shows its progress."""
    steps, probes = steps_for(context), _probe_all(context, locations, None)
    # The first search meets the same outage, and reports it.
    with suppress(Unavailable):
        for location, found in zip(locations, probes, strict=True):
            if found.sha256 and not steps.stopping.is_set():
                steps.deps.models.likeness.image_by_hash(found.sha256, partial(_load, location))
    return probes


def _load(location: Location) -> Image.Image:
    return decode(location.read())


def _probe_all(
    context: Context, locations: Sequence[Location], keep: Callable[..., Probe] | None
) -> list[Probe]:
    """The links among them are downloaded first, side by side."""
    links = {each.key: each for each in locations if each.url and not os.path.exists(each.path)}
    with ThreadPoolExecutor(_DOWNLOADS_PER_BATCH) as threads:
        tries = threads.map(partial(_download, context), links.values())
        faults = dict(zip(links, tries, strict=True))
    probes = []
    for location in locations:
        found = faults.get(location.key) or probe(location, context.settings.screen.min_side, keep)
        if location.key in links and found.reason in (None, DOWNLOAD_FAILED):
            found = found.model_copy(update={"reached_server": True})
        probes.append(found)
    return probes


def _download(context: Context, location: Location) -> Probe | None:
    """What went wrong, if anything did."""
    try:
        if steps_for(context).stopping.is_set():
            raise Unreachable("the build was stopped")
        location.read()
    except (Rejection, ItemFailure) as fault:
        return probe_of(fault)
    return None
