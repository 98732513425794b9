"""Which pictures are spoken for: claimed by an item, released, or retracted."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ccd.core.records import Picture
from ccd.store.database import LedgerPart


@dataclass(frozen=True)
class Claim:
    anchor_id: str
    # WHOLE_GROUP for the anchor's own claim.
    strategy: int
    item_id: str
    picture: Picture
    # Released, or shown to people.
    settled: bool

    @property
    def key(self) -> str:
        return f"{self.anchor_id}/{self.strategy}"


class Claims(LedgerPart):
    def get(self, anchor_id: str, strategy: int) -> Claim | None:
        query = "SELECT item_id, picture, settled FROM claims WHERE anchor_id = ? AND strategy = ?"
        if (row := self._db.run(query, anchor_id, strategy).fetchone()) is None:
            return None
        return Claim(anchor_id, strategy, row[0], Picture.model_validate_json(row[1]), bool(row[2]))

    def pictures(self) -> Iterator[tuple[str, Picture]]:
        """Each claim's key and picture."""
        rows = self._db.run("SELECT anchor_id || '/' || strategy, picture FROM claims")
        return ((key, Picture.model_validate_json(picture)) for key, picture in rows)

    def strategies(self, anchor_id: str) -> set[int]:
        return set(self._db.column("SELECT strategy FROM claims WHERE anchor_id = ?", anchor_id))

    def is_settled(self, anchor_id: str) -> bool:
        """Whether any of the group has been released or shown to people."""
        query = (
            "SELECT EXISTS (SELECT 1 FROM claims WHERE anchor_id = ?1 AND settled) "
            "OR EXISTS (SELECT 1 FROM slots WHERE anchor_id = ?1 AND pinned)"
        )
        return bool(self._db.value(query, anchor_id))

    def put(self, claim: Claim) -> None:
        picture = (claim.picture.model_dump_json(), claim.picture.phash)
        row = (claim.anchor_id, claim.strategy, claim.item_id, *picture, claim.settled)
        self._db.run("INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?, ?, ?)", *row)

    def settle(self, items: Iterable[tuple[str, str]]) -> None:
        """Each by its anchor's id and its own."""
        query = "UPDATE claims SET settled = 1 WHERE anchor_id = ? AND item_id = ?"
        self._db.run_many(query, items)

    def note_loss(self, anchor_id: str, winner_id: str) -> None:
        self._db.run("INSERT OR IGNORE INTO lost_to VALUES (?, ?)", winner_id, anchor_id)

    def remove(self, claim: Claim) -> list[str]:
        """Returns the groups that had lost to it."""
        db, place = self._db, (claim.anchor_id, claim.strategy)
        db.run("DELETE FROM claims WHERE anchor_id = ? AND strategy = ?", *place)
        losers = db.column("SELECT anchor_id FROM lost_to WHERE winner_id = ?", claim.item_id)
        db.run("DELETE FROM lost_to WHERE winner_id = ?", claim.item_id)
        return losers


class Takedowns(LedgerPart):
    def pictures(self) -> dict[str, Picture]:
        rows = self._db.run("SELECT item_id, picture FROM retractions")
        return {item_id: Picture.model_validate_json(picture) for item_id, picture in rows}

    def why(self, item_id: str) -> tuple[str, str] | None:
        """When it was retracted, and the reason given."""
        query = "SELECT recorded_at, reason FROM retractions WHERE item_id = ?"
        return next(self._db.run(query, item_id), None)

    def add(self, pictures: Mapping[str, Picture], reason: str) -> int:
        """Returns how many of them are new."""
        insert = "INSERT OR IGNORE INTO retractions (item_id, picture, reason) VALUES (?, ?, ?)"
        rows = ((own, picture.model_dump_json(), reason) for own, picture in pictures.items())
        return sum(self._db.run(insert, *row).rowcount for row in rows)

    def note_released(self, images: Iterable[tuple[str, Picture]]) -> None:
        rows = ((own, picture.phash) for own, picture in images)
        self._db.run_many("INSERT OR IGNORE INTO released VALUES (?, ?)", rows)

    def was_released(self, item_id: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM released WHERE item_id = ?", item_id))

    def known_ids(self) -> set[str]:
        """Of all that is released, claimed or in a group, now or in the past."""
        query = (
            "SELECT item_id FROM released UNION SELECT item_id FROM claims "
            "UNION SELECT anchor_id FROM groups UNION SELECT "
            "json_extract(value, '$.description.id') FROM groups, json_each(finished, '$.members')"
        )
        return set(self._db.column(query))
