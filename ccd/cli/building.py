"""The commands that build: `demo` and `build`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ccd.cli.console import JsonOption, WorkspaceArgument, command, print_json, say, say_next
from ccd.cli.interrupts import INTERRUPTED, end_soon
from ccd.pipeline.stages import STAGES

if TYPE_CHECKING:
    from ccd.engine.build import BuildOptions


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path(
        "ccd-demo"
    ),
) -> None:
    """Build a small release from photos that are already installed."""
    from ccd.cli.demo import demo_workspace
    from ccd.engine.build import BuildOptions

    demo_workspace(folder)
    say("The first run downloads about 3 GB of models from Hugging Face.", aside=True)
    _build(folder, BuildOptions(), as_json=False)


def build(
    folder: WorkspaceArgument,
    limit: Annotated[
        str | None,
        typer.Option(metavar="N|all", help="Take the first N usable anchors. It is remembered."),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(metavar="N", help="Take N usable anchors at random. It is remembered."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Which sample to take.  [default: 0]")
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="STAGE", help=f"Stop after one of: {', '.join(STAGES.names)}."),
    ] = None,
    redo: Annotated[
        str | None,
        typer.Option(metavar="STAGE", help=f"Do one of these again: {', '.join(STAGES.redoable)}."),
    ] = None,
    only: Annotated[str | None, typer.Option(metavar="ID", help="Redo just this image.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Let --redo set verdicts aside.")] = False,
    allow_loss: Annotated[
        bool,
        typer.Option("--allow-loss", help="Confirm that missing photos or images are gone."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate the work that is still to do.")
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Go on as people's answers arrive, until the release.")
    ] = False,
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
    from ccd.cli.progress import TerminalProgress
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
