"""Compares the groups that have been worked on with a new listing of the corpus."""

from collections.abc import Iterator
from typing import NamedTuple

from ccd.store.database import LedgerPart


class Listed(NamedTuple):
    """A group, and what the listing has of it. Each pair is the old value and the new."""

    anchor_id: str
    name: str
    was_released: bool
    is_listed: bool
    old_captions: int
    new_captions: int | None
    old_import: str | None
    new_import: str | None


class Departures(LedgerPart):
    """It reads the temporary tables of `StagedAnchors`, before they are applied."""

    def worked_on(self) -> Iterator[Listed]:
        """The groups that have a result and are not retracted."""
        rows = self._db.run(
            "SELECT anchor_id, old.name, anchor_id IN (SELECT item_id FROM released), "
            "listed.anchor NOT NULL, json_array_length(old.anchor, '$.captions'), "
            "json_array_length(listed.anchor, '$.captions'), "
            "json_extract(old.anchor, '$.imported'), json_extract(listed.anchor, '$.imported') "
            "FROM (SELECT anchor_id, name, anchor, state, finished NOT NULL AS is_finished "
            "FROM groups WHERE present = 1 ORDER BY position) AS old "
            "LEFT JOIN listed USING (anchor_id) "
            "WHERE state != 'rejected' AND anchor_id NOT IN (SELECT item_id FROM retractions) "
            "AND (is_finished OR EXISTS "
            "(SELECT 1 FROM slots WHERE slots.anchor_id = old.anchor_id AND result NOT NULL))"
        )
        return (Listed(*row) for row in rows)

    def reasons(self) -> dict[str, str]:
        """By name, for the images that are listed and are not the anchors that they were."""
        changed = self._db.column(
            "SELECT name FROM listed WHERE anchor_id NOT IN (SELECT anchor_id FROM groups)"
        )
        unusable = dict(self._db.run("SELECT name, detail FROM unusable"))
        return dict.fromkeys(changed, "its pixels have changed") | unusable
