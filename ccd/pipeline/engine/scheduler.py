"""Keeps every backend fed with batches, and advances each item as its answers arrive."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Protocol

from ccd.pipeline.engine.toolkit import Context, Step, toolkit_for
from ccd.pipeline.engine.trail import answered
from ccd.pipeline.engine.work import Job, Runner, batches_at_once, run_jobs
from ccd.pipeline.progress import Progress
from ccd.pipeline.records import Stage
from ccd.pipeline.store.cache import Answer, Outcome
from ccd.pipeline.store.ledger import Ledger
from ccd.pipeline.store.slots import SlotKey

_ITEMS_PER_TRANSACTION = 200
_LONGEST_WAIT = 10


class Plan(Protocol):
    """The items that a build advances, such as groups."""

    title: str
    # Items that another's walk has affected, and that have to be walked again.
    disturbed: set[str]

    def due(self) -> tuple[int, Iterator[str]]:
        """How many items have work left, and their ids."""

    def walk(self, item_id: str, build: int) -> dict[SlotKey, Job]:
        """Take the item as far as the known answers allow, and name the jobs that it needs."""


class Scheduler:
    """Only a window of items is under way, however large the corpus."""

    def __init__(
        self, ledger: Ledger, runner: Runner, context: Context, until: Stage, progress: Progress
    ) -> None:
        self._ledger = ledger
        self._runner = runner
        self._context = context
        self._until = until
        self._progress = progress
        self._toolkit = toolkit = toolkit_for(context)
        self._build = (ledger.db.recall("builds") or 0) + 1
        ledger.db.remember("builds", self._build)
        ledger.db.remember("lanes", {name: step.pace.lane for name, step in toolkit.steps.items()})
        self._paces = list({step.pace.lane: step.pace for step in toolkit.steps.values()}.values())
        self._queues: dict[str, deque[Job]] = defaultdict(deque)
        self._running: dict[Future[list[Answer]], tuple[Step, list[Job]]] = {}
        # Two slots with the same request share one job.
        self._awaited_by: dict[str, set[tuple[str, SlotKey]]] = {}
        self._outages: dict[str, Answer] = {}
        self._counted: set[str] = set()
        self.model_calls = 0

    def run(self, plan: Plan, meanwhile: Callable[[], Iterable[str]] = tuple) -> None:
        """`meanwhile` is called between batches, and names items that have to be walked again."""
        count, due = plan.due()
        self._progress.start(plan.title, count)
        more = True
        while more or self._awaited_by:
            # Workers may come and go.
            window = 2 * sum(p.batch_size * batches_at_once(self._runner, p) for p in self._paces)
            with self._ledger.db.transaction():
                for _ in range(_ITEMS_PER_TRANSACTION):
                    if len(self._awaited_by) >= window:
                        break
                    if not (more := (item_id := next(due, None)) is not None):
                        break
                    assert item_id
                    self._counted.add(item_id)
                    self._walk(plan, [item_id])
            if reopened := meanwhile():
                with self._ledger.db.transaction():
                    self._walk(plan, reopened)
            self._dispatch(plan)
            can_admit = more and len(self._awaited_by) < window
            done, _ = wait(self._running, 0 if can_admit else _LONGEST_WAIT, FIRST_COMPLETED)
            for future in done:
                self._record(plan, *self._running.pop(future), future.result())

    def _walk(self, plan: Plan, item_ids: Iterable[str]) -> None:
        todo = set(item_ids)
        while todo:
            item_id = todo.pop()
            self._enqueue(item_id, plan.walk(item_id, self._build))
            todo |= plan.disturbed
            plan.disturbed.clear()

    def _enqueue(self, item_id: str, jobs: dict[SlotKey, Job]) -> None:
        steps = self._toolkit.steps
        jobs = {
            key: job
            for key, job in jobs.items()
            if steps[job.step].stage.order <= self._until.order
        }
        for key, job in jobs.items():
            if job.hash not in self._awaited_by:
                self._queues[job.step].append(job)
            self._awaited_by.setdefault(job.hash, set()).add((item_id, key))
        if not jobs and item_id in self._counted:
            self._counted.remove(item_id)
            self._progress.advance()

    def _dispatch(self, plan: Plan) -> None:
        busy = Counter(step.pace.lane for step, _ in self._running.values())
        # Later steps first, so that items finish and their images are still in memory.
        for step in reversed(self._toolkit.steps.values()):
            queue, pace = self._queues[step.name], step.pace
            if queue and (outage := self._outages.get(pace.lane)):
                jobs = list(queue)
                queue.clear()
                self._record(plan, step, jobs, [outage] * len(jobs))
            while queue and busy[pace.lane] < batches_at_once(self._runner, pace):
                jobs = [queue.popleft() for _ in range(min(len(queue), pace.batch_size))]
                future = self._runner.submit(step.name, run_jobs, self._context, jobs)
                self._running[future] = (step, jobs)
                busy[pace.lane] += 1

    def _record(self, plan: Plan, step: Step, jobs: list[Job], answers: list[Answer]) -> None:
        ledger = self._ledger
        # The answers are committed first: they are the costly part, and planning can be repeated.
        with ledger.db.transaction():
            for job, answer in zip(jobs, answers, strict=True):
                ledger.cache.put(job.hash, answer)
            tried = [answer for answer in answers if answer.outcome is not Outcome.WAITING]
            ledger.spend.add(step.name, [answer.usage for answer in tried if answer.usage])
        with ledger.db.transaction():
            moved = set()
            for job, answer in zip(jobs, answers, strict=True):
                self.model_calls += answer.usage.model_calls if answer.usage else 0
                if answer.outcome is Outcome.WAITING and step.pace.lane not in self._outages:
                    self._outages[step.pace.lane] = answer.model_copy(update={"usage": None})
                    self._progress.say(answer.detail)
                for item_id, key in self._awaited_by.pop(job.hash):
                    moved.add(item_id)
                    if not answer.is_final:
                        self._note_setback(item_id, key, job, answer)
            self._walk(plan, moved)

    def _note_setback(self, item_id: str, key: SlotKey, job: Job, answer: Answer) -> None:
        slot = self._ledger.slots.of_group(item_id).get(key)
        if slot and slot.request == job.hash:
            self._ledger.slots.put(item_id, {key: answered(slot, answer, self._build)})
