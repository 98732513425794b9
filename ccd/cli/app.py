"""The `ccd` command."""

import sys
from collections.abc import Callable
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ccd.cli import reviewing, serving
from ccd.cli.building import build, demo
from ccd.cli.console import complain
from ccd.cli.corpora import compare, init, inspect
from ccd.cli.evaluation import audit, evaluate
from ccd.cli.interrupts import end_soon_after_ctrl_c
from ccd.cli.maintenance import backup, doctor, fetch, gc, recover, retract, status, why
from ccd.cli.releases import diff, export, publish, release, restore, verify
from ccd.cli.serving import schedule
from ccd.cli.twins import add, drop, fix, plans

_GROUPS = {"review": reviewing.app, "serve": serving.app}
# The commands as `ccd --help` lists them: each is a function, or the name of a group.
_COMMANDS: dict[str, list[Callable[..., None] | str]] = {
    "Make a benchmark": [demo, inspect, init, build, status, why],
    "Score and check it": [evaluate, audit, verify],
    "Have people review and correct it": ["review", fix, drop],
    "Share it": [export, publish, restore, retract],
    "Bring your own twins": [plans, add, compare],
    "Set up models and servers": [doctor, fetch, "serve"],
    "Keep it up": [schedule, release, diff, backup, recover, gc],
}
TASKS = {
    task: [each if isinstance(each, str) else each.__name__ for each in commands]
    for task, commands in _COMMANDS.items()
}


class _ByTask(TyperGroup):
    """Lists the commands under their tasks, each with its whole description."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for task, names in ({"Commands": self.commands} if ctx.parent else TASKS).items():
            with formatter.section(task):
                formatter.write_dl([(f"{name:8}", self.commands[name].help) for name in names])


app = typer.Typer(
    cls=_ByTask,
    help="Turn a captioned photo corpus into a contrastive image-text retrieval benchmark.",
    epilog="New here? Run `ccd demo`.",
    no_args_is_help=True,
    add_completion=False,
    # Rich's tracebacks can show local variables, and with them secrets.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in chain(*_COMMANDS.values()):
    if isinstance(command, str):
        app.add_typer(_GROUPS[command], name=command, cls=_ByTask)
    else:
        app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("ccd"))
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    from ccd.core.environment import keep_loopback_direct, turn_off_telemetry

    turn_off_telemetry()
    keep_loopback_direct()
    # These two stop their own children, and wait for no model.
    if context.invoked_subcommand not in ("serve", "schedule"):
        end_soon_after_ctrl_c()


def main() -> None:
    try:
        app(prog_name="ccd")
    except Exception as error:
        sys.exit(_explain(error))


def _explain(error: Exception) -> int:
    """Say what went wrong and return the exit status. A programming error is raised again."""
    from ccd.core.accidents import explained

    if not (known := explained(error)):
        raise error
    complain(str(known))
    return known.exit_code
