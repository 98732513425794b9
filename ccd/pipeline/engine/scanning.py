"""Probes the images of a corpus or a pool, downloading those that are links."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from ccd.pipeline.backends.protocols import NO_MODEL
from ccd.pipeline.corpus.entries import Corpus, Entry, Location
from ccd.pipeline.download.addresses import Unreachable
from ccd.pipeline.engine.file_cache import FileCache, Task
from ccd.pipeline.engine.toolkit import Context, toolkit_for
from ccd.pipeline.engine.work import (
    BatchFunction,
    Runner,
    batches_at_once,
    probe_anchors,
    probe_pool,
)
from ccd.pipeline.errors import ItemFailure, Rejection
from ccd.pipeline.stages.probe import DOWNLOAD_FAILED, Probe, probe_of
from ccd.pipeline.store.ledger import Ledger

DOWNLOADS = "downloads"
_DOWNLOADS_PER_BATCH = 8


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
        self._blobs = toolkit_for(context).pictures.blobs
        settings = context.settings
        self._limits = f"{settings.screen.min_side}:{settings.images.max_side}"
        # The pool's batches run a model, which uses every core by itself.
        ahead = 0 if is_pool else batches_at_once(runner, NO_MODEL) + 1
        self._cache = FileCache(ledger.db, Probe, self._submit, self._is_intact, ahead)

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
    wanted = {
        at: each for at, each in enumerate(locations) if each.url and not os.path.exists(each.path)
    }
    with ThreadPoolExecutor(_DOWNLOADS_PER_BATCH) as threads:
        faults = dict(
            zip(wanted, threads.map(partial(_download, context), wanted.values()), strict=True)
        )
    read = iter(
        probe_all(context, [each for at, each in enumerate(locations) if not faults.get(at)])
    )
    probes = [faults.get(at) or next(read) for at in range(len(locations))]
    for at in wanted:
        if probes[at].reason in (None, DOWNLOAD_FAILED):
            probes[at] = probes[at].model_copy(update={"reached_server": True})
    return probes


def _download(context: Context, location: Location) -> Probe | None:
    """What went wrong, if anything did."""
    try:
        if toolkit_for(context).stopping.is_set():
            raise Unreachable("the build was stopped")
        location.read()
    except (Rejection, ItemFailure) as fault:
        return probe_of(fault)
    return None
