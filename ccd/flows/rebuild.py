"""The Prefect flow of every build. Deployments name it `ccd.flows.rebuild.rebuild`."""

from pathlib import PurePath
from typing import Any, Literal

from prefect import State, flow
from prefect.runtime import flow_run

from ccd.flows.reports import final_state, publish_artifacts, state_after
from ccd.flows.run import BuildRun, opened_run
from ccd.flows.tasks import ledger_task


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
        with opened_run(workspace, limit, until) as run:
            corpus = ingest(run)
            verdicts = pull_verdicts(run, after=corpus)
            # A task for each stage of pipeline/stages.py, or of mmir.STAGES, all at work at once.
            with run.stages.started(after=verdicts) as last_stage:
                run.build.advance(run.stages)
            tasks = push_tasks(run, after=last_stage)
            release(run, after=tasks)
            assert run.result
            return final_state(run.result)
    except (Exception, KeyboardInterrupt) as error:
        return state_after(error)


@ledger_task
def ingest(run: BuildRun) -> None:
    """Read what is new in the corpus."""
    run.build.ingest(run.stages)


@ledger_task
def pull_verdicts(run: BuildRun) -> str | None:
    """Take in people's answers from Label Studio."""
    return run.build.pull_verdicts()


@ledger_task
def push_tasks(run: BuildRun) -> str | None:
    """Send Label Studio what now waits for people."""
    return run.build.push_tasks()


@ledger_task
def release(run: BuildRun) -> None:
    """Cut a release, if all is finished and the content has changed."""
    run.result = run.build.release()
    publish_artifacts(run.build.workspace, run.result)
