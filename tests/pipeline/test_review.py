"""How verdicts move a group, with no server involved."""

import json
import time
from pathlib import Path

import pytest
from PIL import Image
from scipy.stats import binomtest

from ccd.annotation.answers import opening_of
from ccd.backends.rules.recolour import recolouring
from ccd.core.errors import InputError, Rejection
from ccd.core.records import GroupCaptions
from ccd.engine.consensus import responses_of
from tests.support import fakes
from tests.support.label_studio import aspect, choice, text
from tests.support.photos import write_corpus
from tests.support.projects import Project, metadata_of, rows_of
from tests.support.qwen_servers import VlmServer
from tests.support.search_servers import SearchServer
from tests.support.verdicts import approve_all, approving, give, verdict, waiting
from tests.support.watching import watched

BUS = recolouring("bus", None, "red", "blue")
POOR = choice("verdict", "Poor quality")


@pytest.fixture
def reviewed(tmp_path, script):
    def make(*gates, photos=1, **shares):
        shares = {
            gate: float(gate in gates) for gate in ("strategies", "twins", "captions")
        } | shares
        review = {gate: {"share": share, "people": 1} for gate, share in shares.items()}
        corpus = write_corpus(tmp_path / "corpus", range(photos))
        return Project(tmp_path / "w", corpus, review=review | {"tool": "label-studio"})

    return make


def of_colour(tasks, colour):
    (task,) = (task for task in tasks if colour in task.strategy.after)
    return task


def test_nothing_is_made_for_a_strategy_until_people_pass_it(reviewed, script):
    project = reviewed("strategies")
    result = project.build()
    assert (result.waiting, result.needs_another_build, script.count("edit")) == (1, False, 0)

    (task,) = waiting(project, "strategies")
    corrections = (text("instruction_0", "Paint it."), aspect("aspect_0", "entity.type"))
    give(project, task, "ann", *corrections, choice("verdict_1", "Trivial"))
    result = project.build()

    _, twin = rows_of(result)
    assert (twin.aspect, twin.strategy.instruction) == ("entity.type", "Paint it.")
    assert (twin.verification, twin.provenance.gates_passed) == ("machine", ("strategies",))
    assert (result.rejected, script.count("edit")) == ({"trivial": 1}, 1)


@pytest.mark.parametrize(
    ("gates", "anchor", "twin"),
    [
        (["twins"], "machine", "machine"),
        (["captions"], "human", "machine"),
        (["twins", "captions"], "human", "human"),
    ],
)
def test_human_needs_both_the_image_and_the_captions(reviewed, gates, anchor, twin):
    project = reviewed(*gates)
    project.build()

    *_, result = (approve_all(project, gate) for gate in gates)

    rows = rows_of(result)
    assert [row.verification for row in rows] == [anchor, twin, twin]
    assert rows[1].provenance.gates_passed == tuple(gates)


def test_a_gate_can_take_a_seeded_share(reviewed):
    project = reviewed(photos=12, twins=0.5)
    project.build()
    sampled = len(waiting(project, "twins"))

    rows = rows_of(approve_all(project, "twins"))

    assert 6 <= sampled <= 18
    assert sum(row.provenance.gates_passed == ("twins",) for row in rows) == sampled


def test_a_new_model_sets_aside_no_verdict(reviewed, script):
    project = reviewed("strategies", "twins", "captions")
    project.build()
    *_, first = (approve_all(project, gate) for gate in ("strategies", "twins", "captions"))
    script.version = 2
    project.configure(screen={"max_local_change": 0.01})

    second = project.build()

    assert (second.model_calls, second.waiting, metadata_of(second)) == (0, 0, metadata_of(first))
    with pytest.raises(InputError, match="set aside 3 verdict"):
        project.build(redo="acquire")


def test_turning_review_off_keeps_what_people_said(reviewed):
    project = reviewed("twins")
    project.build()
    give(project, of_colour(waiting(project, "twins"), "red"), "ann", POOR)
    project.configure(review={"tool": "none"})

    result = project.build()

    assert (result.twins, result.rejected, result.waiting) == (2, {"poor_quality": 1}, 0)


def test_a_changed_verdict_reopens_only_what_it_must(reviewed, script, cli):
    project = reviewed("twins", "captions")
    project.build()
    red = of_colour(waiting(project, "twins"), "red")
    approve_all(project, "twins")
    give(project, *waiting(project, "captions"), "ann", text("caption_0_0", "In my own words."))
    first = project.build()

    give(project, red, "ann", POOR)
    project.build()
    cli("release", project.root)
    interim = rows_of(project.build())
    assert [row.strategy.after for row in interim if row.strategy] == ["a blue thing"]
    assert set(interim) < set(rows_of(first))

    approve_all(project, "twins")
    (again,) = waiting(project, "captions")
    assert again.images[0].captions[0] == "In my own words."
    assert (script.count("edit"), script.count("caption")) == (3, 2)


