"""Keeps each in-process model on one thread, which keeps its memory flat.

The C library gives every thread its own heap and seldom returns freed memory. A model that runs
on whichever thread is free therefore grows by gigabytes.
"""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")


@cache
def _thread_of(lane: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, thread_name_prefix=lane)


def on_lane_thread(lane: str, work: Callable[[], T]) -> T:
    try:
        return _thread_of(lane).submit(work).result()
    finally:
        # Only glibc has this.
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
