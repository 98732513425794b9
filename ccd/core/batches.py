"""Works through a long stream a batch at a time, so that it is never held whole."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

A = TypeVar("A")
T = TypeVar("T")


def batched(items: Iterable[T], size: int = 256) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def on_all_cores(work: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
    """The results, in order. Only `work` leaves the calling thread."""
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for batch in batched(items):
            yield from threads.map(work, batch)
