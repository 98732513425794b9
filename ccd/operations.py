"""The operations that write a workspace, shared by the command line and the Python interface."""

import uuid
from collections.abc import Iterator
from pathlib import Path

from ccd.flows.launch import launch
from ccd.pipeline.engine.build import Build, BuildResult
from ccd.pipeline.engine.doctor import Finding, examine_backends
from ccd.pipeline.engine.options import BuildOptions
from ccd.pipeline.engine.toolkit import Context
from ccd.pipeline.progress import Progress
from ccd.pipeline.release.cut import cut_release
from ccd.pipeline.telemetry import turn_off_telemetry
from ccd.pipeline.workspace import Workspace


def run_build(workspace: Workspace, options: BuildOptions, progress: Progress) -> BuildResult:
    turn_off_telemetry()
    with workspace.writing() as ledger:
        return launch(Build(workspace, ledger, options, progress), progress)


def release_now(workspace: Workspace, progress: Progress) -> tuple[Path, bool]:
    with workspace.writing() as ledger:
        context = Context(
            root=workspace.root,
            settings=workspace.settings(),
            run=uuid.uuid4().hex,
            pool_index=ledger.db.recall("pool_index"),
        )
        return cut_release(workspace, ledger, context, progress)


def examine(workspace: Workspace) -> Iterator[Finding]:
    yield from examine_backends(workspace)
