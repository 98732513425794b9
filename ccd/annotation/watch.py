"""Builds again whenever answers arrive, until nothing waits for people."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from ccd.annotation.studio import Studio
from ccd.core.errors import Unavailable, WorkspaceBusy
from ccd.core.progress import Progress
from ccd.core.settings import Settings
from ccd.core.stages import RELEASE
from ccd.engine.build import BuildOptions, BuildResult
from ccd.engine.consensus import ADJUDICATION, PEOPLE
from ccd.store.workspace import Workspace

LOOK_EVERY_SECONDS = 5.0
_FOR_PEOPLE = (PEOPLE, ADJUDICATION)


@dataclass
class Watch:
    workspace: Workspace
    build: Callable[[BuildOptions], BuildResult]
    settings: Callable[[], Settings]
    progress: Progress
    _model_calls = 0
    _told = ""

    def run(self, options: BuildOptions) -> BuildResult:
        """Its rounds share the budget of one build, and cut one release."""
        news = self.workspace.news
        with self.workspace.watching():
            while True:
                news.unlink(missing_ok=True)
                config = self.workspace.config.read_bytes()
                result, options = self._round(options), options.for_later_rounds()
                if _backlog(result):
                    self._tell(result)
                    self._wait(config)
                elif not news.exists():
                    return result.model_copy(update={"model_calls": self._model_calls})

    def _round(self, options: BuildOptions) -> BuildResult:
        if self.settings().release.partial and options.until == RELEASE:
            # Otherwise every few answers would cut a release.
            result = self._build_in_turn(replace(options, until="caption"))
            if _backlog(result):
                return result
            options = options.for_later_rounds()
        return self._build_in_turn(options)

    def _build_in_turn(self, options: BuildOptions) -> BuildResult:
        while True:
            with suppress(WorkspaceBusy):
                result = self.build(options)
                self._model_calls += result.model_calls
                return result
            self.progress.start("Waiting for another command to end", None)
            time.sleep(1)

    def _tell(self, result: BuildResult) -> None:
        others = (held.detail for held in result.holdups if held.reason not in _FOR_PEOPLE)
        news = " ".join([f"Waiting for people: {_backlog(result)}.", *others])
        with self.workspace.reading() as ledger:
            if skipped := ledger.queue.count_skipped():
                news += (
                    f" {skipped} of these were skipped, and each needs another person. With "
                    "nobody to spare, delete the skip in Label Studio, or lower `people`."
                )
        if news != self._told:
            self.progress.say(f"{time.strftime('%H:%M')} {news}")
        self._told = news

    def _wait(self, config: bytes) -> None:
        """Holds no lock. An edited answer changes no total, so it waits for `sync_minutes`."""
        self.progress.start("Watching for answers", None)
        workspace, settings = self.workspace, self.settings()
        deadline = time.monotonic() + 60 * settings.review.sync_minutes
        while True:
            time.sleep(LOOK_EVERY_SECONDS)
            is_late = time.monotonic() > deadline
            is_changed = workspace.news.exists() or workspace.config.read_bytes() != config
            if is_late or is_changed or self._has_answers(settings):
                return

    def _has_answers(self, settings: Settings) -> bool:
        with suppress(Unavailable):
            studio = Studio(self.workspace, settings)
            with closing(studio.connection) as connection, connection.explained():
                projects = studio.projects().values()
                totals = connection.totals(*(project.id for project in projects))
            with self.workspace.reading() as ledger:
                known = {each.id: ledger.queue.totals_on_server(each.role) for each in projects}
                return totals != known or bool(ledger.db.get_meta("review_outage"))
        return False


def _backlog(result: BuildResult) -> str:
    """Empty if nothing waits for people."""
    return ", ".join(
        f"{held.count} {'to adjudicate ' * (held.reason == ADJUDICATION)}at "
        + held.step.removeprefix("review ")
        for held in result.holdups
        if held.reason in _FOR_PEOPLE
    )
