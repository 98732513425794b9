"""A new listing of the corpus, which can be compared with the last before it takes its place."""

from collections.abc import Iterator

from ccd.core.records import Anchor
from ccd.store.database import Database, LedgerPart
from ccd.store.groups import Groups
from ccd.store.slots import DOWNLOAD

_COLUMNS = "anchor_id TEXT PRIMARY KEY, position, name, anchor"


class StagedAnchors(LedgerPart):
    """Lists the corpus in a temporary table, then applies the difference in one transaction."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        database.run("DROP TABLE IF EXISTS temp.listed")
        database.run(f"CREATE TEMP TABLE listed ({_COLUMNS})")

    def get(self, anchor_id: str) -> tuple[int, Anchor] | None:
        query = "SELECT position, anchor FROM listed WHERE anchor_id = ?"
        row = self._db.run(query, anchor_id).fetchone()
        return (row[0], Anchor.model_validate_json(row[1])) if row else None

    def has(self, anchor_id: str) -> bool:
        return self.get(anchor_id) is not None

    def put(self, position: int, anchor: Anchor) -> None:
        self._db.run(
            "INSERT INTO listed VALUES (?1, ?2, ?3, ?4) "
            "ON CONFLICT DO UPDATE SET name = ?3, anchor = ?4",
            *(anchor.id, position, anchor.source_image, anchor.model_dump_json()),
        )

    def remove(self, anchor_id: str) -> None:
        self._db.run("DELETE FROM listed WHERE anchor_id = ?", anchor_id)

    def worked_on(self) -> Iterator[tuple[Anchor, Anchor | None]]:
        """Each anchor that has a result and is not retracted: as it was, and as it is listed."""
        rows = self._db.run(
            "SELECT old.anchor, listed.anchor "
            "FROM (SELECT anchor_id, anchor, state, finished NOT NULL AS is_finished "
            "FROM groups WHERE present = 1 ORDER BY position) AS old "
            "LEFT JOIN listed USING (anchor_id) "
            "WHERE state != 'rejected' AND anchor_id NOT IN (SELECT item_id FROM retractions) "
            "AND (is_finished OR EXISTS "
            "(SELECT 1 FROM slots WHERE slots.anchor_id = old.anchor_id AND result NOT NULL))"
        )
        for old, new in rows:
            yield Anchor.model_validate_json(old), new and Anchor.model_validate_json(new)

    def new_names(self) -> list[str]:
        """Of the anchors that the ledger has never had."""
        query = "SELECT name FROM listed WHERE anchor_id NOT IN (SELECT anchor_id FROM groups)"
        return self._db.column(query)

    def apply(self) -> None:
        run = self._db.run
        changed = run(
            "INSERT INTO groups (anchor_id, position, name, anchor) SELECT * FROM listed WHERE 1 "
            "ON CONFLICT DO UPDATE SET position = excluded.position, name = excluded.name, "
            "anchor = excluded.anchor, present = 1, "
            "state = iif(present AND anchor = excluded.anchor, state, 'pending') "
            "WHERE NOT present OR position != excluded.position OR anchor != excluded.anchor"
        ).rowcount
        gone = "anchor_id NOT IN (SELECT anchor_id FROM listed)"
        changed += run(f"UPDATE groups SET present = 0 WHERE present AND {gone}").rowcount
        if not changed:
            return
        run(f"DELETE FROM claims WHERE {gone}")
        # A download that failed has a slot, and no anchor yet.
        run(f"UPDATE slots SET live = 0 WHERE live AND step != ? AND {gone}", DOWNLOAD.step)
        # Every anchor is known before any twin is judged against it.
        run(
            "INSERT INTO claims SELECT anchor_id, 0, anchor_id, json_extract(anchor, '$.picture'), "
            "json_extract(anchor, '$.picture.phash'), 0 FROM groups "
            "WHERE present AND state = 'pending' "
            "ON CONFLICT DO UPDATE SET picture = excluded.picture, phash = excluded.phash"
        )
        run(
            "UPDATE groups SET state = 'pending' WHERE anchor_id IN (SELECT anchor_id FROM lost_to)"
        )
        Groups(self._db).note_new_content()
