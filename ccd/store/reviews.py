"""The ledger's third part: the tasks for people, and every answer, never changed or deleted.

A task is `new` until it is `sending`, and `sent` once the server is known to hold it. One that
shows a retracted image is `retracted`, for good.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, cast

from ccd.core.hashing import digest
from ccd.core.records import Record
from ccd.core.review_tasks import TASKS, Task
from ccd.store.database import LedgerPart

WAITING = "slots WHERE live = 1 AND reason IN ('people', 'adjudication')"
# An ordinary task stays while its adjudication waits: a late answer may still settle it.
_IS_WANTED = (
    f"(needed_by IS NULL OR EXISTS (SELECT 1 FROM {WAITING} AND request = needed_by "
    "AND (reason = 'adjudication' OR project NOT LIKE '% adjudication')))"
)
# A planted twin outlasts the real one that brought it, so that everyone meets it.
_IS_PLANTED = "(anchor_id IS NULL AND needed_by IN (SELECT subject FROM verdicts))"
_UNSURE = "FROM review_tasks WHERE project = ? AND state = 'sending'"
_MARK = "UPDATE review_tasks SET state = ?, sent_at = ? WHERE key = ? AND state != 'retracted'"


class Verdict(Record):
    # The hash of the content that was shown, not of its instructions or layout.
    subject: str
    gate: str
    reviewer: str
    # Names the annotation, so that a later verdict from the same source replaces this one.
    source: str
    # None when the annotation was withdrawn.
    answer: dict[str, Any] | None


_VERDICT = ", ".join(Verdict.model_fields)


class Verdicts(LedgerPart):
    def add(self, verdict: Verdict) -> bool:
        """Append a verdict, unless it only repeats the latest from its source."""
        if self._latest(verdict.subject).get(verdict.source) == verdict:
            return False
        told = verdict.model_dump(exclude={"answer"}).values()
        answer = None if verdict.answer is None else json.dumps(verdict.answer, sort_keys=True)
        self._db.run(f"INSERT INTO verdicts ({_VERDICT}) VALUES (?, ?, ?, ?, ?)", *told, answer)
        return True

    def any(self) -> bool:
        return bool(self._db.value("SELECT 1 FROM verdicts LIMIT 1"))

    def count(self) -> int:
        return int(self._db.value("SELECT count(*) FROM verdicts"))

    def add_reviewer(self, pseudonym: str, name: str) -> None:
        self._db.run("INSERT OR IGNORE INTO reviewers VALUES (?, ?)", pseudonym, name)

    def reviewers(self) -> list[tuple[str, str]]:
        """Each one's pseudonym and name."""
        return self._db.run("SELECT pseudonym, name FROM reviewers ORDER BY name").fetchall()

    def history(self, subject: str) -> list[Verdict]:
        query = f"SELECT {_VERDICT} FROM verdicts WHERE subject = ? ORDER BY number"
        rows = ((*told, json.loads(said or "null")) for *told, said in self._db.run(query, subject))
        return [Verdict(**dict(zip(Verdict.model_fields, row, strict=True))) for row in rows]

    def standing(self, subject: str) -> list[Verdict]:
        """The verdicts that have been neither replaced nor withdrawn."""
        return [verdict for verdict in self._latest(subject).values() if verdict.answer is not None]

    def _latest(self, subject: str) -> dict[str, Verdict]:
        return {verdict.source: verdict for verdict in self.history(subject)}


