"""Counts what a job spends, without passing a counter through every call."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Usage:
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0


_current: ContextVar[tuple[Usage, int] | None] = ContextVar("usage", default=None)


@contextmanager
def metered(salt: int = 0) -> Iterator[Usage]:
    """Collect the usage of the code inside. `salt` is how often its stage has been redone."""
    usage = Usage()
    token = _current.set((usage, salt))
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
        if current := _current.get():
            current[0].seconds -= time.perf_counter() - started


def count_model_call(input_tokens: int = 0, output_tokens: int = 0) -> None:
    if current := _current.get():
        usage, _ = current
        usage.model_calls += 1
        usage.input_tokens += input_tokens
        usage.output_tokens += output_tokens


def current_salt() -> int:
    current = _current.get()
    return current[1] if current else 0


@contextmanager
def unsalted() -> Iterator[None]:
    """For work that all jobs share, which redoing one stage should not repeat."""
    current = _current.get()
    token = _current.set(current and (current[0], 0))
    try:
        yield
    finally:
        _current.reset(token)
