import os
import shutil
import signal
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from ccd.core.environment import turn_off_telemetry

turn_off_telemetry()
# A shell has a background job ignore SIGINT, which the builds that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
os.environ.pop("PREFECT_API_URL", None)
if os.environ.get("PYTEST_XDIST_WORKER"):
    # Torch crawls when its threads outnumber the cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
pytest_plugins = ["tests.support.gpu_fixtures"]


def pytest_collection_modifyitems(items):
    """Files of slow tests go first, so that both workers end on quick ones, and together."""
    is_slow = defaultdict(list)
    for item in items:
        is_slow[item.path].append(item.get_closest_marker("slow") is not None)
    items.sort(key=lambda item: -fmean(is_slow[item.path]))


@pytest.fixture(scope="session")
def sample_data():
    """Real public test data, which is not part of the repository."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CCD_SAMPLE_DATA", default))
    if not folder.is_dir():
        pytest.skip("the sample data is absent; CCD_SAMPLE_DATA names its folder")
    return folder


@pytest.fixture
def script():
    """A fresh script for the fake backends."""
    from tests.support import fakes

    fakes.register()
    fakes.script = fakes.Script()
    return fakes.script


@pytest.fixture
def project(tmp_path, script):
    """Three photos, and fake backends that give each two twins."""
    from tests.support.photos import write_corpus
    from tests.support.projects import Project

    return Project(tmp_path / "workspace", write_corpus(tmp_path / "corpus", [1, 2, 3]))


@pytest.fixture
def world(tmp_path, monkeypatch):
    """An empty corpus and entity table for the mmir recipe, with a stand-in model."""
    from tests.support.mmir import Onlooker, World

    monkeypatch.setenv("CCD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("ccd.core.retry.FIRST_PAUSE_SECONDS", 0.002)
    with Onlooker() as vlm:
        yield World(tmp_path, vlm)


@pytest.fixture
def launcher(monkeypatch):
    """Builds run on plain threads, since Prefect takes seconds to start. tests/flows starts it."""
    monkeypatch.setattr("ccd.operations.launch", _launch_on_threads)


def _launch_on_threads(build, progress):
    from ccd.engine.jobs import NeedsWorkers, Runner
    from tests.support.projects import thread_runner

    with suppress(NeedsWorkers):
        return build.run(Runner())
    with thread_runner(64) as runner:
        return build.run(runner)


@pytest.fixture
def cli(capsys, monkeypatch, launcher):
    """Runs the command line in this process."""
    from ccd.cli.app import main

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["ccd", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=exit.value.code or 0, out=out, err=err)

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CCD_CHROMIUM") or shutil.which("chromium")
    if not chromium:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("this test needs chromium on PATH, or its path in CCD_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
