"""Counts what a job spends, without passing a counter through every call."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass
class Usage:
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class RunningJob:
    # How often its stage has been redone.
    salt: int = 0
    # In how many earlier builds its reply was cut off.
    cut_offs: int = 0
    # The same in every build that tries it, also after an upgrade. It names its paid parts.
    key: str = ""
    usage: Usage = field(default_factory=Usage)
    how_obtained: set[str] = field(default_factory=set)


_current = ContextVar[RunningJob]("job")


def running_job() -> RunningJob:
    """Outside any job, a blank one that nobody reads."""
    return _current.get(None) or RunningJob()


@contextmanager
def job_with(**changes: Any) -> Iterator[None]:
    """For work that a job does on the side. It still counts as that job's usage."""
    token = _current.set(replace(running_job(), **changes))
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def metered(salt: int = 0, cut_offs: int = 0, key: str = "") -> Iterator[Usage]:
    """Collect the usage of the code inside, as a job of its own."""
    job, started = RunningJob(salt, cut_offs, key), time.perf_counter()
    with job_with(**vars(job)):
        yield job.usage
    job.usage.seconds += time.perf_counter() - started


@contextmanager
def not_counted() -> Iterator[None]:
    """Leave time spent in a queue or a pause out of the job's seconds."""
    started = time.perf_counter()
    try:
        yield
    finally:
        running_job().usage.seconds -= time.perf_counter() - started


def count_model_call(input_tokens: int = 0, output_tokens: int = 0) -> None:
    usage = running_job().usage
    usage.model_calls += 1
    usage.input_tokens += input_tokens
    usage.output_tokens += output_tokens


def note_how_obtained(way: str) -> None:
    running_job().how_obtained.add(way)


def current_salt() -> int:
    return running_job().salt
