"""The ledger's first part: each answer, with its question and the record of how it was made."""

import json
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

from ccd.core.errors import FaultCause
from ccd.core.hashing import digest
from ccd.core.records import Record
from ccd.core.usage import Usage
from ccd.store.database import Database, LedgerPart

# The version of a backend that kept no record. Its values are those in force at the migration.
UNRECORDED = 0
# The user's choices from which other values take their defaults.
SET_DEFAULTS = ("profile", "provider")


class Outcome(StrEnum):
    DONE = "done"
    REJECTED = "rejected"
    WAITING = "waiting"
    FAILED = "failed"
    # Due, but not yet tried.
    PENDING = "pending"


class Answer(Record):
    outcome: Outcome
    reason: str | None = None
    detail: str = ""
    cause: FaultCause | None = None
    limit: float = 0
    is_last_try: bool = False
    # The hash of what was asked, and the id of who answered. A by-product has neither.
    question: str | None = None
    maker: str | None = None
    # The result record, as JSON.
    result: str | None = None
    usage: Usage | None = None
    # The results of other requests, which the job could make cheaply on its way.
    by_products: dict[str, str] = {}

    @property
    def is_final(self) -> bool:
        return self.outcome in (Outcome.DONE, Outcome.REJECTED)


class Cache(LedgerPart):
    def get(self, request: str) -> Answer | None:
        stored = self._db.value("SELECT answer FROM cache WHERE request = ?", request)
        return Answer.model_validate_json(stored) if stored else None

    def answers_to(self, question: str) -> Iterator[tuple[str, Answer]]:
        """Each with its key."""
        query = "SELECT request, maker, answer FROM cache WHERE question = ?"
        for request, maker, stored in self._db.run(query, question).fetchall():
            yield request, Answer.model_validate_json(stored).model_copy(update={"maker": maker})

    def put(self, request: str, answer: Answer) -> None:
        """Keep a maker's first final answer. A passing fault is never kept."""
        if answer.is_final:
            apart = {"usage", "by_products", "question", "maker"}
            self._db.run(
                "INSERT INTO cache VALUES (?1, ?2, ?3, ?4) "
                "ON CONFLICT DO UPDATE SET answer = ?2, maker = ?4 WHERE maker != ?4",
                request,
                answer.model_dump_json(exclude_defaults=True, exclude=apart),
                answer.question,
                answer.maker,
            )
        self.put_results(answer.by_products)

    def label(self, request: str, question: str, maker: str) -> None:
        """For an answer that was stored without them."""
        query = "UPDATE cache SET question = ?, maker = ? WHERE request = ? AND question IS NULL"
        self._db.run(query, question, maker, request)

    def remove(self, request: str) -> None:
        self._db.run("DELETE FROM cache WHERE request = ?", request)

    def put_results(self, results: Mapping[str, str]) -> None:
        for request, result in results.items():
            self.put(request, Answer(outcome=Outcome.DONE, result=result))


def encoding_request(blob: str, quality: int) -> str:
    """The key under which the cache names an image's released JPEG."""
    return digest("jpeg", blob, quality)


def borders_request(blob: str) -> str:
    """The key under which the cache has the pHashes of what lies within an image's borders."""
    return f"borders {blob}"


class Spend(LedgerPart):
    def add(self, step: str, usages: Sequence[Usage]) -> None:
        self._db.run_many(
            "INSERT INTO spend VALUES (?1, 1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET "
            "jobs = jobs + 1, model_calls = model_calls + ?2, input_tokens = input_tokens + ?3, "
            "output_tokens = output_tokens + ?4, seconds = seconds + ?5",
            ((step, *vars(usage).values()) for usage in usages),
        )

    def by_step(self) -> dict[str, tuple[int, Usage]]:
        """For each step, its number of jobs and their total usage."""
        return {row[0]: (row[1], Usage(*row[2:])) for row in self._db.run("SELECT * FROM spend")}


class Maker(Record):
    backend: str
    version: int
    # Its models, its prompts' hashes and its settings, under names such as `vlm.temperature`.
    values: dict[str, Any]
    # The names of the values that are the user's doing. The others are ccd's defaults.
    chosen: tuple[str, ...]

    @cached_property
    def id(self) -> str:
        return digest(self.model_dump())[:16]

    def honours(self, today: Self) -> bool:
        """Whether only an upgrade lies between them: all that the user set, then or now, holds."""
        chosen = today.values.keys() & {*self.chosen, *today.chosen}
        is_kept = all(self.values.get(name) == today.values[name] for name in chosen)
        return self.backend == today.backend and is_kept

    def is_like(self, today: Self) -> bool:
        return (self.version, self.values) == (today.version, today.values)

    def is_older_than(self, today: Self) -> bool:
        """Whether ccd has changed since. Settings too can move defaults, or bring more in."""
        shared = self.values.keys() & today.values.keys()
        has_moved = any(self.values[name] != today.values[name] for name in shared)
        has_cause = any(self.values.get(name) != today.values.get(name) for name in SET_DEFAULTS)
        is_newer = self.version != today.version or (has_moved and not has_cause)
        return is_newer and self.honours(today)


class Makers(LedgerPart):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._known: dict[str, Maker] = {}

    def add(self, maker: Maker) -> None:
        text = json.dumps(maker.model_dump())
        self._db.run("INSERT OR IGNORE INTO makers VALUES (?, ?)", maker.id, text)

    def get(self, maker_id: str) -> Maker | None:
        query = "SELECT maker FROM makers WHERE id = ?"
        if maker_id not in self._known and (stored := self._db.value(query, maker_id)):
            self._known[maker_id] = Maker.model_validate(json.loads(stored))
        return self._known.get(maker_id)

    def of_last_build(self) -> dict[str, Maker]:
        """By step."""
        used = self._db.get_meta("makers") or {}
        return {step: maker for step, own in used.items() if (maker := self.get(own))}

    def note_build(self, makers: dict[str, Maker]) -> None:
        for maker in makers.values():
            self.add(maker)
        self._db.set_meta("makers", {step: maker.id for step, maker in makers.items()})
