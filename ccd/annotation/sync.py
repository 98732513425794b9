"""Queues the tasks for people, and exchanges them with Label Studio for verdicts."""

import heapq
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from http import HTTPMethod
from pathlib import Path
from typing import Any

from ccd.annotation.answers import Responses, opening_of
from ccd.annotation.layouts import REVISION, task_data
from ccd.annotation.pull import Puller, SyncCounts
from ccd.annotation.served import TaskTakedown
from ccd.annotation.studio import BLIND, Project, Studio, role_of
from ccd.core.batches import batched
from ccd.core.errors import InputError, Unavailable
from ccd.core.hashing import digest, draw_from
from ccd.core.progress import Progress
from ccd.core.records import Picture
from ccd.core.release_records import Row
from ccd.core.releases import newest_release, read_groups, read_manifest
from ccd.core.review_tasks import TASKS, BlindTask, Task, TwinTask
from ccd.core.settings import Settings
from ccd.engine.consensus import ADJUDICATION, responses_of
from ccd.store.ledger import Ledger
from ccd.store.pictures import BlobStore, Pictures
from ccd.store.slots import SlotKey
from ccd.store.workspace import Workspace

# A larger import stalls for minutes while annotators are submitting.
BATCH = 250
# How long an import may go on running after its sender has died.
SETTLING_SECONDS = 15
# Completed tasks are seldom opened, so each sync brings only some of them to a new layout.
_RENEWED_AT_ONCE = 100


class Pusher(Puller):
    """Sends each wanted task exactly once. It pulls when it is unsure of what the server holds."""

    @cached_property
    def takedown(self) -> TaskTakedown:
        return TaskTakedown(self._ledger, self._studio.served, self._studio.pictures)

    def push(self, project: Project, progress: Progress) -> None:
        self._settle_interrupted(project)
        self._withdraw(project)
        self._renew(project, progress)
        for task_id, key in self._queue.held_up(project.role):
            self._send_back(project, task_id, key)
        # A blind test stays open for every tester, so a cap would never make room.
        most_open = None if project.role == BLIND else self._studio.max_open_tasks
        keys = self._queue.unsent(project.role, most_open)
        for batch in batched(keys, BATCH):
            self._send(project, batch)
            progress.advance(len(batch))

    def _settle_interrupted(self, project: Project) -> None:
        """An import that timed out or was killed may have been committed all the same."""
        while (sent_at := self._queue.sending_since(project.role)) is not None:
            is_late = not 0 <= time.time() - sent_at < SETTLING_SECONDS
            self.pull(project)
            if is_late:
                self._queue.give_up_sending(project.role)
            else:
                time.sleep(0.5)

    def _withdraw(self, project: Project) -> None:
        """A completed task stays, so that its answers can still be changed."""
        if self._queue.obsolete(project.role):
            # An answer that came since the build's own pull would be deleted with its task.
            self.pull(project)
        for batch in batched(self._queue.obsolete(project.role), BATCH):
            self._connection.sdk.actions.create(
                id="delete_tasks",
                project=project.id,
                selected_items={"all": False, "included": batch},
            )
            self._queue.note_gone(project.role, batch)
            self._counts.withdrawn += len(batch)

    def _renew(self, project: Project, progress: Progress) -> None:
        """Fill tasks anew, in place, for a new layout or address. Their annotations stay."""
        db, name = self._ledger.db, f"filled {project.role}"
        wanted = digest(project.stamp, REVISION, self._studio.served.prefix)
        was, after = db.get_meta(name) or (None, None)
        if was != wanted:
            for task_id, key in self._queue.on_server(project.role, labeled=False, after=0):
                self._fill(task_id, self.data(project, key))
                progress.advance()
            after = 0
        if after is not None:
            some = self._queue.on_server(project.role, labeled=True, after=after)[:_RENEWED_AT_ONCE]
            for task_id, key in some:
                self._fill(task_id, self.data(project, key))
            db.set_meta(name, (wanted, some[-1][0] if len(some) == _RENEWED_AT_ONCE else None))

    def _fill(self, task_id: int, data: dict[str, Any]) -> None:
        self._connection.call(HTTPMethod.PATCH, f"api/tasks/{task_id}/", {"data": data})

    def _send_back(self, project: Project, task_id: int, key: str) -> None:
        """Offer a task again whose places are taken by invalid or repeated answers.

        They are in the ledger. Without them on the server, its queue gives the task to whoever
        has yet to answer it, with the cause and the typed text.
        """
        if not (task := self._connection.call(HTTPMethod.GET, f"api/tasks/{task_id}/")):
            return
        if (data := self.data(project, key)) != task["data"]:
            self._fill(task_id, data)
        _, responses = self._answered(project, key)
        here = [(who, r) for who, r in responses if r.is_adjudication == project.is_adjudication]
        counted = {r.raw.get("id") for r in {who: r for who, r in here if r.answer}.values()}
        pulled = {(r.raw.get("id"), r.at) for _, r in here if r.kind != "skip"}
        held = ((each["id"], each["updated_at"]) for each in task["annotations"])
        if useless := [own for own, at in held if own not in counted and (own, at) in pulled]:
            for own in useless:
                self._connection.call(HTTPMethod.DELETE, f"api/annotations/{own}/")
            self.pull(project)

    def _send(self, project: Project, keys: list[str]) -> None:
        if not (keys := [key for key in keys if not self.takedown.bars(key)]):
            return
        tasks = [{"data": self.data(project, key)} for key in keys]
        self._queue.mark_sending(keys, time.time())
        # The SDK's own retry would import the batch twice.
        reply = self._connection.sdk.projects.import_tasks(
            project.id, request=tasks, return_task_ids=True, request_options={"max_retries": 0}
        )
        ids = getattr(reply, "task_ids", None) or []
        with self._ledger.db.transaction():
            # A server that imports in the background gives no ids; the next pull finds the tasks.
            for key, task_id in zip(keys, ids, strict=False):
                self._queue.note_on_server(project.role, task_id, key, 0, False)
        self._counts.sent += len(keys)

    def _answered(self, project: Project, key: str) -> tuple[Task, Responses]:
        stored = self._queue.get(project.role, key)
        assert stored
        return stored[1], responses_of(self._ledger.verdicts.standing(stored[0]))

    def data(self, project: Project, key: str) -> dict[str, Any]:
        task, responses = self._answered(project, key)
        opening = opening_of(task, responses, is_adjudication=project.is_adjudication)
        return task_data(task, opening, self._studio.served, self._studio.taxonomy) | {"key": key}


