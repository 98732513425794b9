"""Probes a corpus's images in order, reading only the files that are new or changed."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import islice

from ccd.pipeline.corpus.entries import Corpus, Entry, Location
from ccd.pipeline.engine.toolkit import Context, toolkit_for
from ccd.pipeline.engine.work import Runner, probe_anchors, probe_pool
from ccd.pipeline.errors import Rejection
from ccd.pipeline.stages.probe import Probe
from ccd.pipeline.store.ledger import Ledger

_BATCH = 64


@dataclass
class _Batch:
    entries: list[Entry]
    probes: list[Probe | None] = field(default_factory=list)
    # For each entry that must be read: its place in the batch, and its key and stamp.
    unread: list[tuple[int, str, str]] = field(default_factory=list)
    future: Future[list[Probe]] | None = None


class Scanner:
    def __init__(
        self, ledger: Ledger, runner: Runner, context: Context, corpus: Corpus, *, is_pool: bool
    ) -> None:
        self._db = ledger.db
        self._runner = runner
        self._context = context
        self._corpus = corpus
        self._is_pool = is_pool
        self._blobs = toolkit_for(context).pictures.blobs
        settings = context.settings
        self._limits = f"{settings.screen.min_side}:{settings.images.max_side}"

    def scan(self, entries: Iterator[Entry]) -> Iterator[tuple[Entry, Probe]]:
        # The pool's batches run a model, which uses every core by itself.
        ahead = 0 if self._is_pool else 3
        started: deque[_Batch] = deque()
        while batch := list(islice(entries, _BATCH)):
            started.append(self._start(batch))
            if len(started) > ahead:
                yield from self._finish(started.popleft())
        while started:
            yield from self._finish(started.popleft())

    def _start(self, entries: list[Entry]) -> _Batch:
        batch = _Batch(entries)
        locations: list[Location] = []
        for place, entry in enumerate(entries):
            try:
                if not entry.captions and not self._is_pool:
                    raise Rejection("no_captions", "the corpus gives it no caption")
                location = self._corpus.locate(entry)
                stamp = f"{location.stamp()}:{self._limits}"
            except Rejection as error:
                batch.probes.append(Probe(reason=error.reason, detail=error.detail))
                continue
            key = f"{'pool' if self._is_pool else 'corpus'}:{location.key}"
            batch.probes.append(self._known(key, stamp))
            if batch.probes[-1] is None:
                batch.unread.append((place, key, stamp))
                locations.append(location)
        if locations:
            name, function = (
                ("index pool", probe_pool) if self._is_pool else ("ingest", probe_anchors)
            )
            batch.future = self._runner.submit(name, function, self._context, locations)
        return batch

    def _known(self, key: str, stamp: str) -> Probe | None:
        stored = self._db.value("SELECT probe FROM files WHERE key = ? AND stamp = ?", key, stamp)
        known = Probe.model_validate_json(stored) if stored else None
        if known and known.picture and not self._blobs.path(known.picture.blob).exists():
            return None
        return known

    def _finish(self, batch: _Batch) -> Iterator[tuple[Entry, Probe]]:
        if batch.future:
            probes = batch.future.result()
            with self._db.transaction():
                for (place, key, stamp), probe in zip(batch.unread, probes, strict=True):
                    batch.probes[place] = probe
                    # A file that could not be opened may open next time with the same stamp.
                    if not probe.passing:
                        stored = probe.model_dump_json(exclude_defaults=True)
                        self._db.run(
                            "INSERT OR REPLACE INTO files VALUES (?, ?, ?)", key, stamp, stored
                        )
        for entry, found in zip(batch.entries, batch.probes, strict=True):
            assert found
            yield entry, found
