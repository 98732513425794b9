"""The public functions."""

import os
from typing import Literal

from ccd.operations import run_build
from ccd.pipeline.engine.build import BuildResult
from ccd.pipeline.engine.options import BuildOptions
from ccd.pipeline.engine.status import Status, read_status
from ccd.pipeline.errors import CcdError
from ccd.pipeline.progress import Progress
from ccd.pipeline.release.load import load_release
from ccd.pipeline.workspace import Workspace

__all__ = ["CcdError", "build", "load_release", "status"]


def build(
    workspace: str | os.PathLike[str],
    *,
    limit: int | Literal["all"] | None = None,
    until: str | None = None,
) -> BuildResult:
    """Do what is missing in a workspace, as `ccd build` does."""
    return run_build(Workspace(workspace), BuildOptions.parse(limit, until), Progress())


def status(workspace: str | os.PathLike[str]) -> Status:
    """Where a workspace stands. It works while a build runs."""
    opened = Workspace(workspace)
    with opened.reading() as ledger:
        return read_status(opened, ledger)
