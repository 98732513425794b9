"""Shows progress on standard error."""

from ccd.cli.console import say
from ccd.core.progress import ShownProgress


class TerminalProgress(ShownProgress):
    def show(self, line: str) -> None:
        say(line, aside=True)