def test_losing_a_twin_or_correcting_its_aspect_keeps_the_captions_verdict(reviewed):
    project = reviewed("twins", "captions")
    project.configure(strategies={"edit_attempts": 1})
    project.build()
    tasks = waiting(project, "twins")
    approve_all(project, "twins")
    approve_all(project, "captions")

    give(project, of_colour(tasks, "red"), "ann", POOR)
    give(project, of_colour(tasks, "blue"), "ann", aspect("aspect", "entity.type"))
    result = project.build()

    assert [(row.aspect, row.verification) for row in rows_of(result)] == [
        (None, "human"),
        ("entity.type", "human"),
    ]


def test_a_twin_can_be_dropped_with_the_captions(reviewed, script):
    project = reviewed("captions")
    project.build()
    give(project, *waiting(project, "captions"), "ann", choice("drop_0", "Drop this twin"))

    result = project.build()

    assert (result.twins, result.rejected, script.count("edit")) == (1, {"dropped": 1}, 2)


def test_a_google_hit_needs_its_licence_from_a_reviewer(reviewed, script, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "key")
    monkeypatch.setenv("GOOGLE_CSE_ID", "engine")
    script.hooks["propose"] = lambda request: [fakes.strategy("red", method="search")]
    items = [
        {"link": f"https://x.example/{n}.jpg", "image": {"contextLink": f"page {n}"}}
        for n in range(2)
    ]
    project = reviewed(twins=0.0001)
    with SearchServer() as server:
        server.replies["google"] = lambda query: {"items": items}
        project.configure(backends={"search": ["google"]}, **server.settings)
        for licence in ("All rights reserved", "cc by-sa 4.0"):
            project.build()
            (task,) = waiting(project, "twins")
            give(project, task, "ann", text("licence_0", licence), text("creator_0", "A museum"))
        result = project.build()

    _, twin = rows_of(result)
    assert (twin.licence, twin.creator, twin.source_url) == ("CC-BY-SA-4.0", "A museum", "page 1")
    assert result.rejected == {"licence_not_allowed": 1}


def test_a_new_prompt_sets_aside_no_verdict(reviewed):
    project = reviewed("strategies", photos=2)
    with VlmServer() as server:
        project.configure(backends={"proposer": "vlm"}, vlm={"urls": [server.url]})
        project.build(limit=1)
        approve_all(project, "strategies")
        (project.root / "prompts").mkdir()
        (project.root / "prompts" / "propose.j2").write_text(
            "Plan.{{ images }}{{ preferred | join(' ') }}"
        )

        result = project.build(limit="all")

    assert (len(server.requests), result.waiting, result.twins) == (2, 1, 3)


def test_a_server_that_was_never_started_is_an_outage(reviewed, cli):
    project = reviewed("twins")
    project.build()

    build = cli("build", project.root)

    assert (build.code, "ccd serve label-studio" in build.out.splitlines()[-1]) == (3, True)


def test_a_corrected_colour_reaches_the_pixels_and_the_captions(reviewed, script, tmp_path):
    def paint(request):
        shown = Image.open(tmp_path / "corpus" / "0.png")
        shown.paste(request.strategy.after, (20, 20, 80, 80))
        return shown

    script.hooks.update(propose=lambda request: [BUS], edit=paint)
    project = reviewed("strategies")
    project.build()
    (task,) = waiting(project, "strategies")
    give(project, task, "ann", text("instruction_0", BUS.instruction.replace("blue", "green")))

    _, twin = rows_of(result := project.build())

    red, green, blue = Image.open(Path(result.release, twin.file_name)).getpixel((50, 50))
    assert (green > 100, red < 30, blue < 30) == (True, True, True)
    assert twin.strategy == recolouring("bus", None, "red", "green")
    assert all("green" in caption for caption in twin.captions)


