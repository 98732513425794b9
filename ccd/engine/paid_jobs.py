"""Keeps each paid answer as it arrives, and lets those on their way arrive before a build stops."""

import threading
import time
from collections.abc import Callable

from ccd.core.progress import GRACE, Progress
from ccd.store.cache import Answer
from ccd.store.receipts import Receipts

_LEAST_WAIT_SECONDS = 3


class PaidJobs:
    def __init__(self, receipts: Receipts) -> None:
        self._receipts = receipts
        self._running = 0
        self._changed = threading.Condition()
        self._slowest_seconds = 0.0

    def answer(self, request: str, work: Callable[[], Answer]) -> Answer:
        self._count(1)
        try:
            if (answer := work()).is_final and answer.usage:
                self._receipts.keep(request, answer)
                self._slowest_seconds = max(self._slowest_seconds, answer.usage.seconds)
            return answer
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._changed:
            self._running += change
            self._changed.notify_all()

    def wait(self, progress: Progress) -> None:
        """A server that takes twice as long as ever before counts as hung."""
        seconds = max(_LEAST_WAIT_SECONDS, 2 * self._slowest_seconds)
        deadline = time.monotonic() + seconds
        with GRACE, self._changed:
            # Jobs that were only waiting for their turn end by themselves.
            if not self._changed.wait_for(lambda: not self._running, 0.5):
                progress.say(
                    f"Waiting up to {seconds:.0f} seconds for {self._running} paid replies. "
                    "Ctrl-C gives them up."
                )
                self._changed.wait_for(lambda: not self._running, deadline - time.monotonic())
