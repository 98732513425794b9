"""How the pipeline reports long work, without knowing who is watching, and asks for time."""

import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar

from ccd.core.messages import summed_up

T = TypeVar("T")

# Held during a wait that has its own time limit, to put off the end that follows Ctrl-C.
GRACE = threading.Lock()
_LOG_EVERY_SECONDS = 30


class Progress:
    """Reports nothing. Commands and public functions pass a subclass that does."""

    def start(self, title: str, total: int | None) -> None:
        """Begin a piece of work, ending the one before."""

    def advance(self, steps: int = 1) -> None:
        """Count finished items."""

    def say(self, message: str) -> None:
        """Tell the user something that they should not miss."""

    def counted(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            yield item
            self.advance()


class ShownProgress(Progress):
    """A bar in a terminal or a notebook, and an occasional line in a log."""

    _bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            # A notebook keeps a record of the work that was finished.
            self._bar.leave = _in_notebook() and 0 < self._bar.n == self._bar.total
            self._bar.close()

    def start(self, title: str, total: int | None) -> None:
        from tqdm.auto import tqdm

        self.__exit__()
        options: dict[str, Any] = {}
        if not (_in_notebook() or sys.stderr.isatty()):
            pause = dict.fromkeys(("delay", "mininterval", "maxinterval"), _LOG_EVERY_SECONDS)
            options = pause | {"file": self, "ncols": 0, "position": 0}
        self._bar = tqdm(desc=title, total=total, **options)

    def advance(self, steps: int = 1) -> None:
        if self._bar is not None:
            self._bar.update(steps)

    def say(self, message: str) -> None:
        if self._bar is not None:
            self._bar.clear()
        self.show(message)

    def warn(self, warnings: list[str]) -> None:
        for warning in summed_up(warnings):
            self.say(f"Warning: {warning}")

    def show(self, line: str) -> None:
        from ccd.core.secrets import redact

        print(redact(line), file=sys.stderr)

    def write(self, drawing: str) -> None:
        """For a log, tqdm takes this object as its file."""
        if drawing.strip():
            self.show(drawing.strip())


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules


class Relay(Progress):
    """Tells several listeners, of which more can join."""

    def __init__(self, *listeners: Progress) -> None:
        self.listeners = list(listeners)

    def start(self, title: str, total: int | None) -> None:
        for listener in self.listeners:
            listener.start(title, total)

    def advance(self, steps: int = 1) -> None:
        for listener in self.listeners:
            listener.advance(steps)

    def say(self, message: str) -> None:
        for listener in self.listeners:
            listener.say(message)
