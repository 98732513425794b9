"""Against a real Label Studio. The first test uses it as its own; the rest, as a team's."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import httpx
import pytest
from PIL import Image

from ccd.annotation import pull
from ccd.annotation.sync import Sync
from ccd.core.hashing import sha256_of_file
from ccd.core.records import GroupCaptions, twin_id
from ccd.images.compare import compare
from ccd.store.database import copy_database
from tests.support import fakes
from tests.support.browsing import (
    LAPTOP,
    check_fits,
    log_in,
    open_stream,
    page_of,
    press,
    submit,
    type_into,
    wait_for_task,
)
from tests.support.label_studio import Account, approval, choice, serving, text
from tests.support.loopback import Response, Service
from tests.support.photos import photo_row, write_corpus, write_rows
from tests.support.projects import REPOSITORY, Project, ccd_command, rows_of, run_ccd
from tests.support.search_servers import SearchServer
from tests.support.verdicts import waiting
from tests.support.watching import watched

pytestmark = pytest.mark.slow
LITERAL = "A <b>bold</b> $5 {{x}} $key 狗在草地上"
ONLY_TWINS = {"strategies": {"share": 0}, "captions": {"share": 0}}
ONLY_PLANS = {"twins": {"share": 0}, "captions": {"share": 0}}
ONLY_CAPTIONS = {"strategies": {"share": 0}, "twins": {"share": 0}}


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio")
    review = {"tool": "label-studio", "planted_share": 0}
    home = Project(folder / "home", write_corpus(folder / "corpus", [1, 2]), review=review)
    with serving(home.workspace) as own:
        link = run_ccd("review", "invite", home.root).stdout.strip()
        ann, bo, cy = (
            Account(own.url, f"{name}@example.org") for name in ("first", "second", "third")
        )
        assert all(account.sign_up(link) for account in (ann, bo, cy))
        owner = Account(own.url, token=own.token)
        yield SimpleNamespace(home=home, own=own, owner=owner, ann=ann, bo=bo, cy=cy)


@pytest.fixture
def team(studio, tmp_path, script, monkeypatch, request):
    """A new workspace that uses the server as a team's existing one."""
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", studio.own.token)

    def make(photos=1, **review):
        files = studio.home.root / "label-studio" / "files"
        shared = {
            "tool": "label-studio",
            "url": studio.own.url,
            "images": str(files),
            "planted_share": 0,
        }
        corpus = write_corpus(tmp_path / "corpus", range(photos))
        return Project(tmp_path / os.urandom(4).hex(), corpus, review=shared | review)

    return make


def build(project):
    return project.build(reviews=Sync)


def title(project, name):
    return f"{name} - {project.root.name}"


def verdict_count(project):
    with project.workspace.reading() as ledger:
        return ledger.db.value("SELECT count(*) FROM verdicts")


def test_a_corpus_goes_through_all_three_gates(studio, script, cli):
    project, ann, bo, cy = studio.home, studio.ann, studio.bo, studio.cy
    assert (build(project).waiting, script.count("edit")) == (2, 0)
    for task in ann.tasks(title(project, "1 Strategies")):
        ann.annotate(task)
        bo.annotate(task)

    assert build(project).waiting == 4
    disputed, bad, *good = ann.tasks(title(project, "2 Twins"))
    for person in (ann, bo):
        for task in good:
            person.annotate(task)
        person.annotate(bad, [choice("verdict", "Change not visible")])
    ann.annotate(disputed)
    bo.annotate(disputed, [choice("verdict", "Poor quality")])

    assert cli("review", "sync", project.root).out.startswith("Pulled 8 verdicts, sent 1 tasks")
    build(project)
    (ruling,) = cy.tasks(title(project, "Adjudicate twins"))
    assert [line["text"].partition(": ")[2] for line in ruling["data"]["earlier"]] == [
        "accept as entity.attribute",
        "poor_quality",
    ]
    cy.annotate(ruling)
    (second_attempt,) = (
        task for task in ann.tasks(title(project, "2 Twins")) if not task["annotations"]
    )
    ann.annotate(second_attempt)
    bo.annotate(second_attempt)

    assert build(project).release is None
    edited, untouched = cy.tasks(title(project, "3 Captions"))
    cy.annotate(edited, [text("caption_0_0", LITERAL), *approval(edited["data"])[1:]])
    cy.annotate(untouched)

    result = build(project)
    rows = rows_of(result)
    assert (len(rows), {row.verification for row in rows}) == (6, {"human"})
    assert sum(row.captions[0] == LITERAL for row in rows) == 1
    assert sorted(row.provenance.attempt for row in rows if row.anchor_id) == [1, 1, 1, 2]
    assert rows[1].provenance.gates_passed == ("strategies", "twins", "captions")
    assert cli("verify", result.release).code == 0
    released = "".join(path.read_text() for path in Path(result.release).glob("*.*"))
    assert ("annotator-" in released, "example.org" in released, studio.own.token in released) == (
        True,
        False,
        False,
    )

    report = json.loads(cli("review", "report", project.root, "--json").out)
    assert (report["gates"]["twins"]["alpha"], report["gates"]["twins"]["median_seconds"]) == (
        0.571,
        4,
    )
    assert report["screen_overruled"] == {"count": 1, "of": 5}
    assert "second@example.org" in cli("review", "report", project.root).out


