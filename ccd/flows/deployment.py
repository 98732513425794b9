"""The workspace's deployment of the flow: a run of it in this process, and its schedule."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from datetime import datetime
from typing import Any, cast
from uuid import UUID
from zoneinfo import ZoneInfo, available_timezones

import httpx
from prefect import get_client
from prefect.client.schemas import FlowRun
from prefect.client.schemas.filters import FlowRunFilter
from prefect.deployments.runner import RunnerDeployment
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.flow_engine import run_flow
from prefect.logging.handlers import APILogWorker
from prefect.runner import Runner
from prefect.schedules import Cron, Schedule
from prefect.server.schemas.schedules import CronSchedule
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, get_current_settings, temporary_settings
from prefect.states import Pending
from prefect.types.entrypoint import EntrypointType

from ccd.core.errors import InputError, Unavailable
from ccd.core.progress import Progress
from ccd.engine.build import Build, BuildResult
from ccd.flows.rebuild import PREPARED, BuildRun, rebuild
from ccd.flows.reports import SERVER_FAULTS, muted, name_of
from ccd.recipes import settings_of
from ccd.servers.prefect import own_folder, using_lasting_server
from ccd.store.workspace import Workspace, locked

# One run builds. The other finds it at work and ends at once, so that no backlog grows.
_RUNS_AT_ONCE = 2
# How long a build that is over waits for Prefect's server to take note; less after Ctrl-C.
_LAST_WORDS_SECONDS, _AFTER_CTRL_C_SECONDS = 20, 1.5


def run_here(build: Build, progress: Progress) -> BuildResult:
    """Its result and its errors come from the build itself, so they outlast Prefect's server."""
    run, is_recorded = BuildRun(build), False
    token = PREPARED.set(run)
    # Prefect logs each task, and a traceback for each error that we explain ourselves.
    with (
        muted("prefect", "prefect.flow_runs", "prefect._internal.concurrency", "EventsWorker"),
        temporary_settings(set_defaults={PREFECT_CLIENT_MAX_RETRIES: 2}),
        suppress(*SERVER_FAULTS),
    ):
        try:
            run_flow(rebuild, flow_run := _new_run(build), return_type="state")
        finally:
            PREPARED.reset(token)
        is_stopped = isinstance(run.error, KeyboardInterrupt)
        # One for each stage, and two for the exchange with Label Studio.
        tasks = len(build.stages.names) + 2 if run.result else 1
        patience = _AFTER_CTRL_C_SECONDS if is_stopped else _LAST_WORDS_SECONDS
        is_recorded = _await_record(flow_run, tasks, patience)
    if run.error:
        raise run.error
    if not run.result:
        raise Unavailable("Prefect's server did not start the run. Nothing is lost; build again.")
    if not is_recorded:
        progress.say(
            "Prefect's server stopped answering, so its record of this run is incomplete. "
            "The build did not depend on it."
        )
    return run.result


def _new_run(build: Build) -> FlowRun:
    """Prefect's UI offers Cancel only for a deployment's run, so one is made if there is none."""
    workspace, options = build.workspace, build.options
    given = {"workspace": str(workspace.root), "limit": options.limit, "until": options.until}
    with get_client(sync_client=True) as client:
        try:
            try:
                own = client.read_deployment_by_name(f"{rebuild.name}/{name_of(workspace)}").id
            except ObjectNotFound:
                own = cast(UUID, _definition(workspace, None).apply())
            return client.create_flow_run_from_deployment(own, parameters=given, state=Pending())
        except httpx.HTTPStatusError:
            # A team's server may allow no further deployment.
            return client.create_flow_run(rebuild, parameters=given)


def _await_record(flow_run: FlowRun, tasks: int, seconds: float) -> bool:
    """Tasks report by events, which the server takes in a little later."""
    deadline, own = time.monotonic() + seconds, FlowRunFilter(id={"any_": [flow_run.id]})
    EventsWorker.drain_all(seconds)
    APILogWorker.drain_all(seconds)
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            states = [task.state for task in client.read_task_runs(flow_run_filter=own)]
            if len(states) >= tasks and all(state and state.is_final() for state in states):
                return True
            time.sleep(0.2)
    return False


def first_time(cron: str, timezone: str) -> datetime:
    """Refuses a schedule that would never fire."""
    if timezone not in available_timezones():
        raise InputError(f"--timezone takes a name such as Europe/Paris; not '{timezone}'.")
    try:
        dates = asyncio.run(CronSchedule(cron=cron, timezone=timezone).get_dates(1))
        return dates[0].astimezone(ZoneInfo(timezone))
    except (ValueError, IndexError):
        raise InputError(
            f"--cron '{cron}' names no time. Give minute, hour, day, month and weekday in "
            "quotes: '0 3 * * *' is daily at 03:00."
        ) from None


def serve(runner: Runner) -> None:
    """Starts each run in a process of its own, until Ctrl-C or SIGTERM."""
    # Keeps the user's own modules, in the current folder, from shadowing ours in a run.
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        # Prefect's logs go to standard error. It prints only to list its failed polls.
        quiet = muted("prefect.FlowRunCancellingObserver")
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), quiet:
            asyncio.run(runner.start())
    except KeyboardInterrupt:
        return
    except Exception as error:
        if not _is_outage(error):
            raise
        raise Unavailable(
            "The Prefect server stopped answering. Start it, then run `ccd schedule` again."
        ) from None


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_outage, error.exceptions))
    # Prefect gives up polling with a bare RuntimeError.
    return isinstance(error, httpx.HTTPError) or "exceeded error threshold" in str(error)


@contextmanager
def deployed(workspace: Workspace, cron: str, timezone: str) -> Iterator[tuple[Runner, str]]:
    """Yields what to `serve`, and the address of the deployment's page."""
    # A mistake in ccd.toml is told now, and not by the first run.
    settings_of(workspace)
    busy = f"`ccd schedule` is already running for {workspace.root}. Stop it to change its times."
    with (
        locked(own_folder(workspace) / "schedule.lock", InputError(busy)),
        using_lasting_server(workspace),
    ):
        runner = Runner(name=name_of(workspace), limit=_RUNS_AT_ONCE)
        own: Any = runner.add_deployment(_definition(workspace, Cron(cron, timezone=timezone)))
        yield runner, f"{get_current_settings().ui_url}/deployments/deployment/{own}"


def _definition(workspace: Workspace, schedule: Schedule | None) -> RunnerDeployment:
    return RunnerDeployment.from_flow(
        rebuild,
        name=name_of(workspace),
        schedule=schedule,
        paused=not schedule,
        parameters={"workspace": str(workspace.root)},
        # The default, a file's path, loads only from the folder where it was deployed.
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