def enqueue_waiting(ledger: Ledger, planted_share: float) -> None:
    """Queue a task for each slot that waits for people, and pin what it was made from."""
    unqueued = ledger.queue.unqueued()
    with ledger.db.transaction():
        for anchor_id, strategy, attempt, step, reason, stored, pinned in unqueued:
            task = TASKS.validate_json(stored)
            if not pinned:
                ledger.slots.pin(anchor_id, SlotKey(strategy, attempt, step))
            role = role_of(task.gate, adjudication=reason == ADJUDICATION)
            is_new = ledger.queue.add(role, task, task.subject, anchor_id)
            draw = draw_from(task.subject, "planted")
            may_plant = is_new and role == "twins"
            if may_plant and isinstance(task, TwinTask) and draw.random() < planted_share:
                planted = _planted(ledger, task, anchor_id, draw.random() < 0.5)
                ledger.queue.add(role, planted, task.subject, None)


def _planted(ledger: Ledger, real: TwinTask, anchor_id: str, unrelated: bool) -> TwinTask:
    other = unrelated and ledger.groups.another_picture(anchor_id, real.subject)
    twin = other or real.anchor
    return real.model_copy(update={"twin": twin, "planted": "unrelated" if other else "same"})


def queue_blind_test(workspace: Workspace, ledger: Ledger, release: Path | None, size: int) -> None:
    """Measures how well people do on a sample of a release.

    One question for each sampled pair, since a second would be answered from memory.
    """
    folder = release or newest_release(workspace.releases)
    if folder is None:
        raise InputError("There is no release to test yet. Run `ccd build` first.")
    version, pictures = read_manifest(folder).version, Pictures(BlobStore(workspace.blobs))

    def picture_of(row: Row) -> Picture:
        if not (picture := pictures.of_release(folder, row.file_name)):
            raise InputError(f"{folder} lacks {row.file_name}. Check it with `ccd verify`.")
        return picture

    barred = ledger.takedowns.pictures().keys()
    pairs = (
        (anchor, twin)
        for anchor, *twins in read_groups(folder)
        for twin in twins
        if barred.isdisjoint((anchor.id, twin.id))
    )
    sample = heapq.nsmallest(size, pairs, key=lambda pair: digest(BLIND, pair[1].id))
    if not sample:
        raise InputError(f"{folder} has no twins to test.")
    with ledger.db.transaction():
        for number, (anchor, twin) in enumerate(sample):
            draw = draw_from(BLIND, twin.id)
            options = draw.sample([anchor, twin], 2)
            k, right = draw.randrange(min(len(row.captions) for row in options)), draw.randrange(2)
            asked = [options[right]]
            shown, captioned = (options, asked) if number % 2 else (asked, options)
            task = BlindTask(
                gate="blind",
                release=version,
                aspect=twin.aspect or "",
                pictures=tuple(map(picture_of, shown)),
                captions=tuple(row.captions[k] for row in captioned),
                right=right,
            )
            ledger.queue.add(BLIND, task, needed_by=None, anchor_id=None)


