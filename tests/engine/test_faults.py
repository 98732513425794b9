"""After any fault, the next build reaches the release of an undisturbed one.

CCD_KILL_POINTS sets how many seeded kills are tried; `make test-faults` tries 50.
"""

import os
import random
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from ccd.core.progress import Progress
from ccd.release.verify import verify_release
from ccd.servers.prefect import prefect_for_a_build
from tests.support import fakes
from tests.support.faults import Fault, build_with_fault, build_with_people, count_events, log_of
from tests.support.photos import write_corpus
from tests.support.projects import Project, metadata_of
from tests.support.qwen_servers import VlmServer, refusal

pytestmark = pytest.mark.slow
KILL_POINTS = int(os.environ.get("CCD_KILL_POINTS", "6"))
REVIEW = {
    "tool": "label-studio",
    "strategies": {"share": 0.0},
    "twins": {"share": 1.0, "people": 1},
    "captions": {"share": 1.0, "people": 1},
}


def subjects_of(project):
    with project.workspace.reading() as ledger:
        assert ledger.db.value("PRAGMA integrity_check") == "ok"
        return sorted(subject for (subject,) in ledger.db.run("SELECT subject FROM verdicts"))


@dataclass
class Scene:
    """A released workspace whose corpus has since grown, and where a quiet rebuild takes it."""

    start: Project
    events: dict = None
    metadata: bytes = None
    subjects: list = None

    def copy(self, root):
        shutil.copytree(self.start.root, root)
        shutil.copy(log_of(self.start), root.with_suffix(".verdicts"))
        return Project(root, self.start.settings["corpus"]["path"], review=REVIEW)

    def expect(self, quiet):
        self.metadata = (quiet.workspace.releases / "1.1.0" / "metadata.jsonl").read_bytes()
        self.subjects = subjects_of(quiet)

    def check_recovery(self, project):
        assert set(log_of(project).read_text().split()) <= set(subjects_of(project))
        assert project.versions() in (["1.0.0"], ["1.0.0", "1.1.0"])
        for release in project.workspace.releases.iterdir():
            assert verify_release(release, Progress()) == []

        result = build_with_people(project)

        assert (project.versions(), metadata_of(result)) == (["1.0.0", "1.1.0"], self.metadata)
        assert verify_release(Path(result.release), Progress()) == []
        assert subjects_of(project) == self.subjects


def grown_workspace(folder, **tables):
    project = Project(
        folder / "start", write_corpus(folder / "corpus", [1]), review=REVIEW, **tables
    )
    build_with_people(project)
    write_corpus(folder / "corpus", [1, 2, 3, 4])
    return project


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    fakes.register()
    fakes.script = fakes.Script()
    folder = tmp_path_factory.mktemp("faults")
    scene = Scene(grown_workspace(folder))
    quiet = scene.copy(folder / "quiet")
    scene.events = count_events(quiet)
    scene.expect(quiet)
    return scene


@pytest.fixture(scope="module", params=["threads", "prefect"])
def server(request, tmp_path_factory):
    if request.param == "threads":
        yield None
        return
    home = Project(tmp_path_factory.mktemp("prefect"), "corpus").workspace
    with prefect_for_a_build(home, tuple) as prefect:
        yield prefect.account.api, prefect.account.login


@pytest.mark.parametrize("seed", range(KILL_POINTS))
def test_a_kill_at_a_random_point(scene, script, tmp_path, seed, server):
    event = ("sql", "file")[seed % 2]
    at = random.Random(seed).randrange(1, scene.events[event])
    # Threads make the count of statements vary a little, so a late point may not be reached.
    for tried in range(5):
        project = scene.copy(tmp_path / f"w{tried}")
        kill = Fault("kill", event, int(at * 0.93**tried))
        if status := build_with_fault(project, kill, server):
            break

    assert status == -signal.SIGKILL
    scene.check_recovery(project)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_full_disk(scene, script, tmp_path, share):
    project = scene.copy(tmp_path / "w")

    status = build_with_fault(project, Fault("no space", at=int(share * scene.events["file"])))

    assert status == 3
    scene.check_recovery(project)


@pytest.mark.parametrize("size", [20_000, 500_000])
def test_a_ledger_that_cannot_grow(scene, script, tmp_path, size):
    project = scene.copy(tmp_path / "w")

    assert build_with_fault(project, Fault("size limit", at=size)) == 3
    scene.check_recovery(project)


def test_a_server_that_goes_down_midway(script, tmp_path, brief_trial):
    with VlmServer() as server:
        served = {"backends": {"checker": "vlm"}, "vlm": {"urls": [server.url], "retries": 0}}
        scene = Scene(grown_workspace(tmp_path, **served))
        quiet, project = scene.copy(tmp_path / "quiet"), scene.copy(tmp_path / "w")
        quiet.configure(**served)
        project.configure(**served)
        build_with_people(quiet)
        scene.expect(quiet)
        # The trial of the checker takes up to four requests.
        last = len(server.requests) + 6
        server.intercept = lambda _: refusal(503, "down") if len(server.requests) > last else None

        stopped = build_with_people(project)

        assert (stopped.server_needed, project.versions()) == ("vlm", ["1.0.0"])
        server.intercept = lambda _: None
        scene.check_recovery(project)
