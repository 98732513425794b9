"""The build as a Prefect flow, with a task for each batch."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any

from prefect import State, flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.annotations import opaque

from ccd.flows.reports import final_state, publish_artifacts
from ccd.pipeline.backends.protocols import Pace
from ccd.pipeline.engine.build import Build, BuildResult
from ccd.pipeline.engine.toolkit import Context
from ccd.pipeline.engine.work import BatchFunction, Item, Result, Spread
from ccd.pipeline.progress import Progress

if TYPE_CHECKING:
    from ccd.flows.cluster import Cluster

# The scheduler limits the batches in flight; threads are made only as needed.
_MOST_THREADS = 512


def batch_threads() -> ThreadPoolTaskRunner[Any]:
    return ThreadPoolTaskRunner(max_workers=_MOST_THREADS)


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


class ClusterRunner(PrefectRunner, Spread):
    """Each task stays in this process and hands its batch to Dask.

    A Prefect task that ran on a worker would carry the Prefect login in its arguments, and would
    need a server that every worker can reach.
    """

    def __init__(self, cluster: "Cluster") -> None:
        self._cluster = cluster

    def workers_for(self, pace: Pace) -> int:
        return len(self._cluster.workers_for(pace))

    def submit(
        self,
        name: str,
        function: BatchFunction[Item, Result],
        context: Context,
        batch: Sequence[Item],
    ) -> Future[list[Result]]:
        return super().submit(name, partial(self._cluster.run, name, function), context, batch)


def run_batches(build: Build, progress: Progress) -> BuildResult:
    """Call inside a flow."""
    if not build.context.settings.workers.dask:
        return build.run(PrefectRunner())
    progress.start("Connecting to Dask", None)
    from ccd.flows.cluster import open_cluster

    with open_cluster(build.context, progress) as cluster:
        return build.run(ClusterRunner(cluster))


def run_as_flow(build: Build, progress: Progress, *, with_artifacts: bool) -> BuildResult:
    results: list[BuildResult] = []

    @flow(name="ccd-build", task_runner=batch_threads(), persist_result=False)
    def build_flow(workspace: str) -> State[Any]:
        results.append(result := run_batches(build, progress))
        if with_artifacts:
            publish_artifacts(build.workspace, result)
        return final_state(result)

    state = build_flow(build.workspace.root.name, return_state=True)
    if not results:
        state.result()
    return results[0]
