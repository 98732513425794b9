"""The build as a Prefect flow, with a task for each batch."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.annotations import opaque

from ccd.pipeline.engine.build import Build, BuildResult
from ccd.pipeline.engine.toolkit import Context
from ccd.pipeline.engine.work import BatchFunction, Item, Result

# The scheduler limits the batches in flight; threads are made only as needed.
_MOST_THREADS = 512


# The ledger is the only cache: Prefect's would key on arguments that it cannot hash.
@task(name="batch", task_run_name="{name}", cache_policy=NO_CACHE, persist_result=False)
def run_batch(name: str, work: tuple[BatchFunction[Any, Any], Context, Sequence[Any]]) -> Any:
    function, context, batch = work
    return function(context, batch)


class PrefectRunner:
    def submit(
        self,
        name: str,
        function: BatchFunction[Item, Result],
        context: Context,
        batch: Sequence[Item],
    ) -> Future[list[Result]]:
        future: Future[list[Result]] = Future()

        def hand_over(finished: PrefectFuture[Any]) -> None:
            try:
                future.set_result(finished.result())
            except BaseException as error:
                future.set_exception(error)

        work: Any = opaque((function, context, batch))
        run_batch.submit(name, work).add_done_callback(hand_over)
        return future


def run_as_flow(build: Build) -> BuildResult:
    @flow(
        name="ccd-build",
        task_runner=ThreadPoolTaskRunner(max_workers=_MOST_THREADS),
        persist_result=False,
    )
    def build_flow(workspace: str) -> BuildResult:
        return build.run(PrefectRunner())

    return build_flow(build.workspace.root.name)