def test_the_server_is_closed_and_serves_only_the_workspaces_images(studio, cli):
    own = studio.own
    files = {"d": "../credentials.json"}

    assert not Account(own.url, "stranger@example.org").sign_up(f"{own.url}/user/signup/")
    assert own.token not in studio.ann.http.get("/data/local-files/", params=files).text
    assert (studio.home.root / "label-studio" / "credentials.json").stat().st_mode & 0o077 == 0
    assert "already running" in cli("serve", "label-studio", studio.home.root).err


def test_doctor_fetches_an_image_with_either_kind_of_token(
    studio, team, cli, monkeypatch, tmp_path
):
    project, elsewhere = team(**ONLY_TWINS), team(images=str(tmp_path / "not served"), **ONLY_TWINS)
    for each in (project, elsewhere):
        each.configure(backends={"describer": "fake"})
    assert "served an image" in cli("doctor", project.root).out

    monkeypatch.setenv("LABEL_STUDIO_API_KEY", studio.owner.call("POST", "/api/token/")["token"])
    assert (cli("doctor", project.root).code, build(project).waiting) == (0, 2)

    assert "does not serve the images" in cli("doctor", elsewhere.root).out
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "0" * 40)
    assert "refuses the token" in cli("review", "sync", project.root).err


def test_pushing_twice_adds_nothing_and_obsolete_tasks_go(studio, team, cli, tmp_path):
    project = team(3, **ONLY_TWINS)
    build(project)
    before = [task["id"] for task in studio.ann.tasks(title(project, "2 Twins"))]

    assert "sent 0 tasks" in cli("review", "sync", project.root).out
    build(project)
    assert [task["id"] for task in studio.ann.tasks(title(project, "2 Twins"))] == before

    write_corpus(tmp_path / "corpus", [0])
    project.build(reviews=Sync, allow_loss=True)
    assert (len(before), len(studio.ann.tasks(title(project, "2 Twins")))) == (6, 2)


class Relay(Service):
    """A proxy for the server, under a path if need be. A test can act around an import."""

    def __init__(self, url, prefix=""):
        self.target, self.prefix = url, prefix
        self.around_import = lambda forward: forward()
        self.largest_page = None
        super().__init__()

    def answer(self, request):
        def forward():
            query = request.query
            if self.largest_page and request.path == "/api/tasks/":
                query = query | {"page_size": self.largest_page}
            url = f"{self.target}{request.path.removeprefix(self.prefix)}?{urlencode(query)}"
            sent = httpx.Request(request.method, url, content=request.body, headers=request.headers)
            with httpx.HTTPTransport(verify=False) as transport:
                reply = transport.handle_request(sent)
                body = reply.read()
            kept = ("content-type", "location", "set-cookie")
            headers = {k.title(): reply.headers.get_list(k) for k in kept if k in reply.headers}
            return Response(body, reply.status_code, headers)

        if not request.path.startswith(f"{self.prefix}/"):
            return Response(status=404)
        return self.around_import(forward) if request.path.endswith("/import") else forward()


@pytest.mark.parametrize("commits", ["before the kill", "after the kill", "never", "much later"])
def test_killing_a_push_adds_no_duplicate(studio, team, cli, monkeypatch, commits):
    with Relay(studio.own.url) as relay:
        project = team(3, url=relay.url, **ONLY_TWINS)
        project.build()
        held = []

        def kill(forward):
            if commits == "before the kill":
                forward()
            sync.send_signal(signal.SIGKILL)
            held.append(forward)
            if commits == "after the kill":
                time.sleep(2)
                forward()
            return Response()

        relay.around_import = kill
        command = ccd_command("review", "sync", project.root, module="tests.support.ccd_with_fakes")
        sync = subprocess.Popen(command, cwd=REPOSITORY)
        assert sync.wait(300) == -signal.SIGKILL
        relay.around_import = lambda forward: forward()
        if commits in ("never", "much later"):
            monkeypatch.setattr("ccd.annotation.sync.SETTLING_SECONDS", 0)

        assert cli("review", "sync", project.root).code == 0
        if commits == "much later":
            held[0]()
            assert "withdrew 6" in cli("review", "sync", project.root).out

    keys = [task["data"]["key"] for task in studio.ann.tasks(title(project, "2 Twins"))]
    assert len(keys) == len(set(keys)) == 6


def test_deleting_a_project_loses_no_pulled_verdict(studio, team):
    project, ann, bo = team(2, **ONLY_TWINS), studio.ann, studio.bo
    build(project)
    decided, half, *_ = ann.tasks(title(project, "2 Twins"))
    for person, task in ((ann, decided), (bo, decided), (ann, half)):
        person.annotate(task)
    build(project)

    bo.call("DELETE", f"/api/projects/{bo.project(title(project, '2 Twins'))}/")
    result = build(project)

    again = {task["data"]["key"]: task for task in ann.tasks(title(project, "2 Twins"))}
    assert (result.twins, verdict_count(project), len(again)) == (1, 3, 3)
    assert decided["data"]["key"] not in again
    assert ann.http.get(half["data"]["twin"]).headers["content-type"] == "image/jpeg"
    bo.annotate(again[half["data"]["key"]])
    assert build(project).twins == 2

    (victim, *_) = (task for task in ann.tasks(title(project, "2 Twins")))
    bo.call("DELETE", f"/api/tasks/{victim['id']}/")
    build(project)
    assert len(ann.tasks(title(project, "2 Twins"))) == 2


