"""Keeps every backend fed with batches, and advances each item as its answers arrive."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from heapq import heappop, heappush
from itertools import count
from typing import Protocol

from ccd.core.errors import BudgetSpent, FaultCause
from ccd.core.progress import Progress
from ccd.engine.item_slots import Budget, ItemSlots, answered
from ccd.engine.jobs import Job, Runner, answer_after, batches_at_once, is_in_process, run_jobs
from ccd.engine.outages import OutageWatch, Unanswered, waiting_out
from ccd.engine.steps import Context, Step, steps_for
from ccd.store.cache import Answer, Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import Slot, SlotKey

_ITEMS_PER_TRANSACTION = 200
_LONGEST_WAIT = 1
_AFTER_CTRL_C_SECONDS = 2
_ALONE = (
    "Nothing shows that {step} works for other items, so the one that failed is not blamed, and "
    "each build tries it again. `ccd release`, or the third such build, releases without it."
)
_BEYOND_BUDGET = BudgetSpent(
    "What is left of the workspace's budget is unlikely to finish another group. Raise "
    "budget.dollars in ccd.toml to go on.",
    FaultCause.DOLLARS,
)


class Plan(Protocol):
    """The items that a build advances, such as groups."""

    # Items that another's walk has affected, and that have to be walked again.
    to_replan: set[str]

    def walk(self, slots: ItemSlots) -> dict[SlotKey, Job]:
        """Take the item as far as the known answers allow, and name the jobs that it needs."""


class Examiner:
    """Tries a model that judges items, while a build relies on it. This one tries none."""

    def cases(self, queued: Collection[str], *, is_idle: bool) -> list[Job]:
        """The jobs that are due, given the steps that have jobs queued. It may stop the build."""
        return []

    def holds(self, step: Step) -> bool:
        return False

    def outage(self, step: Step) -> Answer | None:
        """What the step's jobs get, if the model that they rely on cannot be tried."""
        return None

    def note_sent(self, step: Step, askers: Iterable[tuple[str, SlotKey]]) -> None:
        pass

    def note_answers(self, step: Step, answers: list[Answer]) -> None:
        pass


