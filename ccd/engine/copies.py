"""Finds and confirms copies among a workspace's pictures, and keeps the answers."""

from functools import lru_cache
from itertools import product, starmap

from PIL import Image

from ccd.core.errors import ItemFailure
from ccd.core.hashing import digest
from ccd.core.records import Picture
from ccd.images.compare import SAME_PHASH_WITHIN, phash_distance, thumbnail_of
from ccd.images.same_picture import Framing, inner_hashes, is_same_picture, views_of
from ccd.store.cache import borders_request
from ccd.store.ledger import Ledger
from ccd.store.pictures import Pictures


class Copies:
    def __init__(self, ledger: Ledger, pictures: Pictures) -> None:
        self._cache, self.pictures = ledger.cache, pictures
        self._views = lru_cache(maxsize=256)(self._views_of)

    def hashes(self, picture: Picture) -> tuple[str, ...]:
        """Its own pHash, and that of each picture that may lie within its borders."""
        if known := self._cache.get(request := borders_request(picture.blob)):
            return (picture.phash, *(known.result or "").split())
        try:
            inner = inner_hashes(self.pictures.open(picture))
        except ItemFailure:
            return (picture.phash,)
        self._cache.put_results({request: " ".join(inner)})
        return (picture.phash, *inner)

    def may_be(self, first: Picture, second: Picture) -> bool:
        """By their hashes alone, however narrow screen.duplicate_radius is."""
        pairs = product(self.hashes(first), self.hashes(second))
        return min(starmap(phash_distance, pairs)) <= SAME_PHASH_WITHIN

    def are(self, first: Picture, second: Picture) -> bool:
        if first.blob == second.blob:
            return True
        request = digest("copies", *sorted((first.blob, second.blob)))
        if answer := self._cache.get(request):
            return answer.result == "true"
        same = self.are_now(first, second)
        self._cache.put_results({request: "true" if same else "false"})
        return same

    def are_now(self, first: Picture, second: Picture) -> bool:
        # Alignment is not quite symmetric, so the order must not depend on who asks.
        pair = sorted((first, second), key=lambda picture: picture.blob)
        return first.blob == second.blob or is_same_picture(*map(self._views, pair))

    def _views_of(self, picture: Picture) -> list[Framing]:
        def load() -> Image.Image:
            return self.pictures.open(picture)

        if len(self.hashes(picture)) > 1:
            return views_of(load)
        return [Framing(load, thumbnail_of(self.pictures.for_comparing(picture)), picture.phash)]
