import signal
from types import SimpleNamespace

import psutil
import pytest

from ccd.servers.prefect import OwnPrefect, using
from tests.support.photos import write_corpus
from tests.support.projects import Project
from tests.support.services import Background


@pytest.fixture(scope="session")
def session_server(tmp_path_factory):
    """A workspace for which `ccd serve prefect` runs."""
    folder = tmp_path_factory.mktemp("served")
    project = Project(folder / "Nightly set", write_corpus(folder / "corpus", [1, 2, 3]), base={})
    with Background(folder / "serve.log", "ccd", "serve", "prefect", project.root) as server:
        server.wait_to_say("Next:")
        account = OwnPrefect.load(project.workspace)
        yield SimpleNamespace(project=project, account=account, server=server, folder=folder)
        signal_server(server, signal.SIGCONT)
        assert server.stop() == 0, server.output


def signal_server(command, how):
    for child in psutil.Process(command.process.pid).children():
        child.send_signal(how)


@pytest.fixture(scope="module")
def served(session_server):
    """It is suspended between modules, since an idle Prefect takes a fifteenth of a core."""
    signal_server(session_server.server, signal.SIGCONT)
    yield session_server
    signal_server(session_server.server, signal.SIGSTOP)


@pytest.fixture
def prefect(served, monkeypatch):
    """A client of that server, which builds in this process use as the user's own."""
    from prefect import get_client

    monkeypatch.setenv("PREFECT_API_URL", served.account.api)
    with using(served.account.api, served.account.login), get_client(sync_client=True) as client:
        yield client


@pytest.fixture
def launcher():
    """Here, builds go through Prefect."""