def test_edits_deletions_and_skips_flow_into_the_next_release(studio, team, monkeypatch):
    monkeypatch.setattr(pull, "OVERLAP", pull.timedelta(0))
    project, ann = team(twins={"people": 1}, **ONLY_TWINS), studio.ann
    project.configure(strategies={"edit_attempts": 1})
    build(project)
    first, second = ann.tasks(title(project, "2 Twins"))
    kept, changed = ann.annotate(first), ann.annotate(second)
    assert build(project).twins == 2

    ann.call(
        "PATCH",
        f"/api/annotations/{changed['id']}/",
        json={"result": [choice("verdict", "Unsafe")]},
    )
    assert (build(project).rejected, project.versions()) == ({"unsafe": 1}, ["1.0.0", "2.0.0"])

    ann.call("DELETE", f"/api/annotations/{kept['id']}/")
    assert build(project).waiting == 1
    ann.annotate(first, [], was_cancelled=True)
    assert build(project).holdups[0].reason == "adjudication"
    (spoiled,) = studio.cy.tasks(title(project, "Adjudicate twins"))
    studio.cy.annotate(spoiled, [])
    build(project)
    (fresh,) = (
        task
        for task in studio.cy.tasks(title(project, "Adjudicate twins"))
        if not task["annotations"]
    )
    studio.cy.annotate(fresh)
    assert (build(project).twins, verdict_count(project)) == (1, 7)


def test_planted_twins_and_the_blind_test_are_scored_and_never_released(studio, team, cli):
    project, ann, bo = team(3, planted_share=1.0, **ONLY_TWINS), studio.ann, studio.bo
    build(project)
    with project.workspace.reading() as ledger:
        planted = {
            key for (key,) in ledger.db.run("SELECT key FROM review_tasks WHERE anchor_id IS NULL")
        }
    tasks = ann.tasks(title(project, "2 Twins"))
    assert (len(tasks), len({frozenset(task["data"]) for task in tasks})) == (12, 1)
    assert all(task["data"]["anchor"] != task["data"]["twin"] for task in tasks)
    for task in tasks:
        ann.annotate(
            task,
            [choice("verdict", "Change not visible")] if task["data"]["key"] in planted else None,
        )
        bo.annotate(task)
    assert len(rows_of(build(project))) == 9

    assert "sent 4 tasks" in cli("review", "blind", project.root, "--pairs", 4).out
    with project.workspace.reading() as ledger:
        right = dict(
            ledger.db.run("SELECT key, json_extract(task, '$.right') FROM review_tasks").fetchall()
        )
    for task in studio.cy.tasks(title(project, "Blind test")):
        is_wrong = len(task["data"]["images"]) == 2
        studio.cy.annotate(task, [choice("answer", "AB"[right[task["data"]["key"]] ^ is_wrong])])
    cli("review", "sync", project.root)
    assert bo.call("GET", f"/api/projects/{bo.project(title(project, 'Blind test'))}/next/")

    report = json.loads(cli("review", "report", project.root, "--json").out)
    assert [one["planted_caught"]["count"] for one in report["annotators"]] == [6, 0, 0]
    assert report["blind_tests"] == {
        "1.0.0": {"image_to_text": {"count": 2, "of": 2}, "text_to_image": {"count": 0, "of": 2}}
    }


def test_open_tasks_are_topped_up_to_their_budget(studio, team):
    project = team(3, max_open_tasks=2, twins={"people": 1}, **ONLY_TWINS)
    build(project)
    first, _ = studio.ann.tasks(title(project, "2 Twins"))
    studio.ann.annotate(first)

    assert build(project).waiting == 5
    assert len(studio.ann.tasks(title(project, "2 Twins"))) == 3


def test_a_long_build_sends_tasks_before_it_ends(studio, team, script):
    project = team(6, sync_minutes=1e-6, **ONLY_TWINS)
    script.batch_size, on_server = 1, []
    project.build(until="propose", reviews=Sync)
    script.hooks["check"] = lambda request: on_server.append(
        len(studio.ann.tasks(title(project, "2 Twins")))
    )

    build(project)

    assert max(on_server) > 0


def test_a_server_that_caps_its_pages_hides_no_verdict(studio, team):
    with Relay(studio.own.url) as relay:
        project = team(2, url=relay.url, twins={"people": 1}, **ONLY_TWINS)
        build(project)
        for task in studio.ann.tasks(title(project, "2 Twins")):
            studio.ann.annotate(task)
        relay.largest_page = 3

        assert build(project).twins == 4


