"""After an upgrade, paid answers and verdicts stand, and free work is redone by today's code.

The gpu workspace has an edit rejected as shifted, a search with no match, and a caption that gave
up. tests/support/make_fixtures.py describes the hosted and the reviewed one.
"""

import json
import multiprocessing
import os
import re
import shutil
import signal
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from ccd import load_release
from ccd.core.errors import Accident
from ccd.core.hashing import sha256_of_file
from ccd.images.codec import encode_png
from ccd.pipeline.backends import TwinContext
from ccd.pipeline.walk import record_questions
from tests.support import fakes, seeing
from tests.support.make_fixtures import write_small_corpus
from tests.support.photos import photo, write_corpus
from tests.support.projects import REPOSITORY, Project, rows_of
from tests.support.providers import KEY, Bookkeeper
from tests.support.qwen_servers import EditServer, VlmServer, is_trial, kind_of
from tests.support.search_servers import SearchServer
from tests.support.verdicts import approve_all, waiting

FIXTURES = REPOSITORY / "tests" / "fixtures"
WORKSPACES = sorted(path.parent.name for path in FIXTURES.glob("*/ledger.sqlite"))


def stored(name, folder):
    root = shutil.copytree(FIXTURES / name, folder / "w")
    return Project(root, "corpus", base=tomllib.loads((root / "ccd.toml").read_text()))


def verdicts_in(root):
    with closing(sqlite3.connect(root / "ledger.sqlite")) as db:
        return db.execute("SELECT * FROM verdicts").fetchall()


def released_files(root):
    files = (path for path in root.glob("releases/**/*") if path.is_file())
    return {path.relative_to(root): sha256_of_file(path) for path in files}


@pytest.mark.parametrize("name", WORKSPACES)
def test_every_stored_workspace_opens_whole(name, tmp_path, script, cli):
    root = stored(name, tmp_path).root
    verdicts = verdicts_in(root)

    assert [cli(command, root).code for command in ("status", "gc")] == [0, 0]

    assert (verdicts_in(root), released_files(root)) == (verdicts, released_files(FIXTURES / name))
    assert cli("verify", root).code == (name == "mmir-misread-2")


@pytest.fixture
def old(tmp_path):
    with VlmServer() as vlm, EditServer() as editor, SearchServer() as search:
        project = stored("unreviewed-1-gpu", tmp_path)
        project.configure(vlm={"urls": [vlm.url]}, edit={"url": editor.url}, **search.settings)
        rows = load_release(project.root / "releases/1.0.0").rows
        seeing.teach_plans(project.root)
        yield SimpleNamespace(project=project, rows=rows, vlm=vlm, editor=editor, search=search)


def lines_of(release):
    return set(Path(release, "metadata.jsonl").read_text().splitlines())


@pytest.mark.slow
def test_a_cpu_workspace_is_planned_again_by_todays_rules(tmp_path, cli):
    result = stored("unreviewed-1-cpu", tmp_path).build()

    assert (result.new_release, result.older_results) == (True, {})
    assert cli("verify", result.release).code == 0


def test_a_workspace_with_added_and_pasted_twins_rebuilds_with_no_model_call(tmp_path, cli):
    project = stored("unreviewed-2-gpu", tmp_path)
    closed = "http://127.0.0.1:1"
    project.configure(
        vlm={"urls": [closed]}, edit={"url": closed}, search={"openverse_url": closed}
    )

    result = project.build()

    assert (result.waiting, result.new_release, result.alignment["pasted"]) == (0, False, 3)
    assert cli("verify", result.release).code == 0


def test_a_gpu_workspace_rebuilds_with_no_request(old):
    result = old.project.build()

    assert old.vlm.requests + old.editor.requests + old.search.requests == []
    assert result.rejected == {"gave_up": 1, "no_match": 1, "shifted": 1}
    rows = rows_of(result)
    assert [(r.id, r.sha256, r.captions) for r in rows] == [
        (r.id, r.sha256, r.captions) for r in old.rows
    ]
    # Today's screen has looked at the edits, and says how they were aligned.
    assert [bool(row.provenance.alignment) for row in rows if row.origin == "edit"] == [True] * 2


@pytest.mark.slow
def test_it_grows_without_changing_its_old_rows(old):
    upgraded = old.project.build()
    write_corpus(old.project.root / "corpus", [1, 2, 3, 4])

    result = old.project.build()

    assert len(rows_of(result)) == len(old.rows) + 3
    assert lines_of(upgraded.release) < lines_of(result.release)
    assert len(old.vlm.of_kind("propose")) == 1


@pytest.mark.slow
def test_status_counts_older_results_and_redo_renews_them(old, cli):
    before = cli("status", old.project.root).out
    assert "3 results of caption come from an older ccd; `--redo caption`" in before

    renewed = old.project.build(redo="caption")

    assert list(renewed.older_results) == ["propose", "acquire", "screen", "check"]
    assert len(old.vlm.of_kind("caption_write")) == 3


