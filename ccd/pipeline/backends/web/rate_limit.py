"""A limit on requests per minute that holds across threads, workers and builds."""

import json
import time
from pathlib import Path

from filelock import FileLock

from ccd.pipeline.files import write_atomically
from ccd.pipeline.usage import not_counted


class RateLimit:
    """The recent requests' times are kept in a file in the workspace, which all workers share."""

    def __init__(self, path: Path, requests: int, seconds: float = 60) -> None:
        self._path = path
        self._requests = requests
        # A little longer than the service's own window, for clocks that differ.
        self._window = seconds * 1.02

    def wait_for_turn(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock")):
            try:
                booked = json.loads(self._path.read_text())[-self._requests :]
            except (FileNotFoundError, ValueError):
                booked = []
            turn = time.time()
            if len(booked) == self._requests:
                turn = min(max(turn, booked[0] + self._window), turn + 10 * self._window)
            write_atomically(self._path, json.dumps([*booked, turn]).encode(), durable=False)
        with not_counted():
            time.sleep(max(0, turn - time.time()))
