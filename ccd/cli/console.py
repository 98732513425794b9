"""Terminal output. Users' text is printed as it is, never read as markup or control codes."""

import json
import re
from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table

from ccd.core.messages import command as command
from ccd.core.progress import ShownProgress

_console = partial(Console, markup=False, highlight=False, emoji=False)
out, err = _console(), _console(stderr=True)
# In a file or a pipe, a row stays on one line.
_UNFOLDED = _console(width=1000)


class _TerminalProgress(ShownProgress):
    def show(self, line: str) -> None:
        say(line, aside=True)

    def make_room(self) -> None:
        if self._bar is not None:
            self._bar.clear()


# The terminal's one bar. Other output takes its line, and it ends with the command.
progress = _TerminalProgress()


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def say(text: str, style: str | None = None, *, aside: bool = False) -> None:
    """Unwrapped, so that a path or command can be copied. An aside goes to standard error."""
    from ccd.core.secrets import redact

    progress.make_room()
    (err if aside else out).print(printable(redact(text)), style=style, soft_wrap=True)


def say_next(text: str, *, aside: bool = False) -> None:
    say(f"Next: {text}", "bold", aside=aside)


def show_table(title: str, header: list[str], rows: list[list[str]], note: str = "") -> None:
    """The first cell of a row names it; the rest are figures."""
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    # A long name folds, and a header breaks at its spaces, so that no figure is ever cut short.
    table.add_column(printable(header[0]), overflow="fold")
    for place, name in enumerate(map(printable, header[1:]), start=1):
        width = max(map(len, [*name.split(), *(row[place] for row in rows)]))
        table.add_column(name, justify="right", width=width)
    for row in rows:
        table.add_row(*map(printable, row))
    say(title, "bold")
    (out if out.is_terminal else _UNFOLDED).print(table)
    say(f"{note}\n" if note else "")


def print_json(value: object) -> None:
    progress.make_room()
    print(json.dumps(value), flush=True)