def test_a_skip_a_repeat_or_an_overwrite_never_leaves_one_person_to_decide(studio, team):
    project, ann, bo, cy = team(**ONLY_TWINS), studio.ann, studio.bo, studio.cy
    build(project)
    skipped, overwritten = ann.tasks(title(project, "2 Twins"))
    ann.annotate(skipped, [], was_cancelled=True)
    bo.annotate(skipped)
    bo.annotate(skipped)
    anns = ann.annotate(overwritten)
    assert [(held.reason, held.count) for held in build(project).holdups] == [("people", 2)]

    stream = f"/api/projects/{cy.project(title(project, '2 Twins'))}/next/"
    bo.call("PATCH", f"/api/annotations/{anns['id']}/", json={"result": approval({})})
    assert build(project).twins == 1
    cy.annotate(offered := cy.call("GET", stream))

    assert offered["id"] == skipped["id"]
    assert [len(row.provenance.reviewers) for row in rows_of(build(project))] == [0, 2, 2]


def test_an_invalid_answer_comes_back_with_its_cause_and_text(studio, team):
    project, ann, bo = team(captions={"people": 2}, **ONLY_CAPTIONS), studio.ann, studio.bo
    build(project)
    (task,) = ann.tasks(title(project, "3 Captions"))
    bo.annotate(task)
    typed = [text(f"caption_0_{c}", "The\nsame.") for c in (0, 1)]
    ann.annotate(task, [*typed, *approval(task["data"])[2:], choice("drop_1", "Drop this twin")])

    assert build(project).holdups[0].reason == "people"
    back = ann.call("GET", f"/api/projects/{ann.project(title(project, '3 Captions'))}/next/")
    data = back["data"]

    assert "two images have the same caption" in data["problems"][0]["text"]
    assert [cell["caption"] for cell in data["rows"][0]["cells"][:2]] == ["The same."] * 2
    assert [twin["drop"][0]["selected"] for twin in data["twins"]] == [False, True]
    ann.annotate(back, [text("caption_0_0", "Not the\nsame."), *approval(data)[1:]])
    firsts = {row.captions[0] for row in rows_of(build(project))}
    assert {"The same.", "Not the same."} < firsts


def test_nobody_sees_a_retracted_image_again(studio, team, cli):
    project, ann, bo = team(3, planted_share=1.0, strategies={"share": 0}), studio.ann, studio.bo
    project.configure(strategies={"edit_attempts": 1}, review={"tool": "none"})
    released = rows_of(project.build())
    project.configure(review={"tool": "label-studio", "twins": {"people": 1}})
    project.configure(review={"captions": {"people": 2}})
    cli("review", "blind", project.root)
    build(project)
    for task in ann.tasks(title(project, "2 Twins")):
        ann.annotate(task)
    build(project)
    for n, task in enumerate(ann.tasks(title(project, "3 Captions"))):
        ann.annotate(task, [text("caption_0_0", "By Ann."), *approval(task["data"])[1:]])
        if n:
            bo.annotate(task, [text("caption_0_0", "By Bo."), *approval(task["data"])[1:]])
    build(project)
    names = ("2 Twins", "3 Captions", "Adjudicate captions", "Blind test")

    def shown():
        tasks = json.dumps([task["data"] for n in names for task in ann.tasks(title(project, n))])
        return set(re.findall(r"\?d=([\w/.-]+)", tasks))

    gone = [released[0], released[1], released[2], released[4], released[7]]
    files = studio.home.root / "label-studio" / "files"
    folder = files / next(iter(shown())).partition("/")[0]

    def copies():
        pictures = [Image.open(project.workspace.releases / "1.0.0" / r.file_name) for r in gone]
        served = {file: Image.open(file) for file in folder.rglob("*.jpg")}
        return [f for f in served if any(compare(served[f], each).same for each in pictures)]

    assert len(copies()) > len(gone)
    for row in (released[0], released[4], released[7]):
        cli("retract", project.root, row.id, "--reason", "asked")
    build(project)

    assert (copies(), [name for name in shown() if not (files / name).exists()]) == ([], [])
    remade = ann.tasks(title(project, "3 Captions"))
    assert [task["data"]["rows"][0]["cells"][0]["caption"] for task in remade] == ["By Ann."] * 2
    for task in remade:
        ann.annotate(task)
        bo.annotate(task)
    assert {row.id for row in rows_of(build(project))} == {r.id for r in released if r not in gone}


