"""Builds on real Dask clusters."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

import pytest

import ccd
from ccd.core.errors import InputError, Unavailable
from ccd.flows.dask import cluster as cluster_module
from ccd.servers.processes import free_port
from tests.support import dask_cluster
from tests.support.dask_cluster import DaskCluster, logged
from tests.support.photos import write_corpus
from tests.support.projects import Project
from tests.support.qwen_servers import EditServer, VlmServer
from tests.support.services import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect", "brief_trial")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two workers without a GPU."""
    with DaskCluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.workers = [cluster.add_worker(), cluster.add_worker()]
        yield cluster


@pytest.fixture
def make(tmp_path, script):
    dask_cluster.register()

    def make(name, dask=0, editor="fake-cpu", photos=12):
        corpus = write_corpus(tmp_path / "corpus", range(photos))
        return Project(tmp_path / name, corpus, backends={"editor": editor}, workers={"dask": dask})

    return make


def content(result):
    release = Path(result.release)
    files = [release / "metadata.jsonl", *release.glob("images/**/*.*")]
    return {file.relative_to(release): file.read_bytes() for file in files}


def build_while(project, interfere):
    with ThreadPoolExecutor(1) as thread:
        building = thread.submit(copy_context().run, ccd.build, project.root)
        interfere(building)
        return building.result(300)


def test_two_workers_share_the_work_load_once_and_equal_one_process(cluster, make):
    project = make("spread", cluster.address)

    result = ccd.build(project.root)

    assert (result.anchors, result.twins) == (12, 24)
    assert content(result) == content(make("alone").build())
    assert sorted(logged(project.root, "loads")) == sorted(w.process.pid for w in cluster.workers)
    assert len(logged(project.root, "edits")) == 24


def test_a_worker_killed_in_a_batch_changes_nothing(cluster, make):
    project, (survivor, victim) = make("spread", cluster.address), cluster.workers
    (project.root / f"hold-{victim.process.pid}").touch()

    def kill_midway(building):
        wait_for(lambda: victim.process.pid in logged(project.root, "edits") or building.done())
        victim.kill()

    result = build_while(project, kill_midway)

    cluster.workers[1] = cluster.add_worker()
    edits = logged(project.root, "edits")
    assert (edits.count(victim.process.pid), edits.count(survivor.process.pid)) == (1, 24)
    assert content(result) == content(make("alone").build())


def test_edits_wait_for_a_gpu_worker_and_go_only_to_it(cluster, make, cli):
    project = make("w", cluster.address, editor="fake-gpu", photos=4)

    without = cli("build", project.root)

    assert (without.code, logged(project.root, "edits")) == (3, [])
    assert "No Dask worker declares a GPU" in without.out
    assert (ccd.status(project.root).waiting, project.versions()) == (8, [])
    with cluster.add_worker("--resources", "GPU=1") as with_gpu:
        assert ccd.build(project.root).twins == 8
    assert logged(project.root, "edits") == [with_gpu.process.pid] * 8


def test_a_worker_that_would_give_other_results_is_refused(cluster, make, script):
    script.version = 2

    with pytest.raises(InputError, match=r"worker at tcp://127.* differs .* in: propose, edit"):
        ccd.build(make("w", cluster.address).root)


def test_local_workers_equal_one_process_and_keep_a_servers_limit(tmp_path):
    corpus, lock, at_once = write_corpus(tmp_path / "corpus", range(10)), threading.Lock(), [0]

    def count(request):
        with lock:
            at_once.append(at_once[-1] + 1)
        time.sleep(0.01)
        with lock:
            at_once.append(at_once[-1] - 1)

    with VlmServer() as vlm, EditServer() as editor:
        base = {
            "vlm": {"urls": [vlm.url], "concurrency": 2},
            "edit": {"url": editor.url},
            "strategies": {"per_anchor": 1},
        }
        alone = Project(tmp_path / "alone", corpus, base).build()
        vlm.intercept = count
        spread = ccd.build(Project(tmp_path / "spread", corpus, base, workers={"dask": 2}).root)

    assert (spread.twins > 0, content(spread)) == (True, content(alone))
    assert 1 <= max(at_once) <= 2


def test_a_scheduler_that_is_absent_empty_or_killed_is_explained(tmp_path, make, monkeypatch, cli):
    monkeypatch.setattr(cluster_module, "WORKER_SECONDS", 1)
    with monkeypatch.context() as hurried:
        hurried.setattr(cluster_module, "CONNECT_SECONDS", 1)
        address = f"tcp://127.0.0.1:{free_port('127.0.0.1')}"
        absent = cli("build", make("w", address).root)
    assert (absent.code, f"Cannot use the Dask scheduler at {address}" in absent.err) == (3, True)

    with DaskCluster(tmp_path) as cluster:
        project = make("w", cluster.address)
        with pytest.raises(Unavailable, match="has no workers"):
            ccd.build(project.root)
        (project.root / f"hold-{cluster.add_worker().process.pid}").touch()

        def kill_scheduler(building):
            wait_for(lambda: logged(project.root, "edits") or building.done())
            cluster.scheduler.kill()

        result = build_while(project, kill_scheduler)

    assert (result.needs_another_build, result.release) == (True, None)
    assert "stopped answering" in result.holdups[0].detail
