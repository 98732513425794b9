"""The `ccd` command."""

import sys
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ccd.cli import building, corpora, evaluation, maintenance, releases, reviewing, serving, twins
from ccd.cli.console import complain
from ccd.cli.interrupts import end_soon_after_ctrl_c

_SUBCOMMANDS = {"review": reviewing.app, "serve": serving.app}
# The commands, as `ccd --help` lists them.
TASKS = {
    "Make a benchmark": ("demo", "inspect", "init", "build", "status", "why"),
    "Score and check it": ("evaluate", "audit", "verify"),
    "Have people review and correct it": ("review", "fix", "drop"),
    "Share it": ("export", "publish", "restore", "retract"),
    "Bring your own twins": ("plans", "add", "compare"),
    "Set up models and servers": ("doctor", "fetch", "serve"),
    "Keep it up": ("schedule", "release", "diff", "backup", "recover", "gc"),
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
_MODULES = (building, corpora, evaluation, maintenance, releases, serving, twins)
for name in chain(*TASKS.values()):
    if name in _SUBCOMMANDS:
        app.add_typer(_SUBCOMMANDS[name], name=name, cls=_ByTask)
    else:
        app.command()(next(vars(module)[name] for module in _MODULES if name in vars(module)))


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
