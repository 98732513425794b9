"""What each step has cost over all builds, failed tries included."""

from collections.abc import Sequence

from ccd.pipeline.store.database import Database
from ccd.pipeline.usage import Usage


class Spend:
    def __init__(self, database: Database) -> None:
        self._db = database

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
