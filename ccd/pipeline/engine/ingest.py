"""Brings the ledger's anchors in line with the corpus."""

import hashlib
from importlib.metadata import version
from itertools import islice
from typing import Any

from ccd.pipeline.backends.pool import PoolImage, PoolIndex
from ccd.pipeline.corpus.entries import Corpus, Location
from ccd.pipeline.engine.imports import Importer
from ccd.pipeline.engine.inspect import nothing_usable, require_captions
from ccd.pipeline.engine.intake import Intake, Source
from ccd.pipeline.engine.scanning import Scanner, locate_for
from ccd.pipeline.engine.toolkit import Context, toolkit_for
from ccd.pipeline.engine.work import Runner
from ccd.pipeline.hashing import digest
from ccd.pipeline.progress import Progress
from ccd.pipeline.store.ledger import Ledger
from ccd.pipeline.store.slots import WHOLE_GROUP


class Ingest:
    def __init__(self, ledger: Ledger, runner: Runner, context: Context, corpus: Corpus) -> None:
        def source(part: Corpus) -> Source:
            scanner = Scanner(ledger, runner, context, part, is_pool=False)
            importer = Importer(ledger, runner, context, part, keep_all=part is not corpus)
            return Source(scanner, importer if part.has_groups else None, part)

        self._ledger = ledger
        self._db = ledger.db
        self._context = context
        self._pictures = toolkit_for(context).pictures
        self._earlier = source(corpus.extends) if corpus.extends else None
        self._new = source(corpus)

    def run(self, limit: int | None, progress: Progress) -> None:
        """The limit applies to the corpus. The dataset that it extends is always taken whole."""
        require_captions(self._new.corpus)
        last = self._db.recall("listing")
        if last and self._is_unchanged(last, limit):
            return
        intake = Intake(self._ledger, self._context, self._fingerprint(limit))
        if self._earlier:
            progress.start("Importing the earlier dataset", None)
            intake.take(self._earlier, None, progress)
        size = None if self._new.corpus.has_groups else self._new.corpus.size
        progress.start("Reading the corpus", min(filter(None, (limit, size)), default=None))
        taken = intake.take(self._new, limit, progress)
        with self._db.transaction():
            intake.apply(self._new.scanner)
            seen = {"units": taken, "fingerprint": intake.fingerprint.hexdigest()}
            self._db.remember("listing", seen if intake.is_final else None)

    def _fingerprint(self, limit: int | None) -> "hashlib._Hash":
        settings = self._context.settings
        basis = digest(version("ccd"), limit, settings.screen.duplicate_radius, settings.images)
        return hashlib.sha256(basis.encode())

    def _is_unchanged(self, last: dict[str, Any], limit: int | None) -> bool:
        fingerprint, taken = self._fingerprint(limit), last["units"]
        for source, count in ((self._earlier, None), (self._new, taken)):
            if source:
                for unit in islice(source.units(), count):
                    fingerprint.update(source.facts(unit))
        return fingerprint.hexdigest() == last["fingerprint"] and self._has_its_images()

    def _has_its_images(self) -> bool:
        """A full reading restores an image that the workspace has lost."""
        query = "SELECT json_extract(picture, '$.blob') FROM claims"
        if self._earlier or self._new.corpus.has_groups:
            query += " UNION SELECT json_extract(anchor, '$.imported') FROM groups WHERE present"
        else:
            query += f" WHERE strategy = {WHOLE_GROUP}"
        blobs = (blob for (blob,) in self._db.run(query) if blob)
        return all(self._pictures.blobs.path(blob).exists() for blob in blobs)


def index_pool(
    ledger: Ledger, runner: Runner, context: Context, pool: Corpus, progress: Progress
) -> str:
    """Store the list of the pool's usable images, and return its blob."""
    progress.start("Indexing the pool", pool.size)
    images: dict[str, PoolImage] = {}
    unusable = []
    for entry, probe in Scanner(ledger, runner, context, pool, is_pool=True).scan(pool.entries()):
        progress.advance()
        if probe.sha256 is None:
            unusable.append(f"{entry.name}: {probe.detail}")
        elif probe.sha256 not in images:
            images[probe.sha256] = PoolImage(
                sha256=probe.sha256,
                name=entry.name,
                # A link's secrets stay out of the index.
                location=_without_link(locate_for(context, pool, entry)),
                captions=tuple(entry.captions),
                credit=entry.credit,
            )
    if not images:
        raise nothing_usable(pool, unusable[0] if unusable else "the pool lists none")
    if unusable:
        progress.say(f"{len(unusable)} of the pool's images cannot be used, such as {unusable[0]}.")
    index = PoolIndex(images=tuple(images[sha256] for sha256 in sorted(images)))
    return toolkit_for(context).pictures.blobs.put(index.model_dump_json().encode())


def _without_link(location: Location) -> Location:
    return Location(path=location.path) if location.url else location
