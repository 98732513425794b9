"""The `ccd` command."""

import sys
from collections import ChainMap
from collections.abc import Collection
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from ccd.cli.console import progress, say
from ccd.cli.interrupts import INTERRUPTED, end_soon_after_ctrl_c
from ccd.core.environment import keep_loopback_direct, turn_off_telemetry

# The commands as `ccd --help` lists them, each after the module beside this one that holds it.
TASKS = {
    "Make a benchmark": {
        "building.demo": "Build a small release from photos that are already installed.",
        "corpora.inspect": "Read a corpus and say what is in it. Links to images are not followed.",
        "corpora.init": "Make a workspace for a corpus.",
        "building.build": "Do what is missing, and cut a release when all is finished.",
        "status.status": "Show the funnel, what is waiting, and the newest release.",
        "maintenance.why": "Show all that happened to one image.",
    },
    "Score and check it": {
        "evaluation.evaluate": "Score retrieval models on a dataset.",
        "evaluation.audit": "Check whether a release can be gamed, and look for duplicates and "
        "false negatives.",
        "releases.verify": "Check a release's files and records; or a workspace's ledger, images "
        "and releases.",
    },
    "Have people review and correct it": {
        "reviewing.review": "Work with annotators in Label Studio.",
        "twins.fix": "Replace one caption of one image, in all later releases.",
        "twins.drop": "Leave twins out of later releases. Their strategies make no other attempt.",
    },
    "Share it": {
        "releases.export": "Write a release in the format of another tool, or without the "
        "corpus's photos.",
        "releases.publish": "Upload a verified release to the Hugging Face Hub. It is private "
        "unless you say.",
        "releases.restore": "Make a release whole again, from your own copy of the corpus.",
        "maintenance.retract": "Keep an image, and any edit of it, out of all later releases.",
    },
    "Bring your own twins": {
        "twins.plans": "Write the strategies as a table, to be filled in and given to `ccd add`.",
        "twins.add": "Add twins that were made elsewhere, or strategies of your own.",
        "corpora.compare": "Say whether two files show the same picture, and how far the second "
        "has moved.",
    },
    "Set up models and servers": {
        "maintenance.doctor": "Check the GPU driver and the disk, and try each configured "
        "backend with a real request.",
        "maintenance.fetch": "Download the workspace's weights and servers, for a machine with "
        "no internet.",
        "serving.serve": "Start a server for a workspace.",
    },
    "Keep it up": {
        "serving.schedule": "Rebuild on a schedule through Prefect, while this command runs.",
        "releases.release": "Cut a release now, from the groups that are finished.",
        "releases.diff": "Name the groups added, removed or changed between two releases, and why.",
        "maintenance.backup": "Take a consistent copy of a workspace, also while a build runs.",
        "maintenance.recover": "Go on from the newest release, with its takedowns, after losing "
        "the ledger or a release.",
        "maintenance.gc": "Free the stored images that no release, verdict or open item needs.",
    },
}


class _ByTask(TyperGroup):
    """Lists the commands under their tasks, each with its whole description."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for task, paths in ({"Commands": self.commands} if ctx.parent else TASKS).items():
            names = (path.rpartition(".")[2] for path in paths)
            with formatter.section(task):
                formatter.write_dl([(f"{name:8}", self.commands[name].help) for name in names])


def make_app(words: Collection[str] | None = None) -> typer.Typer:
    """Of the commands, it can run those among `words`, or all. The others are only listed."""
    app = typer.Typer(
        cls=_ByTask,
        callback=_before_any_command,
        help="Turn a captioned photo corpus into a contrastive image-text retrieval benchmark.",
        epilog="New here? Run `ccd demo`.",
        no_args_is_help=True,
        add_completion=False,
        # Rich's tracebacks can show local variables, and with them secrets.
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for path, summary in ChainMap(*TASKS.values()).items():
        module, name = path.split(".")
        if words is not None and name not in words:
            app.command(name, help=summary)(lambda: None)
        elif isinstance(command := vars(import_module(f"ccd.cli.{module}"))[name], typer.Typer):
            app.add_typer(command, name=name, help=summary, cls=_ByTask)
        else:
            app.command(name, help=summary)(command)
    return app


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("ccd"))
        raise typer.Exit


def _before_any_command(
    context: typer.Context,
    version: bool = typer.Option(False, "--version", callback=_version, help="Show the version."),
) -> None:
    # These two stop their own children, and wait for no model.
    if context.invoked_subcommand not in ("serve", "schedule"):
        end_soon_after_ctrl_c()


def main() -> None:
    turn_off_telemetry()
    keep_loopback_direct()
    try:
        with progress:
            make_app(sys.argv[1:])(prog_name="ccd")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        sys.exit(_explain(error))


def _explain(error: Exception) -> int:
    """Say what went wrong and return the exit status. A programming error is raised again."""
    from ccd.core.errors import explained

    if not (known := explained(error)):
        raise error
    say(f"Error: {known}", "red", aside=True)
    return known.exit_code
