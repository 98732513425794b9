"""Writes docs/commands.md from the command line itself."""

from pathlib import Path
from typing import Any

import typer.main

from ccd.cli.app import TASKS, make_app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
_INTRODUCTION = """\
# Commands

<!-- `make docs` writes this page. -->

`DIR` is a workspace. With `--json`, standard output holds only JSON. An option is explained where
it first appears.

The exit status is 0 when a command is done, or waits for people, a quota or a budget. It is 1 when
a check found a fault, 2 for bad input or [an accident](faults.md), 3 when a server was down or some
items failed, and 130 after Ctrl-C.
"""


def _described(name: str, command: Any, explained: set[str]) -> str:
    if subcommands := getattr(command, "commands", {}).items():
        return "".join(_described(f"{name} {sub}", each, explained) for sub, each in subcommands)
    usage, lines = [f"ccd {name}"], ""
    for parameter in command.params:
        first, meaning = parameter.opts[0], parameter.help
        if not first.startswith("--"):
            usage.append(parameter.metavar or first.upper())
        elif meaning in explained or first == "--json":
            usage.append(f"[{first}]")
        else:
            explained.add(meaning)
            value = "" if parameter.is_flag else f" {parameter.metavar or parameter.name.upper()}"
            lines += f"- `{first}{value}`: {' '.join(meaning.split())}\n"
    return f"\n`{' '.join(usage)}`: {command.help}\n" + "\n" * bool(lines) + lines


def page() -> str:
    commands, explained = typer.main.get_command(make_app()).commands, set()
    text = _INTRODUCTION
    for task, paths in TASKS.items():
        text += f"\n## {task}\n"
        for name in (path.partition(".")[2] for path in paths):
            text += _described(name, commands[name], explained)
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
