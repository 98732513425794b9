"""Brings a project's new and changed annotations into the ledger."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from ccd.annotation.answers import lasting_part, read_annotation, user_id
from ccd.annotation.stale import if_stale, set_aside
from ccd.annotation.studio import Project, Studio
from ccd.core.hashing import digest
from ccd.core.records import Strategy
from ccd.store.ledger import Ledger
from ccd.store.reviews import Verdict

# A change can be stamped a moment before it is committed.
OVERLAP = timedelta(seconds=10)


def _start(data: dict[str, Any]) -> list[Strategy]:
    try:
        return [Strategy.model_validate(plan) for plan in data.get("start") or ()]
    except (ValidationError, TypeError):
        return []


@dataclass
class SyncCounts:
    verdicts: int = 0
    sent: int = 0
    withdrawn: int = 0
    # The anchors that have new verdicts.
    reopened: set[str] = field(default_factory=set)


class Puller:
    def __init__(self, studio: Studio, ledger: Ledger, counts: SyncCounts) -> None:
        self._studio, self._connection, self._counts = studio, studio.connection, counts
        self._ledger, self._db, self._queue = ledger, ledger.db, ledger.queue

    def pull(self, project: Project) -> None:
        state = self._db.get_meta(f"project {project.role}") or {}
        if state.get("stamp") != project.stamp:
            state = {"stamp": project.stamp}
            with self._db.transaction():
                self._queue.keep_on_server(project.role, set())
                self._db.set_meta(f"project {project.role}", state)
        began = (self._connection.server_time - OVERLAP).strftime("%Y-%m-%dT%H:%M:%S.000000Z")
        # Answers that were pulled before screens sent their keys are looked at once more.
        doubts = not state.get("keyed")
        self._read(project, None if doubts else state.get("pulled"), doubts=doubts)
        # Deleted tasks and long-stalled writes leave no trace but in the totals.
        if state.get("pulled") and not self._totals_agree(project):
            self._read(project, state["pulled"])
            if not self._totals_agree(project):
                self._read(project, None)
        self._db.set_meta(f"project {project.role}", state | {"pulled": began, "keyed": True})

    def _totals_agree(self, project: Project) -> bool:
        on_server = self._connection.totals(project.id).get(project.id)
        return self._queue.totals_on_server(project.role) == on_server

    def _read(self, project: Project, changed_after: str | None, *, doubts: bool = False) -> None:
        seen = set()
        for page in self._connection.tasks(project.id, changed_after):
            with self._db.transaction():
                for task in page:
                    seen.add(task["id"])
                    self._record(project, task, doubts=doubts)
        if changed_after is None:
            self._queue.keep_on_server(project.role, seen)

    def _record(self, project: Project, task: dict[str, Any], *, doubts: bool) -> None:
        key, annotations = str(task["data"].get("key")), task.get("annotations") or []
        ours = self._queue.get(project.role, key)
        self._queue.note_on_server(
            project.role, task["id"], key if ours else None, len(annotations), task["is_labeled"]
        )
        if not ours:
            return
        subject, shown = ours
        prefix, aspects = f"{project.stamp}/{task['id']}/", self._studio.taxonomy.ids
        history: dict[str, list[Verdict]] = defaultdict(list)
        for verdict in self._ledger.verdicts.history(subject):
            if verdict.source.startswith(prefix):
                history[verdict.source.removeprefix(prefix).partition("/")[0]].append(verdict)
        news, start = [], _start(task["data"])
        for annotation in annotations:
            earlier = history.pop(str(annotation["id"]), [])
            last_read = (earlier[-1].answer if earlier else None) or {}
            # An answer keeps the reading that it was first given, whatever has changed here since.
            is_known = last_read.get("raw") == lasting_part(annotation)
            if is_known and not (doubts and last_read["kind"] == "answer"):
                continue
            response = read_annotation(
                annotation, shown, aspects, is_adjudication=project.is_adjudication, start=start
            )
            stale = if_stale(response, shown, key, self._ledger, task.get("created_at"))
            if is_known:
                if stale:
                    set_aside(earlier[-1], stale, self._ledger)
                continue
            who, source = self._pseudonym(annotation), f"{prefix}{annotation['id']}"
            if earlier:
                # Someone who edits a colleague's answer adds their own, and replaces none.
                own = (verdict.source for verdict in reversed(earlier) if verdict.reviewer == who)
                source = next(own, f"{source}/{who}")
            about = {"subject": subject, "gate": shown.gate, "reviewer": who, "source": source}
            news.append(Verdict(**about, answer=(stale or response).model_dump(mode="json")))
        # A deletion leaves no tombstone. It withdraws the answer that the annotation held last.
        for *_, last in history.values():
            if last.answer and last.answer["kind"] != "invalid":
                news.append(last.model_copy(update={"answer": None}))
        if added := sum(map(self._ledger.verdicts.add, news)):
            self._counts.verdicts += added
            for anchor_id in self._queue.anchors_of(subject):
                self._ledger.groups.reopen(anchor_id)
                self._counts.reopened.add(anchor_id)

    @cached_property
    def _emails(self) -> dict[int, str]:
        return {user.id: user.email for user in self._connection.sdk.users.list()}

    def _pseudonym(self, annotation: dict[str, Any]) -> str:
        """Of whoever wrote it last: anyone can edit anyone's answer."""
        user = user_id(annotation.get("updated_by") or annotation.get("completed_by"))
        # An email, unlike an id, is the same on a server that replaces a lost one.
        name = (self._emails.get(user) or f"user {user}").lower()
        pseudonym = f"annotator-{digest(self._studio.workspace_id, name)[:8]}"
        self._ledger.verdicts.add_reviewer(pseudonym, name)
        return pseudonym