def test_open_tasks_and_verdicts_of_the_first_release_carry_on(studio, team, browser, tmp_path):
    stored = shutil.copytree(REPOSITORY / "tests/fixtures/in-review-1", tmp_path / "old")
    review = team(captions={"people": 2}).settings["review"]
    project = Project(stored, "corpus", screen={"min_side": 32}, review=review)
    ann, bo, owner = studio.ann, studio.bo, studio.owner
    for was in json.loads((stored / "server.json").read_text()):
        tasks, made = was.pop("tasks"), owner.call("POST", "/api/projects/", json=was)["id"]
        owner.call("POST", f"/api/projects/{made}/import", json=[task["data"] for task in tasks])
        on_server = {task["data"]["key"]: task for task in owner.tasks(was["title"])}
        for task in tasks:
            sent = on_server[task["data"]["key"]]
            for said in task["annotations"]:
                (ann if said["by"] == ann.email else bo).annotate(sent, said["result"])

    result = build(project)

    assert (result.waiting, result.model_calls, result.server_needed) == (5, 0, None)
    page = page_of(browser, studio.own.url, bo)
    open_stream(page, studio.own.url, owner.project(title(project, "Adjudicate strategies")))
    assert page.input_value("[name=after_0]") == "a green thing"
    press(page, "q")
    submit(page)
    open_stream(page, studio.own.url, owner.project(title(project, "1 Strategies")))
    type_into(page, "instruction_0", "Make the thing green.")
    submit(page, "Control+Enter")
    while build(project).waiting:
        tasks = [task for n in ("2 Twins", "3 Captions") for task in ann.tasks(title(project, n))]
        open_tasks = [task for task in tasks if not task["is_labeled"]]
        assert open_tasks
        for task in open_tasks:
            given = task["annotations"]
            # Each of these had one answer before the upgrade, and needs only the other.
            is_bos = bool(given) and "scene.type" in json.dumps(given[0]["result"])
            if is_bos:
                ann.annotate(task, given[0]["result"])
            else:
                for person in (bo, ann)[: 2 - len(given)]:
                    person.annotate(task)

    rows = rows_of(build(project))
    assert (len(rows), {row.verification for row in rows}) == (12, {"human"})
    assert sum(row.captions[0] == "Typed before the upgrade." for row in rows) == 1
    assert sum(row.aspect == "scene.type" for row in rows) == 1
    assert sum("a green thing" in row.captions[0] for row in rows) == 2


def test_people_can_submit_while_a_build_syncs(studio, team):
    project = team(12, twins={"people": 3}, **ONLY_TWINS)
    build(project)
    tasks = studio.ann.tasks(title(project, "2 Twins"))[:6]
    write_corpus(project.root.parent / "corpus", range(24))

    with ThreadPoolExecutor() as threads:
        people = (studio.ann, studio.bo, studio.cy)
        work = [threads.submit(lambda p=p: [p.annotate(task) for task in tasks]) for p in people]
        build(project)

    assert [len(each.result()) for each in work] == [6, 6, 6]
    assert build(project).twins == 6
    assert "database is locked" not in (studio.home.root / "label-studio/server.log").read_text()


def test_two_people_pass_every_gate_by_keyboard_under_one_watch(
    studio, team, script, browser, tmp_path, monkeypatch, cli
):
    project, corpus, url = team(), tmp_path / "corpus", studio.own.url
    long = (f"Caption {n} " + "of a thing " * 8 for n in range(4))
    write_rows(corpus, [photo_row(corpus, 0, captions=[LITERAL, *long])])
    colours = ("red", "blue", "green", LITERAL)
    script.hooks["propose"] = lambda request: [fakes.strategy(colour) for colour in colours]
    ann, bo = (page_of(browser, url, person) for person in (studio.ann, studio.bo))
    outside = []
    ann.on("request", lambda r: r.url.startswith((url, "blob:", "data:")) or outside.append(r.url))

    def turn(page, name, backlog):
        while not (told and backlog in told[-1]):
            assert not watching.done(), watching.result()
            page.wait_for_timeout(100)
        open_stream(page, url, studio.ann.project(title(project, name)))
        check_fits(page)

    with watched(project, monkeypatch, Sync) as (watching, told):
        for page in (ann, bo):
            turn(page, "1 Strategies", "1 at strategies")
            type_into(page, "instruction_0", "Make the thing purple.")
            press(page, "Escape", *"d" * (page is bo))
            submit(page)
        turn(ann, "Adjudicate strategies", "1 to adjudicate at strategies")
        assert ann.input_value("[name=after_0]") == "a purple thing"
        press(ann, "Enter")
        assert "Give each plan a verdict" in ann.inner_text(".ccd-message")
        press(ann, "d")
        submit(ann)

        for page in (ann, bo):
            turn(page, "2 Twins", "3 at twins")
            for _ in range(3):
                assert page.locator(".ccd input:checked").count() == 0
                if "blue" in page.inner_text(".ccd .change"):
                    press(page, "Tab", *["ArrowDown"] * 6, "ArrowUp", "Enter")
                submit(page)

        turn(bo, "3 Captions", "1 at captions")
        assert (LITERAL in bo.inner_text(".ccd"), bo.locator(".ccd b").count()) == (True, 0)
        type_into(bo, "caption_4_3", "Typed in the browser.")
        pictures, box, fold = (
            bo.locator(part).bounding_box()
            for part in (".ccd .pictures", "[name=caption_4_3]", ".lsf-bottombar")
        )
        assert 0 <= pictures["y"] <= box["y"] - pictures["height"]
        assert box["y"] + box["height"] <= fold["y"]
        bo.reload()
        wait_for_task(bo)
        assert bo.input_value("[name=caption_4_3]") == "Typed in the browser."
        for typed, message in (("", "is empty"), ("typed in the BROWSER", "also caption 1")):
            type_into(bo, "caption_0_1", typed)
            press(bo, "Control+Enter")
            assert message in bo.inner_text(".ccd-message")
        type_into(bo, "caption_0_1", "Mended.")
        press(bo, "Enter", "2")
        assert [p.bounding_box()["width"] > 450 for p in bo.locator(".picture:visible").all()] == [
            1,
            1,
        ]
        submit(bo)
        rows = rows_of(watching.result(120))

    assert ({row.verification for row in rows}, outside) == ({"human"}, [])
    assert {(row.aspect, row.strategy.after) for row in rows[1:]} == {
        ("entity.attribute", "a purple thing"),
        ("scene.type", "a blue thing"),
        ("entity.attribute", f"a {LITERAL} thing"),
    }
    captions = [caption for row in rows for caption in row.captions]
    assert {"Mended.", "Typed in the browser."} < set(captions)
    assert sum("a purple thing" in caption for caption in captions) == 4