class Scheduler:
    """Only a window of items is under way, however large the corpus."""

    def __init__(
        self, ledger: Ledger, runner: Runner, context: Context, until: str, progress: Progress
    ) -> None:
        self._ledger = ledger
        self._runner = runner
        self._context = context
        self._reached = context.STAGES.up_to(until)
        self._progress = progress
        self._steps = steps = steps_for(context)
        self._build = (ledger.db.get_meta("builds") or 0) + 1
        ledger.db.set_meta("builds", self._build)
        batchings = {name: step.batching for name, step in steps.by_name.items()}
        ledger.db.set_meta("lanes", {name: each.resource for name, each in batchings.items()})
        ledger.makers.note_build(steps.makers)
        self._batchings = {each.resource: each for each in batchings.values()}.values()
        # Heaps, in which an item that was begun earlier comes first, also with a retry.
        self._queues: dict[str, list[tuple[int, int, Job]]] = defaultdict(list)
        self._running: dict[Future[list[Answer]], tuple[Step, list[Job]]] = {}
        # Two slots with the same request share one job.
        self._awaited_by: dict[str, set[tuple[str, SlotKey]]] = {}
        self._outages: dict[str, Answer] = {}
        self._watches = {name: OutageWatch(ledger, step) for name, step in steps.by_name.items()}
        self._turns: dict[str, int] = {}
        self._next_turn = count()
        # The items under way, each with its place in the order of admission.
        self._under_way: dict[str, int] = {}
        # While only free work is done: the step of each costly job, by its hash.
        self._withheld: dict[str, str] | None = None
        self.model_calls = 0
        # A step that is not reached spends nothing, so its budget holds nothing up.
        reached = (name for name in steps.by_name if steps.stages.of_step(name) in self._reached)
        capped = {steps.by_name[name].budget or "" for name in reached}
        self.budget = Budget(context.settings.budget.model_dump(include=capped, exclude_none=True))
        self.examiner = Examiner()
        # Whether the budget is likely to finish an item, besides those under way.
        self.can_afford: Callable[[str, Collection[str]], bool] = lambda item, others: True
        # Whether an item needs an answer that one of those under way has yet to get.
        self.must_wait: Callable[[str, Collection[str]], bool] = lambda item, others: False
        # It is called between batches, and names items that have to be walked again.
        self.meanwhile: Callable[[], Iterable[str]] = tuple

    def run_free_steps(self, title: str, plan: Plan, item_ids: Collection[str]) -> Counter[str]:
        """Go as far as costs nothing. Returns how many requests each costly step then has."""
        withheld = self._withheld = dict[str, str]()
        self.run(title, plan, item_ids)
        self._withheld = None
        return Counter(withheld.values())

    def run(self, title: str, plan: Plan, item_ids: Collection[str]) -> None:
        self._progress.start(title, len(item_ids))
        self._plan = plan
        try:
            self._run(iter(item_ids))
        except (KeyboardInterrupt, SystemExit):
            # Each batch ends after its current item, and what it has by then was paid for.
            self._steps.stopping.set()
            for future in wait(self._running, _AFTER_CTRL_C_SECONDS).done:
                if not future.exception():
                    self._keep(*self._running[future], future.result())
            raise

    def _run(self, due: Iterator[str]) -> None:
        item_id = next(due, None)
        while item_id or self._awaited_by or self._judge_failures() or self._examine(is_idle=True):
            # Workers may come and go.
            in_flight = (b.batch_size * batches_at_once(self._runner, b) for b in self._batchings)
            window = 2 * sum(in_flight)
            with self._ledger.db.transaction():
                for _ in range(_ITEMS_PER_TRANSACTION):
                    is_open = item_id and len(self._awaited_by) < window
                    if not (can_admit := is_open and self._admit(item_id or "")):
                        break
                    item_id = next(due, None)
            if reopened := self.meanwhile():
                with self._ledger.db.transaction():
                    self._walk(reopened)
            self._dispatch()
            done, _ = wait(self._running, 0 if can_admit else _LONGEST_WAIT, FIRST_COMPLETED)
            # Whoever watches may stop the build here.
            self._progress.advance(0)
            for future in done:
                self._record(*self._running.pop(future), future.result())

    def _admit(self, item_id: str) -> bool:
        """False if it has to wait for the items under way: for their answers, or their cost."""
        if self._awaited_by and self.must_wait(item_id, self._under_way):
            return False
        jobs = self._jobs_of(item_id)
        is_affordable = not jobs or self.can_afford(item_id, self._under_way)
        if not is_affordable and self._awaited_by:
            return False
        self._under_way[item_id] = next(self._next_turn)
        if is_affordable:
            self._enqueue(item_id, jobs)
        else:
            refusal = answer_after(_BEYOND_BUDGET)
            for key, job in jobs.items():
                self._note_unanswered(Unanswered(item_id, key, job.hash, refusal, 0))
        self._walk(() if is_affordable else [item_id])
        return True

    def _jobs_of(self, item_id: str) -> dict[SlotKey, Job]:
        slots = ItemSlots(self._ledger, item_id, self._steps, self._build, self.budget)
        return self._plan.walk(slots)

    def _walk(self, item_ids: Iterable[str]) -> None:
        todo = set(item_ids)
        while todo or self._plan.to_replan:
            todo |= self._plan.to_replan
            self._plan.to_replan.clear()
            item_id = todo.pop()
            self._enqueue(item_id, self._jobs_of(item_id))

    def _enqueue(self, item_id: str, jobs: dict[SlotKey, Job]) -> None:
        jobs = {key: job for key, job in jobs.items() if job.slot.stage in self._reached}
        if self._withheld is not None:
            costly = (j for j in jobs.values() if self._steps.by_name[j.step].batching.is_costly)
            self._withheld |= {job.hash: job.step for job in costly}
            jobs = {key: job for key, job in jobs.items() if job.hash not in self._withheld}
        for key, job in jobs.items():
            if job.hash not in self._awaited_by:
                self._queue(job, self._under_way.get(item_id, 0))
            self._awaited_by.setdefault(job.hash, set()).add((item_id, key))
        if not jobs and self._under_way.pop(item_id, None) is not None:
            self._progress.advance()

    def _queue(self, job: Job, place: int) -> None:
        heappush(self._queues[job.step], (place, next(self._next_turn), job))

    def _examine(self, *, is_idle: bool = False) -> bool:
        queued = [step for step, queue in self._queues.items() if queue]
        for job in self.examiner.cases(queued, is_idle=is_idle):
            self._queue(job, 0)
            self._awaited_by[job.hash] = set()
        return bool(self._awaited_by)

    def _dispatch(self) -> None:
        self._examine()
        busy = Counter(step.batching.resource for step, _ in self._running.values())
        # Later steps first, so that items finish and their images are still in memory.
        for step in reversed(self._steps.by_name.values()):
            queue, batching = self._queues[step.name], step.batching
            outage = self._outages.get(batching.resource) or self.examiner.outage(step)
            if queue and (outage := outage or self._watches[step.name].halt()):
                jobs = [job for *_, job in queue]
                queue.clear()
                self._record(step, jobs, [outage] * len(jobs))
            if self.examiner.holds(step):
                continue
            while queue and busy[batching.resource] < batches_at_once(self._runner, batching):
                jobs = [heappop(queue)[-1] for _ in range(min(len(queue), batching.batch_size))]
                future = self._runner.submit(step.name, run_jobs, self._context, jobs)
                self.examiner.note_sent(step, (a for j in jobs for a in self._awaited_by[j.hash]))
                self._running[future] = (step, jobs)
                self._turns.update((job.hash, next(self._next_turn)) for job in jobs)
                busy[batching.resource] += 1

    def _keep(self, step: Step, jobs: list[Job], answers: list[Answer]) -> None:
        ledger = self._ledger
        with ledger.db.transaction():
            for job, answer in zip(jobs, answers, strict=True):
                ledger.cache.put(job.hash, answer)
            tried = [answer for answer in answers if answer.outcome is not Outcome.WAITING]
            ledger.spend.add(step.name, [answer.usage for answer in tried if answer.usage])

    def _record(self, step: Step, jobs: list[Job], answers: list[Answer]) -> None:
        # The answers are committed first: they are the costly part, and planning can be repeated.
        self._keep(step, jobs, answers)
        with self._ledger.db.transaction():
            self.examiner.note_answers(step, answers)
            moved, resource = set(), step.batching.resource
            for job, answer in zip(jobs, answers, strict=True):
                self.model_calls += answer.usage.model_calls if answer.usage else 0
                turn = self._turns.pop(job.hash, None)
                # A step that is halted leaves its backend's other steps alone.
                is_new_outage = turn is not None and resource not in self._outages
                if answer.outcome is Outcome.WAITING and is_new_outage:
                    self._outages[resource] = answer.model_copy(update={"usage": None})
                    self._progress.say(answer.detail)
                if answer.is_final:
                    self._watches[step.name].note_answer(turn or 0)
                for item_id, key in self._awaited_by.pop(job.hash):
                    moved.add(item_id)
                    if not answer.is_final:
                        self._note_unanswered(Unanswered(item_id, key, job.hash, answer, turn or 0))
            self._walk(moved)

    def _slot_of(self, failure: Unanswered) -> Slot | None:
        slot = self._ledger.slots.of_group(failure.item_id).get(failure.key)
        return slot if slot and slot.request == failure.request else None

    def _note_unanswered(self, unanswered: Unanswered) -> None:
        """A last try is given up at once. Any other failure counts only once it is judged."""
        if slot := self._slot_of(unanswered):
            noted = answered(replace(slot, failures=0), unanswered.answer, self._build)
            cut_offs = slot.cut_offs + (noted.cause is FaultCause.MAX_TOKENS)
            noted = replace(noted, failures=slot.failures, cut_offs=cut_offs)
            self._ledger.slots.put(unanswered.item_id, {unanswered.key: noted})
            if unanswered.answer.outcome is Outcome.FAILED:
                self._watches[unanswered.key.step].note_failure(unanswered)

    def _judge_failures(self) -> bool:
        """Returns whether that has led to new jobs, as when a strategy takes its next attempt."""
        with self._ledger.db.transaction():
            self._walk([item for step in self._watches for item in self._judge(step)])
        return bool(self._awaited_by)

    def _judge(self, step: str) -> list[str]:
        """Returns the items whose requests have failed at this step."""
        watch = self._watches[step]
        found = [(failure, self._slot_of(failure)) for failure in watch.failures]
        watch.failures.clear()
        failed = [(each, slot) for each, slot in found if slot and slot.outcome is Outcome.FAILED]
        items = [failure.item_id for failure, _ in failed]
        if is_outage := failed and watch.is_outage([failure for failure, _ in failed]):
            if len(set(items)) == 1:
                self._progress.say(_ALONE.format(step=step))
                return items
            self._progress.say(waiting_out(step, failed[0][0].answer.detail).detail)
            # Code that runs here keeps its own account of each failure, for `ccd why`.
            if is_in_process(self._steps.by_name[step].batching):
                return items
        for failure, slot in failed:
            answer = waiting_out(step, failure.answer.detail) if is_outage else failure.answer
            judged = answered(slot, answer, self._build)
            self._ledger.slots.put(failure.item_id, {failure.key: judged})
        return items
