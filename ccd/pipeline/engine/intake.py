"""One full reading of the corpus, and of the dataset that it extends."""

import hashlib
from collections.abc import Iterator
from itertools import islice

from ccd.pipeline.corpus.entries import Corpus, Entry
from ccd.pipeline.engine.failed_downloads import FailedDownloads
from ccd.pipeline.engine.file_cache import Task
from ccd.pipeline.engine.imported_group import Import
from ccd.pipeline.engine.imports import Importer, groups_in
from ccd.pipeline.engine.inspect import nothing_usable
from ccd.pipeline.engine.roster import Roster
from ccd.pipeline.engine.scanning import Scanner
from ccd.pipeline.engine.toolkit import Context, toolkit_for
from ccd.pipeline.hashing import ID_DIGITS
from ccd.pipeline.progress import Progress
from ccd.pipeline.records import Anchor
from ccd.pipeline.stages.probe import Probe
from ccd.pipeline.store.ledger import Ledger


class Source:
    """A corpus or an earlier dataset, as a run of units: images, or whole groups."""

    def __init__(self, scanner: Scanner, importer: Importer | None, corpus: Corpus) -> None:
        self.corpus = corpus
        self.scanner = scanner
        self._importer = importer

    def units(self) -> Iterator[list[Entry]]:
        if self._importer:
            return groups_in(self.corpus)
        return ([entry] for entry in self.corpus.entries())

    def scan(self, units: Iterator[list[Entry]]) -> Iterator[tuple[Entry, Probe]]:
        if self._importer:
            return self._importer.scan(units)
        return self.scanner.scan(entry for (entry,) in units)

    def facts(self, unit: list[Entry]) -> bytes:
        """All that decides what becomes of a unit, without reading any image."""
        if self._importer:
            return self._importer.task_for(unit).stamp.encode()
        entry, task = unit[0], self.scanner.task_for(unit[0])
        state = (task.key, task.stamp) if isinstance(task, Task) else (task.reason, task.detail)
        credit = (entry.licence, entry.creator, entry.title, entry.source_url)
        return repr((entry.name, entry.captions, entry.split, credit, state)).encode()


class Intake:
    def __init__(self, ledger: Ledger, context: Context, fingerprint: "hashlib._Hash") -> None:
        radius = context.settings.screen.duplicate_radius
        self._roster = Roster(ledger, toolkit_for(context).pictures, radius)
        self._failed = FailedDownloads(ledger)
        self.fingerprint = fingerprint
        # Off if reading the same files again might end otherwise.
        self.is_final = True
        # Of the source that is being read: its usable anchors, and its first unusable image.
        self._usable, self._example = 0, ""

    def take(self, source: Source, limit: int | None, progress: Progress) -> int | None:
        """How many units it took to reach the limit; None if it took them all."""
        self._usable, self._example = 0, ""
        units, taken, before = self._noted(source), 0, self._places_filled()
        while limit is None or (wanted := limit + before - self._places_filled()) > 0:
            began = taken
            for entry, probe in source.scan(islice(units, limit and wanted)):
                self._list(entry, probe)
                taken += 1
                progress.advance()
            if taken == began:
                self._require_some(source.corpus)
                return None
        self._require_some(source.corpus)
        return taken

    def _noted(self, source: Source) -> Iterator[list[Entry]]:
        # Before the reading, so that a file that changes meanwhile is read again next time.
        for unit in source.units():
            self.fingerprint.update(source.facts(unit))
            yield unit

    def _places_filled(self) -> int:
        """A link that may yet work keeps its place, so faults do not change which are taken."""
        return self._roster.anchors + len(self._failed)

    def _list(self, entry: Entry, probe: Probe) -> None:
        roster, position = self._roster, self._roster.next_position()
        self.is_final &= not probe.passing
        self._failed.note(position, entry, probe)
        if anchor := _anchor_of(entry, probe):
            self._usable += 1
            roster.add(position, anchor)
        elif not probe.awaits_download:
            self._example = self._example or f"{entry.name}: {probe.detail}"
            roster.skip(position, entry.name, probe.reason, probe.detail)
        for twin in probe.left_out if isinstance(probe, Import) else ():
            roster.skip(roster.next_position(), twin.name, twin.reason, twin.detail)
        if not roster.anchors:
            self._failed.require_online()

    def _require_some(self, corpus: Corpus) -> None:
        if self._usable or (self._failed and self._roster.anchors):
            return
        if self._failed:
            raise self._failed.outage()
        raise nothing_usable(corpus, self._example)

    def apply(self, scanner: Scanner) -> None:
        for position, entry, probe in self._failed.record():
            scanner.settle(entry, probe)
            self._roster.skip(position, entry.name, probe.reason, probe.detail)
        self._roster.apply()


def _anchor_of(entry: Entry, probe: Probe) -> Anchor | None:
    if isinstance(probe, Import):
        return probe.anchor
    if not (probe.picture and probe.sha256):
        return None
    return Anchor(
        id=probe.sha256[:ID_DIGITS],
        picture=probe.picture,
        captions=tuple(entry.captions),
        source_image=entry.name,
        split=entry.split,
        credit=entry.credit,
    )
