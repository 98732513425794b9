"""The Prefect tasks that do a build's work.

A task for each batch would cost more than many a batch. So each stage is one task, which drains a
queue of batches for as long as the build fills it. No group waits for another.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import Context as Variables
from contextvars import copy_context
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, Any

from prefect import State, Task, allow_failure, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRunResult
from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture, wait
from prefect.states import Cancelled, Completed, Failed

from ccd.backends.protocols import Batching
from ccd.core.errors import Rejection, Unavailable
from ccd.core.secrets import redact
from ccd.engine.build import Build
from ccd.engine.item_slots import Unfinished
from ccd.engine.jobs import BatchFunction, Item, Result, Runner
from ccd.engine.steps import Context, steps_for
from ccd.flows.reports import state_after

if TYPE_CHECKING:
    from ccd.flows.dask.cluster import Cluster

# The scheduler limits the batches in flight; threads are made only as needed.
_MOST_THREADS = 512
LOG_EVERY_SECONDS = 60


def _as_task(
    work: Callable[..., State[Any]], name: str, about: str | None = None
) -> Task[..., Any]:
    """Prefect holds no state of a build's: the ledger is its cache."""
    return Task(work, name, about, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)


def ledger_task(
    work: Callable[..., str | None], *arguments: object, after: object = None
) -> State[Any]:
    """Runs a task on the flow's own thread, which alone writes the ledger.

    If the work returns an outage, the task fails and the flow goes on. If it raises, the flow ends.
    """
    raised: list[BaseException] = []

    def body() -> State[Any]:
        try:
            outage = work(*arguments)
        # Prefect would record the error's own words, which may hold a secret.
        except (Exception, KeyboardInterrupt) as error:
            raised.append(error)
            return state_after(error)
        return Failed(message=redact(outage)) if outage else Completed()

    task = _as_task(body, work.__name__.replace("_", " "), work.__doc__)
    state: State[Any] = task(wait_for=[allow_failure(after)], return_state=True)
    if raised:
        raise raised[0]
    return state


class _StageQueue:
    """The batches of one stage, and the body of the task that works them off."""

    def __init__(self) -> None:
        self.threads = ThreadPoolExecutor(_MOST_THREADS)
        self.items, self.closed = 0, Event()
        # Prefect's variables inside the task, by which code knows whom it works for.
        self.inside: Future[Variables] = Future()
        # How the task is to end, if not well.
        self.end: State[Any] | None = None

    def drain(self, follows: str) -> State[Any]:
        self.inside.set_result(copy_context())
        logged = 0
        while not self.closed.wait(LOG_EVERY_SECONDS):
            if self.items > logged:
                get_run_logger().info("%d items so far", logged := self.items)
        # A batch that hangs on a server is left behind.
        self.threads.shutdown(wait=False, cancel_futures=True)
        told = f"{self.items} item(s) in batches" if self.items else None
        return self.end or Completed(message=told)

    def note_end(self, _: object) -> None:
        if not self.inside.done():
            self.inside.set_exception(Unavailable("Prefect did not start a stage's task."))

    def run(self, work: Callable[..., Result], *arguments: object) -> Result:
        inside = self.inside.result().copy()
        try:
            return inside.run(work, *arguments)
        except (Rejection, Unfinished):
            raise
        except Exception as error:
            self.end = inside.run(state_after, error)
            raise


class StageTasks(Runner):
    """Gives each batch to its stage's task. With Dask, that task hands it on to a worker.

    A Prefect task that ran on a worker would carry the Prefect login in its arguments, and would
    need a server that every worker can reach.
    """

    def __init__(self, build: Build, closing: ExitStack) -> None:
        self._build, self._closing = build, closing
        self._queues = {name: _StageQueue() for name in build.stages.names[1:-1]}
        self._cluster: Cluster | None = None
        super().__init__(readers := ThreadPoolExecutor(_MOST_THREADS))
        closing.callback(readers.shutdown, wait=False, cancel_futures=True)

    @contextmanager
    def started(self, after: State[Any]) -> Iterator[PrefectFuture[Any]]:
        """Yields the last stage's task. Each follows the one before in the run's graph."""
        flow, futures = FlowRunContext.get(), list[PrefectFuture[Any]]()
        assert flow
        source = after.state_details.task_run_id
        try:
            for name, queue in self._queues.items():
                # This draws the edge. `wait_for` would hold the task until that one had ended.
                edge: Any = {"follows": {TaskRunResult(id=source)} if source else set()}
                task, given = _as_task(queue.drain, name), {"follows": str(source)}
                futures.append(flow.task_runner.submit(task, given, dependencies=edge))
                futures[-1].add_done_callback(queue.note_end)
                queue.inside.result()
                source = futures[-1].task_run_id
            yield futures[-1]
            self._fail_those_held_up()
        except BaseException:
            for queue in self._queues.values():
                queue.end = queue.end or Cancelled(message="The build stopped before its end.")
            raise
        finally:
            for queue in self._queues.values():
                queue.closed.set()
            wait(futures)

    def _fail_those_held_up(self) -> None:
        steps = steps_for(self._build.context).by_name
        for fault in self._build.status().faults:
            if fault.step in steps:
                stage = self._build.stages.of_step(fault.step)
                self._queues[stage].end = Failed(message=redact(str(fault)))

    def submit(
        self, name: str, work: BatchFunction[Item, Result], context: Context, batch: Sequence[Item]
    ) -> Future[list[Result]]:
        # It is opened only for the first batch, since a scheduled run often has none.
        if context.settings.workers.dask and not self._cluster:
            from ccd.flows.dask.cluster import open_cluster

            self._cluster = self._closing.enter_context(open_cluster(context, self._build.progress))
        if self._cluster:
            work = partial(self._cluster.run, name, work)
        if name not in steps_for(context).by_name:
            # Images are read for the task that asks.
            return super().submit(name, work, context, batch)
        queue = self._queues[context.STAGES.of_step(name)]
        queue.items += len(batch)
        return queue.threads.submit(queue.run, work, context, batch)

    def here(self, name: str, work: Callable[[], Result]) -> Result:
        return self._queues[name].run(work)

    def workers_for(self, batching: Batching) -> int:
        return len(self._cluster.workers(with_gpu=batching.needs_gpu)) if self._cluster else 1
