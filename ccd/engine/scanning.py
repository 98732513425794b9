"""Probes the images of a corpus or pool that are new or changed, and counts links that fail."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice
from typing import Any, Generic, TypeVar, cast

from ccd.backends.protocols import NO_MODEL
from ccd.core.errors import ItemFailure, Rejection, Unavailable
from ccd.core.hashing import ID_DIGITS
from ccd.core.stages import INGEST
from ccd.corpus.download import addresses
from ccd.corpus.download.addresses import Unreachable
from ccd.corpus.entries import Corpus, Entry, Location
from ccd.corpus.probe import DOWNLOAD_FAILED, UNREACHABLE, Probe, probe_of
from ccd.engine.item_slots import answered
from ccd.engine.jobs import BatchFunction, Runner, batches_at_once, probe_anchors, probe_pool
from ccd.engine.outages import is_many, kind_of
from ccd.engine.steps import Context, Steps, steps_for
from ccd.store.cache import Answer, Outcome, encoding_request
from ccd.store.ledger import Ledger
from ccd.store.photos import KnownPhoto
from ccd.store.slots import DOWNLOAD, Slot

Subject = TypeVar("Subject")
Item = TypeVar("Item")
Found = TypeVar("Found", bound=Probe)

_BATCH = 64

DOWNLOADS = "downloads"
_DOWNLOADS_PER_BATCH = 8

_OFFLINE_AFTER = 256


@dataclass(frozen=True)
class Task(Generic[Item]):
    """`item` goes to a worker, unless a result is kept under `key` with this `stamp`."""

    key: str
    stamp: str
    item: Item


@dataclass
class FileCache(Generic[Item, Found]):
    ledger: Ledger
    kind: type[Found]
    submit: Callable[[list[Item]], Future[list[Found]]]
    # Whether the files that a kept result relies on are still there.
    is_intact: Callable[[Item, Found], bool]
    # Workers may come and go.
    batches_ahead: Callable[[], int] = lambda: 3
    # Has the last word on what has just been read for a subject.
    amend: Callable[[Any, Found], Found] = lambda subject, found: found

    def results(
        self, work: Iterator[tuple[Subject, Task[Item] | Found]]
    ) -> Iterator[tuple[Subject, Found]]:
        started: deque[Iterator[tuple[Subject, Found]]] = deque()
        while batch := list(islice(work, _BATCH)):
            started.append(self._start(batch))
            if len(started) > self.batches_ahead():
                yield from started.popleft()
        yield from chain.from_iterable(started)

    def keep(self, task: Task[Item], found: Found) -> None:
        passing = {"reached_server", "by_products"}
        stored = found.model_dump_json(exclude_defaults=True, exclude=passing)
        self.ledger.cache.put_results(found.by_products)
        self.ledger.photos.put_probe(task.key, task.stamp, stored)

    def _start(
        self, work: list[tuple[Subject, Task[Item] | Found]]
    ) -> Iterator[tuple[Subject, Found]]:
        """What is not known is submitted at once, and waited for only when the results are read."""
        known = [(self._known(t) or t) if isinstance(t, Task) else t for _, t in work]
        unread = {place: task for place, task in enumerate(known) if isinstance(task, Task)}
        future = self.submit([task.item for task in unread.values()]) if unread else None

        def finish() -> Iterator[tuple[Subject, Found]]:
            if future:
                results = future.result()
                with self.ledger.db.transaction():
                    for (place, task), found in zip(unread.items(), results, strict=True):
                        known[place] = found = self.amend(work[place][0], found)
                        # A file that could not be opened may open next time with the same stamp.
                        if not found.is_transient:
                            self.keep(task, found)
            yield from zip((subject for subject, _ in work), cast(list[Found], known), strict=True)

        return finish()

    def _known(self, task: Task[Item]) -> Found | None:
        stored = self.ledger.photos.probe(task.key, task.stamp)
        known = self.kind.model_validate_json(stored) if stored else None
        return known if known and self.is_intact(task.item, known) else None


def recognised(
    ledger: Ledger, steps: Steps, name: str, read: KnownPhoto, by_products: dict[str, str]
) -> KnownPhoto:
    """A photo with the same name and pixels stays what it was, though its file's tags change."""
    pictures, quality = steps.pictures, steps.settings.images.jpeg_quality
    jpeg = by_products.get(encoding_request(read.picture.blob, quality))
    seen = ledger.photos.from_bytes(read.id)
    found = KnownPhoto(seen.id, read.picture) if seen else read
    for known in [seen] if seen else ledger.photos.named(name):
        # After a recovery, only the released JPEG is known.
        if known.picture.blob in (read.picture.blob, jpeg):
            found = KnownPhoto(known.id, read.picture)
            break
        if pictures.shows(known.picture, pictures.open(read.picture)):
            found = known
            break
    ledger.photos.put(read.id, name, found)
    return found


def locate_for(context: Context, corpus: Corpus, entry: Entry) -> Location:
    """Where a build finds an image: for a link, that includes the workspace's copy."""
    location = corpus.locate(entry)
    if location.url:
        return location.fetched_into(context.root / DOWNLOADS, context.settings.download)
    return location


