"""How each stored answer was made, and whether it still stands."""

import json
from functools import cached_property
from typing import Any, Self

from ccd.core.hashing import digest
from ccd.core.records import Record
from ccd.store.database import Database, LedgerPart

# The version of a backend that kept no record. Its values are those in force at the migration.
UNRECORDED = 0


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

    def is_older_than(self, today: Self) -> bool:
        return self.honours(today) and (self.version, self.values) != (today.version, today.values)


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
