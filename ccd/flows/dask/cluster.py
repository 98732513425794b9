"""Runs a build's batches on a Dask cluster, each on the worker that suits it best."""

import asyncio
import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask
from distributed import KilledWorker, SpecCluster
from prefect_dask.task_runners import DaskTaskRunner

from ccd.backends.protocols import NO_MODEL, SMALL_MODELS, Batching
from ccd.backends.search.pool import PoolSearcher
from ccd.core.errors import CcdError, InputError, Unavailable
from ccd.core.files import write_atomically
from ccd.core.progress import Progress
from ccd.corpus.entries import Location
from ccd.engine.jobs import BatchFunction, answer_after, is_in_process
from ccd.engine.steps import Context, steps_for
from ccd.flows.dask.workers import (
    GPU,
    UnfitWorker,
    cluster_spec,
    fingerprints,
    join_build,
    run_seeing,
    stop_after_current_item,
)
from ccd.flows.reports import muted
from ccd.store.workspace import Workspace

_FRESH_SECONDS = 1
_REPLY_SECONDS = 120

CONNECT_SECONDS = 15
# Long enough for a worker to be restarted.
WORKER_SECONDS = 120
_MOST_TRIES = 3
_POLL_SECONDS = 0.5


class _WorkerLost(Exception):
    pass


@dataclass
class Cluster:
    _client: Any
    _place: str
    _context: Context
    _progress: Progress

    def __post_init__(self) -> None:
        self._lock, self._closed = threading.Lock(), threading.Event()
        # The workers as the scheduler last listed them, and when that was.
        self._has_gpu: dict[str, bool] = {}
        self._listed_at = -float("inf")
        self._is_lost = self._has_had_gpu = False
        # Batches: those under way, by worker and resource, and all that each worker was given.
        self._busy: Counter[tuple[str, str]] = Counter()
        self._given: Counter[str] = Counter()
        self._joined: set[tuple[str, str | None]] = set()
        # Only this very folder has the token: a copy at the same path does not.
        self._token = Workspace(self._context.root).scratch / f"build-{self._context.run}"

    def open(self) -> None:
        write_atomically(self._token, b"")
        for worker in self._await_workers(NO_MODEL):
            with suppress(_WorkerLost):
                self._join(worker, self._context)
        workers, with_gpu = self.workers(), self.workers(with_gpu=True)
        self._progress.say(f"Dask workers: {len(workers)}, of which {len(with_gpu)} with a GPU.")

    def close(self) -> None:
        with self._lock:
            busy = {worker for worker, _ in self._busy.elements()}
        self._closed.set()
        self._token.unlink(missing_ok=True)
        if busy := busy.intersection(self.workers()):
            with suppress(OSError):
                stop = stop_after_current_item
                self._client.run(stop, self._context, workers=list(busy), on_error="ignore")

    def workers(self, *, with_gpu: bool = False) -> list[str]:
        with self._lock:
            if not self._is_lost and time.monotonic() - self._listed_at > _FRESH_SECONDS:
                self._list_workers()
            return [address for address, has in self._has_gpu.items() if has or not with_gpu]

    def _list_workers(self) -> None:
        try:
            if self._client.status != "running":
                raise ConnectionError
            # `scheduler_info` would give its last answer if the scheduler were gone.
            listed = self._client.sync(
                self._client.scheduler.identity, n_workers=-1, callback_timeout=_REPLY_SECONDS
            )["workers"]
        except OSError:
            self._is_lost, listed = True, {}
        self._has_gpu = {at: worker["resources"].get(GPU, 0) >= 1 for at, worker in listed.items()}
        self._has_had_gpu |= any(self._has_gpu.values())
        self._listed_at = time.monotonic()

    def run(
        self, name: str, function: BatchFunction[Any, Any], context: Context, batch: Sequence[Any]
    ) -> list[Any]:
        """Requests to servers are made from this process, where their limits hold for all."""
        self._context, work = context, (function, context, list(batch))
        step = steps_for(context).by_name.get(name)
        if step and is_in_process(step.batching):
            try:
                return self._on_a_worker(step.batching, context, [], *work)
            except Unavailable as outage:
                return [answer_after(outage)] * len(batch)
        if all(isinstance(item, Location) and not item.url for item in batch):
            files = [item.path for item in batch if os.access(item.path, os.R_OK)]
            batching = NO_MODEL if name == "ingest" else SMALL_MODELS
            return self._on_a_worker(batching, context, files, *work)
        return function(context, batch)

    def _on_a_worker(self, batching: Batching, context: Context, *work: Any) -> list[Any]:
        """`work` is for `run_seeing`."""
        for _ in range(_MOST_TRIES):
            workers, resource = self._await_workers(batching), batching.resource
            # Left to itself, Dask would queue two batches for one worker's one model.
            with self._lock:
                worker = min(workers, key=lambda w: (self._busy[w, resource], self._given[w]))
                self._busy[worker, resource] += 1
                self._given[worker] += 1
            try:
                self._join(worker, context)
                return list(self._call(worker, batching, run_seeing, *work))
            except _WorkerLost:
                self._progress.say(f"The Dask worker at {worker} was lost with a batch.")
            finally:
                with self._lock:
                    self._busy[worker, resource] -= 1
        raise Unavailable(
            f"{_MOST_TRIES} Dask workers in a row were lost with one batch. See their logs; "
            "the usual cause is too little memory."
        )

    def _await_workers(self, batching: Batching) -> list[str]:
        deadline, has_said = time.monotonic() + WORKER_SECONDS, False
        while not (workers := self.workers(with_gpu=batching.needs_gpu)):
            if self._is_lost:
                said = "stopped answering. Start it, and build again."
                raise Unavailable(f"The Dask scheduler {self._place} {said}")
            is_late = time.monotonic() > deadline
            if batching.needs_gpu and (is_late or not self._has_had_gpu):
                raise Unavailable(
                    f"No Dask worker declares a GPU, which the {batching.resource} needs. "
                    f"Start one with `dask worker ADDRESS --resources {GPU}=1`, or give a "
                    "server's URL."
                )
            if is_late:
                raise Unavailable(
                    f"The Dask scheduler {self._place} has no workers. Start one with "
                    "`dask worker ADDRESS`, and build again."
                )
            if not has_said:
                self._progress.say(f"Waiting up to {WORKER_SECONDS} seconds for a Dask worker.")
                has_said = True
            if self._closed.wait(_POLL_SECONDS):
                raise CancelledError
        return workers

    def _join(self, worker: str, context: Context) -> None:
        # Indexing the pool adds steps, so workers are checked again after it.
        if (worker, context.pool_index) in self._joined:
            return
        arguments = (context, self._token, fingerprints(context), _pool_sample(context))
        try:
            self._call(worker, NO_MODEL, join_build, *arguments)
        except (CcdError, CancelledError, _WorkerLost):
            raise
        except Exception as error:
            raise InputError(
                f"The Dask worker at {worker} cannot run ccd ({type(error).__name__}). Install the "
                "same versions of Python, ccd and Dask on the scheduler and on every worker."
            ) from error
        self._joined.add((worker, context.pool_index))

    def _call(self, worker: str, batching: Batching, function: Any, *arguments: Any) -> Any:
        self._require_there(worker)
        resources = {GPU: 1} if batching.needs_gpu else None
        task = self._client.submit(
            function, *arguments, workers=[worker], resources=resources, pure=False
        )
        # A timeout on Dask's own future would also cancel the transfers of other batches.
        fetching = self._client.gather(task, asynchronous=True)
        outcome = asyncio.run_coroutine_threadsafe(fetching, self._client.loop.asyncio_loop)
        try:
            while not wait([outcome], _POLL_SECONDS).done:
                self._require_there(worker)
            return outcome.result()
        except UnfitWorker as fault:
            raise InputError(f"The Dask worker at {worker} {fault}") from None
        except (KilledWorker, CancelledError):
            raise (CancelledError if self._closed.is_set() else _WorkerLost) from None
        finally:
            task.release()

    def _require_there(self, worker: str) -> None:
        """Dask would wait for ever for a task whose worker is gone."""
        if self._closed.is_set():
            raise CancelledError
        if worker not in self.workers():
            raise _WorkerLost