def test_the_list_a_withdrawn_task_and_an_open_one_lose_nothing(studio, team, browser, tmp_path):
    project, url = team(2, **ONLY_TWINS), studio.own.url
    build(project)
    number = studio.ann.project(title(project, "2 Twins"))
    answered, *_ = studio.ann.tasks(title(project, "2 Twins"))
    studio.ann.annotate(answered, [choice("verdict", "Unsafe") | {"to_name": "twin"}])
    page = page_of(browser, url, studio.bo)

    page.goto(f"{url}/projects/{number}/data?task={answered['id']}")
    wait_for_task(page)
    assert page.locator(".ccd input:checked").count() == 0
    press(page, "1")
    submit(page, "Control+Enter")
    assert "adjudication" in {held.reason for held in build(project).holdups}

    with page.expect_response(lambda response: "/hold?" in response.url) as held:
        open_stream(page, url, number)
    assert held.value.status == 204
    press(page, "m", "l")
    assert page.locator(".ccd .other").evaluate("e => e.getAnimations().length") == 1
    assert page.locator(".lens").first.bounding_box()["width"] > 900
    task = page.evaluate("Htx.task.id")
    studio.owner.call("DELETE", f"/api/tasks/{task}/")
    press(page, "Enter")
    page.wait_for_selector(".ccd-message:has-text('withdrawn')")
    wait_for_task(page, other_than=task)

    submit(page)
    assert page.locator(".ccd-message").count() == 0

    open_plain(page, url, number)
    key = page.evaluate("Htx.task.dataObj.key")
    press(page, "1")
    values = [each["value"] for each in submit_plain(page)["result"]]
    assert values == [{"choices": ["Accept"]}, {"text": [key]}]


def open_plain(page, url, project):
    """As on a team's own server."""
    page.route("**/ccd/screens.js", lambda route: route.abort())
    page.goto(f"{url}/projects/{project}/data?labeling=1")
    page.wait_for_selector(".ccd .plain-keys")
    page.wait_for_function("!Htx.isLoading && document.querySelector('.ccd img').naturalWidth")


def submit_plain(page):
    page.evaluate("document.activeElement.blur()")
    with page.expect_response(lambda response: "/annotations" in response.url) as saved:
        press(page, "Control+Enter")
    return saved.value.json()


@pytest.mark.parametrize(
    ("name", "gates"),
    [("1 Strategies", ONLY_PLANS), ("2 Twins", ONLY_TWINS), ("3 Captions", ONLY_CAPTIONS)],
)
def test_a_stale_page_answers_nothing(studio, team, script, browser, tmp_path, cli, name, gates):
    gate, url = name[2:].lower(), studio.own.url
    project = team(**gates, **{gate: {"people": 3}})
    project.configure(strategies={"edit_attempts": 2 if gate == "twins" else 1})
    if gate == "twins":
        script.hooks["propose"] = lambda request: [fakes.strategy("red")]
    build(project)
    (old,) = studio.ann.tasks(title(project, name))
    number = studio.ann.project(title(project, name))
    helped, plain = (page_of(browser, url, person) for person in (studio.ann, studio.bo))
    # Its next look at the server would show it that the task is gone.
    helped.route("**/hold?*", lambda route: route.fulfill(status=204))
    open_stream(helped, url, number)
    open_plain(plain, url, number)
    if gate == "captions":
        type_into(helped, "caption_0_1", "For the twin that goes.")
        type_into(helped, "caption_0_2", "Ann's, for the one that stays.")
        plain.fill("[name=caption_1_2]", "Bo's, for the one that stays.")
    press(plain, *"1" * (gate == "twins"))

    project.configure(review={gate: {"people": 1}})
    if gate == "strategies":
        write_corpus(tmp_path / "corpus", [5])
    else:
        (shown,) = waiting(project, gate)
        picture = shown.twin if gate == "twins" else shown.images[1].picture
        anchor = sha256_of_file(tmp_path / "corpus" / "0.png")[:16]
        assert cli("retract", project.root, twin_id(anchor, picture), "--reason", "x").code == 0
    project.build(reviews=Sync, allow_loss=True)
    (new,) = studio.ann.tasks(title(project, name))
    assert (new["id"], new["data"]["key"] == old["data"]["key"]) == (old["id"], False)

    assert submit_plain(plain)["task"] == new["id"]
    result = build(project)

    assert (result.release, result.waiting) == (None, 1)
    (again,) = studio.ann.tasks(title(project, name))
    assert (again["annotations"], len(again["data"]["problems"])) == ([], 1)
    press(helped, "Control+Enter" if gate == "captions" else "Enter")
    helped.wait_for_selector(".ccd-message:has-text('withdrawn')")
    helped.wait_for_function(f"window.Htx?.task?.dataObj.key === '{new['data']['key']}'")
    wait_for_task(helped)
    assert studio.ann.tasks(title(project, name))[0]["annotations"] == []
    submit(helped)
    rows = rows_of(build(project))
    assert {len(row.provenance.reviewers) for row in rows[1:]} == {1}
    if gate == "captions":
        assert [caption[:4] for caption in rows[1].captions[:2]] == ["Ann'", "Bo's"]