class ReviewQueue(LedgerPart):
    def add(self, project: str, task: Task, needed_by: str | None, anchor_id: str | None) -> bool:
        """False if the project has it already."""
        key = digest(project, subject := task.subject, 0)[:32]
        row = (key, project, subject, needed_by, anchor_id, task.model_dump_json())
        insert = "INSERT OR IGNORE INTO review_tasks VALUES (?, ?, ?, ?, ?, ?, 'new', NULL)"
        return self._db.run(insert, *row).rowcount > 0

    def get(self, project: str, key: str) -> tuple[str, Task] | None:
        """The task's subject, and the task."""
        query = "SELECT subject, task FROM review_tasks WHERE key = ? AND project = ?"
        return next(self._tasks(query, key, project), None)

    def _tasks(self, query: str, *values: object) -> Iterator[Any]:
        """For a query whose last column is a task."""
        return ((*row, TASKS.validate_json(task)) for *row, task in self._db.run(query, *values))

    def unqueued(self) -> list[tuple[str, int, int, str, str, str, bool]]:
        """The slots that wait for people, and may lack a task or a pin."""
        return self._db.run(
            f"SELECT anchor_id, strategy, attempt, step, reason, result, pinned FROM {WAITING} AND "
            "(reason = 'adjudication' OR NOT pinned "
            "OR NOT EXISTS (SELECT 1 FROM review_tasks WHERE subject = request))"
        ).fetchall()

    def backlog(self) -> Counter[tuple[str, str]]:
        """The slots that wait for people, by step and reason."""
        return Counter(self._db.run(f"SELECT step, reason FROM {WAITING}"))

    def count_skipped(self) -> int:
        """The slots that wait for people, of whom one has already skipped the task."""
        skips = "SELECT subject FROM verdicts WHERE json_extract(answer, '$.kind') = 'skip'"
        query = f"SELECT count(*) FROM {WAITING} AND reason = 'people' AND request IN ({skips})"
        return int(self._db.value(query))

    def judged(self) -> Iterator[Task]:
        query = "SELECT task FROM review_tasks WHERE subject IN (SELECT subject FROM verdicts)"
        return (task for (task,) in self._tasks(f"{query} GROUP BY subject"))

    def first_shown(self, step: str) -> list[tuple[str, str]]:
        """The anchor and the task of each strategy's, or group's, first turn at this gate."""
        query = (
            "SELECT anchor_id, result, min(attempt) FROM slots JOIN groups USING (anchor_id) "
            "WHERE step = ? AND present GROUP BY anchor_id, strategy"
        )
        return [(anchor_id, task) for anchor_id, task, _ in self._db.run(query, step)]

    def anchors_of(self, subject: str) -> set[str]:
        query = "SELECT anchor_id FROM review_tasks WHERE subject = ?"
        return set(filter(None, self._db.column(query, subject)))

    def projects_with_unsent(self) -> list[str]:
        query = f"SELECT DISTINCT project FROM review_tasks WHERE state = 'new' AND {_IS_WANTED}"
        return self._db.column(query)

    def unsent(self, project: str, most_open: int | None) -> list[str]:
        """As many keys as leave no more than `most_open` tasks unanswered on the server."""
        unanswered = (
            "SELECT count(*) FROM server_tasks JOIN review_tasks USING (project, key) "
            f"WHERE project = ? AND NOT is_labeled AND {_IS_WANTED}"
        )
        # Keys are hashes, so their order mixes planted tasks in with the rest.
        return self._db.column(
            f"SELECT key FROM review_tasks WHERE project = ? AND state = 'new' AND {_IS_WANTED} "
            "AND (anchor_id NOT NULL OR subject NOT IN (SELECT subject FROM verdicts)) "
            "ORDER BY key LIMIT ?",
            project,
            -1 if most_open is None else max(0, most_open - self._db.value(unanswered, project)),
        )

    def mark_sending(self, keys: Iterable[str], now: float) -> None:
        with self._db.transaction():
            self._db.run_many(_MARK, (("sending", now, key) for key in keys))

    def sending_since(self, project: str) -> float | None:
        return cast(float | None, self._db.value(f"SELECT max(sent_at) {_UNSURE}", project))

    def give_up_sending(self, project: str) -> None:
        query = f"UPDATE review_tasks SET state = 'new' WHERE key IN (SELECT key {_UNSURE})"
        self._db.run(query, project)

    def note_on_server(
        self, project: str, task_id: int, key: str | None, annotations: int, is_labeled: bool
    ) -> None:
        """`key` is None for a task that is not ours."""
        row = (project, task_id, key, annotations, is_labeled)
        self._db.run("INSERT OR REPLACE INTO server_tasks VALUES (?, ?, ?, ?, ?)", *row)
        self._db.run(_MARK, "sent", None, key)

    def keys_on_server(self, project: str) -> list[str]:
        query = "SELECT key FROM server_tasks JOIN review_tasks USING (project, key) "
        return self._db.column(query + "WHERE project = ? AND state != 'retracted'", project)

    def on_server(self, project: str, *, labeled: bool, after: int) -> list[tuple[int, str]]:
        """The id and key of each task of ours that is complete, or open, in order of id."""
        return self._db.run(
            "SELECT task_id, key FROM server_tasks JOIN review_tasks USING (project, key) WHERE "
            "project = ? AND is_labeled = ? AND task_id > ? AND state != 'retracted' ORDER BY 1",
            project,
            labeled,
            after,
        ).fetchall()

    def held_up(self, project: str) -> list[tuple[int, str]]:
        """Tasks that wait for answers, though the server has enough, a repeat or an invalid one."""
        of_task = "FROM verdicts WHERE subject = review_tasks.subject"
        has_invalid = f"(SELECT max(json_extract(answer, '$.kind') = 'invalid') {of_task})"
        has_repeat = f"(SELECT count(DISTINCT source) > count(DISTINCT reviewer) {of_task})"
        waits = f"EXISTS (SELECT 1 FROM {WAITING} AND request = subject AND reason = ?2)"
        # No slot waits for a planted twin or a blind test.
        return self._db.run(
            "SELECT task_id, key FROM server_tasks JOIN review_tasks USING (project, key) "
            "WHERE project = ?1 AND annotations > 0 AND state != 'retracted' "
            f"AND ({waits} AND (is_labeled OR {has_repeat} OR {has_invalid}) "
            f"OR anchor_id IS NULL AND {has_invalid})",
            project,
            "adjudication" if project.endswith(" adjudication") else "people",
        ).fetchall()

    def all_keys(self) -> list[str]:
        return self._db.column("SELECT key FROM review_tasks")

    def content(self, key: str) -> tuple[str | None, Task] | None:
        """The task's anchor, and the task."""
        query = "SELECT anchor_id, task FROM review_tasks WHERE key = ?"
        return next(self._tasks(query, key), None)

    def of_other_photos(self, subject: str, *texts: str) -> list[str]:
        """The tasks that hold any of these texts."""
        return self._db.column(
            "SELECT task FROM review_tasks WHERE anchor_id NOT IN (SELECT anchor_id FROM "
            "review_tasks WHERE subject = ?) AND EXISTS (SELECT 1 FROM json_each(?) "
            "WHERE instr(task, json_quote(value)))",
            subject,
            json.dumps(texts),
        )

    def retract(self, key: str) -> None:
        self._db.run(_MARK, "retracted", None, key)

    def totals_on_server(self, project: str) -> tuple[int, float]:
        """Of tasks and annotations."""
        query = "SELECT count(*), total(annotations) FROM server_tasks WHERE project = ?"
        return cast(tuple[int, float], self._db.run(query, project).fetchone())

    def obsolete(self, project: str) -> list[int]:
        """Their ids: retracted, open but unwanted, or an unanswered second copy."""
        return self._db.column(
            "SELECT task_id FROM server_tasks AS copy JOIN review_tasks USING (project, key) "
            "WHERE project = ? AND (state = 'retracted' "
            f"OR NOT is_labeled AND (NOT ({_IS_WANTED} OR {_IS_PLANTED} IS TRUE) "
            "OR (annotations = 0 "
            "AND EXISTS (SELECT 1 FROM server_tasks WHERE key = copy.key "
            "AND task_id != copy.task_id AND (annotations > 0 OR task_id < copy.task_id)))))",
            project,
        )

    def note_gone(self, project: str, task_ids: Iterable[int]) -> None:
        """Tasks that are gone keep their verdicts, and are sent again if they are still wanted."""
        remove = "DELETE FROM server_tasks WHERE project = ? AND task_id = ?"
        with self._db.transaction():
            self._db.run_many(remove, ((project, task_id) for task_id in task_ids))
            self._db.run(
                "UPDATE review_tasks SET state = 'new' WHERE project = ? AND state = 'sent' "
                "AND key NOT IN (SELECT key FROM server_tasks WHERE key NOT NULL)",
                project,
            )

    def keep_on_server(self, project: str, task_ids: set[int]) -> None:
        known = self._db.column("SELECT task_id FROM server_tasks WHERE project = ?", project)
        self.note_gone(project, set(known) - task_ids)
