"""The commands that build: `demo` and `build`."""

import json
from importlib.resources import files
from pathlib import Path

import typer
from PIL import Image

from ccd.cli.console import command, progress, say, say_next
from ccd.cli.dry_run import show_forecast
from ccd.cli.interrupts import INTERRUPTED, end_soon
from ccd.cli.options import JsonOption, WorkspaceArgument, flag, option
from ccd.cli.status import next_step, show_status
from ccd.core.errors import InputError, RunCancelled
from ccd.core.files import DATA
from ccd.core.settings import CONFIG_FILE
from ccd.core.text_files import read_toml
from ccd.engine.build import BuildOptions
from ccd.operations import run_build, watch_build
from ccd.pipeline.new_workspace import create_workspace
from ccd.pipeline.stages import STAGES
from ccd.recipes import settings_of
from ccd.store.workspace import Workspace

_DEMO_CORPUS = "demo-corpus"


def demo(
    folder: Path = typer.Argument("ccd-demo", metavar="[DIR]", help="Where to put it."),
) -> None:
    corpus = folder.expanduser().resolve() / _DEMO_CORPUS
    if not (corpus.parent / CONFIG_FILE).exists():
        _write_demo_corpus(corpus)
        edits = {"pixel_edits": ["recolour", "scenery", "mirror"]}
        create_workspace(folder, {"corpus": {"path": str(corpus)}, "strategies": edits})
    elif settings_of(Workspace(folder)).corpus.path != _DEMO_CORPUS:
        raise InputError(f"{folder} is a workspace for another corpus. Name another folder.")
    say("The demo turns on recolours and skies, which are off by default.", aside=True)
    say("The first run downloads about 0.4 GB of models from Hugging Face.", aside=True)
    _build(Workspace(folder), BuildOptions(), as_json=False)


def _write_demo_corpus(folder: Path) -> None:
    """A few photos that ccd's dependencies ship."""
    photos = read_toml(DATA / "demo.toml")["photos"]
    folder.mkdir(parents=True, exist_ok=True)
    for photo in photos:
        package, _, path = photo.pop("source").partition("/")
        with Image.open(str(files(package) / path)) as image:
            image.crop(photo.pop("crop", None)).save(folder / photo["file_name"])
    rows = "".join(json.dumps(photo) + "\n" for photo in photos)
    (folder / "metadata.jsonl").write_text(rows, encoding="utf-8")


def build(
    workspace: WorkspaceArgument,
    limit: str | None = option("N|all", "Take the first N usable anchors; it is remembered."),
    sample: int | None = option("N", "Take N usable anchors at random; it is remembered."),
    seed: int | None = option("N", "Which sample to take.  [default: 0]"),
    until: str | None = option("STAGE", f"Stop after one of: {', '.join(STAGES.names)}."),
    redo: str | None = option("STAGE", f"Do one again: {', '.join(STAGES.redoable)}."),
    only: str | None = option("ID", "Redo just this image."),
    yes: bool = flag("--yes", "Let --redo set verdicts aside."),
    allow_loss: bool = flag("--allow-loss", "Confirm that missing photos or images are gone."),
    dry_run: bool = flag("--dry-run", "Only estimate the work that is still to do."),
    watch: bool = flag("--watch", "Go on as people's answers arrive, until the release."),
    as_json: JsonOption = False,
) -> None:
    options = BuildOptions.parse(
        limit, until, redo, only, yes=yes, sample=sample, seed=seed, allow_loss=allow_loss
    )
    if dry_run:
        show_forecast(workspace, options, as_json=as_json)
    else:
        _build(workspace, options, as_json=as_json, watch=watch)


def _build(
    workspace: Workspace, options: BuildOptions, *, as_json: bool, watch: bool = False
) -> None:
    try:
        result = (watch_build if watch else run_build)(workspace, options, progress)
    except KeyboardInterrupt as interruption:
        if isinstance(interruption, RunCancelled):
            end_soon()
        say("Stopped. What was finished is kept.", aside=True)
        say_next(
            f"{command('build', workspace, *['--watch'] * watch)} goes on from here.", aside=True
        )
        raise typer.Exit(INTERRUPTED) from None
    show_status(result, as_json=as_json)
    if not as_json:
        news = "a new release" if result.new_release else "no new release"
        say(f"This build made {result.model_calls} model calls and {news}.")
    say_next(next_step(result, workspace), aside=as_json)
    raise typer.Exit(3 if result.needs_another_build else 0)
