"""`ccd status`: where a workspace stands, and what to do next. It imports little, to be quick."""

from pathlib import Path

from rich import box
from rich.table import Column, Table

from ccd.cli.console import command, out, print_json, progress, say, say_next
from ccd.cli.options import JsonOption, WorkspaceArgument
from ccd.core.errors import FaultCause
from ccd.core.release_records import AspectYield
from ccd.engine.status import Status
from ccd.pipeline.status import TwinStatus
from ccd.recipes import status_of
from ccd.store.workspace import Workspace


def status(workspace: WorkspaceArgument, as_json: JsonOption = False) -> None:
    show_status(found := status_of(workspace), as_json=as_json)
    advice = "wait for the build that is running." if workspace.is_being_written else None
    say_next(advice or next_step(found, workspace), aside=as_json)


def show_status(status: Status, *, as_json: bool) -> None:
    if as_json:
        return print_json(status.model_dump(mode="json"))
    numbers = (Column(name, justify="right") for name in ("Waiting", "Failed", "To do"))
    table = Table("Stage", "Passed", "Rejected", *numbers, box=box.SIMPLE_HEAD, pad_edge=False)
    for stage in status.funnel:
        table.add_row(
            stage.stage,
            f"{stage.passed} {stage.unit}",
            "\n".join(f"{count} {reason}" for reason, count in stage.rejected.items()),
            *(str(count or "") for count in (stage.waiting, stage.failed, stage.pending)),
        )
    progress.make_room()
    out.print(table)
    if isinstance(status, TwinStatus) and status.yields:
        out.print(_yield_table(status.yields))
    say(f"{status.contents}.")
    for remark in status.remarks:
        say(remark)
    for name, count in status.older_results.items():
        say(f"{count} results of {name} come from an older ccd; `--redo {name}` renews them.")
    if status.limit:
        say(f"Limited to {status.pilot}; `--limit all` lifts that.", "yellow")
    for blocker in status.holdups:
        say(str(blocker), "yellow")
    if status.release:
        say(f"Release: {status.release}")
        say(f"Report: {Path(status.release) / 'report.html'}")


def _yield_table(yields: tuple[AspectYield, ...]) -> Table:
    counts = {
        "To do": [each.in_progress for each in yields],
        "Relabelled": [each.relabelled for each in yields],
        "Twins": [each.twins for each in yields],
        "Capped": [each.over_max_share for each in yields],
        "Released": [each.released for each in yields],
    }
    shown = [name for name in counts if any(counts[name]) or name in ("Twins", "Released")]
    proposed, *numbers = (Column(name, justify="right") for name in ("Proposed", *shown))
    table = Table("Aspect", proposed, "Lost", *numbers, box=box.SIMPLE_HEAD, pad_edge=False)
    for row, each in enumerate(yields):
        lost = "\n".join(f"{count} {reason}" for reason, count in each.lost.items())
        table.add_row(each.aspect, str(each.proposed), lost, *(str(counts[n][row]) for n in shown))
    return table


def next_step(status: Status, workspace: Workspace) -> str:
    again, causes = command("build", workspace), {blocker.cause for blocker in status.holdups}
    if failed := next((blocker for blocker in status.holdups if blocker.reason == "failed"), None):
        why = command("why", workspace, failed.example)
        return f"{again} tries the failed items again; {why} shows one."
    if FaultCause.PROVIDER in causes:
        return f"mend what the provider says above, then run {again}."
    if FaultCause.OUTAGE in causes:
        return f"find out from the server's log why those requests fail, then run {again}."
    if status.server_needed == "vlm":
        serve = command("serve", "vllm", workspace)
        return f"start the vision-language model ({serve}), then run {again}."
    if status.server_needed == "editor":
        return f"give the image editor its GPU or start its server, then run {again}."
    if status.server_needed == "review":
        serve = command("serve", "label-studio", workspace)
        return f"start Label Studio ({serve}), then run {again}."
    if any(blocker.step.startswith("review ") for blocker in status.holdups):
        report = command("review", "report", workspace)
        watch = command("build", workspace, "--watch")
        return f"let annotators work ({report} shows how far they are); {watch} follows them."
    if FaultCause.DOLLARS in causes:
        return f"raise budget.dollars and run {again}; add --dry-run to see what the rest costs."
    if status.holdups and all(blocker.reason == "quota" for blocker in status.holdups):
        return f"run {again} when the quota is back, usually the next day."
    if status.holdups and all(blocker.reason in ("quota", "budget") for blocker in status.holdups):
        return f"run {again} for the next share of the work, or raise [budget] in ccd.toml."
    if status.holdups:
        return f"see to what holds the build up, then run {again} again."
    if status.lack:
        why, plans = command("why", workspace, "IMAGE"), command("plans", workspace)
        elsewhere = f" To make edits elsewhere, see {plans}." if status.lack == "twin" else ""
        return f"no {status.lack} was made; {why} says why for each image.{elsewhere}"
    if status.unfinished_groups or not status.release:
        return f"run {again}."
    return f"open the report, and check the release with {command('verify', status.release)}."
