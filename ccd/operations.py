"""The operations that write a workspace, shared by the command line and the Python interface."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from ccd.annotation.pull import SyncCounts
from ccd.annotation.sync import Sync, queue_blind_test
from ccd.annotation.watch import Watch
from ccd.core.environment import keep_loopback_direct, turn_off_telemetry
from ccd.core.errors import InputError, Unavailable
from ccd.core.progress import Progress
from ccd.engine.build import Build, BuildOptions, BuildResult
from ccd.engine.jobs import NeedsWorkers, Runner
from ccd.recipes import of_workspace, prepare_build, require_twins, settings_of
from ccd.servers.prefect import has_lasting_server, serving_prefect, using_any_server
from ccd.store.workspace import Workspace


def run_build(workspace: Workspace, options: BuildOptions, progress: Progress) -> BuildResult:
    turn_off_telemetry()
    keep_loopback_direct()
    with _outside_any_event_loop(), workspace.writing() as ledger:
        return launch(prepare_build(workspace, ledger, options, progress), progress)


def launch(build: Build, progress: Progress) -> BuildResult:
    """Runs the flow, without the user starting anything."""
    # A build with no batch to run ends sooner than Prefect starts.
    with suppress(NeedsWorkers):
        return build.run(Runner())
    progress.start("Starting Prefect", None)
    with using_any_server(build.workspace, progress, lambda: import_module("ccd.flows.deployment")):
        from ccd.flows.deployment import run_here

        return run_here(build, progress)


@contextmanager
def _outside_any_event_loop() -> Iterator[None]:
    """A notebook's cell runs in one, where Prefect's calls would return coroutines undone.

    The loop waits for the build anyway, and on another thread the build could not be interrupted.
    """
    loop = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)


def watch_build(workspace: Workspace, options: BuildOptions, progress: Progress) -> BuildResult:
    """Build again whenever answers arrive, until nothing waits for people."""
    server = None

    def build(options: BuildOptions) -> BuildResult:
        nonlocal server
        # One that has died is started again, at the address that it had.
        if server and server.process.poll() is not None:
            serving.close()
        if not has_lasting_server(workspace):
            server = serving.enter_context(serving_prefect(workspace, None, progress))
            progress.say(server.account.notice(workspace))
        return run_build(workspace, options, progress)

    # Prefect is served between the builds too, so that a browser's tab goes on working.
    with ExitStack() as serving:
        return Watch(workspace, build, partial(settings_of, workspace), progress).run(options)


def sync_reviews(
    workspace: Workspace, progress: Progress, *, blind_pairs: int = 0, release: Path | None = None
) -> SyncCounts:
    """Exchange verdicts and tasks, and run no model. It can also queue a blind test."""
    with workspace.writing_in_turn() as ledger:
        settings = settings_of(workspace)
        if settings.review.tool == "none":
            raise InputError(
                f'Review is off. Set tool = "label-studio" under [review] in {workspace.config}.'
            )
        if blind_pairs:
            require_twins(workspace, "The blind test", "Its builds have a sample rated instead.")
            queue_blind_test(workspace, ledger, release, blind_pairs)
        sync = Sync(workspace, settings, ledger, progress)
        sync.pull()
        of_workspace(workspace).apply_verdicts(workspace, ledger)
        sync.push()
        if outage := ledger.db.get_meta("review_outage"):
            raise Unavailable(outage)
        return sync.counts


def release_now(workspace: Workspace, progress: Progress) -> tuple[Path, bool]:
    with workspace.writing_in_turn() as ledger:
        ledger.require_no_stop("released")
        recipe = of_workspace(workspace)
        steps = recipe.context.without_ingest(workspace, ledger).make_steps()
        return recipe.cut(workspace, ledger, steps, progress).run()