def test_an_older_page_is_known_by_its_time_also_once_its_answer_was_applied(
    studio, team, monkeypatch
):
    project, ann = team(twins={"people": 1}, **ONLY_TWINS), studio.ann
    build(project)
    stale, sound = ann.tasks(title(project, "2 Twins"))
    for task, seconds in ((stale, 600), (sound, 0.5)):
        result = [choice("verdict", "Accept") | {"origin": "manual"}]
        ann.annotate(task, result, lead_time=seconds)
    with monkeypatch.context() as as_before:
        as_before.setattr(pull, "if_stale", lambda *_: None)
        assert build(project).twins == 2
    with project.workspace.writing() as ledger:
        ledger.db.run("UPDATE meta SET value = json_remove(value, '$.keyed')")
    monkeypatch.setattr(pull, "OVERLAP", pull.timedelta(0))

    result = build(project)

    assert (result.twins, result.waiting) == (1, 1)
    assert [len(task["annotations"]) for task in ann.tasks(title(project, "2 Twins"))] == [0, 1]


def test_work_outlasts_a_reload_going_back_and_a_server_that_is_down(studio, team, browser):
    project, url = team(2, strategies={"people": 1}, **ONLY_PLANS), studio.own.url
    build(project)
    number = studio.ann.project(title(project, "1 Strategies"))
    page = page_of(browser, url, studio.ann)
    open_stream(page, url, number)
    first = page.evaluate("Htx.task.id")

    def state():
        chosen = page.locator(".ccd .ant-radio-checked input").evaluate_all(
            "e => e.map(i => i.name)"
        )
        return page.input_value("[name=subject_0]"), chosen

    type_into(page, "subject_0", "scientist")
    press(page, "Escape", "w")
    page.reload()
    wait_for_task(page)
    assert state() == ("scientist", ["Accept", "Hallucinated"])

    page.context.set_offline(True)
    press(page, "Enter")
    page.wait_for_selector(".ccd-message:has-text('does not answer')")
    page.context.set_offline(False)
    wait_for_task(page, other_than=first)
    assert page.locator(".ccd-message").count() == 0

    for is_reloaded in (False, True):
        if is_reloaded:
            page.goto(f"{url}/projects/{number}/data?task={first}")
        else:
            page.get_by_label("Previous task").click()
        page.wait_for_function(f"window.Htx?.task?.id === {first}")
        wait_for_task(page)
        assert state() == ("chemist" if is_reloaded else "scientist", ["Accept", "Hallucinated"])
        type_into(page, "subject_0", "chemist")
    with page.expect_response(lambda response: response.request.method == "PATCH") as saved:
        press(page, "Control+Enter")
    assert saved.value.ok
    (other,) = (t for t in studio.ann.tasks(title(project, "1 Strategies")) if t["id"] != first)
    studio.ann.annotate(other)
    plans = [row.strategy for row in rows_of(build(project)) if row.anchor_id]
    assert sorted(plan.subject for plan in plans) == ["chemist", "thing", "thing"]

    page.goto(f"{url}/projects/{number}/data")
    page.wait_for_selector(".lsf-table-row img")
    assert "<span" not in page.inner_text("body")


def test_people_caption_a_twin_that_they_passed_and_the_captioner_declined(
    studio, team, script, browser
):
    project = team(strategies={"people": 1}, twins={"people": 1}, captions={"share": 0})
    url = studio.own.url
    script.hooks["propose"] = lambda request: [fakes.strategy("red", subject="woman")]
    script.hooks["caption"] = lambda request: GroupCaptions(anchor=request.captions, twins={})
    page = page_of(browser, url, studio.ann)
    typed = {
        "1 Strategies": {"subject_0": "scientist"},
        "2 Twins": {},
        "3 Captions": {"caption_0_1": "A scientist in red.", "caption_1_1": "She wears red."},
    }

    for name, boxes in typed.items():
        assert build(project).waiting == 1
        open_stream(page, url, studio.ann.project(title(project, name)))
        assert page.locator(".ccd .problem").count() == (name == "3 Captions")
        for box, words in boxes.items():
            type_into(page, box, words)
        submit(page, "Control+Enter" if boxes else "Enter")

    _, twin = rows_of(build(project))
    assert (twin.verification, twin.strategy.subject) == ("human", "scientist")
    assert twin.captions == tuple(typed["3 Captions"].values())


