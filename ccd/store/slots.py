"""The ledger's second part: the result chosen for each step of each group, and its redoing."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter

from ccd.core.errors import FaultCause
from ccd.core.records import Record
from ccd.store.cache import Outcome
from ccd.store.database import LedgerPart

R = TypeVar("R", bound=Record)

# The strategy number of steps that belong to the whole group.
WHOLE_GROUP = 0
# In place of an anchor's id.
EVERY_GROUP = ""
_PLANNING = "propose"
_AT_KEY = "anchor_id = ? AND strategy = ? AND attempt = ? AND step = ?"
_DONE = "FROM slots WHERE live = 1 AND stage = ? AND step = ? AND outcome = 'done'"
# Naming both values of `live` lets the query use the index that starts with it.
_OF_STAGE = "FROM slots WHERE live IN (0, 1) AND stage = ?"
_TAKEN = "JOIN groups USING (anchor_id) WHERE present = 1 AND state != 'rejected'"


class SlotKey(NamedTuple):
    strategy: int
    attempt: int
    step: str


class Target(NamedTuple):
    """A group or EVERY_GROUP, and one of its strategies or all."""

    anchor_id: str
    strategy: int = WHOLE_GROUP


# A link has no id until it has bytes, so this slot goes by the link's name.
DOWNLOAD = SlotKey(WHOLE_GROUP, 0, "download")


@dataclass(frozen=True)
class Slot:
    stage: str
    # The key of its answer in the cache, or the subject of its verdicts.
    request: str
    outcome: Outcome
    reason: str | None = None
    detail: str = ""
    result: str | None = None
    failures: int = 0
    # The build that last tried it; a build tries a failed or waiting slot only once.
    build: int = 0
    pinned: bool = False
    # False for a slot that is kept, though its group no longer passes through it.
    live: bool = True
    # As in an `Answer`. Empty where no step was asked, and None until a migration has found them.
    question: str | None = ""
    maker: str | None = ""
    cause: FaultCause | None = None
    limit: float = 0
    # In how many builds its reply was cut off, also in an outage, where failures do not count.
    cut_offs: int = 0
    # Whether `ccd gc` has deleted its image.
    freed: bool = False

    @property
    def is_final(self) -> bool:
        return self.outcome in (Outcome.DONE, Outcome.REJECTED)

    def read(self, kind: type[R]) -> R:
        assert self.result is not None
        return kind.model_validate_json(self.result)


def result_of(slot: Slot | None, kind: type[R]) -> R | None:
    return slot.read(kind) if slot and slot.result else None


GroupSlots = dict[SlotKey, Slot]
_SLOT = TypeAdapter(Slot)


class Slots(LedgerPart):
    def of_group(self, anchor_id: str) -> GroupSlots:
        rows = self._db.run("SELECT * FROM slots WHERE anchor_id = ?", anchor_id)
        return {SlotKey(*row[1:4]): _slot(*row[4:]) for row in rows}

    def get(self, anchor_id: str, key: SlotKey) -> Slot | None:
        """Only if it is live."""
        query = f"SELECT * FROM slots WHERE {_AT_KEY} AND +live"
        row = self._db.run(query, anchor_id, *key).fetchone()
        return _slot(*row[4:]) if row else None

    def kinds_done(self, stage: str, step: str) -> dict[str, int]:
        query = f"SELECT reason, count(*) {_DONE} AND reason NOT NULL GROUP BY reason"
        return dict(self._db.run(query, stage, step))

    def asked_in_finished_groups(self) -> dict[str, int]:
        """For each step, how many requests those groups made."""
        query = (
            "SELECT step, count(*) FROM slots JOIN groups USING (anchor_id) "
            "WHERE state = 'finished' AND live AND request != '' GROUP BY step"
        )
        return dict(self._db.run(query))

    def tally(self) -> list[tuple[str, str, str, str, str | None, int]]:
        """The live slots, counted by stage, step, outcome, reason and maker."""
        return self._db.run(
            "SELECT stage, step, outcome, reason, maker, count(*) FROM slots WHERE live = 1 "
            "GROUP BY 1, 2, 3, 4, 5"
        ).fetchall()

    def example(self, stage: str, step: str, outcome: str, reason: str | None) -> tuple[str, Slot]:
        """One such slot, and its item."""
        query = (
            "SELECT * FROM slots "
            "WHERE live = 1 AND stage = ? AND step = ? AND outcome = ? AND reason IS ? LIMIT 1"
        )
        row = self._db.run(query, stage, step, outcome, reason).fetchone()
        return row[0], _slot(*row[4:])

    def turned_down(self, most: int) -> list[str]:
        """The groups in which the screen or the check has last rejected a candidate."""
        query = (
            "SELECT anchor_id FROM slots WHERE live = 1 AND stage IN ('screen', 'check') "
            "AND step IN ('screen', 'check') AND outcome = 'rejected' "
            "GROUP BY 1 ORDER BY max(build) DESC, 1 LIMIT ?"
        )
        return self._db.column(query, most)

    def unrecorded_items(self) -> list[str]:
        return self._db.column("SELECT DISTINCT anchor_id FROM slots WHERE question IS NULL")

    def give_up_recording(self, anchor_id: str, stage: str | None = None) -> None:
        """Those of an item (or EVERY_GROUP) that have no question yet answer none."""
        self._db.run(
            "UPDATE slots SET question = '' WHERE question IS NULL AND stage = coalesce(?, stage) "
            + ("AND ? = ''" if anchor_id == EVERY_GROUP else "AND anchor_id = ?"),
            stage,
            anchor_id,
        )

    def results(self, stage: str, step: str) -> Iterator[str]:
        """Of the items that have passed this step, as JSON, in order of id."""
        rows = self._db.run(f"SELECT result {_DONE} ORDER BY anchor_id", stage, step)
        return (result for (result,) in rows)

    def count_done(self, stage: str, step: str) -> int:
        return int(self._db.value(f"SELECT count(*) {_DONE}", stage, step))

    def count_final(self, step: str) -> int:
        query = "SELECT count(*) FROM slots WHERE live = 1 AND step = ? AND outcome IN (?, ?)"
        return int(self._db.value(query, step, Outcome.DONE, Outcome.REJECTED))

    def count_unfinished_items(self) -> int:
        query = (
            "SELECT count(DISTINCT anchor_id) FROM slots "
            "WHERE live = 1 AND stage != 'release' AND outcome NOT IN ('done', 'rejected')"
        )
        return int(self._db.value(query))

    def of_stage(self, stage: str) -> list[tuple[str, str]]:
        """Each slot's item and result, in order of id."""
        return self._db.run(f"SELECT anchor_id, result {_OF_STAGE} ORDER BY 1", stage).fetchall()

    def items_named(self, name: str, steps: Collection[str]) -> list[str]:
        """Those whose result at one of these steps has this `name`."""
        query = f"SELECT anchor_id FROM slots WHERE live = 1 AND step IN ({_marks(steps)}) "
        return self._db.column(query + "AND json_extract(result, '$.name') = ?", *steps, name)

    def items_starting(self, start: str) -> list[str]:
        query = "SELECT DISTINCT anchor_id FROM slots WHERE anchor_id BETWEEN ?1 AND ?1 || '~'"
        return self._db.column(f"{query} ORDER BY 1", start)

    def put(self, anchor_id: str, slots: Mapping[SlotKey, Slot]) -> None:
        self._db.run_many(
            f"INSERT OR REPLACE INTO slots VALUES ({', '.join('?' * 20)})",
            ((anchor_id, *key, *vars(slot).values()) for key, slot in slots.items()),
        )

    def remove(self, anchor_id: str, keys: Iterable[SlotKey]) -> None:
        query = f"DELETE FROM slots WHERE {_AT_KEY} AND NOT pinned"
        self._db.run_many(query, ((anchor_id, *key) for key in keys))

    def remove_stage(self, stage: str, step: str | None = None) -> None:
        self._db.run(f"DELETE {_OF_STAGE} AND step = coalesce(?, step)", stage, step)

    def keep_only(self, items: Collection[str], *stages: str) -> None:
        """Forget these stages' slots of items that have left. Their answers stay in the cache."""
        query = f"SELECT rowid, anchor_id {_OF_STAGE} AND step != '{DOWNLOAD.step}'"
        with self._db.transaction():
            for stage in stages:
                gone = [(row,) for row, item in self._db.run(query, stage) if item not in items]
                self._db.run_many("DELETE FROM slots WHERE rowid = ?", gone)

    def pinned_requests(self, stages: Sequence[str], target: Target) -> list[str]:
        query = f"SELECT DISTINCT request FROM slots WHERE {_pinned(stages)}"
        return self._db.column(query, *target, *stages)

    def unpin(self, stages: Sequence[str], target: Target) -> None:
        self._db.run(f"UPDATE slots SET pinned = 0 WHERE {_pinned(stages)}", *target, *stages)

    def pin(self, anchor_id: str, shown: SlotKey) -> None:
        """Pin a slot that goes to people, and all that it was made from."""
        slots = self.of_group(anchor_id)
        keys = ((anchor_id, *key) for key in lineage(slots, shown))
        self._db.run_many(f"UPDATE slots SET pinned = 1 WHERE {_AT_KEY}", keys)


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def _pinned(stages: Sequence[str]) -> str:
    """In a `Target` and these stages."""
    return (
        "pinned AND ?1 IN ('', anchor_id) AND (?2 = 0 OR strategy IN (0, ?2)) "
        f"AND stage IN ({_marks(stages)})"
    )


