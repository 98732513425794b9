"""Brings the ledger's anchors in line with the corpus, and with the dataset that it extends."""

import hashlib
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from itertools import islice
from typing import Any

from ccd.backends.search.pool import PoolImage, PoolIndex
from ccd.core.hashing import ID_DIGITS, digest
from ccd.core.progress import Progress
from ccd.core.records import UNKNOWN_LICENCE, Anchor
from ccd.core.release_records import FinishedGroup
from ccd.corpus.columns import plain_name
from ccd.corpus.entries import Corpus, Entry, Location
from ccd.corpus.inspect import nothing_usable, require_captions
from ccd.corpus.probe import DETAIL, PLACEHOLDER, Placeholders, Probe
from ccd.engine.copies import Copies
from ccd.engine.jobs import Runner
from ccd.engine.losses import DISPLACED, Expected, LossGuard, still_listed
from ccd.engine.sampling import Sample
from ccd.engine.scanning import FailedDownloads, Scanner, Task, locate_for
from ccd.engine.steps import Context, steps_for
from ccd.images.borders import may_be_placeholder
from ccd.images.hash_index import HashIndex
from ccd.pipeline.corrected_captions import with_struck_names
from ccd.pipeline.ingest.adoption import as_adopted
from ccd.pipeline.ingest.datasets import Import, Importer, groups_in
from ccd.pipeline.planned import PROPOSAL
from ccd.pipeline.steps import TwinContext
from ccd.store.departures import Departures
from ccd.store.groups import StagedAnchors
from ccd.store.ledger import Ledger
from ccd.store.pictures import BlobStore, Pictures


class AnchorStaging:
    """Keeps one anchor of each picture."""

    def __init__(self, ledger: Ledger, pictures: Pictures, radius: int) -> None:
        self._ledger = ledger
        self.listed = StagedAnchors(ledger.db)
        self.pictures = pictures
        self._copies = Copies(ledger, pictures)
        self._placeholders = Placeholders()
        self._radius = radius
        self._index = HashIndex()
        self._position = -1
        self.anchors = 0

    def next_position(self) -> int:
        self._position += 1
        return self._position

    def add(self, position: int, anchor: Anchor) -> None:
        if copy := self._earlier_copy(anchor):
            earlier_position, earlier = copy
            if earlier.imported and not anchor.imported and earlier.id == anchor.id:
                self._join(earlier_position, earlier, anchor)
                return
            if not self._is_settled(anchor) or self._is_settled(earlier):
                self._skip_copy(position, anchor, earlier)
                return
            self._skip_copy(earlier_position, earlier, anchor)
            self._remove(earlier.id)
        self.listed.put(position, anchor)
        self._index.add(anchor.id, *self._copies.hashes(anchor.picture))
        self.anchors += 1

    def turns_down(self, position: int, anchor: Anchor, entry: Entry) -> bool:
        """Whether it is a placeholder, which is then taken out under its earlier names too."""
        if anchor.imported:
            return False
        image = partial(self.pictures.open, anchor.picture)
        names = self._placeholders.note(anchor.id, entry, lambda: may_be_placeholder(image()))
        if not names:
            return False
        if earlier := self.listed.get(anchor.id):
            self._remove(anchor.id)
            self.listed.skip(earlier[0], earlier[1].source_image, PLACEHOLDER, DETAIL)
        for name in names[1:-1]:
            self.listed.give_reason(name, PLACEHOLDER, DETAIL)
        self.listed.skip(position, anchor.source_image, PLACEHOLDER, DETAIL)
        return True

    def _remove(self, anchor_id: str) -> None:
        self.listed.remove(anchor_id)
        self._index.remove(anchor_id)
        self.anchors -= 1

    def _join(self, position: int, imported: Anchor, own: Anchor) -> None:
        """A photo in both keeps the twins that were made for it here, and a licence stated once."""
        if self._ledger.slots.get(own.id, PROPOSAL):
            joined = own.model_copy(update={"imported": imported.imported})
        elif imported.credit.licence == UNKNOWN_LICENCE != own.credit.licence:
            joined = imported.model_copy(update={"credit": own.credit})
        else:
            joined = imported
        self.listed.put(position, joined.model_copy(update={"cells": own.cells}))

    def _earlier_copy(self, anchor: Anchor) -> tuple[int, Anchor] | None:
        # A released anchor keeps the id of its source, whose bytes it no longer has.
        near = self._index.near_any(self._copies.hashes(anchor.picture), self._radius)
        for anchor_id in (anchor.id, *near):
            if (found := self.listed.get(anchor_id)) and (
                anchor_id == anchor.id or self._copies.are(found[1].picture, anchor.picture)
            ):
                return found
        return None

    def _is_settled(self, anchor: Anchor) -> bool:
        """Whether it has been released or shown to people."""
        return bool(anchor.imported) or self._ledger.claims.is_settled(anchor.id)

    def _skip_copy(self, position: int, copy: Anchor, kept: Anchor) -> None:
        detail = f"it is the same picture as {kept.source_image} ({kept.id})"
        self.listed.skip(position, copy.source_image, "duplicate", detail)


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
            return f"{self._importer.task_for(unit).stamp}{unit[0].rows}".encode()
        entry, task = unit[0], self.scanner.task_for(unit[0])
        state = (task.key, task.stamp) if isinstance(task, Task) else (task.reason, task.detail)
        credit = (entry.licence, entry.creator, entry.title, entry.source_url)
        return repr((entry.name, entry.captions, entry.split, credit, entry.rows, state)).encode()