@pytest.mark.slow
def test_a_prompt_or_a_default_that_the_user_changes_is_still_a_change(old):
    old.project.build()
    prompts = old.project.root / "prompts"
    prompts.mkdir()
    (prompts / "check_pair.j2").write_text("Look. {{ images }}")
    old.project.build()
    asked = {kind_of(request) for request in old.vlm.requests if not is_trial(request)}
    assert asked == {"check_compare", "check"}

    old.project.configure(vlm={"temperature": 0.2})
    old.project.build(until="propose")
    assert len(old.vlm.of_kind("propose")) == 3


@pytest.mark.slow
def test_a_raised_limit_revives_what_an_older_ccd_gave_up(old):
    old.project.configure(vlm={"max_tokens": 20_000})

    assert old.project.build().twins == 5


def test_a_new_workspace_has_no_older_results(project):
    assert project.build().older_results == {}


@pytest.fixture(params=[name for name in WORKSPACES if name.startswith("hosted")])
def hosted(request, tmp_path, monkeypatch, brief_trial):
    monkeypatch.setattr("ccd.core.retry.FIRST_PAUSE_SECONDS", 0.002)
    for name in ("CCD_VLM_API_KEY", "CCD_EDIT_API_KEY"):
        monkeypatch.setenv(name, KEY)
    with Bookkeeper() as provider:
        project = stored(request.param, tmp_path)
        project.configure(**provider.settings)
        seeing.teach_plans(project.root)
        (reply,) = (
            path
            for path in project.root.glob("receipts/**/*.reply")
            if b"http" in path.read_bytes()
        )
        link = provider.link(encode_png(fakes.patched(photo(5, (48, 36)), "paid for")))
        reply.write_text(re.sub(r'http://[^"]+', link, reply.read_text()))
        yield SimpleNamespace(project=project, provider=provider, name=request.param)


# Photo 4 needs its captions checked, 5 one check and its captions, and 6 all but its plan.
STILL_TO_BUY = {"hosted-3": {"edit": 4, "check": 3, "caption": 2, "caption check": 3}}
# Ledger format 2 named a half-done group's replies by prompts that are gone.
STILL_TO_BUY["hosted-2"] = STILL_TO_BUY["hosted-3"] | {"caption": 3}


@pytest.mark.slow
def test_a_hosted_workspace_buys_only_what_it_had_not_paid_for(hosted, cli):
    project, provider = hosted.project, hosted.provider
    before = cli("status", project.root, "--json")

    result = project.build()

    assert (provider.asked, result.twins, result.waiting) == (STILL_TO_BUY[hosted.name], 10, 0)
    spent = json.loads(before.out)["dollars_spent"] + provider.dollars
    assert result.dollars_spent == pytest.approx(spent)
    assert lines_of(project.root / "releases/2.0.0") < lines_of(result.release)
    assert released_files(FIXTURES / hosted.name).items() < released_files(project.root).items()
    assert cli("verify", result.release).code == 0


def test_its_finished_and_departed_groups_need_no_request(hosted, cli):
    write_small_corpus(hosted.project, [1, 2, 3])

    result = hosted.project.build(allow_loss=True)

    assert (hosted.provider.requests, result.twins, result.rejected) == ([], 6, {"unrealistic": 1})


@pytest.mark.slow
def test_its_edit_that_was_made_ahead_is_found(hosted):
    write_small_corpus(hosted.project, [1, 2, 4, 5])
    hosted.provider.checks_to_fail = 1

    assert hosted.project.build().twins == 8
    assert (hosted.provider.asked["edit"], hosted.provider.asked["check"]) == (0, 2)


def test_its_dry_run_charges_nothing_for_finished_groups(hosted, cli):
    write_small_corpus(hosted.project, [1, 2])

    ran = cli("build", hosted.project.root, "--dry-run", "--json")

    assert json.loads(ran.out)["forecast"]["dollars"] == 0


def migrate_until_killed(workspace, statements):
    connect, left = sqlite3.connect, [statements]

    def count(statement):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        (connection := connect(*arguments, **options)).set_trace_callback(count)
        return connection

    sqlite3.connect = traced
    with workspace.writing() as ledger:
        record_questions(ledger, TwinContext.of(workspace))


@pytest.mark.slow
@pytest.mark.parametrize("step", [7, 23])
@pytest.mark.parametrize("hosted", ["hosted-2"], indirect=True)
def test_a_migration_that_is_killed_again_and_again_loses_nothing(hosted, step):
    context = multiprocessing.get_context("fork")
    for kills in range(100):
        arguments = (hosted.project.workspace, step * (kills + 1))
        (child := context.Process(target=migrate_until_killed, args=arguments)).start()
        child.join(60)
        if child.exitcode != -signal.SIGKILL:
            break

    assert (child.exitcode, kills > 3) == (0, True)
    assert (hosted.project.build().twins, hosted.provider.asked) == (10, STILL_TO_BUY[hosted.name])


