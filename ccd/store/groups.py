"""The anchors in the corpus now, what the builder added to them, and how far each has come."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, cast

from ccd.core.hashing import digest
from ccd.core.records import Addition, Anchor, Picture
from ccd.core.release_records import FinishedGroup
from ccd.store.database import Database, LedgerPart
from ccd.store.slots import DOWNLOAD, EVERY_GROUP

_IS_DUE = "present = 1 AND (basis IS NOT ? OR state = 'pending')"

# Their strategy numbers start here, clear of those that a proposer plans or a dataset brings.
FIRST_ADDED = 1001
# An image that gave no anchor: its name, the reason and the detail.
Unusable = tuple[str, str | None, str]


class GroupState(StrEnum):
    PENDING = "pending"
    # Nothing but a verdict can move it on, so builds pass it by.
    IN_REVIEW = "in review"
    FINISHED = "finished"
    # The anchor itself is a duplicate.
    REJECTED = "rejected"


@dataclass(frozen=True)
class Group:
    anchor: Anchor
    state: GroupState
    # The last finished form, which releases use while the group is reopened.
    finished: FinishedGroup | None


class Groups(LedgerPart):
    def get(self, anchor_id: str, *, even_if_gone: bool = False) -> Group | None:
        query = "SELECT anchor, state, finished FROM groups WHERE anchor_id = ? AND (present OR ?)"
        row = self._db.run(query, anchor_id, even_if_gone).fetchone()
        if row is None:
            return None
        finished = FinishedGroup.model_validate_json(row[2]) if row[2] else None
        return Group(Anchor.model_validate_json(row[0]), GroupState(row[1]), finished)

    def anchor(self, anchor_id: str) -> Anchor | None:
        """Also of one that has left the corpus."""
        stored = self._db.value("SELECT anchor FROM groups WHERE anchor_id = ?", anchor_id)
        return Anchor.model_validate_json(stored) if stored else None

    def in_corpus_order(self) -> Iterator[Group]:
        query = (
            "SELECT anchor_id FROM groups WHERE present AND state != 'rejected' ORDER BY position"
        )
        return filter(None, (self.get(anchor_id) for (anchor_id,) in self._db.run(query)))

    def ids_by_name(self) -> dict[str, list[str]]:
        ids: dict[str, list[str]] = {}
        for name, anchor_id in self._db.run("SELECT name, anchor_id FROM groups WHERE present"):
            ids.setdefault(name, []).append(anchor_id)
        return ids

    def named(self, name: str) -> list[str]:
        return self._db.column("SELECT anchor_id FROM groups WHERE name = ? AND present", name)

    def starting(self, start: str) -> list[str]:
        """Two ids at most, which shows whether `start` is enough. They may have left the corpus."""
        query = "SELECT anchor_id FROM groups WHERE anchor_id BETWEEN ?1 AND ?1 || 'g' LIMIT 2"
        return self._db.column(query, start)

    def once_named(self, name: str) -> list[str]:
        """Those in the corpus now, or else those that have left it."""
        query = "SELECT anchor_id FROM groups WHERE name = ? AND NOT present"
        return self.named(name) or self._db.column(query, name)

    def position(self, anchor_id: str) -> int:
        query = "SELECT position FROM groups WHERE anchor_id = ?"
        return cast(int, self._db.value(query, anchor_id))

    def another_picture(self, anchor_id: str, draw: str) -> Picture | None:
        """Of some other anchor, chosen by the first digit of a hash."""
        stored = self._db.value(
            "SELECT json_extract(anchor, '$.picture') FROM groups WHERE anchor_id != ?1 "
            "AND present AND anchor_id >= substr(?2, 1, 1) ORDER BY anchor_id LIMIT 1",
            anchor_id,
            draw,
        )
        return Picture.model_validate_json(stored) if stored else None

    def totals(self) -> list[int]:
        """Of anchors, twins and unfinished groups."""
        rows = self._db.run(
            "SELECT count(*), total(twins), total(state != 'finished') FROM groups "
            "WHERE present = 1 AND state != 'rejected'"
        )
        return list(map(int, rows.fetchone()))

    def count_finished_images(self) -> int:
        query = "SELECT count(*) + total(twins) FROM groups WHERE present = 1 AND finished NOT NULL"
        return int(self._db.value(query))

    def due(self, plan_hash: str) -> list[str]:
        """Groups that are unfinished, or were planned under other settings, in corpus order.

        Those that have an edit come first, so that money finishes what it has been spent on.
        """
        query = (
            f"SELECT anchor_id FROM groups WHERE {_IS_DUE} ORDER BY NOT EXISTS (SELECT 1 "
            "FROM slots WHERE anchor_id = groups.anchor_id AND +step = 'edit' "
            "AND +outcome = 'done'), position"
        )
        return self._db.column(query, plan_hash)

    def reopened(self, plan_hash: str) -> list[str]:
        """Those that are due, though they have been finished before."""
        query = f"SELECT anchor_id FROM groups WHERE {_IS_DUE} AND finished NOT NULL"
        return self._db.column(f"{query} ORDER BY position", plan_hash)

    def reopen(self, anchor_id: str) -> None:
        which = "? = ''" if anchor_id == EVERY_GROUP else "anchor_id = ?"
        self._db.run(f"UPDATE groups SET state = 'pending' WHERE {which}", anchor_id)

    def reopen_as(self, anchor_id: str, finished: FinishedGroup | None) -> None:
        """Reopen a group, and replace the form in which releases hold it meanwhile."""
        self._db.run(
            "UPDATE groups SET state = 'pending', twins = ?, finished = ? WHERE anchor_id = ?",
            len(finished.members) - 1 if finished else 0,
            finished and finished.model_dump_json(),
            anchor_id,
        )
        self.note_new_content()

    def let_all_depart(self) -> None:
        self._db.run("UPDATE groups SET present = 0")

    def adopt(self, position: int, anchor: Anchor, finished: FinishedGroup) -> None:
        """Put a released group in the place of whatever the ledger has for its anchor."""
        for table in ("slots", "claims"):
            self._db.run(f"DELETE FROM {table} WHERE anchor_id = ?", anchor.id)
        self._db.run(
            "INSERT OR REPLACE INTO groups (anchor_id, position, name, anchor) VALUES (?, ?, ?, ?)",
            *(anchor.id, position, anchor.source_image, anchor.model_dump_json()),
        )
        self.reopen_as(anchor.id, finished)

    def save(
        self,
        anchor_id: str,
        state: GroupState,
        plan_hash: str,
        twins: int,
        finished: FinishedGroup | None,
    ) -> None:
        form = finished and finished.model_dump_json()
        if form != self._db.value("SELECT finished FROM groups WHERE anchor_id = ?", anchor_id):
            self.note_new_content()
        query = (
            "UPDATE groups SET state = ?, basis = ?, twins = ?, finished = ? WHERE anchor_id = ?"
        )
        self._db.run(query, state, plan_hash, twins, form, anchor_id)

    def note_new_content(self) -> None:
        """Forget which release holds the finished groups, so that the next one is compared."""
        self._db.run("DELETE FROM meta WHERE key = 'released'")

    def finished(self) -> Iterator[FinishedGroup]:
        """Every group that a release would hold, in order of id."""
        rows = self._db.run(
            "SELECT finished FROM groups WHERE +present AND finished NOT NULL ORDER BY anchor_id"
        )
        return (FinishedGroup.model_validate_json(form) for (form,) in rows)


class Skipped(LedgerPart):
    """The corpus's images that did not become anchors."""

    def why(self, name: str) -> tuple[str, str] | None:
        """The reason's slug, and the detail."""
        return next(self._db.run("SELECT reason, detail FROM skipped WHERE name = ?", name), None)

    def names(self) -> set[str]:
        return set(self._db.column("SELECT name FROM skipped"))

    def by_reason(self) -> list[tuple[str, int]]:
        return self._db.run("SELECT reason, count(*) FROM skipped GROUP BY reason").fetchall()

    def replace(self, images: Iterable[Unusable]) -> None:
        self._db.run("DELETE FROM skipped")
        self._db.run_many("INSERT INTO skipped VALUES (NULL, ?, ?, ?)", images)


