"""What people's verdicts come to: a decision on each task, and an estimate of the errors left."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import multimode
from typing import TypeVar

from ccd.core.checker_scores import wilson_interval
from ccd.core.hashing import draw_from
from ccd.core.records import Captions, Strategy, twin_id
from ccd.core.review_tasks import (
    TASKS,
    Answer,
    CaptionsAnswer,
    CaptionsTask,
    ErrorRate,
    Response,
    StrategiesAnswer,
    StrategiesTask,
    StrategyAnswer,
    Task,
    TwinAnswer,
    TwinTask,
)
from ccd.core.settings import Gate, GatesSettings
from ccd.core.wording import wordings
from ccd.store.ledger import Ledger
from ccd.store.reviews import Verdict

T = TypeVar("T")

# The reasons for which a review slot waits.
PEOPLE = "people"
ADJUDICATION = "adjudication"
ALL, ANCHOR = "all", "anchor"


@dataclass(frozen=True)
class Decision:
    answer: Answer
    reviewers: tuple[str, ...]


@dataclass(frozen=True)
class Undecided:
    reason: str
    detail: str


class _Conflict(Exception):
    pass


def responses_of(verdicts: Sequence[Verdict]) -> list[tuple[str, Response]]:
    """Each reviewer with a response of theirs, oldest first."""
    responses = [(v.reviewer, Response.model_validate(v.answer)) for v in verdicts]
    return sorted(responses, key=lambda pair: pair[1].at)


def answers_by_person(responses: Sequence[tuple[str, Response]]) -> dict[str, Answer]:
    """Label Studio takes any number of answers from one person; only the latest counts."""
    return {who: r.answer for who, r in responses if r.answer and not r.is_adjudication}


def decide(task: Task, verdicts: Sequence[Verdict], people: int) -> Decision | Undecided:
    responses = responses_of(verdicts)
    for reviewer, response in reversed(responses):
        if response.is_adjudication and response.answer:
            return Decision(response.answer, (reviewer,))
    answers = answers_by_person(responses)
    try:
        merged = _merge(task, list(answers.values())) if answers else None
    except _Conflict as conflict:
        return Undecided(ADJUDICATION, str(conflict))
    if merged and len(answers) >= people:
        return Decision(merged, tuple(sorted(list(answers)[:people])))
    skipped = {who for who, response in responses if response.kind == "skip"} - answers.keys()
    if len(skipped) >= people:
        return Undecided(ADJUDICATION, "as many people skipped it as were to judge it")
    if skipped:
        return Undecided(PEOPLE, "it was skipped, and waits for another annotator")
    return Undecided(PEOPLE, "it waits for annotators")


def is_used_up(responses: Sequence[tuple[str, Response]], people: int) -> bool:
    """Label Studio offers a task to nobody new once it has enough annotations, valid or not."""
    # One from a stale page, which has `typed`, is deleted there, and gives its place back.
    ordinary = [(who, r) for who, r in responses if not r.is_adjudication and r.typed is None]
    submitted = sum(response.kind != "skip" for _, response in ordinary)
    return max(submitted, len({who for who, _ in ordinary})) >= people


def _merge(task: Task, answers: list[Answer]) -> Answer:
    first = answers[0]
    if any(answer.stance() != first.stance() for answer in answers):
        raise _Conflict("annotators disagree")
    if isinstance(task, StrategiesTask) and isinstance(first, StrategiesAnswer):
        return _merge_plans(task, [a for a in answers if isinstance(a, StrategiesAnswer)])
    if isinstance(task, CaptionsTask):
        return _merge_captions(task, [a for a in answers if isinstance(a, CaptionsAnswer)])
    return first


def _corrected(shown: T, given: Sequence[T]) -> T:
    """One person's correction stands if nobody made another."""
    corrections = {value for value in given if value != shown}
    if len(corrections) > 1:
        raise _Conflict("annotators made different corrections")
    return corrections.pop() if corrections else shown


def _merge_plans(task: StrategiesTask, answers: list[StrategiesAnswer]) -> StrategiesAnswer:
    merged = []
    for place, shown in enumerate(task.strategies):
        item = answers[0].strategies[place]
        if not item.rejection:
            given = [answer.strategies[place].applied_to(shown) for answer in answers]
            parts = {
                name: _corrected(was, [getattr(p, name) for p in given]) for name, was in shown
            }
            item = StrategyAnswer.of(shown, Strategy(**parts))
        merged.append(item)
    return StrategiesAnswer(strategies=tuple(merged))


def _merge_captions(task: CaptionsTask, answers: list[CaptionsAnswer]) -> CaptionsAnswer:
    merged = {
        image.id: tuple(
            _corrected(shown, [answer.captions[image.id][k] for answer in answers])
            for k, shown in enumerate(image.captions)
        )
        for image in task.images
        if image.id in answers[0].captions
    }
    if share_a_caption(merged):
        raise _Conflict("the corrections together give two images one caption")
    return CaptionsAnswer(captions=merged)


def commonest_correction(shown: T, given: Iterable[T]) -> T:
    """What to start from when a task goes on undecided. Of equally common ones, the first."""
    return next(iter(multimode(value for value in given if value != shown)), shown)


def wording_so_far(task: CaptionsTask, answers: Iterable[Answer]) -> dict[str, Captions]:
    """Each image's captions, with the corrections that anyone has made."""
    given = [answer.captions for answer in answers if isinstance(answer, CaptionsAnswer)]
    return {
        image.id: tuple(
            commonest_correction(shown, (each[image.id][k] for each in given if image.id in each))
            for k, shown in enumerate(image.captions)
        )
        for image in task.images
    }


def share_a_caption(captions: dict[str, Captions]) -> bool:
    distinct = [wordings(texts) for texts in captions.values()]
    return sum(map(len, distinct)) != len(set().union(*distinct))


def error_rates(ledger: Ledger, settings: GatesSettings) -> tuple[ErrorRate, ...]:
    """Among what nobody reviewed, from the seeded sample that people did.

    For each gate that sees only a share: overall, then by the aspect that was shown.
    """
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
