"""Finds copies among a workspace's pictures, bars those of retracted ones, and settles the rest.

Duplicates are settled by a fixed priority, whatever order results arrive in. Each item holds a
claim on its picture. A newcomer loses to a copy of higher rank and displaces one of lower rank;
when a claim goes, all who lost to it try again. Ranks are a strict order, so there is only one
state in which nothing more changes.
"""

from functools import cached_property, lru_cache
from itertools import product, starmap

from cachetools import LRUCache
from PIL import Image

from ccd.core.errors import ItemFailure
from ccd.core.hashing import ID_DIGITS, digest
from ccd.core.records import Picture
from ccd.images.compare import SAME_PHASH_WITHIN, HashIndex, phash_distance, thumbnail_of
from ccd.images.same_picture import Framing, inner_hashes, is_same_picture, views_of
from ccd.store.cache import borders_request
from ccd.store.claims import Claim
from ccd.store.ledger import Ledger
from ccd.store.pictures import Pictures
from ccd.store.slots import WHOLE_GROUP

RETRACTED = "retracted"

_REMEMBERED_GROUPS = 4096


class Copies:
    """Confirms copies by their pixels, and keeps the answers."""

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


class Retractions:
    def __init__(self, ledger: Ledger, pictures: Pictures) -> None:
        self._copies = Copies(ledger, pictures)
        self._retracted = ledger.takedowns.pictures()
        self._index = HashIndex()
        for item_id, picture in self._retracted.items():
            self._index.add(item_id, *self._copies.hashes(picture))

    def objection(self, item_id: str, picture: Picture) -> str | None:
        """Why the image may not be released; None if it may."""
        if not self._retracted:
            return None
        if item_id in self._retracted:
            return "it was retracted"
        # A takedown must not depend on screen.duplicate_radius, which users may lower.
        for other in sorted(self._index.near_any(self._copies.hashes(picture), SAME_PHASH_WITHIN)):
            is_own_twin = other[:ID_DIGITS] == item_id
            if not is_own_twin and self._is_copy(picture, self._retracted[other]):
                return f"it is the same picture as {other}, which was retracted"
        return None

    def _is_copy(self, picture: Picture, retracted: Picture) -> bool:
        try:
            return self._copies.are(retracted, picture)
        except ItemFailure:
            # Where the retracted picture itself is lost, a near hash is enough.
            if self._copies.pictures.blobs.path(retracted.blob).is_file():
                raise
            return phash_distance(picture.phash, retracted.phash) <= SAME_PHASH_WITHIN


class DuplicateResolver:
    def __init__(self, ledger: Ledger, pictures: Pictures, radius: int) -> None:
        self._ledger = ledger
        self._claims = ledger.claims
        self.held = ledger.claims.get
        self._copies = Copies(ledger, pictures)
        self._radius = radius
        # The pictures that nobody may claim.
        self.retractions = Retractions(ledger, pictures)
        # Groups that another group's claim has affected, for the scheduler to plan again.
        self.to_replan: set[str] = set()
        # A group is planned after each of its steps. What it has won stands until it is disturbed.
        self._unopposed = LRUCache[str, list[Claim]](_REMEMBERED_GROUPS)

    @cached_property
    def _index(self) -> HashIndex:
        index = HashIndex()
        for key, picture in self._claims.pictures():
            index.add(key, *self._copies.hashes(picture))
        return index

    def resolve(self, claim: Claim) -> str | None:
        """Take the claim, or return the id of the copy that outranks it."""
        if claim in self._unopposed.get(claim.anchor_id, ()):
            return None
        if (winner := self._resolve(claim)) is None:
            self._unopposed.setdefault(claim.anchor_id, []).append(claim)
        return winner

    def _resolve(self, claim: Claim) -> str | None:
        held = self.held(claim.anchor_id, claim.strategy)
        is_held = held is not None and held.item_id == claim.item_id
        if held and is_held and held.settled:
            claim = held
        copies = sorted(self._copies_of(claim), key=self._rank)
        if copies and self._rank(copies[0]) < self._rank(claim):
            winner = copies[0].item_id
            self._claims.note_loss(claim.anchor_id, winner)
            if is_held:
                self.release(claim.anchor_id, claim.strategy)
            return winner
        for copy in copies:
            self._replan(copy.anchor_id, by=claim.anchor_id)
        if claim != held:
            if not is_held:
                self.release(claim.anchor_id, claim.strategy)
            self._claims.put(claim)
            self._index.add(claim.key, *self._copies.hashes(claim.picture))
        return None

    def release(self, anchor_id: str, strategy: int) -> None:
        if held := self.held(anchor_id, strategy):
            self._unopposed.pop(anchor_id, None)
            self._index.remove(held.key)
            for loser in self._claims.remove(held):
                self._replan(loser, by=anchor_id)

    def release_twins(self, anchor_id: str, keep: set[int]) -> None:
        for strategy in self._claims.strategies(anchor_id) - keep - {WHOLE_GROUP}:
            self.release(anchor_id, strategy)

    def _replan(self, anchor_id: str, by: str) -> None:
        self._unopposed.pop(anchor_id, None)
        # A group's own later strategies are about to be walked anyway.
        if anchor_id != by:
            self._ledger.groups.reopen(anchor_id)
            self.to_replan.add(anchor_id)

    def _copies_of(self, claim: Claim) -> list[Claim]:
        copies = []
        for key in self._index.near_any(self._copies.hashes(claim.picture), self._radius):
            anchor_id, _, number = key.partition("/")
            strategy = int(number)
            # The screen has already compared a twin with its own anchor.
            if anchor_id == claim.anchor_id and (
                strategy == claim.strategy or WHOLE_GROUP in (strategy, claim.strategy)
            ):
                continue
            other = self.held(anchor_id, strategy)
            if other and self._copies.are(other.picture, claim.picture):
                copies.append(other)
        return copies

    def _rank(self, claim: Claim) -> tuple[bool, bool, int, int]:
        position = self._ledger.groups.position(claim.anchor_id)
        return not claim.settled, claim.strategy != WHOLE_GROUP, position, claim.strategy
