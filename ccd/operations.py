"""The operations that write a workspace, shared by the command line and the Python interface."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ccd.annotation.blind import queue_blind_test
from ccd.annotation.connection import require_review
from ccd.annotation.setup import self_test
from ccd.annotation.sync import Sync, Traffic
from ccd.flows.launch import launch, prepare_build
from ccd.pipeline.engine.build import BuildResult
from ccd.pipeline.engine.doctor import Finding, examine_backends, finding
from ccd.pipeline.engine.options import BuildOptions
from ccd.pipeline.engine.scheduler import Scheduler
from ccd.pipeline.engine.toolkit import Context
from ccd.pipeline.engine.work import NoWorkers
from ccd.pipeline.errors import Unavailable
from ccd.pipeline.progress import Progress
from ccd.pipeline.records import Stage
from ccd.pipeline.release.cut import cut_release
from ccd.pipeline.telemetry import turn_off_telemetry
from ccd.pipeline.workspace import Workspace


def run_build(workspace: Workspace, options: BuildOptions, progress: Progress) -> BuildResult:
    turn_off_telemetry()
    with workspace.writing() as ledger:
        return launch(prepare_build(workspace, ledger, options, progress), progress)


def sync_reviews(
    workspace: Workspace, progress: Progress, *, blind_pairs: int = 0, release: Path | None = None
) -> Traffic:
    """Exchange verdicts and tasks, and run no model. It can also queue a blind test."""
    with workspace.writing() as ledger:
        context = Context.without_ingest(workspace, ledger)
        require_review(context.settings, workspace)
        if blind_pairs:
            queue_blind_test(workspace, ledger, release, blind_pairs)
        sync = Sync(workspace, context.settings, ledger, progress)
        sync.pull()
        Scheduler(ledger, NoWorkers(), context, Stage.INGEST, progress).run()
        sync.push()
        if outage := ledger.db.recall("review_outage"):
            raise Unavailable(outage)
        return sync.traffic


def release_now(workspace: Workspace, progress: Progress) -> tuple[Path, bool]:
    with workspace.writing() as ledger:
        return cut_release(workspace, ledger, Context.without_ingest(workspace, ledger), progress)


def examine(workspace: Workspace) -> Iterator[Finding]:
    yield from examine_backends(workspace)
    if workspace.settings().review.tool != "none":
        yield finding("label studio", partial(self_test, workspace))
