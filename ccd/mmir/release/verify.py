"""Checks that an mmir release is whole, and looks for leaks in it once more."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path

from PIL import Image

from ccd.core.errors import Rejection
from ccd.core.files import read_inside
from ccd.core.licences import allowed_by
from ccd.core.progress import Progress
from ccd.core.records import Picture
from ccd.images.codec import decode
from ccd.images.compare import phash
from ccd.images.same_picture import inner_hashes, is_same_picture, views_of
from ccd.mmir.leaks import MEANINGS, LeakIndex
from ccd.mmir.release.format import (
    TABLES,
    EntityRow,
    ImageRow,
    MmirManifest,
    QueryRow,
    read_entities,
    read_leaks,
    read_manifest,
    read_queries,
)
from ccd.mmir.text import has_words, mask_name, masked
from ccd.release.verify import faults_of


def verify_release(release: Path, progress: Progress) -> list[str]:
    return faults_of(
        release, read_manifest, lambda r, m, p: _ReleaseCheck(r, m).faults(p), progress
    )


class _ReleaseCheck:
    def __init__(self, release: Path, manifest: MmirManifest) -> None:
        self._release = release
        self._manifest = manifest
        # Here a picture's `blob` is its path in the release.
        self._pictures: dict[str, Picture | None] = {}
        self._inner: dict[str, list[str]] = {}
        self._views = lru_cache(maxsize=1024)(lambda path: views_of(partial(self._decode, path)))
        self._are_copies = lru_cache(maxsize=2**16)(self._compare)

    def faults(self, progress: Progress) -> Iterator[str]:
        yield from (f"{t} is not listed" for t in TABLES if t not in self._manifest.checksums)
        queries, entities = list(read_queries(self._release)), list(read_entities(self._release))
        counts = self._manifest.counts
        if (len(queries), len(entities)) != (counts.queries, counts.entity_images):
            yield "the manifest miscounts the queries or the entity images"
        leaks = list(read_leaks(self._release))
        progress.start("Checking records", len(queries) + len(entities) + len(leaks))
        for table in (queries, entities, leaks):
            yield from self._row_faults(table, progress)
        yield from self._entity_faults(entities)
        images = {(row.entity_id, row.path): row for row in entities}
        for query in (*queries, *leaks):
            yield from _mask_faults(query, images)
        yield from self._leaks(queries, images, progress)

    def _decode(self, name: str) -> Image.Image:
        return decode(read_inside(self._release, name))

    def _row_faults(self, rows: Iterable[ImageRow], progress: Progress) -> Iterator[str]:
        previous = ""
        for row in rows:
            path = row.path
            if row.id <= previous:
                yield f"{row.id} is repeated or out of order"
            previous = row.id
            if self._manifest.checksums.get(path) != row.sha256:
                yield f"{row.id} and the manifest disagree about {path}"
            if path not in self._pictures:
                try:
                    image = self._decode(path)
                    size = {"width": image.width, "height": image.height}
                    self._pictures[path] = Picture(blob=path, phash=phash(image), **size)
                    self._inner[path] = inner_hashes(image)
                except Rejection as error:
                    self._pictures[path] = None
                    yield f"{path} cannot be read: {error.detail}"
            progress.advance()

    def _entity_faults(self, entities: list[EntityRow]) -> Iterator[str]:
        policy = self._manifest.settings.get("licences", {}).get("policy", "non-commercial")
        ranks = defaultdict(list)
        for row in entities:
            ranks[row.entity_id].append(row.rank)
            if not allowed_by(policy, row.licence):
                yield f"{row.id} has the licence {row.licence}, which the policy does not allow"
        for entity, found in ranks.items():
            if sorted(found) != list(range(1, len(found) + 1)):
                yield f"the images of {entity} are not ranked 1 to {len(found)}"

    def hashes(self, picture: Picture) -> tuple[str, ...]:
        return (picture.phash, *self._inner.get(picture.blob, ()))

    def are(self, first: Picture, second: Picture) -> bool:
        return self._are_copies(first.blob, second.blob)

    def _compare(self, first: str, second: str) -> bool:
        return is_same_picture(self._views(first), self._views(second))

    def _leaks(
        self, queries: list[QueryRow], images: dict[tuple[str, str], EntityRow], progress: Progress
    ) -> Iterator[str]:
        """From the files and the URLs, whatever the build has recorded in `same_as`."""
        radius = self._manifest.settings.get("screen", {}).get("duplicate_radius", 0)
        leak_index = LeakIndex(self, radius)
        readable = [query for query in queries if self._pictures[query.file_name]]
        for query in {query.photo_id: query for query in readable}.values():
            picture = self._pictures[query.file_name]
            assert picture
            leak_index.add(query.photo_id, picture, query.split)
            leak_index.add_urls(query.photo_id, query.urls)
        matches = lru_cache(maxsize=None)(leak_index.matches)
        progress.start("Looking for leaks", len(readable))
        for query in readable:
            for mask in query.entities:
                row = images.get((mask.entity_id, mask.image))
                if row and (shown := self._pictures[row.path]):
                    leak = leak_index.leak(query.photo_id, shown, matches(shown, row.urls))
                    if leak:
                        yield f"{query.id} leaks through {mask.image}: {MEANINGS[leak]}"
            progress.advance()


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
