"""Brings the ledger's anchors in line with the corpus, and with the dataset that it extends."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, count, islice
from typing import Any

from ccd.backends.rules.language.english import is_english
from ccd.backends.search.pool import PoolImage, PoolIndex
from ccd.core.hashing import ID_DIGITS
from ccd.core.progress import Progress
from ccd.core.records import UNKNOWN_LICENCE, Anchor
from ccd.core.release_records import FinishedGroup
from ccd.corpus.columns import plain_name
from ccd.corpus.entries import Corpus, Entry, Location
from ccd.corpus.probe import DETAIL, PLACEHOLDER, Placeholders, Probe, nothing_usable
from ccd.engine.duplicates import Copies
from ccd.engine.intake import Intake
from ccd.engine.jobs import Runner
from ccd.engine.losses import REPLACED, UNLISTED, Expected, LossGuard
from ccd.engine.scanning import Reader, Scanner, locate_for
from ccd.engine.steps import Context, steps_for
from ccd.images.borders import may_be_placeholder
from ccd.images.compare import HashIndex
from ccd.pipeline.backends import TwinContext
from ccd.pipeline.corrected_captions import with_struck_names
from ccd.pipeline.ingest.adoption import as_adopted
from ccd.pipeline.ingest.datasets import Import, Importer
from ccd.pipeline.planned import PROPOSAL
from ccd.pipeline.settings import TwinSettings
from ccd.store.groups import StagedAnchors, Unusable
from ccd.store.ledger import Ledger
from ccd.store.pictures import BlobStore, Pictures

AnyReader = Reader[Any, Any, Any]
_LANGUAGE_SAMPLE = 200
# Titles that are mostly names pass for foreign now and then.
_WARNED_FROM = 0.3


class AnchorStaging:
    """Keeps one anchor of each picture."""

    def __init__(self, ledger: Ledger, pictures: Pictures, radius: int) -> None:
        self._ledger = ledger
        self.listed = StagedAnchors(ledger.db)
        self._copies = Copies(ledger, pictures)
        self._placeholders = Placeholders()
        self._radius = radius
        self._index = HashIndex()
        self.anchors = 0
        # By their places in the corpus.
        self.skipped: dict[int, Unusable] = {}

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
        image = partial(self._copies.pictures.open, anchor.picture)
        names = self._placeholders.note(anchor.id, entry, lambda: may_be_placeholder(image()))
        if not names:
            return False
        if earlier := self.listed.get(anchor.id):
            self._remove(anchor.id)
            self.skipped[earlier[0]] = earlier[1].source_image, PLACEHOLDER, DETAIL
        for place, (name, _, _) in self.skipped.items() if names[1:-1] else ():
            if name in names[1:-1]:
                self.skipped[place] = name, PLACEHOLDER, DETAIL
        self.skipped[position] = anchor.source_image, PLACEHOLDER, DETAIL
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
        self.skipped[position] = copy.source_image, "duplicate", detail


class Ingest:
    def __init__(
        self, ledger: Ledger, runner: Runner, context: TwinContext, corpus: Corpus
    ) -> None:
        def reader_of(part: Corpus) -> AnyReader:
            if part.has_groups:
                return Importer(ledger, runner, context, part, keep_all=part is corpus.extends)
            return Scanner(ledger, runner, context, part)

        self._ledger, self._corpus = ledger, corpus
        screen, self._columns = context.settings.screen, context.settings.source.keep_columns
        limits = (screen.duplicate_radius, screen.min_side, context.settings.images)
        self._intake = Intake(ledger, limits, self._columns)
        self._earlier = [reader_of(corpus.extends)] if corpus.extends else []
        self._new = reader_of(self._intake.sample.ordered(corpus))
        self._staging = AnchorStaging(ledger, self._new.pictures, screen.duplicate_radius)
        self._listed, self._positions = self._staging.listed, count()

    def run(self, progress: Progress, losses: LossGuard) -> None:
        """The limit applies to the corpus. The dataset that it extends is always taken whole."""
        intake, listed, skipped, new = self._intake, self._listed, self._staging.skipped, self._new
        limit = self._ledger.db.get_meta("limit")
        new.corpus.require_captions()
        facts = (map(reader.facts, reader.units()) for reader in (*self._earlier, new))
        if intake.is_needless(chain.from_iterable(facts)):
            return
        for reader in self._earlier:
            progress.start("Importing the earlier dataset", None)
            self._take(reader, None, progress)
        size = None if new.corpus.has_groups else new.corpus.size
        progress.start("Reading the corpus", min(filter(None, (limit, size)), default=None))
        self._take(new, limit, progress)
        with self._ledger.db.transaction():
            cut_short = [] if intake.is_whole else [self._corpus]
            losses.check_corpus(self._expected(), listed.get, skipped.values(), cut_short)
            intake.count_failures()
            self._ledger.skipped.replace(skipped[place] for place in sorted(skipped))
            listed.apply()
            intake.sample.remember()
            intake.remember()

    def _take(self, reader: AnyReader, limit: int | None, progress: Progress) -> None:
        units = reader.units()

        def noted(unit: object) -> object:
            self._intake.note_facts(reader.facts(unit))
            return unit

        def read(most: int | None) -> Iterator[tuple[Entry, Probe]]:
            return reader.scan(map(noted, islice(units, most)))

        has_any, example = False, ""
        for entry, probe in self._intake.up_to(limit, read, lambda: self._staging.anchors):
            if self._list(reader, entry, probe):
                has_any = True
            elif not (example or probe.awaits_download):
                example = f"{entry.name}: {probe.detail}"
            progress.advance()
        if not (has_any or (self._intake.failed and self._staging.anchors)):
            raise self._intake.why_empty(reader.corpus, example)

    def _list(self, reader: AnyReader, entry: Entry, probe: Probe) -> bool:
        """Whether it is usable."""

        def give_up(final: Probe) -> None:
            reader.settle(entry, final)
            staging.skipped[position] = entry.name, final.reason, final.detail

        staging, position = self._staging, next(self._positions)
        self._intake.note_probe(entry, probe, give_up)
        if anchor := _anchor_of(entry, probe):
            if entry.rows:
                cells = {name: entry.cells(plain_name(name)) for name in self._columns}
                anchor = anchor.model_copy(update={"cells": cells})
            anchor = with_struck_names(anchor, self._ledger.groups.anchor(anchor.id))
            if not staging.turns_down(position, anchor := as_adopted(anchor, self._ledger), entry):
                staging.add(position, anchor)
        elif not probe.awaits_download:
            staging.skipped[position] = entry.name, probe.reason, probe.detail
        for twin in probe.left_out if isinstance(probe, Import) else ():
            staging.skipped[next(self._positions)] = twin.name, twin.reason, twin.detail
        return anchor is not None

    def _expected(self) -> Iterator[Expected]:
        """The groups that have been worked on, each with what this reading lacks of it."""
        reasons = dict.fromkeys(self._listed.new_names(), REPLACED)
        reasons |= {name: detail for name, _, detail in self._staging.skipped.values()}
        reasons |= {entry.name: probe.detail for entry, probe, _ in self._intake.failed}
        for old, new in self._listed.worked_on():
            name, was_released = old.source_image, self._ledger.takedowns.was_released(old.id)
            fault = self._part_lost(old, new) if new else reasons.get(name, UNLISTED)
            yield Expected(old.id, name, was_released, fault, is_partial=bool(new))

    def _part_lost(self, old: Anchor, new: Anchor) -> str | None:
        if len(new.captions) < len(old.captions):
            return f"{len(new.captions)} of its {len(old.captions)} captions are left"
        blobs = self._new.pictures.blobs
        if not (old.imported and new.imported) or old.imported == new.imported:
            return None
        has_shrunk = _size(blobs, new.imported) < _size(blobs, old.imported)
        return "it has lost twins" if has_shrunk else None


def _size(blobs: BlobStore, group: str) -> int:
    """How many images an imported group has."""
    if not blobs.path(group).exists():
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


def language_warnings(corpus: Corpus, settings: TwinSettings | None = None) -> list[str]:
    """Of a corpus whose language the rules of the `cpu` profile cannot edit."""
    chosen = (settings.backends.proposer, settings.backends.captioner) if settings else ("rules",)
    if {"grounded", "rules"}.isdisjoint(chosen):
        return []
    captioned = [entry for entry in islice(corpus.entries(), _LANGUAGE_SAMPLE) if entry.captions]
    foreign = [entry for entry in captioned if not is_english(entry.captions)]
    if not foreign or len(foreign) < _WARNED_FROM * len(captioned):
        return []
    return [
        f"The captions of {len(foreign)} of the first {len(captioned)} photos do not seem to be "
        f"English, such as those of {foreign[0].name}. The cpu profile edits only English "
        "captions, so it makes no twins for these. Use `--profile hosted` or `--profile gpu`, "
        "whose model reads other languages."
    ]
