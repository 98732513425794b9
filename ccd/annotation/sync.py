"""The exchange with Label Studio. A server that is down leaves its work for the next one."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from ccd.annotation.pull import Puller, SyncCounts
from ccd.annotation.push import Pusher, enqueue_waiting
from ccd.annotation.studio import Project, Studio
from ccd.core.errors import Unavailable
from ccd.core.hashing import digest
from ccd.core.progress import Progress
from ccd.core.settings import Settings
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace


@dataclass
class Sync:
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

    def push(self) -> None:
        self._progress.start("Sending tasks to Label Studio", None)
        self._push(self._progress)

    def _push(self, progress: Progress) -> None:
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
                    pusher.serve_again(project)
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
        self._push(Progress())
        self._last_exchange = time.monotonic()
        return self.counts.reopened