@dataclass
class Sync:
    """A server that is down leaves its work for the next exchange."""

    _workspace: Workspace
    _settings: Settings
    _ledger: Ledger
    _progress: Progress
    counts: SyncCounts = field(default_factory=SyncCounts)
    _last_exchange: float = field(default_factory=time.monotonic)
    _is_down = _is_pulled = False

    @cached_property
    def _studio(self) -> Studio:
        return Studio(self._workspace, self._settings)

    @contextmanager
    def _noting_outages(self) -> Iterator[None]:
        try:
            yield
        except Unavailable as outage:
            if not self._is_down:
                self._progress.say(str(outage))
            self._is_down = True
            self._ledger.db.set_meta("review_outage", str(outage))

    def pull(self) -> None:
        if not self._is_pulled:
            self._progress.start("Pulling verdicts", None)
            self._pull()

    def _pull(self) -> None:
        self._is_pulled = True
        with self._noting_outages(), self._studio.connection.explained():
            puller = Puller(self._studio, self._ledger, self.counts)
            for project in self._studio.projects().values():
                puller.pull(project)
            self._is_down = False
            self._ledger.db.set_meta("review_outage", None)

    def push(self, *, quietly: bool = False) -> None:
        progress = Progress() if quietly else self._progress
        progress.start("Sending tasks to Label Studio", None)
        with self._noting_outages(), self._studio.connection.explained():
            studio, db = self._studio, self._ledger.db
            pusher = Pusher(studio, self._ledger, self.counts)
            pusher.takedown.sweep()
            if self._is_down:
                return
            enqueue_waiting(self._ledger, self._settings.review.planted)
            queued = self._ledger.queue.projects_with_unsent()
            roles = dict.fromkeys([*studio.gate_roles(), *queued])
            was_emptied = not any(studio.served.folder.glob("*"))
            for project in studio.ensure_projects(list(roles)).values():
                if (db.get_meta(f"project {project.role}") or {}).get("stamp") != project.stamp:
                    pusher.pull(project)
                self._bring_up_to_date(project)
                if was_emptied:
                    # Making a task's data puts its images back in the new or emptied folder.
                    for key in self._ledger.queue.keys_on_server(project.role):
                        pusher.data(project, key)
                pusher.push(project, progress)
                has_tasks = self._ledger.queue.totals_on_server(project.role)[0]
                if has_tasks and db.get_meta(f"listed {project.role}") != project.stamp:
                    studio.tidy_list(project)
                    db.set_meta(f"listed {project.role}", project.stamp)

    def _bring_up_to_date(self, project: Project) -> None:
        studio = self._studio
        options = studio.options(project.role)
        wanted = digest(project.stamp, options, studio.served.folder_on_server)
        if self._ledger.db.get_meta(f"set up {project.role}") != wanted:
            studio.connection.sdk.projects.update(project.id, **options)
            if studio.serve_images(project, self._progress):
                self._ledger.db.set_meta(f"set up {project.role}", wanted)

    def exchange_if_due(self) -> Iterable[str]:
        if time.monotonic() - self._last_exchange < 60 * self._settings.review.sync_minutes:
            return ()
        self.counts.reopened.clear()
        self._pull()
        self.push(quietly=True)
        self._last_exchange = time.monotonic()
        return self.counts.reopened
