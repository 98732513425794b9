"""How the review is going, from the ledger alone."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from statistics import median
from typing import Self

from ccd.annotation.answers import judgements
from ccd.core.records import Record
from ccd.core.review_tasks import BlindAnswer, BlindTask, ErrorRate, Task, TwinAnswer, TwinTask
from ccd.core.settings import Gate, GatesSettings
from ccd.engine.consensus import Decision, answers_by_person, decide, error_rates, responses_of
from ccd.store.ledger import Ledger


class Share(Record):
    count: int
    of: int

    @classmethod
    def among(cls, hits: list[bool]) -> Self:
        return cls(count=sum(hits), of=len(hits))

    def __str__(self) -> str:
        return f"{self.count} of {self.of} ({self.count / self.of:.0%})" if self.of else "none yet"


class GateReport(Record):
    waiting: int
    in_adjudication: int
    decided: int
    median_seconds: float | None
    # Krippendorff's alpha; None until two people have judged items and their answers vary.
    alpha: float | None
    items_judged_twice: int


class AnnotatorReport(Record):
    pseudonym: str
    name: str
    answers: int
    skips: int
    invalid: int
    median_seconds: float | None
    planted_caught: Share


class ReviewReport(Record):
    gates: dict[str, GateReport]
    annotators: tuple[AnnotatorReport, ...]
    # Twins that the automatic screen passed and people rejected.
    screen_overruled: Share
    # For each release tested: right answers, by direction.
    blind_tests: dict[str, dict[str, Share]]
    error_rates: tuple[ErrorRate, ...]


def alpha_of(units: list[list[Hashable]]) -> float | None:
    import krippendorff
    import numpy as np

    values = list(dict.fromkeys(value for unit in units for value in unit))
    if len(values) < 2:
        return None
    counts = np.array([[unit.count(value) for value in values] for unit in units])
    return round(float(krippendorff.alpha(value_counts=counts, level_of_measurement="nominal")), 3)


def _median(values: list[float]) -> float | None:
    return round(median(values), 1) if values else None


class _Tally:
    def __init__(self, ledger: Ledger, settings: GatesSettings) -> None:
        self._ledger, self._settings = ledger, settings
        self.counts: Counter[tuple[str, str]] = Counter()
        self.overruled: list[bool] = []
        self.caught: dict[str, list[bool]] = defaultdict(list)
        self.blind: dict[tuple[str, str], list[bool]] = defaultdict(list)
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.units: dict[str, list[list[Hashable]]] = defaultdict(list)

    def add(self, task: Task) -> None:
        verdicts = self._ledger.verdicts.standing(task.subject)
        responses = responses_of(verdicts)
        for who, response in responses:
            self.counts[who, response.kind] += 1
            if response.answer and response.seconds is not None:
                self.seconds[who].append(response.seconds)
                self.seconds[task.gate].append(response.seconds)
        answers = answers_by_person(responses)
        if isinstance(task, BlindTask):
            direction = "text_to_image" if len(task.pictures) == 2 else "image_to_text"
            for answer in answers.values():
                self.blind[task.release, direction].append(answer == BlindAnswer(choice=task.right))
        elif isinstance(task, TwinTask) and task.planted:
            for who, answer in answers.items():
                self.caught[who].append(not answer.stance())
        else:
            if len(answers) > 1:
                judged = (judgements(task, answer) for answer in answers.values())
                self.units[task.gate] += map(list, zip(*judged, strict=True))
            decision = decide(task, verdicts, self._settings.of(Gate(task.gate)).people)
            if isinstance(decision, Decision):
                self.counts[task.gate, "decided"] += 1
                if isinstance(decision.answer, TwinAnswer):
                    self.overruled.append(bool(decision.answer.rejection))


def review_report(ledger: Ledger, settings: GatesSettings) -> ReviewReport:
    tally = _Tally(ledger, settings)
    with ledger.db.transaction():
        for task in ledger.queue.judged():
            tally.add(task)
        backlog, people = ledger.queue.backlog(), ledger.verdicts.reviewers()
        estimates = error_rates(ledger, settings)
    gates = {
        gate.value: GateReport(
            waiting=backlog[f"review {gate}", "people"],
            in_adjudication=backlog[f"review {gate}", "adjudication"],
            decided=tally.counts[gate, "decided"],
            median_seconds=_median(tally.seconds[gate]),
            alpha=alpha_of(tally.units[gate]),
            items_judged_twice=len(tally.units[gate]),
        )
        for gate in Gate
    }
    annotators = tuple(
        AnnotatorReport(
            pseudonym=who,
            name=name,
            answers=tally.counts[who, "answer"],
            skips=tally.counts[who, "skip"],
            invalid=tally.counts[who, "invalid"],
            median_seconds=_median(tally.seconds[who]),
            planted_caught=Share.among(tally.caught[who]),
        )
        for who, name in people
    )
    blind: dict[str, dict[str, Share]] = defaultdict(dict)
    for (release, direction), hits in sorted(tally.blind.items()):
        blind[release][direction] = Share.among(hits)
    return ReviewReport(
        gates=gates,
        annotators=annotators,
        screen_overruled=Share.among(tally.overruled),
        blind_tests=blind,
        error_rates=estimates,
    )
