"""The commands that build: `demo`, and `build` with its dry run."""

import json
import sys
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import typer
from PIL import Image

from ccd.cli.console import command, print_json, progress, say, say_next
from ccd.cli.interrupts import INTERRUPTED, end_soon
from ccd.cli.options import JsonOption, WorkspaceArgument, flag, option
from ccd.cli.status import next_step, show_status
from ccd.core.errors import InputError, RunCancelled
from ccd.core.files import CONFIG_FILE, DATA
from ccd.core.messages import money
from ccd.core.text_files import read_toml
from ccd.engine.build import BuildOptions
from ccd.mmir import RECIPE as MMIR
from ccd.mmir import build as mmir
from ccd.operations import run_build, watch_build
from ccd.pipeline.build import create_workspace
from ccd.pipeline.dry_run import Forecast, forecast
from ccd.pipeline.stages import STAGES
from ccd.recipes import settings_of, status_of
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
        _forecast(workspace, options, as_json=as_json)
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
        again = command("build", workspace, *["--watch"] * watch)
        say_next(f"{again} goes on from here.", aside=True)
        raise typer.Exit(INTERRUPTED) from None
    show_status(result, as_json=as_json)
    if not as_json:
        news = "a new release" if result.new_release else "no new release"
        say(f"This build made {result.model_calls} model calls and {news}.")
    say_next(next_step(result, workspace), aside=as_json)
    raise typer.Exit(3 if result.needs_another_build else 0)


def _forecast(workspace: Workspace, options: BuildOptions, *, as_json: bool) -> None:
    estimate = mmir.forecast if workspace.recipe == MMIR else forecast
    found = estimate(workspace, options, progress)
    if as_json:
        status = status_of(workspace).model_dump(mode="json")
        print_json(status | {"model_calls": 0, "forecast": found.model_dump(mode="json")})
    else:
        _show_twins(found) if isinstance(found, Forecast) else _show_queries(found)
    if found.dollars and not as_json:
        say(f"It will cost about {money(found.dollars)}, at the prices in ccd.toml.", "bold")
        if (left := found.dollars_left) is not None:
            waiting = ", so the groups that it cannot finish will wait until you raise it"
            short = waiting * (left < found.dollars)
            say(f"budget.dollars has {money(left)} left{short}.", "yellow" if short else None)
    same = command(*(word for word in sys.argv[1:] if word not in ("--dry-run", "--json")))
    say_next(f"nothing was changed; {same} does the work.", aside=as_json)


def _show_twins(found: Forecast) -> None:
    say(f"Still to do, with {found.new_anchors} anchors not yet read:")
    own = {"edits": found.edits, "searches": found.searches}
    slow = {"days of search quota": found.quota_days, "annotator hours": found.annotator_hours}
    _show_work(found, own | slow)
    # A rate is shown only where there is work of its kind.
    kinds = {"gpu": found.gpu_hours, "cpu": found.cpu_hours, "search": found.searches}
    kinds |= {"annotator": found.annotator_hours, "request": found.requests}
    idle = [word for word, amount in kinds.items() if not amount]
    if pilot := found.pilot:
        say(f"Measured on the {pilot.anchors} finished anchors, for each:")
        _list(pilot.model_dump(exclude={"anchors"}), idle)
        say("Groups that are begun, and people's hours, go by assumed rates; --json lists them.")
    else:
        say("These rates are assumed, not measured here:")
        _list(found.rates.model_dump(), idle)


def _show_queries(found: mmir.MmirForecast) -> None:
    say(f"Still to do, with {found.new_images} images not yet read:")
    own = {
        "checks by small models": found.checks,
        "look-ups in Wikidata and Commons": found.searches,
    }
    _show_work(found, own)
    say("Each image is taken to show its entity. These rates are assumed, not measured here:")
    _list(found.rates.model_dump())


def _show_work(found: Forecast | mmir.MmirForecast, own: Mapping[str, float]) -> None:
    work = {
        "requests to the vision-language model": found.requests,
        **own,
        "review tasks": found.review_tasks,
        "GPU hours": found.gpu_hours,
        "hours of small models on the CPU": found.cpu_hours,
    }
    lines = [f"  {amount:>8,} {name}" for name, amount in work.items() if amount]
    say("\n".join(lines) or "  nothing")


def _list(rates: dict[str, Any], leaving_out: Sequence[str] = ()) -> None:
    for name, rate in rates.items():
        if any(word in name for word in leaving_out):
            continue
        named = rate if isinstance(rate, dict) else {"": rate}
        shown = ", ".join(f"{key} {round(value, 2):g}".strip() for key, value in named.items())
        say(f"  {name.replace('_', ' ')}: {shown}")