class Scanner:
    def __init__(
        self, ledger: Ledger, runner: Runner, context: Context, corpus: Corpus, *, is_pool: bool
    ) -> None:
        self._runner = runner
        self._context = context
        self._corpus = corpus
        self._is_pool = is_pool
        self._blobs = steps_for(context).pictures.blobs
        settings = context.settings
        self._limits = f"{settings.screen.min_side}:{settings.images.max_side}"
        # The pool's batches run a model, which uses every core by itself.
        self._cache = FileCache(
            ledger,
            Probe,
            self._submit,
            self._is_intact,
            lambda: 0 if is_pool else batches_at_once(runner, NO_MODEL) + 1,
            self._amend,
        )
        self._recognise = partial(recognised, ledger, steps_for(context))

    def scan(self, entries: Iterator[Entry]) -> Iterator[tuple[Entry, Probe]]:
        return self._cache.results((entry, self.task_for(entry)) for entry in entries)

    def task_for(self, entry: Entry) -> Task[Location] | Probe:
        """What must be read, or the rejection that needs no reading."""
        try:
            if not (self._is_pool or self._corpus.is_bare):
                entry.require_captions()
            location = locate_for(self._context, self._corpus, entry)
            stamp = f"{location.stamp()}:{self._limits}"
        except Rejection as error:
            return probe_of(error)
        return Task(f"{'pool' if self._is_pool else 'corpus'}:{location.key}", stamp, location)

    def settle(self, entry: Entry, probe: Probe) -> None:
        """Give this result for the entry from now on."""
        if isinstance(task := self.task_for(entry), Task):
            self._cache.keep(task, probe)

    def _amend(self, entry: Entry, probe: Probe) -> Probe:
        if not (probe.picture and probe.sha256):
            return probe
        read = KnownPhoto(probe.sha256[:ID_DIGITS], probe.picture)
        own, picture = self._recognise(entry.name, read, probe.by_products)
        return probe.model_copy(update={"sha256": own, "picture": picture})

    def _submit(self, locations: list[Location]) -> Future[list[Probe]]:
        name, function = ("index pool", probe_pool) if self._is_pool else ("ingest", probe_anchors)
        return self._runner.submit(
            name, partial(_download_then, function), self._context, locations
        )

    def _is_intact(self, location: Location, known: Probe) -> bool:
        if known.picture:
            return self._blobs.path(known.picture.blob).exists()
        return not (known.sha256 and location.url) or os.path.exists(location.path)


def _download_then(
    probe_all: BatchFunction[Location, Probe], context: Context, locations: Sequence[Location]
) -> list[Probe]:
    fetch = partial(_download, context)
    wanted = [at for at, each in enumerate(locations) if each.url and not os.path.exists(each.path)]
    with ThreadPoolExecutor(_DOWNLOADS_PER_BATCH) as threads:
        faults = dict(
            zip(wanted, threads.map(lambda at: fetch(locations[at]), wanted), strict=True)
        )
    there = [each for at, each in enumerate(locations) if not faults.get(at)]
    read = iter(probe_all(context, there))
    probes = [faults.get(at) or next(read) for at in range(len(locations))]
    for at in wanted:
        if probes[at].reason in (None, DOWNLOAD_FAILED):
            probes[at] = probes[at].model_copy(update={"reached_server": True})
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


class FailedDownloads:
    """A failure counts against a link only while this machine is known to be online.

    Nor does it while many links fail alike, as when their one host is down.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._failed: list[tuple[int, Entry, Probe]] = []
        self._reached_a_server = False
        self._noted = 0

    def __len__(self) -> int:
        return len(self._failed)

    def note(self, position: int, entry: Entry, probe: Probe) -> None:
        self._noted += 1
        self._reached_a_server |= probe.reached_server
        if probe.awaits_download:
            self._failed.append((position, entry, probe))

    def details(self) -> dict[str, str]:
        return {entry.name: probe.detail for _, entry, probe in self._failed}

    def require_online(self) -> None:
        """For use while nothing is usable, to end early what could be millions of time-outs."""
        if len(self) >= _OFFLINE_AFTER and not self._reached_a_server:
            raise self.outage()

    def outage(self) -> Unavailable:
        return Unavailable(
            f"No image has been downloaded, and {len(self)} downloads failed: "
            f"{self._failed[0][2].detail.rstrip('.?')}. Check the connection and build again; "
            "no link was rejected for this."
        )

    def record(self) -> Iterator[tuple[int, Entry, Probe]]:
        """Store each failure for `status`, and yield those that are now given up."""
        slots, is_online = self._ledger.slots, cache(addresses.is_online)
        earlier = [slots.of_group(entry.name).get(DOWNLOAD) for _, entry, _ in self._failed]
        slots.remove_downloads()
        alike = Counter(kind_of(probe.detail) for _, _, probe in self._failed)
        for (position, entry, probe), before in zip(self._failed, earlier, strict=True):
            slot = before or Slot(INGEST, "", Outcome.PENDING)
            # On a later build, the failing links may be the only ones that are tried.
            counts = self._reached_a_server or (slot.failures > 0 and is_online())
            answer = Answer(outcome=Outcome.FAILED, detail=probe.detail)
            is_host_down = is_many(alike[kind_of(probe.detail)], self._noted)
            if is_host_down or (probe.reason == UNREACHABLE and not counts):
                waiting = {"outcome": Outcome.WAITING, "reason": Unavailable.reason}
                answer = answer.model_copy(update=waiting)
            slot = answered(slot, answer, build=0)
            if slot.outcome is Outcome.REJECTED:
                yield position, entry, Probe(reason=slot.reason, detail=slot.detail)
            else:
                slots.put(entry.name, {DOWNLOAD: slot})