def _pool_sample(context: Context) -> list[str]:
    """A worker that cannot see the pool would fail every searched twin."""
    pool = steps_for(context).backends.get("pool")
    images = pool.images[:1] + pool.images[-1:] if isinstance(pool, PoolSearcher) else ()
    return [image.location.path for image in images if os.access(image.location.path, os.R_OK)]


@contextmanager
def open_cluster(context: Context, progress: Progress) -> Iterator[Cluster]:
    with ExitStack() as stack:
        stack.enter_context(muted("distributed", "prefect.task_runner"))
        if isinstance(setting := context.settings.workers.dask, str):
            place = f"at {setting}"
            runner = DaskTaskRunner(address=setting, client_kwargs={"timeout": CONNECT_SECONDS})
        else:
            place, runner = "on this machine", _local(context, setting, stack)
        try:
            client = stack.enter_context(runner).client
        except (OSError, RuntimeError, TypeError) as error:
            raise Unavailable(
                f"Cannot use the Dask scheduler {place}: {str(error).rstrip('.')}. Start it, mend "
                f"workers.dask in {Workspace(context.root).config}, or set that to 0."
            ) from error
        cluster = stack.enter_context(closing(Cluster(client, place, context, progress)))
        cluster.open()
        yield cluster


def _local(context: Context, count: int, stack: ExitStack) -> DaskTaskRunner:
    scratch = tempfile.TemporaryDirectory(prefix="ccd-dask-", ignore_cleanup_errors=True)
    spec = cluster_spec(context, count, stack.enter_context(scratch))
    # Dask would put these in this process's environment too, and hold torch to one core.
    stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": {}}))
    login = {"security": spec["security"]}
    return DaskTaskRunner(cluster_class=SpecCluster, cluster_kwargs=spec, client_kwargs=login)
