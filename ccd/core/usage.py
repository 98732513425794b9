"""Counts what a job spends, without passing a counter through every call."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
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
class _Job:
    usage: Usage
    salt: int
    cut_offs: int
    key: str
    how_obtained: set[str] = field(default_factory=set)


_current: ContextVar[_Job | None] = ContextVar("usage", default=None)


@contextmanager
def metered(salt: int = 0, cut_offs: int = 0, key: str = "") -> Iterator[Usage]:
    """Collect the usage of the code inside. `salt` is how often its stage has been redone."""
    usage = Usage()
    token = _current.set(_Job(usage, salt, cut_offs, key))
    started = time.perf_counter()
    try:
        yield usage
    finally:
        usage.seconds += time.perf_counter() - started
        _current.reset(token)


@contextmanager
def not_counted() -> Iterator[None]:
    """Leave time spent in a queue or a pause out of the job's seconds."""
    started = time.perf_counter()
    try:
        yield
    finally:
        if job := _current.get():
            job.usage.seconds -= time.perf_counter() - started


def count_model_call(input_tokens: int = 0, output_tokens: int = 0) -> None:
    if job := _current.get():
        job.usage.model_calls += 1
        job.usage.input_tokens += input_tokens
        job.usage.output_tokens += output_tokens


def note_how_obtained(way: str) -> None:
    if job := _current.get():
        job.how_obtained.add(way)


def how_obtained() -> str:
    job = _current.get()
    return ", ".join(sorted(job.how_obtained)) if job else ""


def current_salt() -> int:
    job = _current.get()
    return job.salt if job else 0


def job_key() -> str:
    """The same in every build that tries this job, also after an upgrade. It names paid parts."""
    job = _current.get()
    return job.key if job else ""


def earlier_cut_offs() -> int:
    """In how many earlier builds this job's reply was cut off."""
    job = _current.get()
    return job.cut_offs if job else 0


def unsalted() -> AbstractContextManager[None]:
    """For work that all jobs share, which redoing one stage should not repeat."""
    return _changed(salt=0)


def unkeyed() -> AbstractContextManager[None]:
    """For a probe, which is no part of the job that sends it."""
    return _changed(key="")


@contextmanager
def _changed(**changes: Any) -> Iterator[None]:
    job = _current.get()
    token = _current.set(job and replace(job, **changes))
    try:
        yield
    finally:
        _current.reset(token)