class Additions(LedgerPart):
    """What the builder has added with `ccd add`. Nothing here is ever deleted."""

    def anchors(self) -> list[str]:
        return self._db.column("SELECT DISTINCT anchor_id FROM additions")

    def of_group(self, anchor_id: str) -> dict[int, Addition]:
        query = "SELECT number, addition FROM additions WHERE anchor_id = ? ORDER BY number"
        rows = self._db.run(query, anchor_id)
        return {number: Addition.model_validate_json(stored) for number, stored in rows}

    def put(self, anchor_id: str, addition: Addition) -> Literal["new", "updated", "known"]:
        """A twin is known by its bytes, and a strategy by its instruction."""
        key = addition.blob or digest(addition.strategy.instruction)
        query = "SELECT addition FROM additions WHERE anchor_id = ? AND key = ?"
        stored = self._db.value(query, anchor_id, key)
        if stored and Addition.model_validate_json(stored) == addition:
            return "known"
        self._db.run(
            "INSERT INTO additions SELECT ?1, ?2 + count(*), ?3, ?4 FROM additions "
            "WHERE anchor_id = ?1 ON CONFLICT DO UPDATE SET addition = excluded.addition",
            anchor_id,
            FIRST_ADDED,
            key,
            addition.model_dump_json(),
        )
        return "updated" if stored else "new"


class StagedAnchors(LedgerPart):
    """A new listing of the corpus, to be compared with the last before it takes its place."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        database.run("DROP TABLE IF EXISTS temp.listed")
        database.run(
            "CREATE TEMP TABLE listed (anchor_id TEXT PRIMARY KEY, position, name, anchor)"
        )

    def get(self, anchor_id: str) -> tuple[int, Anchor] | None:
        query = "SELECT position, anchor FROM listed WHERE anchor_id = ?"
        row = self._db.run(query, anchor_id).fetchone()
        return (row[0], Anchor.model_validate_json(row[1])) if row else None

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
