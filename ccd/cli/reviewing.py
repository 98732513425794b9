"""`ccd review`: working with annotators."""

from pathlib import Path
from typing import Annotated

import typer

from ccd.annotation.report import ReviewReport, review_report
from ccd.annotation.studio import invitation_link
from ccd.cli.console import command, print_json, progress, say, say_next, show_table
from ccd.cli.options import JsonOption, WorkspaceArgument
from ccd.core.settings import GatesSettings
from ccd.mmir.ratings import rated_items, summarise
from ccd.operations import sync_reviews
from ccd.recipes import settings_of
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace

review = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


@review.command()
def invite(workspace: WorkspaceArgument) -> None:
    """Print the link with which an annotator signs up."""
    print(invitation_link(workspace, settings_of(workspace)))
    say_next("send it to your annotators only; anyone who has it can make an account.", aside=True)


@review.command()
def sync(workspace: WorkspaceArgument) -> None:
    """Pull verdicts and push tasks, without running any model."""
    _sync(workspace)
    say_next(f"{command('build', workspace)} does the work that the verdicts allow.")


@review.command()
def blind(
    workspace: WorkspaceArgument,
    pairs: Annotated[int, typer.Option(min=1, help="How many anchor-twin pairs to sample.")] = 200,
    release: Annotated[Path | None, typer.Option(help="A release other than the newest.")] = None,
) -> None:
    """Set a blind test on a sample of a release, to measure human accuracy."""
    _sync(workspace, pairs, release)
    steps = f"{command('review', 'sync', workspace)} and {command('review', 'report', workspace)}"
    say_next(f"have people who did not review it take the Blind test project; then {steps}.")


def _sync(workspace: Workspace, blind_pairs: int = 0, release: Path | None = None) -> None:
    done = sync_reviews(workspace, progress, blind_pairs=blind_pairs, release=release)
    say(f"Pulled {done.verdicts} verdicts, sent {done.sent} tasks and withdrew {done.withdrawn}.")


@review.command()
def report(workspace: WorkspaceArgument, as_json: JsonOption = False) -> None:
    """Show the backlog, speed, attention and agreement, as of the last sync."""
    wanted = settings_of(workspace).review
    with workspace.reading() as ledger:
        if not isinstance(wanted, GatesSettings):
            _show_ratings(ledger, wanted.people_at("queries"), as_json=as_json)
        elif as_json:
            print_json(review_report(ledger, wanted).model_dump(mode="json"))
        else:
            _show(review_report(ledger, wanted))
    again = command("review", "sync", workspace)
    say_next(f"{again} brings these figures up to date.", aside=as_json)


def _show_ratings(ledger: Ledger, people: int, *, as_json: bool) -> None:
    summaries = summarise(rated_items(ledger, people))
    if as_json:
        print_json({"ratings": {kind: each.model_dump() for kind, each in summaries.items()}})
        return
    for kind, each in summaries.items():
        say(
            f"Of {each.sampled} sampled {kind.replace('_', ' ')}, {each.waiting} wait, "
            f"{each.good} are good or excellent by majority, {each.bad} are fair or poor, "
            f"and {each.no_majority} have no majority."
        )


def _show(found: ReviewReport) -> None:
    def cells(*values: object) -> list[str]:
        return ["-" if value is None else str(value) for value in values]

    gates, people, rates = [], [], []
    for name, gate in found.gates.items():
        alpha = None if gate.alpha is None else f"{gate.alpha:.2f} ({gate.items_judged_twice})"
        counts = (gate.waiting, gate.in_adjudication, gate.decided, gate.median_seconds)
        gates.append(cells(name, *counts, alpha))
    for one in found.annotators:
        counts = (one.answers, one.skips, one.invalid, one.median_seconds)
        people.append(cells(f"{one.name}\n{one.pseudonym}", *counts, one.planted_caught))
    for rate in found.error_rates:
        wrong, between = f"{rate.errors} of {rate.judged}", "{}% to {}%".format(*rate.interval)
        rates.append([rate.gate, rate.aspect, wrong, f"{rate.percent}%", between])
    header = ["Gate", "Waiting", "Adjudicating", "Decided", "Seconds", "Alpha (items)"]
    show_table("Gates", header, gates)
    header = ["Annotator", "Answers", "Skips", "Invalid", "Seconds", "Planted caught"]
    show_table("Annotators", header, people)
    header = ["Gate", "Aspect", "Wrong in the sample", "Rate", "95% interval"]
    show_table("Estimated errors in the rest", header, rates)
    say(f"Twins that the screen passed and people rejected: {found.screen_overruled}.")
    for release, directions in found.blind_tests.items():
        for direction, share in directions.items():
            say(f"Blind test of {release}, {direction.replace('_', ' ')}: {share} right.")
