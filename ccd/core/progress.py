"""How the pipeline reports long work, without knowing who is watching, and asks for time."""

import threading

# Held during a wait that has its own time limit, to put off the end that follows Ctrl-C.
GRACE = threading.Lock()


class Progress:
    """Reports nothing. The command line passes a subclass that does."""

    def start(self, title: str, total: int | None) -> None:
        """Begin a piece of work, ending the one before."""

    def advance(self, steps: int = 1) -> None:
        """Count finished items."""

    def say(self, message: str) -> None:
        """Tell the user something that they should not miss."""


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
