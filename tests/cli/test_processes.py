"""Builds in real processes, under a real Prefect server."""

import json
import os
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

from tests.support.photos import write_corpus
from tests.support.projects import REPOSITORY, Project, ccd_command, metadata_of, run_ccd

pytestmark = pytest.mark.slow
FAKES = "tests.support.ccd_with_fakes"


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_build_loses_only_its_batches_in_flight(tmp_path, script, stop):
    corpus = write_corpus(tmp_path / "corpus", range(16))
    project = Project(tmp_path / "stopped", corpus)
    calls = tmp_path / "calls"
    calls.touch()
    environment = os.environ | {"FAKE_CALLS": str(calls)}
    build = subprocess.Popen(
        ccd_command("build", project.root, module=FAKES),
        cwd=REPOSITORY,
        # An empty cache makes this Prefect's slow first start.
        env=environment | {"FAKE_DELAY": "1", "XDG_CACHE_HOME": str(tmp_path / "cache")},
        stderr=subprocess.PIPE,
        text=True,
    )
    wait_for(lambda: calls.read_text().count("\n") > 10 or build.poll() is not None)

    with project.workspace.reading() as ledger:
        assert ledger.db.value("SELECT count(*) FROM groups") == 16
    (server,) = psutil.Process(build.pid).children()
    build.send_signal(stop)
    errors = build.communicate(timeout=120)[1]

    assert build.returncode == (130 if stop == signal.SIGINT else -stop), errors
    assert "Traceback" not in errors
    wait_for(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
    resumed = run_ccd("build", project.root, "--json", module=FAKES, env=environment)
    assert resumed.returncode == 0, resumed.stderr
    release = Path(json.loads(resumed.stdout)["release"])
    undisturbed = Project(tmp_path / "undisturbed", corpus).build()
    assert (release / "metadata.jsonl").read_bytes() == metadata_of(undisturbed)
    repeated = [
        edit for edit, count in Counter(calls.read_text().splitlines()).items() if count > 1
    ]
    assert len(repeated) <= 2 * script.batch_size


def test_a_second_build_is_refused_while_status_works(project):
    project.build(until="propose")

    with project.workspace.writing() as ledger, ledger.db.transaction():
        ledger.db.set_meta("limit", 1)
        second = run_ccd("build", project.root, module=FAKES)
        status = run_ccd("status", project.root, "--json")

    assert (second.returncode, "Another build is already running" in second.stderr) == (2, True)
    assert json.loads(status.stdout)["anchors"] == 3


def test_a_model_that_cannot_load_leaves_its_items_waiting(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", [1])
    (tmp_path / "corpus" / "metadata.jsonl").unlink()
    project = Project(tmp_path / "w", corpus, base={}, models={"questioner": "nobody/nothing"})

    build = run_ccd("build", project.root, "--json")

    assert (build.returncode, json.loads(build.stdout)["waiting"]) == (3, 1)
    assert "Cannot load the model nobody/nothing" in build.stderr
    assert "Traceback" not in build.stderr
