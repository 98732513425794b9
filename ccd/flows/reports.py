"""What Prefect shows of a build: its final state and artifacts, and no logs on the terminal."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from prefect import State, get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.exceptions import PrefectException
from prefect.states import Cancelled, Completed, Failed

from ccd.core.errors import WorkspaceBusy, explained
from ccd.core.hashing import digest
from ccd.core.secrets import redact
from ccd.engine.build import BuildResult
from ccd.store.workspace import Workspace

# No build depends on what it tells Prefect.
SERVER_FAULTS = (httpx.HTTPError, PrefectException)


def name_of(workspace: Workspace) -> str:
    """Fit for a deployment or an artifact's key, and different for two folders of one name."""
    words = re.findall(r"[a-z0-9]+", workspace.root.name.lower()[:40])
    return "-".join([*words, digest(str(workspace.root))[:6]])


def final_state(result: BuildResult) -> State[Any]:
    """Failed whenever `ccd build` would exit with 3."""
    if result.needs_another_build:
        return Failed(message=redact(" ".join(map(str, result.holdups))))
    waiting = f", {result.waiting} items waiting" if result.waiting else ""
    return Completed(message=f"{_news(result)}: {result.contents}{waiting}.")


def state_after(error: BaseException) -> State[Any]:
    """With what `ccd build` would say."""
    if isinstance(error, KeyboardInterrupt):
        return Cancelled(message="It was stopped. What was finished is kept.")
    if isinstance(error, WorkspaceBusy):
        # The workspace's lock ends with its process. A Prefect concurrency slot would outlive it.
        return Cancelled(name="Skipped", message="Another build is running in this workspace.")
    if not (known := explained(error)):
        get_run_logger().error("This is a fault in ccd.", exc_info=error)
    return Failed(message=redact(str(known or repr(error))))


def publish_artifacts(workspace: Workspace, result: BuildResult) -> None:
    name = name_of(workspace)
    with suppress(*SERVER_FAULTS):
        create_table_artifact(stage_rows(result), f"{name}-stages", "Where each stage stands")
        create_markdown_artifact(funnel_page(result), f"{name}-funnel", "What was lost, and why")
        create_markdown_artifact(release_page(result), f"{name}-release", _news(result))


def stage_rows(result: BuildResult) -> list[dict[str, Any]]:
    return [
        {
            "Stage": stage.stage,
            "Passed": f"{stage.passed} {stage.unit}",
            "Rejected": sum(stage.rejected.values()),
            "Waiting": stage.waiting,
            "Failed": stage.failed,
            "To do": stage.pending,
        }
        for stage in result.funnel
    ]


def funnel_page(result: BuildResult) -> str:
    lines = ["| Stage | Passed | Rejected |", "|---|---|---|"]
    for stage in result.funnel:
        reasons = ", ".join(f"{count} {_slug(reason)}" for reason, count in stage.rejected.items())
        lines.append(f"| {stage.stage} | {stage.passed} {stage.unit} | {reasons or 'none'} |")
    if result.holdups:
        lines += ["", "## Held up", "", _verbatim("\n".join(map(str, result.holdups)))]
    return "\n".join(lines)


def release_page(result: BuildResult) -> str:
    parts = [
        f"## {_news(result)}",
        f"The workspace holds {result.contents}. This run made {result.model_calls} model calls.",
    ]
    if result.limit:
        parts.append(f"Builds are limited to {result.pilot}.")
    if result.release:
        report = Path(result.release) / "report.html"
        parts += ["The newest release, and its report:", _verbatim(f"{result.release}\n{report}")]
    return "\n\n".join(parts)


def _news(result: BuildResult) -> str:
    if result.new_release and result.release:
        return f"Release {Path(result.release).name}"
    return "No new release"


def _slug(reason: str) -> str:
    return "`" + re.sub(r"[^\w.-]", " ", reason) + "`"


def _verbatim(text: str) -> str:
    """A code block that nothing in the text can end, so that it is never read as markup."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{redact(text)}\n{fence}"


@contextmanager
def muted(*names: str) -> Iterator[None]:
    """Keeps these loggers off the terminal. A run's logs still reach Prefect."""
    with ExitStack() as restoring:
        for logger in map(logging.getLogger, names):
            restoring.callback(setattr, logger, "handlers", logger.handlers)
            restoring.callback(setattr, logger, "propagate", logger.propagate)
            kept = [each for each in logger.handlers if not isinstance(each, logging.StreamHandler)]
            logger.handlers, logger.propagate = [logging.NullHandler(), *kept], False
        yield
