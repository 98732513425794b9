"""The commands with which a builder works on twins by hand: `plans`, `add`, `fix` and `drop`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from ccd.cli import options
from ccd.cli.console import command, print_json, progress, say, say_next
from ccd.cli.options import JsonOption, WorkspaceArgument, argument, option
from ccd.core.errors import InputError
from ccd.core.text_files import print_csv
from ccd.pipeline.additions import COLUMNS, add_table, plans_of, write_plans
from ccd.pipeline.amendments import drop_twins, fix_caption
from ccd.recipes import require_twins
from ccd.store.workspace import Workspace

_NO_TWINS = "Its queries are made from the corpus alone."


def plans(
    workspace: WorkspaceArgument,
    out: Path | None = option("FILE", "A .csv or .jsonl file; else CSV is printed."),
) -> None:
    require_twins(workspace, "`ccd plans`", _NO_TWINS)
    found = list(plans_of(workspace))
    if out:
        write_plans(out, found)
        say(f"Wrote {len(found)} strategies to {out}.")
    else:
        print_csv(sys.stdout, COLUMNS, found)
    back = command("add", workspace, out or "TABLE")
    say_next(
        f"make the edits, fill in `image` and `made_by`, then run {back}."
        if found
        else f"{command('build', workspace, '--until', 'propose')} plans the strategies.",
        aside=not out,
    )


def add(
    workspace: WorkspaceArgument,
    table: Path = argument("TABLE", "With anchor, image, aspect, instruction and made_by."),
    images: Path | None = option("DIR", "The images' folder, if not the table's."),
    encoding: str | None = options.ENCODING,
    as_json: JsonOption = False,
) -> None:
    require_twins(workspace, "`ccd add`", _NO_TWINS)
    added = add_table(workspace, table, images, progress, encoding)
    progress.warn(added.warnings)
    for row in added.bad_rows:
        say(f"Left out: {row}", "yellow", aside=True)
    if not added.counts:
        raise InputError(f"No row of {table} can be used.")
    counts = {kind: added.counts[kind] for kind in ("twins", "strategies", "updated", "known")}
    if as_json:
        print_json(counts | {"bad_rows": added.bad_rows})
    else:
        say(
            f"Added {counts['twins']} twins and {counts['strategies']} strategies. Of the other "
            f"rows, {counts['updated']} were updated, {counts['known']} already known and "
            f"{len(added.bad_rows)} left out."
        )
    say_next(f"run {command('build', workspace)}.", aside=as_json)


def fix(
    workspace: WorkspaceArgument,
    image: Annotated[str, typer.Argument(metavar="ID", help="An image's id, from the report.")],
    caption: Annotated[int, typer.Option(metavar="K", help="Which caption, counted from 1.")],
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What it should say.")],
) -> None:
    with _amending(workspace, "`ccd fix`"):
        image_id, was = fix_caption(workspace, image, caption, text)
        say(f"Fixed caption {caption} of {image_id}. It was: {was}")


def drop(
    workspace: WorkspaceArgument,
    images: Annotated[list[str], typer.Argument(metavar="ID...", help="Twins' ids.")],
    undo: Annotated[bool, typer.Option("--undo", help="Bring dropped twins back.")] = False,
) -> None:
    with _amending(workspace, "`ccd drop`"):
        for own, is_news in drop_twins(workspace, images, undo=undo).items():
            if undo:
                say(f"{own} is back." if is_news else f"{own} was not dropped by `ccd drop`.")
            else:
                back = command("drop", workspace, own, "--undo")
                say(f"{own} is {'' if is_news else 'already '}dropped. {back} brings it back.")


@contextmanager
def _amending(workspace: Workspace, name: str) -> Iterator[None]:
    require_twins(workspace, name, "`ccd retract` takes an image out.")
    if workspace.is_watched:
        say("A watch is running. If it is building, this waits until it pauses.", aside=True)
    yield
    if workspace.is_watched:
        say_next("nothing; the running `ccd build --watch` takes it from here.")
    else:
        say_next(f"run {command('build', workspace)} for a release with this change.")
