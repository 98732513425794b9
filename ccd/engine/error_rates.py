"""Estimates the errors among what nobody reviewed, from the seeded sample that people did."""

from collections import defaultdict
from collections.abc import Iterator

from ccd.core.checker_scores import wilson_interval
from ccd.core.hashing import draw_from
from ccd.core.records import twin_id
from ccd.core.review_tasks import (
    TASKS,
    Answer,
    CaptionsAnswer,
    CaptionsTask,
    ErrorRate,
    StrategiesAnswer,
    StrategiesTask,
    Task,
    TwinAnswer,
    TwinTask,
)
from ccd.core.settings import Gate, GatesSettings
from ccd.engine.consensus import Decision, decide
from ccd.store.ledger import Ledger
from ccd.store.reviews import Verdict

ALL, ANCHOR = "all", "anchor"


def error_rates(ledger: Ledger, settings: GatesSettings) -> tuple[ErrorRate, ...]:
    """For each gate that sees only a share: overall, then by the aspect that was shown."""
    rates = []
    for gate in (gate for gate in Gate if 0 < settings.of(gate).share < 1):
        # For each aspect, the errors and the items of each task.
        tasks: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for anchor_id, stored in ledger.queue.first_shown(f"review {gate}"):
            task = TASKS.validate_json(stored)
            item = twin_id(anchor_id, task.twin) if isinstance(task, TwinTask) else anchor_id
            # A twin whose licence must be looked up is shown whether it was drawn or not.
            if draw_from(item, gate).random() >= settings.of(gate).share:
                continue
            if answer := _first_decision(task, ledger, settings.of(gate).people):
                judged = list(_errors(task, answer))
                for aspect in {ALL, *(aspect for aspect, _ in judged)}:
                    own = [is_wrong for each, is_wrong in judged if aspect in (ALL, each)]
                    tasks[aspect].append((sum(own), len(own)))
        rates += [_rate(gate, a, tasks[a]) for a in sorted(tasks, key=lambda a: (a != ALL, a))]
    return tuple(rates)


def _first_decision(task: Task, ledger: Ledger, people: int) -> Answer | None:
    standing: dict[str, Verdict] = {}
    for verdict in ledger.verdicts.history(task.subject):
        standing[verdict.source] = verdict
        found = decide(task, [each for each in standing.values() if each.answer], people)
        if isinstance(found, Decision):
            return found.answer
    return None


def _errors(task: Task, answer: Answer) -> Iterator[tuple[str, bool]]:
    """Each item's aspect, and whether people rejected or corrected it."""
    match task, answer:
        case StrategiesTask(), StrategiesAnswer():
            for shown, said in zip(task.strategies, answer.strategies, strict=True):
                yield shown.aspect, bool(said.rejection) or said.applied_to(shown) != shown
        case TwinTask(), TwinAnswer():
            aspect = task.strategy.aspect
            yield aspect, bool(answer.rejection) or answer.aspect != aspect
        case CaptionsTask(), CaptionsAnswer():
            for image in task.images:
                yield image.aspect or ANCHOR, answer.captions.get(image.id) != image.captions


def _rate(gate: Gate, aspect: str, tasks: list[tuple[int, int]]) -> ErrorRate:
    """Wilson's interval. The items of one task err together, and so count for fewer."""
    errors, judged = map(sum, zip(*tasks, strict=True))
    rate = errors / judged
    spread = sum((wrong - rate * items) ** 2 for wrong, items in tasks) / judged**2
    size = min(judged, rate * (1 - rate) / spread) if spread > 1e-12 else len(tasks)
    return ErrorRate(
        gate=gate.value,
        aspect=aspect,
        errors=errors,
        judged=judged,
        percent=round(100 * rate, 1),
        interval=wilson_interval(rate, size),
    )
