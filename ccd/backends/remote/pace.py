"""Keeps near the rate that a server allows, by the requests that it refuses with 429.

Each request quickens the pace a little. A refusal slows it, and pauses everyone; the pause doubles
for as long as the first request after it is refused too.
"""

import math

from ccd.core import retry

# As multiples of the first pause of a retry.
_FIRST_GAP, _SHORTEST_PAUSE, _LONGEST_PAUSE, _PATIENCE = 0.1, 0.5, 30, 1200
# At a steady limit, these have under a tenth of the requests refused.
_QUICKENING, _SLOWING = 0.995, 1.25
# A slower pace quickens with time, so that a server which refuses at random cannot halt a build.
_SLOW_GAP = 4


class Pace:
    """Times are passed in, in seconds. Threads must share it under a lock."""

    def __init__(self) -> None:
        self._unit = retry.FIRST_PAUSE_SECONDS
        # Even the first requests are spread a little, so that a low limit refuses few of them.
        self._gap, self._pause = _FIRST_GAP * self._unit, 0.0
        self._next_start = self._first_refusal = self._last_refusal = -math.inf
        # The start of the first request since the last refusal.
        self._trial = math.inf

    def seconds_to_wait(self, now: float) -> float:
        return max(0.0, self._next_start - now)

    @property
    def is_hopeless(self) -> bool:
        """After a refusal: whether they last, or are said to last, too long for a build to wait."""
        return self._next_start - self._first_refusal > _PATIENCE * self._unit

    def start(self, now: float) -> None:
        # A request that did not have to wait shows nothing about the limit.
        if now < self._next_start + self._gap:
            self._gap *= _QUICKENING ** max(1, self._gap / (_SLOW_GAP * self._unit))
        self._next_start, self._trial = now + self._gap, min(self._trial, now)

    def refused(self, started: float, now: float, stated_wait: float | None = None) -> None:
        # Requests that were in flight together count once.
        if started > self._last_refusal:
            longest = _LONGEST_PAUSE * self._unit
            if not (self._pause and started == self._trial):
                self._first_refusal, self._pause = now, max(self._gap, _SHORTEST_PAUSE * self._unit)
                self._gap *= _SLOWING
            # Refusals that outlast the longest pause are an outage, and say nothing of the rate.
            elif self._pause < longest:
                self._pause, self._gap = min(2 * self._pause, longest), self._gap * _SLOWING
        self._last_refusal, self._trial = now, math.inf
        self._next_start = max(self._next_start, now + max(stated_wait or 0, self._pause))
