"""Every later version must open the workspaces and releases in tests/fixtures."""

import json
import shutil
from pathlib import Path

import pytest

import ccd
from ccd import load_release
from ccd.core.review_tasks import TASKS
from ccd.store.workspace import Workspace
from tests.support.projects import REPOSITORY, Project, rows_of

STORED = sorted((REPOSITORY / "tests" / "fixtures").glob("format-*"))
STORED_MMIR = sorted((REPOSITORY / "tests" / "fixtures").glob("mmir-format-*"))


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def stored(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "workspace"))


def test_the_stored_release_is_sound(stored, cli):
    release = stored / "releases" / "2.0.0"

    assert cli("verify", release).code == 0
    assert [row.verification for row in load_release(release).rows] == ["human"] * 6


def test_the_stored_workspace_keeps_its_verdicts_and_its_takedown(stored, script, cli):
    with Workspace(stored).reading() as ledger:
        tasks = ledger.db.run("SELECT task, subject FROM review_tasks").fetchall()
    assert tasks
    assert all(TASKS.validate_json(task).subject == subject for task, subject in tasks)
    assert json.loads(cli("status", stored, "--json").out)["twins"] == 4
    assert cli("gc", stored).code == 0
    settings = (stored / "ccd.toml").read_text()
    project = Project(stored, "corpus")
    (stored / "ccd.toml").write_text(settings.replace("min_side = 32", "min_side = 33"))

    result = project.build()

    assert (result.model_calls, result.waiting, result.rejected["retracted"]) == (0, 0, 1)
    assert rows_of(result) == load_release(stored / "releases" / "2.0.0").rows


def test_newer_formats_are_refused(stored, script, cli, tmp_path):
    release = stored / "releases" / "2.0.0"
    (release / "manifest.json").write_text('{"format_version": 999}')
    refusals = [cli("diff", release, release), cli("gc", stored), cli("verify", release)]
    with Workspace(stored).writing() as ledger:
        ledger.db.run("PRAGMA user_version = 999")
    refusals += [cli("status", stored), cli("backup", stored, tmp_path / "copy")]

    assert [(said.code, "Upgrade ccd" in said.err) for said in refusals] == [(2, True)] * 5


@pytest.mark.parametrize("fixture", STORED_MMIR, ids=lambda p: p.name)
def test_the_stored_mmir_workspace_gives_its_release_again(fixture, tmp_path, cli):
    stored = Path(shutil.copytree(fixture, tmp_path / "workspace"))
    kept = Path(shutil.move(stored / "releases" / "1.0.0", tmp_path / "kept"))

    codes = [cli("verify", kept).code, cli("release", stored).code, cli("gc", stored).code]

    assert (codes, ccd.status(stored).leaks) == ([0, 0, 0], 1)
    made = stored / "releases" / "1.0.0"
    assert [row.query for row in ccd.load_release(made).rows] == [
        row.query for row in ccd.load_release(kept).rows
    ]
    assert (made / "ratings.jsonl").read_text().count("Good") == 2
    (kept / "manifest.json").write_text(
        '{"recipe": "mmir", "ccd_version": "9", "format_version": 999}'
    )
    assert "Upgrade ccd" in cli("verify", kept).err