class CorpusReading:
    def __init__(self, ledger: Ledger, context: TwinContext, fingerprint: "hashlib._Hash") -> None:
        radius = context.settings.screen.duplicate_radius
        self._staging = AnchorStaging(ledger, steps_for(context).pictures, radius)
        self.listed, self._failed = self._staging.listed, FailedDownloads(ledger)
        self._columns = context.settings.source.keep_columns
        self._ledger = ledger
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
        return self._staging.anchors + len(self._failed)

    def _list(self, entry: Entry, probe: Probe) -> None:
        staging, position = self._staging, self._staging.next_position()
        self.is_final &= not probe.is_transient
        self._failed.note(position, entry, probe)
        if anchor := _anchor_of(entry, probe):
            self._usable += 1
            if entry.rows:
                cells = {name: entry.cells(plain_name(name)) for name in self._columns}
                anchor = anchor.model_copy(update={"cells": cells})
            anchor = with_struck_names(anchor, self._ledger.groups.anchor(anchor.id))
            if not staging.turns_down(position, anchor := as_adopted(anchor, self._ledger), entry):
                staging.add(position, anchor)
        elif not probe.awaits_download:
            self._example = self._example or f"{entry.name}: {probe.detail}"
            staging.listed.skip(position, entry.name, probe.reason, probe.detail)
        for twin in probe.left_out if isinstance(probe, Import) else ():
            staging.listed.skip(staging.next_position(), twin.name, twin.reason, twin.detail)
        if not staging.anchors:
            self._failed.require_online()

    def _require_some(self, corpus: Corpus) -> None:
        if self._usable or (self._failed and self._staging.anchors):
            return
        if self._failed:
            raise self._failed.outage()
        raise nothing_usable(corpus, self._example)

    def expected(self, cut_short: list[Corpus], *, has_new_limit: bool) -> Iterator[Expected]:
        """The groups that have been worked on, each with what this reading lacks of it."""
        departures, blobs = Departures(self._ledger.db), self._staging.pictures.blobs
        reasons = departures.reasons() | self._failed.details()
        left = {g.name for g in departures.worked_on() if not g.is_listed} if cut_short else set()
        beyond = still_listed(left - reasons.keys(), cut_short)
        for group in departures.worked_on():
            fault = None
            if not group.is_listed and group.name in beyond:
                if has_new_limit:
                    continue
                fault = DISPLACED
            elif not group.is_listed:
                fault = reasons.get(group.name, "it is no longer listed")
            elif (group.new_captions or 0) < group.old_captions:
                fault = f"{group.new_captions} of its {group.old_captions} captions are left"
            elif group.old_import and group.new_import not in (None, group.old_import):
                sizes = [_size(blobs, blob) for blob in (group.old_import, group.new_import)]
                fault = "it has lost twins" if sizes[1] < sizes[0] else None
            yield Expected(
                group.anchor_id, group.name, group.was_released, fault, bool(group.is_listed)
            )

    def apply(self, scanner: Scanner) -> None:
        for position, entry, probe in self._failed.record():
            scanner.settle(entry, probe)
            self._staging.listed.skip(position, entry.name, probe.reason, probe.detail)
        self._staging.listed.apply()


def _size(blobs: BlobStore, group: str | None) -> int:
    """How many images an imported group has."""
    if not (group and blobs.path(group).exists()):
        return 0
    return len(FinishedGroup.model_validate_json(blobs.get(group)).members)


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


