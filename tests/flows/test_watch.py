import httpx
import psutil
import pytest

from ccd import operations
from ccd.core.progress import Progress
from ccd.engine.build import BuildOptions
from ccd.servers.prefect import served_prefect
from tests.support.services import wait_for


@pytest.mark.slow
def test_a_watch_keeps_prefect_at_one_address_even_if_it_dies(project, monkeypatch):
    workspace, result, rounds = project.workspace, project.build(), []
    others = set(psutil.Process().children())

    def one_round(*_):
        (server,) = set(psutil.Process().children()) - others
        account = served_prefect(workspace)
        assert httpx.get(f"{account.api}/health", trust_env=False).is_success
        rounds.append((account.url, server.pid))
        if len(rounds) == 2:
            server.kill()
            wait_for(lambda: server.status() == psutil.STATUS_ZOMBIE and server.num_threads() == 1)
        if len(rounds) < 3:
            workspace.news.touch()
        return result

    monkeypatch.setattr(operations, "run_build", one_round)

    operations.watch_build(workspace, BuildOptions(), Progress())

    first, second, third = rounds
    assert first == second and third[0] == first[0] and third[1] != first[1]
    assert served_prefect(workspace) is None and not psutil.pid_exists(third[1])