@pytest.mark.parametrize("gate", ["twins", "captions"])
def test_a_plan_corrected_after_its_twin_was_seen_gets_a_new_twin(reviewed, script, gate):
    script.hooks["propose"] = lambda request: [BUS]
    project = reviewed("strategies", gate)
    project.configure(strategies={"edit_attempts": 1})
    project.build()
    (task,) = waiting(project, "strategies")
    approve_all(project, "strategies")
    first = approve_all(project, gate)

    give(project, task, "ann", text("after_0", "green"))
    project.build()
    second = approve_all(project, gate)

    _, twin = rows_of(second)
    assert (twin.strategy.after, second.rejected) == ("green", {"plan_corrected": 1})
    assert all("green" in caption for caption in twin.captions)
    give(project, task, "ann")
    assert rows_of(project.build())[1].id == rows_of(first)[1].id


def test_an_adjudicator_starts_from_the_correction_that_both_made(reviewed, script):
    script.hooks["propose"] = lambda request: [BUS, fakes.strategy("red")]
    project = reviewed("strategies")
    project.build()
    (task,) = waiting(project, "strategies")
    green = text("instruction_0", BUS.instruction.replace("blue", "green"))
    said = [
        verdict(task, "ann", green),
        verdict(task, "bo", text("after_0", "green"), choice("verdict_1", "Trivial")),
    ]

    opening = opening_of(task, responses_of(said), is_adjudication=True)

    assert opening.plans[0] == recolouring("bus", None, "red", "green")
    assert opening.values == {"verdict_0": "Accept", "verdict_1": ""}


def test_the_error_rate_rests_on_first_verdicts_in_the_seeded_sample(reviewed, script, cli):
    script.hooks["propose"] = lambda request: [
        fakes.strategy("red"),
        fakes.strategy("blue", aspect="scene.type"),
    ]
    project = reviewed(photos=12, twins=0.5)
    project.build()
    sample = waiting(project, "twins")
    reds = [task for task in sample if "red" in task.strategy.after]
    for task in sample:
        give(project, task, "ann", *[POOR] * (task in reds[:2]))
    project.build()
    # Neither the twins that replace the rejected ones nor a change of mind enter it.
    give(project, reds[2], "ann", POOR)
    while project.build().waiting:
        approve_all(project, "twins")

    rates = json.loads(cli("review", "report", project.root, "--json").out)["error_rates"]

    assert [(rate["aspect"], rate["errors"], rate["judged"]) for rate in rates] == [
        ("all", 2, len(sample)),
        ("entity.attribute", 2, len(reds)),
        ("scene.type", 0, len(sample) - len(reds)),
    ]
    for rate in rates:
        wilson = binomtest(rate["errors"], rate["judged"]).proportion_ci(method="wilson")
        assert rate["interval"] == pytest.approx([100 * end for end in wilson], abs=0.06)
    assert f"2 of {len(sample)}" in cli("review", "report", project.root).out
    release, (low, high) = Path(project.build().release), rates[0]["interval"]
    for page in ("README.md", "report.html"):
        assert f"{low}% to {high}%" in (release / page).read_text()


@pytest.mark.slow
def test_a_watch_goes_on_after_each_command_within_one_budget(reviewed, script, cli, monkeypatch):
    project = reviewed("captions", photos=3)
    project.configure(budget={"edits": 4}, review={"tool": "none"})
    project.build(until="propose")
    project.configure(review={"tool": "label-studio"})

    with watched(project, monkeypatch) as (watching, told):
        while not told:
            assert not watching.done(), watching.result()
            time.sleep(0.02)
        first, second = waiting(project, "captions")
        assert "already running" in cli("build", project.root, "--watch").err
        assert cli("drop", project.root, first.images[1].id).code == 0
        assert cli("retract", project.root, second.images[0].id, "--reason", "asked").code == 0
        with project.workspace.writing_in_turn() as ledger:
            ledger.verdicts.add(verdict(first, "ann"))
            ledger.groups.reopen(first.images[0].id)
        result = watching.result(60)

    assert "Waiting for people: 2 at captions. budget.edits allows 4" in told[0]
    assert (result.twins, result.rejected) == (1, {"dropped": 1, "retracted": 1})
    assert (script.count("edit"), [held.reason for held in result.holdups]) == (4, ["budget"])


def passed_without_captions(reviewed, script, fault="drops it"):
    def caption(request):
        if fault == "refuses":
            raise Rejection("refused", "the model would not answer")
        red, blue = sorted(request.twins, key=lambda twin: "blue" in twin.strategy.after)
        written = {red.id: tuple(f"{text} Red." for text in request.captions)}
        return GroupCaptions(anchor=request.captions, twins=written, dropped={blue.id: "unsure"})

    script.hooks["caption"] = caption
    (project := reviewed("twins")).build()
    return project, approve_all(project, "twins")