def _slot(*row: Any) -> Slot:
    """SQLite gives plain text for an enum, and a number for a flag."""
    return _SLOT.validate_python(dict(zip(Slot.__dataclass_fields__, row, strict=True)))


def lineage(slots: GroupSlots, shown: SlotKey) -> list[SlotKey]:
    """The slot and its sources, with the earlier attempts whose rejection led to it."""

    def is_source(key: SlotKey, slot: Slot) -> bool:
        if not (slot.live and slot.is_final):
            return False
        if shown.strategy == WHOLE_GROUP:
            return slot.stage == _PLANNING or slots[shown].stage != _PLANNING
        if key.strategy == WHOLE_GROUP:
            return slot.stage == _PLANNING
        return key.strategy == shown.strategy and key.attempt <= shown.attempt

    return [key for key, slot in slots.items() if key == shown or is_source(key, slot)]


class Salts(LedgerPart):
    """How often each stage has been redone. The count enters the hash of its requests."""

    def raise_salt(self, stage: str, anchor_id: str, strategy: int) -> None:
        query = "INSERT INTO salts VALUES (?, ?, ?, 1) ON CONFLICT DO UPDATE SET salt = salt + 1"
        self._db.run(query, anchor_id, strategy, stage)

    def of_group(self, anchor_id: str) -> Callable[[str, int], int]:
        query = "SELECT stage, strategy, salt FROM salts WHERE anchor_id IN (?, ?)"
        rows = self._db.run(query, anchor_id, EVERY_GROUP).fetchall()
        return lambda stage, strategy: sum(
            salt for at, number, salt in rows if at == stage and number in (WHOLE_GROUP, strategy)
        )