def test_a_reviewed_workspace_asks_no_model_and_no_person_again(tmp_path, script, cli):
    project = stored("reviewed-2", tmp_path)
    verdicts = verdicts_in(project.root)

    result = project.build()

    assert (script.calls, result.waiting, verdicts_in(project.root)) == ([], 1, verdicts)
    assert [len(waiting(project, gate)) for gate in ("strategies", "twins", "captions")] == [
        0,
        1,
        0,
    ]
    approve_all(project, "twins")
    result = approve_all(project, "captions")
    assert lines_of(project.root / "releases/2.0.0") < lines_of(result.release)
    assert [step for step, _ in script.calls] == ["caption"]


def test_tasks_that_were_open_in_ledger_format_1_stay_open(tmp_path, script):
    project = stored("in-review-1", tmp_path)
    verdicts = verdicts_in(project.root)

    result = project.build()

    assert (script.calls, result.waiting, verdicts_in(project.root)) == ([], 5, verdicts)


@pytest.mark.slow
def test_options_that_were_taken_for_captions_are_refused_and_then_corrected(tmp_path, script, cli):
    project = stored("options-1", tmp_path)
    rows = json.loads((listing := project.root / "corpus" / "rows.json").read_text())
    photo(3, (48, 36)).save(listing.with_name("3.png"))
    rows.append({"image_path": "3.png", "caption_options": ["A hat on a bed", "A hat under a bed"]})
    listing.write_text(json.dumps(rows))

    inspected, built = cli("inspect", listing), cli("build", project.root)

    refusal = "may have text in caption_options that is false of the image"
    assert [(r.code, refusal in " ".join(r.err.split())) for r in (inspected, built)] == [
        (2, True)
    ] * 2
    assert (project.versions(), script.calls) == (["1.0.0"], [])
    project.configure(corpus={"caption_column": "caption_options[0]"})
    assert cli("build", project.root).code == 0
    release = project.root / "releases" / "2.0.0"
    assert {len(row.captions) for row in load_release(release).rows} == {1}
    assert "under" not in (release / "metadata.jsonl").read_text()
    assert [script.count(step) for step in ("propose", "edit", "caption")] == [1, 2, 1]
    assert cli("verify", release).code == 0


def anchors_of(result):
    return {row.source_image: row for row in rows_of(result) if not row.anchor_id}


@pytest.mark.slow
def test_what_an_older_ccd_misread_is_corrected(tmp_path, script, cli):
    """It has a case of each kind that ccd now reads, decodes or compares otherwise."""
    project = stored("misread-1", tmp_path)
    before = {
        row.source_image: row
        for row in load_release(project.root / "releases/1.0.0").rows
        if not row.anchor_id
    }

    result = project.build()

    anchors = anchors_of(result)
    names = {"plain", "rising", "falling", "deep", "old%20pier", "odd"}
    assert {name.removesuffix(".png") for name in anchors} == names
    assert anchors["plain.png"].original_captions == ("About plain.",)
    assert anchors["deep.png"].sha256 != before["deep.png"].sha256
    assert result.rejected == {"duplicate": 1, "placeholder": 3}
    # Only photos that are new to it, or have other pixels now, are worked on.
    planned = {request.anchor_id for step, request in script.calls if step == "propose"}
    assert planned == {anchors[name].id for name in anchors.keys() - before.keys() | {"deep.png"}}
    assert {request.anchor.blob for _, request in script.calls} == {
        request.anchor.blob for step, request in script.calls if step == "propose"
    }
    assert (project.build().model_calls, cli("verify", result.release).code) == (0, 0)


def test_a_corpus_that_is_half_gone_at_the_upgrade_is_still_an_accident(tmp_path, script):
    project = stored("unreviewed-1-gpu", tmp_path)
    write_corpus(project.root / "corpus", [1])

    with pytest.raises(Accident, match="lost 2 of its 3"):
        project.build()


@pytest.mark.slow
def test_a_takedown_before_the_first_build_meets_the_new_test_of_copies(tmp_path, script, cli):
    project = stored("misread-1", tmp_path)

    assert cli("retract", project.root, "plain.png", "--reason", "asked").code == 0
    assert anchors_of(project.build()).keys().isdisjoint(["plain.png", "boxed.png"])


def test_a_leak_that_an_older_ccd_missed_is_found_and_left_out(tmp_path, cli):
    project = stored("mmir-misread-2", tmp_path)

    result = project.build()

    assert (result.model_calls, result.leaks, result.queries) == (0, 1, 1)
    assert cli("verify", result.release).code == 0
    assert "leaks through" in cli("verify", project.root / "releases" / "1.0.0").out


def test_an_answer_about_another_entity_image_is_not_taken_over(tmp_path):
    project = stored("mmir-misread-2", tmp_path)
    for image in project.root.glob("entities/*.png"):
        photo(image.stat().st_size, (96, 72)).save(image)

    result = project.build(allow_loss=True)

    assert (result.queries, result.server_needed) == (0, "vlm")