class Ingest:
    def __init__(
        self, ledger: Ledger, runner: Runner, context: TwinContext, corpus: Corpus
    ) -> None:
        def source(part: Corpus) -> Source:
            scanner = Scanner(ledger, runner, context, part, is_pool=False)
            importer = Importer(ledger, runner, context, part, keep_all=part is not corpus)
            return Source(scanner, importer if part.has_groups else None, part)

        self._corpus, self._sample = corpus, Sample.of(ledger)
        corpus = self._sample.ordered(corpus)
        self._ledger = ledger
        self._db = ledger.db
        self._context = context
        self._pictures = steps_for(context).pictures
        self._earlier = source(corpus.extends) if corpus.extends else None
        self._new = source(corpus)

    def run(self, limit: int | None, progress: Progress, losses: LossGuard) -> None:
        """The limit applies to the corpus. The dataset that it extends is always taken whole."""
        require_captions(self._new.corpus)
        last = self._db.get_meta("listing")
        if last and self._is_unchanged(last, limit):
            return
        reading = CorpusReading(self._ledger, self._context, self._fingerprint(limit))
        if self._earlier:
            progress.start("Importing the earlier dataset", None)
            reading.take(self._earlier, None, progress)
        size = None if self._new.corpus.has_groups else self._new.corpus.size
        progress.start("Reading the corpus", min(filter(None, (limit, size)), default=None))
        taken = reading.take(self._new, limit, progress)
        with self._db.transaction():
            cut_short = [] if taken is None else [self._corpus]
            expected = reading.expected(cut_short, has_new_limit=losses.has_new_limit())
            listed = reading.listed
            losses.check(
                "The corpus", "photos", expected, lambda id: bool(listed.get(id)), listed.skipped()
            )
            losses.note_limit()
            reading.apply(self._new.scanner)
            self._sample.remember()
            seen = {"units": taken, "fingerprint": reading.fingerprint.hexdigest()}
            self._db.set_meta("listing", seen if reading.is_final else None)

    def _fingerprint(self, limit: int | None) -> "hashlib._Hash":
        settings = self._context.settings
        read = (settings.screen.duplicate_radius, settings.images, settings.source.keep_columns)
        given = digest(version("ccd"), limit, *read)
        return hashlib.sha256(given.encode())

    def _is_unchanged(self, last: dict[str, Any], limit: int | None) -> bool:
        fingerprint, taken = self._fingerprint(limit), last["units"]
        for source, count in ((self._earlier, None), (self._new, taken)):
            if source:
                for unit in islice(source.units(), count):
                    fingerprint.update(source.facts(unit))
        return fingerprint.hexdigest() == last["fingerprint"] and self._has_its_images()

    def _has_its_images(self) -> bool:
        """A full reading restores an image that the workspace has lost."""
        imports = bool(self._earlier or self._new.corpus.has_groups)
        blobs = self._ledger.claims.blobs(imports=imports)
        return all(self._pictures.blobs.path(blob).exists() for blob in blobs)


def index_pool(
    ledger: Ledger, runner: Runner, context: Context, pool: Corpus, losses: LossGuard
) -> str:
    """Store the list of the pool's usable images, and return its blob."""
    progress, blobs = losses.progress, steps_for(context).pictures.blobs
    progress.start("Indexing the pool", pool.size)
    images: dict[str, PoolImage] = {}
    unusable = []
    for entry, probe in Scanner(ledger, runner, context, pool, is_pool=True).scan(pool.entries()):
        progress.advance()
        if probe.sha256 is None:
            unusable.append(f"{entry.name}: {probe.detail}")
        elif probe.sha256 not in images:
            found = locate_for(context, pool, entry)
            images[probe.sha256] = PoolImage(
                sha256=probe.sha256,
                name=entry.name,
                # A link's secrets stay out of the index.
                location=Location(path=found.path) if found.url else found,
                captions=tuple(entry.captions),
                credit=entry.credit,
            )
    if not images:
        raise nothing_usable(pool, unusable[0] if unusable else "the pool lists none")
    if (last := ledger.db.get_meta("pool_index")) and blobs.path(last).exists():
        expected = (
            Expected(i.sha256[:ID_DIGITS], i.name, False, None if i.sha256 in images else "gone")
            for i in PoolIndex.model_validate_json(blobs.get(last)).images
        )
        there = {sha256[:ID_DIGITS] for sha256 in images}
        losses.check("The pool", "images", expected, there.__contains__)
    if unusable:
        progress.say(f"{len(unusable)} of the pool's images cannot be used, such as {unusable[0]}.")
    index = PoolIndex(images=tuple(images[sha256] for sha256 in sorted(images)))
    return blobs.put(index.model_dump_json().encode())