def test_a_planted_twin_waits_for_everyone(studio, team, cli):
    project, ann, bo = team(2, planted_share=1.0, **ONLY_TWINS), studio.ann, studio.bo
    build(project)
    with project.workspace.reading() as ledger:
        planted = set(ledger.db.column("SELECT key FROM review_tasks WHERE anchor_id IS NULL"))
    tasks = ann.tasks(title(project, "2 Twins"))
    for task in tasks:
        is_planted = task["data"]["key"] in planted
        ann.annotate(task, [choice("verdict", "Poor quality")] if is_planted else None)
        if not is_planted:
            bo.annotate(task)
    assert build(project).release

    stream = f"/api/projects/{bo.project(title(project, '2 Twins'))}/next/"
    for _ in planted:
        bo.annotate(bo.call("GET", stream))
    cli("review", "sync", project.root)

    report = json.loads(cli("review", "report", project.root, "--json").out)
    assert [one["planted_caught"] for one in report["annotators"]] == [
        {"count": 4, "of": 4},
        {"count": 0, "of": 4},
    ]


def test_an_answer_that_comes_during_a_build_outlasts_its_task(studio, team, script, tmp_path):
    project = team(**ONLY_TWINS)
    build(project)
    task, _ = studio.ann.tasks(title(project, "2 Twins"))
    write_corpus(tmp_path / "corpus", [1])
    script.hooks["propose"] = lambda request: studio.ann.annotate(task) and None

    project.build(reviews=Sync, allow_loss=True)

    assert verdict_count(project) == 1


def test_the_watch_says_that_a_skipped_task_needs_another_person(studio, team, monkeypatch):
    project = team(**ONLY_TWINS)
    build(project)
    studio.ann.annotate(studio.ann.tasks(title(project, "2 Twins"))[1], [], was_cancelled=True)

    with watched(project, monkeypatch, Sync) as (watching, told):
        while not (told or watching.done()):
            time.sleep(0.1)

    assert "1 of these were skipped" in told[0]


def test_under_a_sub_path_a_searched_twin_gets_its_licence_typed(
    studio, script, browser, tmp_path, monkeypatch
):
    monkeypatch.setenv("GOOGLE_API_KEY", "key")
    monkeypatch.setenv("GOOGLE_CSE_ID", "engine")
    script.hooks["propose"] = lambda request: [fakes.strategy("red", method="search")]
    review = {"tool": "label-studio", "planted_share": 0, "twins": {"people": 1}} | ONLY_TWINS
    project = Project(tmp_path / "far", write_corpus(tmp_path / "corpus", [1]), review=review)
    # The first server's database spares this one its minute of migrations.
    database = "label-studio/data/label_studio.sqlite3"
    (project.root / database).parent.mkdir(parents=True)
    copy_database(studio.home.root / database, project.root / database)
    hit = {"link": "https://x.example/0.jpg", "image": {"contextLink": "the page"}}

    with Relay(None, prefix="/team/ls") as proxy, SearchServer() as search:
        search.replies["google"] = lambda query: {"items": [hit]}
        project.configure(backends={"search": ["google"]}, **search.settings)
        public = proxy.url + proxy.prefix
        # As an earlier start with --public-url left it.
        studio.own.model_copy(update={"public_url": public}).save(project.workspace)
        with serving(project.workspace) as own:
            proxy.target = own.url
            build(project)
            page = browser.new_page(viewport=LAPTOP)
            log_in(page, public, studio.ann.email)
            number = Account(own.url, token=own.token).project(title(project, "2 Twins"))
            open_stream(page, public, number)
            check_fits(page)
            type_into(page, "licence_0", "cc by-sa 4.0")
            press(page, "Enter", "Enter")
            assert "enter its creator" in page.inner_text(".ccd-message")
            page.keyboard.insert_text("A museum")
            submit(page, "Control+Enter")
            _, twin = rows_of(build(project))

    assert (twin.licence, twin.creator, twin.source_url) == ("CC-BY-SA-4.0", "A museum", "the page")


def test_an_mmir_sample_is_rated_in_the_browser(studio, team, world, browser, cli):
    project, literal = world.project, f"{LITERAL} a dog and a cat"
    shared = team().settings["review"]
    project.configure(
        review={key: shared[key] for key in ("tool", "url", "images")} | {"people": 2}
    )
    world.photo(1, [literal], "dog", "cat")
    world.photo(2, ["A cat that leaves."], "cat")
    world.candidate("dog", 11)
    world.candidate("cat", 12)
    assert world.build(reviews=Sync).waiting == 4
    del world.photos[1]
    assert world.build(reviews=Sync).waiting == 3
    page = page_of(browser, studio.own.url, studio.ann)

    for name, keys in (("Rate entity images", "24"), ("Rate queries", "1")):
        open_stream(page, studio.own.url, studio.owner.project(title(project, name)))
        check_fits(page)
        shown = page.inner_text(".ccd")
        for key in keys:
            page.keyboard.press(key)
            submit(page)
        for task in studio.owner.tasks(title(project, name)):
            studio.bo.annotate(task, [choice("rating", "Good")])

    assert f"{LITERAL} a [MASK_1] and a [MASK_2]" in shown and "[MASK_2] cat" in shown
    assert "Pulled 6 verdicts, sent 0" in cli("review", "sync", project.root).out
    card = (Path(world.build(reviews=Sync).release) / "README.md").read_text()
    assert "| Entity images | 2 | 2 | 1 (50.0%) | 0 | 1 |" in card
    assert "| Queries | 1 | 1 | 1 (100.0%) | 0 | 0 |" in card
