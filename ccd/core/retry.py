"""Bounded retries, for servers that have passing faults."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

import tenacity

from ccd.core.errors import Fault
from ccd.core.usage import not_counted

T = TypeVar("T")

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 120


class TransientError(Fault):
    """Asking again may work, after `wait` seconds if the server said how long."""

    def __init__(self, message: str, wait: float | None = None, **about: Any) -> None:
        super().__init__(message, **about)
        self.wait = wait


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks us to wait."""
    stated = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", stated):
        return float(stated)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(stated):
            return max(0.0, mktime_tz(date) - time.time())
    return None


def with_retries(
    call: Callable[[], T],
    retries: int,
    longest: Callable[[], float] = lambda: LONGEST_PAUSE_SECONDS,
) -> T:
    """A pause of more than `longest()` seconds is not waited out."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        wait=_pause,
        stop=lambda state: state.attempt_number > retries or state.upcoming_sleep > longest(),
        sleep=not_counted()(tenacity.sleep),
        reraise=True,
    )(call)


def _pause(state: Any) -> float:
    # The jitter keeps many threads from returning at the same moment.
    first, stated = FIRST_PAUSE_SECONDS, state.outcome.exception().wait
    backoff = tenacity.wait_random_exponential(first, LONGEST_PAUSE_SECONDS, min=first / 2)
    return float(backoff(state) if stated is None else stated)