class Yields(LedgerPart):
    """The queries on the slots behind each aspect's yield."""

    def strategies(self) -> Iterator[tuple[str, int, str, bool]]:
        """Each one's anchor, number and aspect, and whether its group is finished."""
        return self._db.run(
            "SELECT anchor_id, plan.key + 1, json_extract(plan.value, '$.aspect'), "
            "state = 'finished' FROM slots, json_each(result, '$.strategies') AS plan "
            f"{_TAKEN} AND live = 1 AND stage = 'propose' AND step = 'propose' "
            "AND outcome = 'done' "
            "UNION ALL SELECT anchor_id, number, json_extract(addition, '$.strategy.aspect'), "
            f"state = 'finished' FROM additions {_TAKEN}"
        )

    def proposals(self, start: int, end: int) -> list[str]:
        """Of the groups at these places in the corpus, as JSON."""
        return self._db.column(
            "SELECT result FROM groups INDEXED BY groups_in_order CROSS JOIN slots "
            "USING (anchor_id) WHERE present = 1 AND position >= ? AND position < ? "
            "AND strategy = 0 AND +step = 'propose' AND +live AND +outcome = 'done'",
            start,
            end,
        )

    def turning_points(self) -> Iterator[tuple[str, int, str, str, str]]:
        """The anchor, strategy, step, outcome and reason of the slots that decide a fate."""
        columns = (
            "SELECT anchor_id, strategy, step, outcome, reason, attempt, "
            "stage = 'caption' AS is_last FROM slots"
        )
        rows = self._db.run(
            f"{columns} WHERE live = 1 AND stage != 'ingest' AND outcome != 'done' UNION ALL "
            f"{columns} WHERE live = 1 AND stage IN ('review', 'caption') "
            "AND step IN ('accepted', 'captioned') AND outcome = 'done' "
            "ORDER BY attempt, is_last"
        )
        return (row[:5] for row in rows)

    def twins(self) -> Iterator[tuple[str, str | None]]:
        """Those of finished groups: each one's final aspect, and its strategy as JSON."""
        return self._db.run(
            "SELECT json_extract(member.value, '$.description.aspect'), "
            "json_extract(member.value, '$.description.strategy') "
            "FROM groups, json_each(finished, '$.members') AS member "
            "WHERE present = 1 AND state = 'finished' AND twins AND member.key"
        )
