"""The Prefect flow of every build. Deployments name it `ccd.flows.rebuild.rebuild`."""

import logging
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from pathlib import PurePath
from threading import Event, Thread
from typing import Any, Literal
from uuid import UUID

from prefect import State, flow, get_client, get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.context import TaskRunContext
from prefect.events.clients import PrefectCloudEventsClient, PrefectEventsClient
from prefect.events.worker import EventsWorker, emit_events_to_cloud
from prefect.exceptions import CancelledRun, FailedRun
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run
from prefect.states import Crashed

from ccd.core.environment import keep_loopback_direct, turn_off_telemetry
from ccd.core.errors import RunCancelled
from ccd.core.files import write_atomically
from ccd.core.progress import Progress
from ccd.core.secrets import redact
from ccd.engine.build import Build, BuildOptions, BuildResult
from ccd.flows.reports import SERVER_FAULTS, final_state, muted, publish_artifacts, state_after
from ccd.flows.tasks import LOG_EVERY_SECONDS, StageTasks, ledger_task
from ccd.recipes import prepare_build
from ccd.servers.prefect import own_folder
from ccd.store.workspace import Workspace

_LOOK_EVERY_SECONDS = 2


@dataclass
class BuildRun:
    build: Build
    result: BuildResult | None = None
    error: BaseException | None = None

    def release(self) -> None:
        """Cut a release, if all is finished and the content has changed."""
        self.result = self.build.release()
        publish_artifacts(self.build.workspace, self.result)


# Set by `ccd build`, which has opened its workspace before the flow starts.
PREPARED: ContextVar[BuildRun | None] = ContextVar("prepared", default=None)


def _run_name() -> str:
    return PurePath(flow_run.parameters["workspace"]).name


@flow(name="ccd-rebuild", flow_run_name=_run_name, persist_result=False)
def rebuild(
    workspace: str, limit: int | Literal["all"] | None = None, until: str | None = None
) -> State[Any]:
    """Do what is missing in a ccd workspace, and cut a release when all is finished.

    Args:
        workspace: The workspace's folder.
        limit: Take the first so many anchors, or "all". It is remembered, as `--limit` is.
        until: Stop after the stage of this name.
    """
    try:
        with _opened(workspace, limit, until) as (run, stages):
            corpus = ledger_task(run.build.ingest, stages)
            verdicts = ledger_task(run.build.pull_verdicts, after=corpus)
            # A task for each stage of pipeline/stages.py, or of mmir.STAGES, all at work at once.
            with stages.started(after=verdicts) as last_stage:
                run.build.advance(stages)
            tasks = ledger_task(run.build.push_tasks, after=last_stage)
            ledger_task(run.release, after=tasks)
            assert run.result
            return final_state(run.result)
    except (Exception, KeyboardInterrupt) as error:
        return state_after(error)


@contextmanager
def _opened(
    folder: str, limit: int | str | None, until: str | None
) -> Iterator[tuple[BuildRun, StageTasks]]:
    turn_off_telemetry()
    keep_loopback_direct()
    with ExitStack() as stack:
        _log_to_prefect(stack)
        # Prefect would retry each event for seconds, and hold the process until all are through.
        client = PrefectCloudEventsClient if emit_events_to_cloud() else PrefectEventsClient
        EventsWorker.set_client_override(client, reconnection_attempts=1)
        stack.callback(EventsWorker.set_client_override, None)
        progress = RunProgress()
        if run := PREPARED.get():
            run.build.progress.listeners.append(progress)
        else:
            workspace, options = Workspace(folder), BuildOptions.parse(limit, until)
            ledger = stack.enter_context(workspace.writing())
            run = BuildRun(prepare_build(workspace, ledger, options, progress))
        try:
            _become_current_run(run.build.workspace)
            stack.enter_context(progress.shown())
            with run.build.guarded():
                yield run, StageTasks(run.build, stack)
        except BaseException as error:
            run.error = error
            raise


def _become_current_run(workspace: Workspace) -> None:
    """A run that is killed would show as running for ever, so the next one ends it."""
    note = own_folder(workspace) / "current-run"
    with (
        suppress(FileNotFoundError, ValueError, *SERVER_FAULTS),
        get_client(sync_client=True) as client,
    ):
        run = client.read_flow_run(UUID(note.read_text()))
        # A copy of a workspace holds the note of a run that may be alive in the original.
        is_ours = run.parameters["workspace"] == flow_run.parameters["workspace"]
        if is_ours and str(run.id) != flow_run.id and run.state and not run.state.is_final():
            state: State[Any] = Crashed(message="It was killed. A later run took up its work.")
            client.set_flow_run_state(run.id, state, force=True)
    write_atomically(note, str(flow_run.id).encode())


def _log_to_prefect(until_closed: ExitStack) -> None:
    """Whatever is logged inside a task, by any logger, appears under that task."""
    root, handler = logging.getLogger(), APILogHandler()
    handler.addFilter(lambda r: bool(TaskRunContext.get()) and not r.name.startswith("prefect"))
    for each in (handler, *map(logging.getLogger, ("prefect.flow_runs", "prefect.task_runs"))):
        each.addFilter(_made_fit)
    root.addHandler(handler)
    until_closed.callback(root.removeHandler, handler)
    until_closed.enter_context(muted("prefect.task_runs"))


def _made_fit(record: logging.LogRecord) -> bool:
    """Strikes secrets. The traceback that Prefect adds to a failed state only repeats it."""
    error = record.exc_info and record.exc_info[1]
    told = "".join(traceback.format_exception(error)) if error else ""
    record.msg, record.args = redact(f"{record.getMessage()}\n{told}".strip()), None
    record.exc_info = record.exc_text = None
    return not isinstance(error, CancelledRun | FailedRun)


class RunProgress(Progress):
    """Shows progress in the run's log and bar, and stops a run that is cancelled."""

    def __init__(self) -> None:
        self._logger = get_run_logger()
        self._title, self._total, self._done = "Starting", 0, 0
        self._logged, self._is_cancelled = time.monotonic(), False

    def start(self, title: str, total: int | None) -> None:
        if title != self._title:
            self.say(title)
        self._title, self._total, self._done = title, total or 0, 0

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if self._is_cancelled:
            raise RunCancelled
        if time.monotonic() - self._logged > LOG_EVERY_SECONDS:
            self.say(self._line())

    def _line(self) -> str:
        return f"{self._title}: {self._done}" + f" of {self._total}" * bool(self._total)

    def say(self, message: str) -> None:
        self._logged = time.monotonic()
        self._logger.info("%s", message)

    @contextmanager
    def shown(self) -> Iterator[None]:
        """From a thread of its own, so that a slow or dead server never holds the work up."""
        is_over = Event()
        thread = Thread(target=copy_context().run, args=[self._show, is_over], daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join(_LOOK_EVERY_SECONDS)

    def _show(self, is_over: Event) -> None:
        bar: Any = None
        is_last = False
        while not is_last:
            is_last = is_over.wait(_LOOK_EVERY_SECONDS)
            with suppress(*SERVER_FAULTS), get_client(sync_client=True) as client:
                percent = 100 * min(1, self._done / self._total) if self._total else 0
                if bar:
                    update_progress_artifact(bar, percent, self._line())
                elif not is_last:
                    bar = create_progress_artifact(percent, description=self._line())
                if state := client.read_flow_run(flow_run.id).state:
                    self._is_cancelled |= state.is_cancelling() or state.is_cancelled()
