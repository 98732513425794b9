"""Bounded retries, for servers that have passing faults."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from ccd.pipeline.usage import not_counted

T = TypeVar("T")

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 120


class PassingFault(Exception):
    """Asking again may work, after `wait` seconds if the server said how long."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


def patiently(call: Callable[[], T], retries: int) -> T:
    for tried in range(retries):
        try:
            return call()
        except PassingFault as fault:
            # The jitter keeps many threads from returning at the same moment.
            backoff = FIRST_PAUSE_SECONDS * 2**tried * random.uniform(0.5, 1)
            if fault.wait is not None and fault.wait > LONGEST_PAUSE_SECONDS:
                raise
            with not_counted():
                time.sleep(
                    min(backoff, LONGEST_PAUSE_SECONDS) if fault.wait is None else fault.wait
                )
    return call()
