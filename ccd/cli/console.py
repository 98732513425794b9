"""Terminal output. Users' text is printed as it is, never read as markup or control codes."""

import json
import re

from rich.console import Console

from ccd.core.messages import command as command

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def say(text: str, style: str | None = None, *, aside: bool = False) -> None:
    """Unwrapped, so that a path or command can be copied. An aside goes to standard error."""
    from ccd.core.secrets import redact

    (err if aside else out).print(printable(redact(text)), style=style, soft_wrap=True)


def complain(text: str) -> None:
    say(f"Error: {text}", "red", aside=True)


def say_next(text: str, *, aside: bool = False) -> None:
    say(f"Next: {text}", "bold", aside=aside)


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)
