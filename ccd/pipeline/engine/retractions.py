"""Recognises retracted images, by their ids and by their pixels."""

from ccd.pipeline.engine.copies import are_copies
from ccd.pipeline.hashing import ID_DIGITS
from ccd.pipeline.images.compare import SAME_PHASH_WITHIN
from ccd.pipeline.images.hash_index import HashIndex
from ccd.pipeline.records import Picture
from ccd.pipeline.store.ledger import Ledger
from ccd.pipeline.store.pictures import Pictures

RETRACTED = "retracted"


class Retractions:
    def __init__(self, ledger: Ledger, pictures: Pictures) -> None:
        self._cache = ledger.cache
        self._pictures = pictures
        self._retracted = {
            item_id: Picture.model_validate_json(picture)
            for item_id, picture in ledger.db.run("SELECT item_id, picture FROM retractions")
        }
        self._index = HashIndex()
        for item_id, picture in self._retracted.items():
            self._index.add(item_id, picture.phash)

    def objection(self, item_id: str, picture: Picture) -> str | None:
        """Why the image may not be released; None if it may."""
        if not self._retracted:
            return None
        if item_id in self._retracted:
            return "it was retracted"
        # A takedown must not depend on screen.duplicate_radius, which users may lower.
        for other in sorted(self._index.near(picture.phash, SAME_PHASH_WITHIN)):
            is_own_twin = other[:ID_DIGITS] == item_id
            if not is_own_twin and are_copies(
                self._retracted[other], picture, self._pictures, self._cache
            ):
                return f"it is the same picture as {other}, which was retracted"
        return None
