"""The real command in a process of its own, while a server that it uses hangs or dies."""

import signal
import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

import ccd
from tests.support.loopback import Service
from tests.support.projects import metadata_of
from tests.support.qwen_servers import refusal
from tests.support.services import Background, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_trial")]


class Gate:
    """Holds every request until it is opened."""

    def __init__(self):
        self.is_reached, self.is_open = threading.Event(), threading.Event()

    def __call__(self, request):
        self.is_reached.set()
        self.is_open.wait(300)

    def await_request(self, command):
        wait_for(lambda: self.is_reached.is_set() or command.process.poll() is not None)
        assert self.is_reached.is_set(), command.output


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def running_tasks(database):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as db,
    ):
        return [name for (name,) in db.execute("SELECT name FROM task_run")]
    return []


@pytest.mark.parametrize("command", ["build", "doctor"])
def test_ctrl_c_ends_a_command_whose_model_server_hangs(gpu_project, servers, tmp_path, command):
    project = gpu_project(2)
    servers.vlm.intercept = gate = Gate()
    with Background(tmp_path / "log", "ccd", command, project.root) as running:
        gate.await_request(running)
        children = psutil.Process(running.process.pid).children(recursive=True)

        # The server holds the request for 300 seconds, and `stop` waits for 120.
        assert running.stop(signal.SIGINT) == 130

    gate.is_open.set()
    assert "Traceback" not in running.output
    wait_for(lambda: all(map(is_gone, children)), 60)


def test_a_build_outlives_prefects_server_and_uses_no_proxy(gpu_project, servers, tmp_path):
    project, expected = gpu_project(2), metadata_of(gpu_project(2, "undisturbed").build())
    servers.editor.intercept = gate = Gate()
    with Service() as proxy:
        proxy.intercept = lambda request: refusal(503, "No route.")
        proxies = {"http_proxy": proxy.url, "no_proxy": "localhost"}
        # Each of the run's last words would be tried for twelve seconds.
        variables = proxies | {"PREFECT_CLIENT_MAX_RETRIES": "0"}
        with Background(tmp_path / "log", "ccd", "build", project.root, **variables) as build:
            gate.await_request(build)
            (server,) = psutil.Process(build.process.pid).children()
            ledger = Path(server.cwd(), "prefect.db")
            wait_for(lambda: "acquire" in running_tasks(ledger))
            server.kill()
            gate.is_open.set()

            assert build.process.wait(120) == 0, build.output

    assert "Prefect's server stopped answering" in build.output
    assert "EventsWorker" not in build.output
    assert ("Traceback" in build.output, proxy.requests) == (False, [])
    assert metadata_of(ccd.status(project.root)) == expected
