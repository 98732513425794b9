"""The commands that build: `demo` and `build`."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from ccd.cli.console import command, print_json, say, say_next
from ccd.cli.interrupts import INTERRUPTED, end_soon
from ccd.cli.options import JsonOption, WorkspaceArgument, flag, option
from ccd.cli.progress import TerminalProgress
from ccd.pipeline.stages import STAGES

if TYPE_CHECKING:
    from ccd.engine.build import BuildOptions


def demo(
    folder: Path = typer.Argument("ccd-demo", metavar="[DIR]", help="Where to put it."),
) -> None:
    """Build a small release from photos that are already installed."""
    from ccd.cli.demo import demo_workspace
    from ccd.engine.build import BuildOptions

    demo_workspace(folder)
    say("The demo turns on recolours and skies, which are off by default.", aside=True)
    say("The first run downloads about 0.4 GB of models from Hugging Face.", aside=True)
    _build(folder, BuildOptions(), as_json=False)


def build(
    folder: WorkspaceArgument,
    limit: str | None = option("N|all", "Take the first N usable anchors; it is remembered.", None),
    sample: int | None = option("N", "Take N usable anchors at random; it is remembered.", None),
    seed: int | None = option("N", "Which sample to take.  [default: 0]", None),
    until: str | None = option("STAGE", f"Stop after one of: {', '.join(STAGES.names)}.", None),
    redo: str | None = option("STAGE", f"Do one again: {', '.join(STAGES.redoable)}.", None),
    only: str | None = option("ID", "Redo just this image.", None),
    yes: bool = flag("--yes", "Let --redo set verdicts aside."),
    allow_loss: bool = flag("--allow-loss", "Confirm that missing photos or images are gone."),
    dry_run: bool = flag("--dry-run", "Only estimate the work that is still to do."),
    watch: bool = flag("--watch", "Go on as people's answers arrive, until the release."),
    as_json: JsonOption = False,
) -> None:
    """Do what is missing, and cut a release when all is finished."""
    from ccd.engine.build import BuildOptions

    options = BuildOptions.parse(
        limit, until, redo, only, yes=yes, sample=sample, seed=seed, allow_loss=allow_loss
    )
    if dry_run:
        from ccd.cli.dry_run import show_forecast

        show_forecast(folder, options, as_json=as_json)
    else:
        _build(folder, options, as_json=as_json, watch=watch)


def _build(folder: Path, options: "BuildOptions", *, as_json: bool, watch: bool = False) -> None:
    from ccd.cli.summary import next_step, show_status
    from ccd.core.errors import RunCancelled
    from ccd.operations import run_build, watch_build
    from ccd.store.workspace import Workspace

    try:
        with TerminalProgress() as progress:
            result = (watch_build if watch else run_build)(Workspace(folder), options, progress)
    except KeyboardInterrupt as interruption:
        if isinstance(interruption, RunCancelled):
            end_soon()
        say("Stopped. What was finished is kept.", aside=True)
        say_next(f"{command('build', folder, *['--watch'] * watch)} goes on from here.", aside=True)
        raise typer.Exit(INTERRUPTED) from None
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        show_status(result)
        news = "a new release" if result.new_release else "no new release"
        say(f"This build made {result.model_calls} model calls and {news}.")
    say_next(next_step(result, folder), aside=as_json)
    raise typer.Exit(3 if result.needs_another_build else 0)
