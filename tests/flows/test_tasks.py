"""What a Prefect user sees of a build, on a real server and in a real browser."""

import json
import re
import threading

import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, LogFilter
from prefect.client.schemas.sorting import FlowRunSort

import ccd
from ccd.core.errors import ItemFailure, Unavailable
from ccd.flows.rebuild import rebuild
from ccd.mmir import STAGES as MMIR_STAGES
from ccd.pipeline.stages import STAGES
from ccd.servers.prefect import OwnPrefect, using
from tests.support.projects import metadata_of
from tests.support.services import Background, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_trial")]

EDITOR = """
import logging, os
from prefect import get_run_logger, runtime
from tests.support.fakes import patched

def edit(image, instruction, seed):
    get_run_logger().info("Prefect's logger, in %s", runtime.task_run.name)
    logging.getLogger(__name__).info("Python's logger, with %s", os.environ["MY_EDITOR_KEY"])
    return patched(image, instruction)
"""


def in_flow_order(stages):
    first, *middle, last = stages.names
    return [first, "pull verdicts", *middle, "push tasks", last]


def newest_run(client):
    return client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)[0]


def tasks_of(client, run_id):
    found = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [run_id]}))
    return {task.name: task for task in found}


def chain_in_the_graph(client, run_id):
    """The tasks' names from the root down, if each has one child."""
    graph = client.request("GET", "/flow_runs/{id}/graph-v2", path_params={"id": run_id}).json()
    nodes, names, following = dict(graph["nodes"]), [], graph["root_node_ids"]
    while following:
        (node,) = (nodes[own] for own in following)
        names.append(node["label"])
        following = [child["id"] for child in node["children"]]
    return names


def test_a_plug_in_works_and_logs_inside_its_stages_task(project, prefect, monkeypatch):
    monkeypatch.setenv("MY_EDITOR_KEY", "key-0123456789")
    (project.root / "logging_editor.py").write_text(EDITOR)
    project.configure(backends={"editor": "logging_editor:edit"})

    assert ccd.build(project.root).twins == 6

    run = newest_run(prefect)
    own = LogFilter(task_run_id={"any_": [tasks_of(prefect, run.id)["acquire"].id]})
    said = [log.message for log in prefect.read_logs(own)]
    assert said.count("Prefect's logger, in acquire") == 6
    assert said.count("Python's logger, with [secret]") == 6
    assert chain_in_the_graph(prefect, run.id) == in_flow_order(STAGES)


def test_the_mmir_recipe_runs_the_same_way(world, prefect):
    world.fill().write()

    assert ccd.build(world.project.root).queries == 4

    run = newest_run(prefect)
    assert chain_in_the_graph(prefect, run.id) == in_flow_order(MMIR_STAGES)
    assert tasks_of(prefect, run.id)["screen"].state.message == "3 item(s) in batches"


@pytest.mark.parametrize("error", [Unavailable, ItemFailure, ZeroDivisionError])
def test_a_stage_that_fails_is_a_failed_task(project, script, prefect, monkeypatch, cli, error):
    def fail(request):
        raise error("No luck with key-0123456789.")

    monkeypatch.setenv("CCD_VLM_API_KEY", "key-0123456789")
    script.hooks["check"] = fail

    if error is ZeroDivisionError:
        with pytest.raises(error):
            ccd.build(project.root)
    else:
        assert cli("build", project.root).code == 3

    run = newest_run(prefect)
    tasks = wait_for(lambda: (t := tasks_of(prefect, run.id))["caption"].state.is_final() and t, 60)
    assert [name for name, task in tasks.items() if task.state.is_failed()] == ["check"]
    assert run.state.is_failed() and "No luck with [secret]" in tasks["check"].state.message
    logs = prefect.read_logs(LogFilter(flow_run_id={"any_": [run.id]}))
    assert "key-0123456789" not in json.dumps([run.state.message, *(log.message for log in logs)])


def test_a_run_takes_a_limit_and_a_last_stage(project, script, prefect):
    def run(**parameters):
        return rebuild(str(project.root), **parameters, return_state=True).message

    assert (
        run(limit=2, until="screen") == "No new release: 2 anchors, 0 twins, 2 groups unfinished."
    )
    assert (script.count("edit"), script.count("check")) == (4, 0)
    assert run(until="polish").startswith("--until takes one of ingest, propose, acquire")
    assert run(limit="all") == "Release 1.0.0: 3 anchors, 6 twins."


def logged_in(browser, url, login):
    page = browser.new_context(viewport={"width": 1400, "height": 1000}).new_page()
    page.goto(url)
    page.fill("input[type=password]", login)
    page.keyboard.press("Enter")
    page.wait_for_selector("input[type=password]", state="detached")
    return page


def test_cancel_in_the_ui_stops_a_plain_build_whose_history_stays(
    gpu_project, servers, browser, tmp_path
):
    project, expected = gpu_project(2), metadata_of(gpu_project(2, "undisturbed").build())
    planned, go_on = len(servers.vlm.of_kind("propose")), threading.Event()
    servers.editor.intercept = lambda request: go_on.wait(300) and None
    with Background(tmp_path / "build.log", "ccd", "build", project.root) as build:
        build.wait_to_say("Its login is in")
        url = re.search(r"at (http://\S+)\.", build.output)[1]
        login = OwnPrefect.load(project.workspace).login
        with using(f"{url}/api", login), get_client(sync_client=True) as client:
            (bar,) = wait_for(lambda: client.read_artifacts())
            wait_for(lambda: len(servers.vlm.of_kind("propose")) == 2 * planned)
        page = logged_in(browser, url, login)
        page.goto(f"{url}/v2/runs/flow-run/{bar.flow_run_id}")
        page.get_by_role("button", name="Open menu").first.click()
        page.get_by_role("menuitem", name="Cancel").click()
        page.get_by_role("button", name="Cancel Flow Run").click()

        assert (build.process.wait(60), bar.type) == (130, "progress"), build.output

    go_on.set()
    assert "What was finished is kept" in build.output and "Traceback" not in build.output
    assert metadata_of(project.build()) == expected
    assert len(servers.vlm.of_kind("propose")) == 2 * planned
    with Background(tmp_path / "serve.log", "ccd", "serve", "prefect", project.root) as server:
        server.wait_to_say("Next:")
        account = OwnPrefect.load(project.workspace)
        with using(account.api, account.login), get_client(sync_client=True) as client:
            assert client.read_flow_run(bar.flow_run_id).state.is_cancelled()
            assert tasks_of(client, bar.flow_run_id)["acquire"].state.is_cancelled()
        assert server.stop() == 0


def test_a_damaged_history_is_named_with_its_remedy(project, cli):
    (project.root / "prefect").mkdir()
    (project.root / "prefect" / "prefect.db").write_bytes(b"Not a database." * 999)

    refused = cli("build", project.root)

    assert (refused.code, f"delete {project.root / 'prefect'}" in refused.err) == (3, True)