@pytest.mark.parametrize("fault", ["drops it", "refuses"])
def test_a_twin_that_people_passed_goes_to_them_for_its_captions(reviewed, script, cli, fault):
    project, result = passed_without_captions(reviewed, script, fault)
    assert (result.release, [held.step for held in result.holdups]) == (None, ["review captions"])
    (task,) = waiting(project, "captions")
    give(project, task, "ann")
    assert project.build().release is None

    boxes = [(k, c) for c in (1, 2) for k in range(len(task.originals))]
    give(project, task, "ann", *(text(f"caption_{k}_{c}", f"Twin {c}, {k}.") for k, c in boxes))
    result = project.build()

    assert [(row.verification, row.captions[0][:4]) for row in rows_of(result)[1:]] == [
        ("human", "Twin")
    ] * 2
    assert cli("verify", result.release).code == 0


def test_with_review_off_a_twin_without_captions_is_not_released(reviewed, script):
    project, _ = passed_without_captions(reviewed, script)
    project.configure(review={"tool": "none"})

    result = project.build()

    assert (result.twins, result.rejected) == (1, {"indistinguishable": 1})


def test_why_shows_corrections_and_rulings(reviewed, cli):
    project = reviewed("strategies")
    project.configure(review={"strategies": {"share": 1, "people": 2}})
    project.build()
    (task,) = waiting(project, "strategies")
    give(project, task, "ann", text("subject_0", "scientist"))
    give(project, task, "bo", choice("verdict_0", "Trivial"))
    give(project, task, "cy", text("subject_0", "chemist"), adjudicates=True)
    project.build()

    lines = cli("why", project.root, "0.png").out.splitlines()

    for words in (("ann said", "scientist"), ("bo said", "trivial"), ("cy ruled", "chemist")):
        assert any(all(word in line for word in words) for line in lines)
    assert "chemist" in next(line for line in lines if "strategy 1" in line)


@pytest.mark.parametrize("by", ["the annotator", "drop", "retract"])
def test_an_edit_of_the_anchors_captions_outlasts_its_last_twin(reviewed, cli, by):
    project = reviewed("captions")
    project.configure(strategies={"edit_attempts": 1})
    project.build()
    (task,) = waiting(project, "captions")
    drops = [choice(f"drop_{t}", "Drop this twin") for t in (0, 1) if by == "the annotator"]
    give(project, task, "ann", text("caption_1_0", "In her words."), *drops)
    twins = [row.id for row in rows_of(project.build())[1:]]
    if by == "drop":
        assert cli("drop", project.root, *twins).code == 0
    for twin in twins if by == "retract" else ():
        cli("retract", project.root, twin, "--reason", "asked")

    (anchor,) = rows_of(result := project.build())

    first, _, *others = anchor.original_captions
    assert anchor.captions == (first, "In her words.", *others)
    assert cli("verify", result.release).code == 0


@pytest.mark.parametrize("gate", ["strategies", "captions"])
@pytest.mark.parametrize("page", ["another photo's", "one with more columns", "its own"])
def test_a_stored_answer_from_a_stale_page_is_found_and_asked_again(reviewed, script, gate, page):
    def propose(request):
        own = request.anchor_id
        return [fakes.strategy(colour + own, subject=own) for colour in ("red ", "blue ")]

    script.hooks["propose"] = propose
    (project := reviewed(gate, photos=2)).build()
    task, other = waiting(project, gate)
    shown = other if page == "another photo's" else task
    boxes = [text("caption_0_3" if gate == "captions" else "instruction_2", "One more.")]
    boxes = approving(shown) + boxes * (page == "one with more columns")
    for n, plan in enumerate(getattr(shown, "strategies", ())):
        boxes += [text(f"{part}_{n}", getattr(plan, part)) for part in ("subject", "instruction")]
    give(project, task, "ann", *boxes)
    give(project, other, "ann")
    assert project.build().release
    with project.workspace.writing() as ledger:
        ledger.db.set_meta("stale answers sought", None)

    project.build()

    assert waiting(project, gate) == ([] if page == "its own" else [task])


def test_an_answer_that_is_sent_back_changes_no_plan_that_a_colleague_has_open(reviewed):
    (project := reviewed("strategies")).build()
    (task,) = waiting(project, "strategies")
    said = verdict(task, "ann", aspect("aspect_0", "scene.type"), text("after_0", "a plain thing"))

    opening = opening_of(task, responses_of([said]), is_adjudication=False)

    assert (opening.plans, opening.values["after_0"]) == ((), "a plain thing")
    assert "scene.type" in opening.problem
