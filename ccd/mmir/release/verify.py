"""Checks that an mmir release is whole, and looks for leaks in it once more."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ccd.core.errors import Rejection
from ccd.core.files import read_inside
from ccd.core.licences import allowed_by
from ccd.core.progress import Progress
from ccd.core.records import Picture
from ccd.engine.duplicates import Copies
from ccd.images.compare import phash
from ccd.mmir.leaks import LeakIndex
from ccd.mmir.records import LEAKS
from ccd.mmir.release.format import TABLES, EntityRow, LeakRow, MmirManifest, QueryRow
from ccd.mmir.text import has_words, mask_name, masked
from ccd.release.verify import faults_of, listing_faults
from ccd.store.ledger import Ledger
from ccd.store.pictures import BlobStore, Pictures


def verify_release(release: Path, progress: Progress) -> list[str]:
    return faults_of(release, MmirManifest, _record_faults, progress)


class _ReleaseFiles(BlobStore):
    """Here a picture's `blob` is its path in the release."""

    def get(self, blob: str) -> bytes:
        return read_inside(self.root, blob)


def _record_faults(release: Path, manifest: MmirManifest, progress: Progress) -> Iterator[str]:
    yield from (f"{table} is not listed" for table in TABLES if table not in manifest.checksums)
    queries, entities = list(QueryRow.read(release)), list(EntityRow.read(release))
    if (len(queries), len(entities)) != (manifest.counts.queries, manifest.counts.entity_images):
        yield "the manifest miscounts the queries or the entity images"
    leaks = list(LeakRow.read(release))
    for table in (queries, entities, leaks):
        yield from listing_faults(((row.id, row.path, row.sha256) for row in table), manifest)
    yield from _entity_faults(entities, manifest)
    images = {(row.entity_id, row.path): row for row in entities}
    for query in (*queries, *leaks):
        yield from _mask_faults(query, images)

    files, pictures = Pictures(_ReleaseFiles(release)), dict[str, Picture]()
    paths = dict.fromkeys(row.path for row in (*queries, *entities, *leaks))
    progress.start("Checking images", len(paths))
    # With a blank ledger, every comparison is made anew.
    with TemporaryDirectory() as scratch, Ledger(Path(scratch) / "ledger.sqlite") as ledger:
        copies = Copies(ledger, files)
        for path in progress.counted(paths):
            try:
                width, height = (image := files.decoded(path)).size
                pictures[path] = Picture(blob=path, width=width, height=height, phash=phash(image))
                # While it is still decoded.
                copies.hashes(pictures[path])
            except Rejection as error:
                yield f"{path} cannot be read: {error.detail}"
        index = LeakIndex(copies, manifest.settings.get("screen", {}).get("duplicate_radius", 0))
        yield from _leaks(index, queries, images, pictures, progress)


def _entity_faults(entities: list[EntityRow], manifest: MmirManifest) -> Iterator[str]:
    policy = manifest.settings.get("licences", {}).get("policy", "non-commercial")
    ranks = defaultdict(list)
    for row in entities:
        ranks[row.entity_id].append(row.rank)
        if not allowed_by(policy, row.licence):
            yield f"{row.id} has the licence {row.licence}, which the policy does not allow"
    for entity, found in ranks.items():
        if sorted(found) != list(range(1, len(found) + 1)):
            yield f"the images of {entity} are not ranked 1 to {len(found)}"


def _leaks(
    index: LeakIndex,
    queries: list[QueryRow],
    images: dict[tuple[str, str], EntityRow],
    pictures: dict[str, Picture],
    progress: Progress,
) -> Iterator[str]:
    """From the files and the URLs, whatever the build has recorded in `same_as`."""
    readable = [query for query in queries if query.file_name in pictures]
    for query in {query.photo_id: query for query in readable}.values():
        index.add(query.photo_id, pictures[query.file_name], query.split)
        index.add_urls(query.photo_id, query.urls)
    matches = cache(index.matches)
    progress.start("Looking for leaks", len(readable))
    for query in progress.counted(readable):
        for mask in query.entities:
            row = images.get((mask.entity_id, mask.image))
            if not (row and (shown := pictures.get(row.path))):
                continue
            if leak := index.leak(query.photo_id, shown, matches(shown, row.urls)):
                yield f"{query.id} leaks through {mask.image}: {LEAKS[leak]}"


def _mask_faults(query: QueryRow, images: dict[tuple[str, str], EntityRow]) -> Iterator[str]:
    names = [mask_name(number) for number in range(1, len(query.entities) + 1)]
    remade = masked(query.caption, (mask.spans for mask in query.entities))
    if remade != query.query or [mask.mask for mask in query.entities] != names:
        yield f"{query.id} is not its caption with its entities masked"
    if not (query.entities and has_words(query.query)):
        yield f"{query.id} lacks its text or its entity images"
    for mask in query.entities:
        if (mask.entity_id, mask.image) not in images:
            yield f"{query.id} uses {mask.image}, which is no image of {mask.entity_id}"
