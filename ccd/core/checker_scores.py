"""How a checker has done on cases whose answers are known, and when that shows it can see."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import Literal, Self

from pydantic import BaseModel

from ccd.core.records import Record, Request

Role = Literal["twins", "captions"]

# Wald's sequential test, of being right 85% of the time against guessing. A guesser reaches
# TRUSTED at most once in 1,000 trials, and such a checker falls to -TRUSTED as rarely.
RIGHT, WRONG, TRUSTED = math.log(0.85 / 0.5), math.log(0.15 / 0.5), math.log(1000)
_FEWEST_PAIRS, _MOST_CASES = 4, 120
_Z = NormalDist().inv_cdf(0.975)


def wilson_interval(rate: float, size: float) -> tuple[float, float]:
    """At 95%, in percent."""
    centre = rate + _Z**2 / (2 * size)
    margin = _Z * math.sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2))
    low, high = (round(100 * (centre + s * margin) / (1 + _Z**2 / size), 1) for s in (-1, 1))
    return abs(low), high


class CaseRequest(Request):
    number: int


class CaseResult(Record):
    is_sound: bool
    was_passed: bool


class Evidence:
    """Credit stops at TRUSTED, so one wrong answer puts even a long-trusted checker in doubt."""

    def __init__(self, is_trusted: bool = False) -> None:
        self._weight, self._in_doubt = TRUSTED * is_trusted, 0

    def add(self, results: list[CaseResult]) -> None:
        wrong = sum(each.is_sound != each.was_passed for each in results)
        # A guesser gets most of a few cases right, so in a probe those earn nothing.
        right = 0 if self.is_trusted else len(results) - wrong
        self._weight = min(TRUSTED, self._weight + right * RIGHT + wrong * WRONG)
        self._in_doubt = 0 if self.is_trusted else self._in_doubt + len(results)

    @property
    def is_trusted(self) -> bool:
        return self._weight >= TRUSTED

    @property
    def has_failed(self) -> bool:
        return self._weight <= -TRUSTED or self._in_doubt >= _MOST_CASES

    @property
    def cases_wanted(self) -> int:
        """Enough to make it trusted, as pairs of a sound case and a faulty one."""
        return 2 * max(_FEWEST_PAIRS, math.ceil((TRUSTED - self._weight) / RIGHT / 2))


class Rate(Record):
    count: int = 0
    of: int = 0
    percent: float | None = None
    interval: tuple[float, float] | None = None

    def plus(self, outcomes: Iterable[bool]) -> Self:
        found = list(outcomes)
        count, of = self.count + sum(found), self.of + len(found)
        if not of:
            return self
        percent, interval = round(100 * count / of, 1), wilson_interval(count / of, of)
        return type(self)(count=count, of=of, percent=percent, interval=interval)

    def __str__(self) -> str:
        spread = " ({:.0f}% to {:.0f}%)".format(*self.interval) if self.interval else ""
        return f"{self.count} of {self.of}{spread}"


class CheckerScore(Record):
    role: Role
    model: str
    # Of the faulty cases, those that it stopped; and of the sound ones, those that it stopped.
    caught: Rate = Rate()
    false_alarms: Rate = Rate()

    def plus(self, results: list[CaseResult]) -> Self:
        caught = self.caught.plus(not r.was_passed for r in results if not r.is_sound)
        alarms = self.false_alarms.plus(not r.was_passed for r in results if r.is_sound)
        return self.model_copy(update={"caught": caught, "false_alarms": alarms})

    def __str__(self) -> str:
        return (
            f"On known cases of {self.role}, {self.model} caught {self.caught}, "
            f"and wrongly stopped {self.false_alarms}"
        )

    @property
    def failure(self) -> str:
        return (
            f"{self}. That is not clearly better than guessing. Choose a stronger vlm.model, or "
            'set backends.checker = "none" to release what no model has checked.'
        )


class Trials(BaseModel):
    """What the ledger keeps of the checker's trials, over all builds."""

    # By role and model.
    scores: dict[str, CheckerScore] = {}
    # Those of them that ended in failure.
    failed: set[str] = set()
    cases_drawn: int = 0
    # By role, the anchors and strategies that it has judged since it last proved itself.
    unconfirmed: dict[str, list[tuple[str, int]]] = {}

    def standing(self) -> tuple[CheckerScore, ...]:
        """One that has failed is left out, since what it judged in doubt is undone."""
        return tuple(score for key, score in sorted(self.scores.items()) if key not in self.failed)
