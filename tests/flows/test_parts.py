"""What can be checked of schedules and clusters without starting a server."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from markdown_it import MarkdownIt

from ccd.backends.protocols import NO_MODEL, SMALL_MODELS, Batching
from ccd.core.errors import ItemFailure
from ccd.core.progress import Progress
from ccd.engine.build import BuildOptions
from ccd.engine.jobs import Runner, batches_at_once
from ccd.engine.scanning import probe_anchors
from ccd.flows.dask import workers as dask_workers
from ccd.flows.deployment import first_time
from ccd.flows.reports import final_state, funnel_page, name_of
from ccd.pipeline.backends import TwinContext
from ccd.pipeline.build import TwinBuild
from ccd.recipes import settings_of
from ccd.servers.prefect import OwnPrefect, has_lasting_server, own_folder
from tests.support import dask_cluster
from tests.support.photos import write_corpus
from tests.support.projects import REPOSITORY, Project

pytestmark = pytest.mark.slow


class ThreeWorkers(ThreadPoolExecutor, Runner):
    def workers_for(self, batching):
        return 0 if batching.needs_gpu else 3

    def submit(self, name, function, context, batch):
        return super().submit(function, context, batch)


def context_of(project):
    return TwinContext(root=project.root, settings=settings_of(project.workspace), run="test")


@pytest.mark.parametrize(
    ("batching", "expected"),
    [
        (SMALL_MODELS, 3),
        (NO_MODEL, 6),
        (Batching("editor", 2, needs_gpu=True), 1),
        (Batching("vlm", 8, batches_at_once=24), 24),
        (Batching("openverse", 8), 1),
    ],
)
def test_only_work_inside_workers_widens_with_them(batching, expected):
    assert batches_at_once(ThreeWorkers(), batching) == expected


def test_the_scheduler_gives_every_worker_a_batch_at_once(tmp_path, script):
    dask_cluster.register()
    corpus = write_corpus(tmp_path / "corpus", range(24))
    project = Project(tmp_path / "w", corpus, backends={"editor": "fake-cpu"})
    all_busy, met = Barrier(3, action=lambda: met.append(True)), []

    class Meeting(ThreeWorkers):
        def submit(self, name, function, context, batch):
            def meet_first(context, batch):
                if name == "edit" and not met:
                    all_busy.wait(120)
                return function(context, batch)

            return super().submit(name, meet_first, context, batch)

    with project.workspace.writing() as ledger, Meeting(64) as runner:
        result = TwinBuild(project.workspace, ledger, BuildOptions(), Progress()).run(runner)

    assert (met, result.twins) == ([True], 48)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--cron", "nightly"], "'0 3 * * *' is daily"),
        (["--cron", ""], "names no time"),
        (["--cron", "0 0 31 2 *"], "names no time"),
        (["--cron", "0 3 * * *", "--timezone", "Paris"], "such as Europe/Paris"),
    ],
)
def test_bad_times_are_explained(project, cli, options, words):
    refused = cli("schedule", project.root, *options)

    assert (refused.code, words in refused.err) == (2, True)


def test_times_are_in_the_named_zone():
    first = first_time("30 3 * * *", "Asia/Tokyo")

    assert (first.hour, first.minute, first.utcoffset().seconds) == (3, 30, 9 * 3600)


def test_a_stopped_server_is_not_used(project, cli):
    own_folder(project.workspace)
    OwnPrefect(url="http://127.0.0.1:1", login="ccd:password").save(project.workspace)

    refused = cli("schedule", project.root, "--cron", "0 3 * * *")

    assert not has_lasting_server(project.workspace)
    assert (refused.code, "ccd serve prefect" in refused.err) == (3, True)


@pytest.mark.parametrize("value", [-1, "two", "2", "http://host:8786", "tcp://me:pw@host:1", ""])
def test_a_bad_cluster_setting_is_explained(project, cli, value):
    project.configure(workers={"dask": value})

    refused = cli("build", project.root)

    assert (refused.code, "workers.dask" in refused.err, "pw@" in refused.err) == (2, True, False)


def test_a_build_with_nothing_to_do_starts_neither_prefect_nor_dask(project):
    project.build()
    project.configure(workers={"dask": 2})
    program = (
        "import sys, ccd; from tests.support import fakes; fakes.register(); "
        "print(ccd.build(sys.argv[1]).twins, {'prefect', 'distributed'} & set(sys.modules))"
    )

    command = [sys.executable, "-c", program, project.root]
    assert subprocess.check_output(command, cwd=REPOSITORY, text=True) == "6 set()\n"


def test_a_worker_must_see_this_very_workspace_and_the_corpus(project, tmp_path):
    context = context_of(project)

    with pytest.raises(dask_workers.UnfitWorker, match="cannot see or write the workspace"):
        dask_workers.join_build(context, project.root / "scratch" / "token", {}, [])
    with pytest.raises(dask_workers.UnfitWorker, match="Mount the corpus"):
        dask_workers.run_seeing([str(tmp_path / "unmounted.png")], probe_anchors, context, [])


@pytest.mark.parametrize(
    ("editor", "device", "expected"),
    [
        ("fake-gpu", "auto", ["4", "6", None]),
        ("fake-gpu", "balanced", ["4,6", None, None]),
        ("fake-cpu", "auto", [None, None, None]),
    ],
)
def test_local_workers_share_out_the_cards(project, monkeypatch, editor, device, expected):
    dask_cluster.register()
    project.configure(backends={"editor": editor}, edit={"device": device})
    monkeypatch.setattr(dask_workers, "visible_cards", lambda: ["4", "6"])

    spec = dask_workers.cluster_spec(context_of(project), 3, "scratch")

    workers = [worker["options"] for worker in spec["workers"].values()]
    assert [worker["env"].get("CUDA_VISIBLE_DEVICES") for worker in workers] == expected
    assert ["resources" in worker for worker in workers] == [bool(card) for card in expected]


def test_users_text_stays_text_and_secrets_stay_out(project, script, monkeypatch):
    def fail(request):
        raise ItemFailure("bad\n```\n# Big <b>bold</b> ![x](x.png) key-123456")

    script.hooks["edit"] = fail
    result = project.build()
    monkeypatch.setenv("CCD_EDIT_API_KEY", "key-123456")

    page = MarkdownIt().render(funnel_page(result))

    assert "# Big &lt;b&gt;bold&lt;/b&gt; ![x](x.png) [secret]" in page
    assert not any(tag in page for tag in ("<h1", "<b>", "<img"))
    assert final_state(result).is_failed()
    assert "key-123456" not in final_state(result).message


def test_folders_of_one_name_get_different_deployments(tmp_path):
    first, second = (Project(tmp_path / n / "Été 50%", tmp_path).workspace for n in "ab")

    assert name_of(first).startswith("t-50-")
    assert name_of(first) != name_of(second)
