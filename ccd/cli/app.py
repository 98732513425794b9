"""The `ccd` command."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from ccd.cli import (
    building,
    corpora,
    evaluation,
    maintenance,
    releases,
    reviewing,
    serving,
    twins,
)
from ccd.cli.console import complain
from ccd.cli.interrupts import end_soon_after_ctrl_c

app = typer.Typer(
    help="Turn a captioned photo corpus into a contrastive image-text retrieval benchmark.",
    epilog="New here? Run `ccd demo`.",
    no_args_is_help=True,
    add_completion=False,
    # Rich's tracebacks can show local variables, and with them secrets.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    building.demo,
    corpora.inspect,
    corpora.init,
    building.build,
    twins.plans,
    twins.add,
    maintenance.status,
    maintenance.why,
    maintenance.fetch,
    maintenance.doctor,
    corpora.compare,
    releases.release,
    releases.verify,
    evaluation.evaluate,
    evaluation.audit,
    releases.export,
    releases.restore,
    releases.publish,
    releases.diff,
    twins.fix,
    twins.drop,
    maintenance.retract,
    maintenance.gc,
    maintenance.backup,
    maintenance.recover,
    serving.schedule,
)
for command in _COMMANDS:
    app.command()(command)
app.add_typer(reviewing.app, name="review")
app.add_typer(serving.app, name="serve")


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
