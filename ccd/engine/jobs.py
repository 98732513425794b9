"""What runs on a worker: a batch goes in, its answers come out, and the ledger is not touched."""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeVar

from ccd.backends.protocols import LIGHT_RESOURCES, Batching
from ccd.core.errors import ItemFailure, LastTry, Rejection, Unavailable
from ccd.core.records import Request
from ccd.core.secrets import redact
from ccd.core.usage import metered
from ccd.engine.steps import Context, Step, Steps, steps_for
from ccd.store.cache import Answer, Outcome
from ccd.store.slots import Slot

Item = TypeVar("Item")
Result = TypeVar("Result")
BatchFunction = Callable[[Context, Sequence[Item]], list[Result]]


class NeedsWorkers(Exception):
    pass


class Runner:
    """Runs a build's batches on plain threads. With none, it finds out if any are needed."""

    def __init__(self, threads: ThreadPoolExecutor | None = None) -> None:
        self.threads = threads

    def submit(
        self, name: str, work: BatchFunction[Item, Result], context: Context, batch: Sequence[Item]
    ) -> Future[list[Result]]:
        if not self.threads:
            raise NeedsWorkers
        return self.threads.submit(copy_context().run, work, context, batch)

    def here(self, name: str, work: Callable[[], Result]) -> Result:
        """For a stage's work that writes the ledger, and so stays on this thread."""
        return work()

    def workers_for(self, batching: Batching) -> int:
        """How many processes may take this backend's batches now."""
        return 1


def is_in_process(batching: Batching) -> bool:
    """Whether a backend does its work itself, rather than asking a server."""
    return batching.resource in LIGHT_RESOURCES or batching.needs_gpu or batching.is_plugin


def batches_at_once(runner: Runner, batching: Batching) -> int:
    """Work that a worker does itself widens with the workers. A server's limit is for them all."""
    if is_in_process(batching):
        return batching.batches_at_once * max(1, runner.workers_for(batching))
    return batching.batches_at_once


@dataclass(frozen=True)
class Job:
    step: str
    request: Request
    salt: int
    # As it is while it waits for the answer.
    slot: Slot

    @property
    def hash(self) -> str:
        return self.slot.request

    def labelled(self, answer: Answer) -> Answer:
        return answer.model_copy(update={"question": self.slot.question, "maker": self.slot.maker})


def run_jobs(context: Context, jobs: Sequence[Job]) -> list[Answer]:
    """Answer a batch of jobs of one step."""
    steps = steps_for(context)
    step = steps.by_name[jobs[0].step]
    answer = partial(_answer, steps, step, [])
    if step.batching.threads_per_batch * step.batching.batches_at_once == 1:
        return _on_own_thread(step.batching.resource, lambda: [answer(job) for job in jobs])
    if step.batching.threads_per_batch == 1:
        return [answer(job) for job in jobs]
    with ThreadPoolExecutor(step.batching.threads_per_batch) as threads:
        # Each thread must know which Prefect task it works for.
        answers = [threads.submit(copy_context().run, answer, job) for job in jobs]
        return [each.result() for each in answers]


def _answer(steps: Steps, step: Step, outages: list[Answer], job: Job) -> Answer:
    if steps.stopping.is_set():
        return Answer(outcome=Outcome.PENDING)
    if outages:
        return outages[0]
    work = partial(_run, step, outages, job)
    answer = steps.deps.receipts.answer(job.hash, work) if step.batching.is_paid else work()
    if answer.is_final and step.batching.is_costly:
        steps.deps.receipts.drop_parts(job.hash)
    return answer


def _run(step: Step, outages: list[Answer], job: Job) -> Answer:
    with metered(job.salt, job.slot.cut_offs, job.hash) as usage:
        try:
            result = step.run(job.request)
            made = step.by_products(result)
            answer = Answer(outcome=Outcome.DONE, result=result.model_dump_json(), by_products=made)
        except Rejection as error:
            answer = Answer(
                outcome=Outcome.REJECTED,
                reason=error.reason,
                detail=redact(error.detail),
                result=error.found and redact(error.found.model_dump_json()),
            )
        except ItemFailure as error:
            answer = answer_after(error)
        except Unavailable as error:
            outages.append(answer := answer_after(error))
    return job.labelled(answer).model_copy(update={"usage": usage})


def answer_after(fault: ItemFailure | Unavailable) -> Answer:
    reason = fault.reason if isinstance(fault, Unavailable) else None
    return Answer(
        outcome=Outcome.WAITING if reason else Outcome.FAILED,
        reason=reason,
        detail=redact(str(fault)),
        cause=fault.cause,
        limit=fault.limit,
        is_last_try=isinstance(fault, LastTry),
    )


@cache
def _thread_of(resource: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, thread_name_prefix=resource)


def _on_own_thread(resource: str, work: Callable[[], Result]) -> Result:
    try:
        return _thread_of(resource).submit(copy_context().run, work).result()
    finally:
        # Only glibc has this.
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
