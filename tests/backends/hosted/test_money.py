import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import ccd
from tests.support.faults import build_with_keys, started
from tests.support.loopback import Response
from tests.support.photos import write_corpus
from tests.support.projects import REPOSITORY, ccd_command
from tests.support.providers import Alibaba, OpenRouter, refuse_edits
from tests.support.qwen_servers import form_of, refusal

pytestmark = pytest.mark.slow

# For tests that do not depend on what the trial of the checker costs.
briefly = pytest.mark.usefixtures("brief_trial")


def start(*command):
    return subprocess.Popen(
        command,
        cwd=REPOSITORY,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def bought_twice(server):
    return sum(server.sold.values()) - len(server.sold)


def is_edit(request):
    return request.path.endswith("/images/edits")


def test_the_budget_buys_whole_groups_and_releases_them(hosted, provider, cli):
    project = hosted(provider, 12, budget={"dollars": 0.7})
    refuse_edits(provider, 0.3)

    built = cli("build", project.root)

    status = ccd.status(project.root)
    released = ccd.load_release(status.release).rows
    groups = sum(row.anchor_id is None for row in released)
    proposed = sum(b"key details" in request.body for request in provider.requests)
    assert (built.code, proposed, len(released) - groups) == (0, groups, status.twins)
    assert 0.5 < provider.dollars <= 0.7 and status.rejected["unrealistic"]
    rest = float(re.search(r"would cost about \$([\d.]+) more", built.out)[1])
    project.configure(budget={"dollars": 5})
    assert project.build().dollars_spent - status.dollars_spent == pytest.approx(rest, rel=0.3)


@briefly
def test_a_retry_goes_before_the_groups_that_were_begun_later(hosted, provider):
    refuse_edits(provider, 0.3)
    provider.after_sale = lambda kind: time.sleep(0.3 * (kind == "edit"))

    hosted(provider, 12, edit={"concurrency": 1}).build(until="check")

    prompts = [form_of(request)["prompt"] for request in provider.requests if is_edit(request)]
    is_retry = ["last try" in prompt for prompt in prompts]
    assert is_retry.index(True) < 16 < len(prompts) - sum(is_retry)


@briefly
def test_gc_keeps_paid_edits_unless_it_is_asked_for_just_them(hosted, provider, cli):
    project = hosted(provider, 4)
    refuse_edits(provider, 0.3)
    project.build(until="check")
    project.build(limit=1)

    kept = cli("gc", project.root).out
    bought = provider.count("edit")
    shutil.copytree(project.root, copy := project.root.with_name("copy"))

    assert re.search(r"\d+ of those are paid edits", kept)
    project.configure(backends={"checker": "none"})
    assert (project.build(limit="all").twins, provider.count("edit")) == (8, bought)
    assert "Freed 0 " in cli("gc", copy).out and "Freed 0 " not in cli("gc", copy, "--paid").out


@pytest.mark.parametrize(
    "answer", [Response({"data": []}), refusal(504, "Gateway time-out.")], ids=["no image", "504"]
)
@briefly
def test_a_photo_that_gets_no_image_costs_at_most_eight_edits(
    hosted, provider, cli, tmp_path, answer
):
    project = hosted(provider, strategies={"per_anchor": 4})
    project.build()
    write_corpus(tmp_path / "corpus", range(2))
    provider.requests.clear()
    provider.intercept = lambda r: is_edit(r) and "circle" not in form_of(r)["prompt"] and answer

    builds = [cli("build", project.root).code for _ in range(3)]

    assert 4 <= sum(map(is_edit, provider.requests)) <= 8
    assert (builds, project.versions()) == ([0] * 3, ["1.0.0", "1.1.0"])
    assert set(ccd.status(project.root).rejected) == {"gave_up"}


@briefly
def test_a_lone_item_holds_up_a_release_for_three_builds_and_a_takedown_for_none(
    hosted, provider, cli, tmp_path
):
    project = hosted(provider, 2)
    project.build()
    provider.intercept = lambda r: b"number 2 " in r.body and refusal(400, "Not that one.")
    write_corpus(tmp_path / "corpus", range(3))
    project.build()
    cli("retract", project.root, "0.png", "--reason", "asked")

    assert (cli("build", project.root).code, project.versions()[-1]) == (3, "2.0.0")

    cli(
        "fix",
        project.root,
        ccd.load_release(ccd.status(project.root).release).rows[0].id,
        "--caption",
        1,
        "Mended.",
    )
    assert (cli("build", project.root).code, project.versions()[-1]) == (3, "3.0.0")


@briefly
def test_an_outage_is_found_with_one_request_in_flight(hosted, provider, cli):
    in_flight, peaks = [], []

    def times_out(request):
        if is_edit(request):
            in_flight.append(request)
            peaks.append(len(in_flight))
            time.sleep(0.05)
            in_flight.remove(request)
            return refusal(504, "Gateway time-out.")

    provider.intercept, project = times_out, hosted(provider, 10)

    assert cli("build", project.root).code == 3

    status = ccd.status(project.root)
    assert (peaks, status.rejected, status.failed) == ([1] * 4, {}, 0)
    assert status.dollars_spent == pytest.approx(provider.dollars + 4 * 0.03)


def test_advice_fits_what_was_asked_and_what_is_running(hosted, provider, cli):
    project = hosted(provider, 30)

    said = cli("build", project.root, "--dry-run", "--limit", 20, "--allow-loss").out

    assert f"`ccd build {project.root} --limit 20 --allow-loss` does the work" in said
    assert not re.search("(?i)gpu|cpu|search|annotator", said.replace(str(project.root), ""))
    with project.workspace.writing():
        assert "wait for the build that is running" in cli("status", project.root).out
    assert "run `ccd build" in cli("status", project.root).out


def test_the_budget_leaves_work_waiting_until_it_is_raised(hosted, provider, cli):
    project = hosted(provider, 3, budget={"dollars": 0.2})

    first, again = project.build(), project.build()

    assert first.twins in (2, 4) and provider.dollars <= 0.2
    assert (first.failed, first.rejected, first.needs_another_build) == (0, {}, False)
    assert ({blocker.reason for blocker in again.holdups}, again.model_calls) == ({"budget"}, 0)
    assert "raise budget.dollars" in cli("status", project.root).out

    project.configure(budget={"dollars": 1})
    result = project.build()

    manifest = json.loads((Path(result.release) / "manifest.json").read_text())
    assert (result.twins, bought_twice(provider)) == (6, 0)
    assert manifest["dollars_spent"] == result.dollars_spent == pytest.approx(provider.dollars)
    assert manifest["per_twin"]["dollars"] == pytest.approx(provider.dollars / 6, abs=1e-6)
    assert f"Each twin cost ${provider.dollars / 6:.2g}" in cli("status", project.root).out


def test_a_budget_of_nothing_sends_nothing(hosted, provider, cli):
    project = hosted(provider, budget={"dollars": 0})

    assert (project.build().waiting, cli("doctor", project.root).code) == (1, 1)
    assert provider.requests == []


def test_the_dry_run_goes_by_the_pilot(hosted, provider, cli):
    project = hosted(provider, 6)
    project.build(limit=2)
    pilot = provider.dollars

    ran = cli("build", project.root, "--limit", "all", "--dry-run", "--json")
    project.build(limit="all")

    forecast = json.loads(ran.out)["forecast"]
    assert (forecast["pilot"]["anchors"], forecast["edits"], forecast["gpu_hours"]) == (2, 8, 0)
    assert forecast["dollars"] == pytest.approx(provider.dollars - pilot, rel=0.02)
    assert forecast["dollars_left"] == pytest.approx(5 - pilot)


@briefly
def test_the_cost_that_a_provider_states_replaces_the_price(hosted):
    with OpenRouter() as server:
        server.vlm = "Qwen/Qwen3-VL-235B-A22B-Instruct"
        edit = {"url": f"{server.url}/api/v1", "api": "openrouter", "model": "EDITOR", "price": 1}
        result = hosted(server, edit=edit).build()

    assert (result.twins, result.dollars_spent) == (2, pytest.approx(server.dollars))


@briefly
def test_a_request_that_times_out_stays_counted(hosted, provider):
    pauses = [1.5]
    provider.after_sale = lambda kind: kind == "edit" and pauses and time.sleep(pauses.pop())

    result = hosted(provider, edit={"timeout_seconds": 1}, strategies={"per_anchor": 1}).build()

    assert provider.count("edit") >= 2
    assert result.dollars_spent == pytest.approx(provider.dollars)


@pytest.mark.parametrize("through_hub", [False, True])
@pytest.mark.parametrize(("status", "edits"), [(503, 1), (403, 2)], ids=["down", "expired"])
@briefly
def test_an_edit_is_bought_again_only_if_its_link_has_expired(
    hosted, hub, through_hub, status, edits
):
    with Alibaba() as alibaba:
        server = hub if through_hub else alibaba
        alibaba.vlm, alibaba.editor = hub.vlm, hub.editor
        edit = {} if through_hub else {"edit": {"api": "alibaba"}}
        project = hosted(server, strategies={"per_anchor": 1}, **edit)

        def first_link_fails(request):
            if server.files and request.path.endswith(f"/files/{next(iter(server.files))}"):
                return refusal(503, "Busy.")

        server.intercept = first_link_fails
        assert project.build().failed == 1
        before, answers = server.count("edit"), [Response({}, 403)] * (status == 403)
        server.intercept = lambda r: "/files/" in r.path and answers and answers.pop()
        result = project.build()

    # The other edit in the first build is the test of whether the server is down.
    assert (before, result.twins, server.count("edit") - 1) == (2, 1, edits)
    assert not list((project.root / "receipts").iterdir())


@briefly
def test_a_crash_loses_no_paid_reply(hosted, provider, monkeypatch):
    project = hosted(provider, 4)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("ccd.store.cache.Spend.add", lambda *_: 1 / 0)
        project.build()
    assert provider.count("chat") > 0

    assert (project.build().twins, bought_twice(provider)) == (8, 0)


def test_kills_never_take_spending_past_the_budget(hosted, provider):
    draw, budget, most_in_flight = random.Random(14), 0.9, 4
    limits = {"concurrency": most_in_flight // 2}
    project = hosted(provider, 16, budget={"dollars": budget}, vlm=limits, edit=limits)
    flaky = random.Random(1)
    provider.intercept = lambda request: flaky.random() < 0.08 and refusal(503, "Busy.")
    kills = 0
    for kills in range(1, 5):
        build, due = started(build_with_keys, project, dict(os.environ)), draw.randint(5, 12)
        sales = iter(range(1, 1000))
        provider.after_sale = lambda kind, s=sales, b=build, d=due: next(s) == d and b.kill()
        build.join(120)

        assert build.exitcode == -signal.SIGKILL
        counted = ccd.status(project.root).dollars_spent
        assert provider.dollars - 1e-9 <= counted <= budget
        assert counted - provider.dollars <= kills * most_in_flight * 0.03
    provider.after_sale, unknown = lambda kind: None, counted - provider.dollars

    result = project.build()

    assert {blocker.reason for blocker in result.holdups} == {"budget"}
    # It stops where the next group, at $0.067 and its margin, no longer fits.
    assert budget - 0.11 < result.dollars_spent <= budget
    assert result.dollars_spent - provider.dollars == pytest.approx(unknown, abs=1e-6)
    assert bought_twice(provider) <= kills * most_in_flight


def test_the_real_command_waits_for_paid_replies_and_loads_no_model(hosted, provider, tmp_path):
    project = hosted(provider, 4, budget={"dollars": 0.2})
    editing, interrupted = threading.Event(), threading.Event()

    def slow_edits(kind):
        if kind == "edit":
            editing.set()
            interrupted.wait(60)
            time.sleep(4.2)

    provider.after_sale = slow_edits
    build = start(*ccd_command("build", project.root))
    assert editing.wait(240)
    build.send_signal(signal.SIGINT)
    interrupted.set()
    assert "paid replies" in build.communicate(timeout=60)[1]
    provider.after_sale = lambda kind: None

    project.configure(workers={"dask": 1})
    last = start(sys.executable, "-X", "importtime", "-m", "ccd", "build", project.root)
    imported = {line.rpartition("|")[2].strip() for line in last.communicate()[1].splitlines()}
    # Less is left than one more group would cost, so those that are finished are released.
    assert 0.2 - 0.067 < provider.dollars <= 0.2 and project.versions()
    project.configure(budget={"dollars": 1}, workers={"dask": 0})

    status = project.build()
    assert (build.returncode, last.returncode, status.twins) == (130, 0, 8)
    assert (bought_twice(provider), status.dollars_spent) == (0, pytest.approx(provider.dollars))
    assert "openai" in imported and not {"torch", "diffusers", "transformers"} & imported
