"""Shows the estimate of `build --dry-run`."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ccd.cli.console import command, print_json, progress, say, say_next
from ccd.core.messages import money
from ccd.engine.build import BuildOptions
from ccd.mmir import RECIPE as MMIR
from ccd.mmir import dry_run as mmir
from ccd.pipeline.dry_run import Forecast, forecast
from ccd.recipes import status_of
from ccd.store.workspace import Workspace


def show_forecast(workspace: Workspace, options: BuildOptions, *, as_json: bool) -> None:
    estimate = mmir.forecast if workspace.recipe == MMIR else forecast
    found = estimate(workspace, options, progress)
    if as_json:
        status = status_of(workspace).model_dump(mode="json")
        print_json(status | {"model_calls": 0, "forecast": found.model_dump(mode="json")})
    else:
        _show(found) if isinstance(found, Forecast) else _show_queries(found)
        _show_cost(found)
    same = command(*(word for word in sys.argv[1:] if word not in ("--dry-run", "--json")))
    say_next(f"nothing was changed; {same} does the work.", aside=as_json)


def _show(found: Forecast) -> None:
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


def _show_cost(found: Forecast | mmir.MmirForecast) -> None:
    if found.dollars:
        say(f"It will cost about {money(found.dollars)}, at the prices in ccd.toml.", "bold")
        if (left := found.dollars_left) is not None:
            waiting = ", so the groups that it cannot finish will wait until you raise it"
            short = waiting * (left < found.dollars)
            say(f"budget.dollars has {money(left)} left{short}.", "yellow" if short else None)


def _list(rates: dict[str, Any], leaving_out: Sequence[str] = ()) -> None:
    for name, rate in rates.items():
        if any(word in name for word in leaving_out):
            continue
        named = rate if isinstance(rate, dict) else {"": rate}
        shown = ", ".join(f"{key} {round(value, 2):g}".strip() for key, value in named.items())
        say(f"  {name.replace('_', ' ')}: {shown}")
