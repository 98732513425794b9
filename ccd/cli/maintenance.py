"""The commands that report on a workspace and look after it."""

from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from ccd.cli.console import command, progress, say, say_next
from ccd.cli.options import WorkspaceArgument, argument, flag
from ccd.engine.status import Line, explain
from ccd.maintenance import recover as recovering
from ccd.maintenance.backup import back_up
from ccd.maintenance.doctor import examine, fetch_needs
from ccd.maintenance.gc import collect_garbage
from ccd.recipes import of_workspace

_STYLES = {"rejected": "red", "failed": "red", "waiting": "yellow", "pending": "yellow"}


def why(
    workspace: WorkspaceArgument,
    image: Annotated[str, argument("ID", "An id from a release, or a corpus image's name.")],
) -> None:
    with workspace.reading() as ledger:
        history = explain(ledger, image, of_workspace(workspace).history)
    _show_history(history)
    if history.is_final:
        listing = command("retract", workspace, image, "--reason", "REASON")
        say_next(f"{listing} lists again the old releases that hold it.")
    elif history.outcome == "rejected":
        say_next(f"mend or remove it in the corpus, then run {command('build', workspace)}.")
    else:
        again = command("build", workspace, "--redo", "acquire", "--only", image)
        say_next(f"to have a stage done again, run for example {again}.")


def doctor(workspace: WorkspaceArgument) -> None:
    faults = 0
    for finding in examine(workspace):
        faults += not finding.is_well
        mark, style = ("ok", None) if finding.is_well else ("FAULT", "red")
        if not finding.was_tried:
            mark, style = "later", "yellow"
        say(f"{mark:5} {finding.part}: {finding.detail}", style)
    if faults:
        say_next(f"mend the {faults} fault(s), then run {command('doctor', workspace)} again.")
        raise typer.Exit(1)
    say_next(f"run {command('build', workspace)}.")


def _show_history(line: Line, depth: int = 0) -> None:
    say("  " * depth + line.text, _STYLES.get(line.outcome or ""))
    for below in line.below:
        _show_history(below, depth + 1)


def fetch(
    workspace: WorkspaceArgument,
    vllm: bool | None = typer.Option(
        None,
        help="Get vLLM and its model. By default, if vlm.urls names this machine and no "
        "server listens there.",
    ),
) -> None:
    steps = of_workspace(workspace).context.of(workspace).make_steps()
    fetch_needs(steps, progress, with_vllm=vllm)
    say_next(
        f"where the build will run, set HF_HUB_OFFLINE=1 and run {command('doctor', workspace)}."
    )


def retract(
    workspace: WorkspaceArgument,
    image: Annotated[str, argument("ID", "An image's whole id, or its name in the corpus.")],
    reason: Annotated[str, typer.Option(help="Why. It stays in the ledger, and is not published.")],
) -> None:
    done = of_workspace(workspace).retract(workspace, image, reason)
    say(f"Retracted {done.image}.")
    if done.related:
        say(f"With it go its edits and copies: {', '.join(done.related)}.")
    for release, files in done.held_by.items():
        say(f"Still in {release}: {', '.join(files)}", "yellow")
    if done.held_by:
        say_next(
            f"run {command('build', workspace)} for a release without it. Releases are never "
            "altered, so withdraw those above wherever you have published them."
        )
    else:
        say("No release holds it.")
        say_next(f"run {command('build', workspace)}.")


def gc(
    workspace: WorkspaceArgument,
    dry_run: bool = flag("--dry-run", "Only say what it would free."),
    paid: bool = flag("--paid", "Also free unused edits that cost money or GPU time."),
) -> None:
    freed = collect_garbage(workspace, progress, dry_run=dry_run, paid=paid)
    verb = "Would free" if dry_run else "Freed"
    say(f"{verb} {freed.blobs} blobs ({decimal(freed.bytes)}); {freed.kept_blobs} are needed.")
    if freed.paid_edits:
        say(
            f"{freed.paid_edits} of those are paid edits that no group uses now; --paid frees them."
        )
    if dry_run and freed.bytes:
        say_next(f"run {command('gc', workspace, *['--paid'] * paid)} to free them.")
    else:
        say_next("to free more, move away releases that you no longer need and run this again.")


def backup(
    workspace: WorkspaceArgument,
    target: Annotated[Path, argument("TARGET", "A new or empty folder.")],
) -> None:
    copy = back_up(workspace, target, progress)
    say(
        f"Copied {copy.files} files, with {copy.releases} release(s) and {copy.verdicts} "
        f"verdict(s), to {copy.path}"
    )
    say_next(f"the copy has been checked. To restore it, put it in {workspace}'s place.")


def recover(workspace: WorkspaceArgument) -> None:
    done = recovering.recover(workspace, progress)
    nothing = "The ledger and the releases agree, so there is nothing to recover."
    for note in done.notes or [nothing]:
        say(note)
    for warning in done.warnings:
        say(warning, "yellow")
    dry_run = command("build", workspace, "--dry-run")
    say_next(f"{dry_run} says what is left to do, and {command('build', workspace)} does it.")
