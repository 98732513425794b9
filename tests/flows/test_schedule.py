"""Scheduled rebuilds, under the server that `ccd serve prefect` starts."""

import json
import signal
import threading
from pathlib import Path

import httpx
import pytest
from prefect.client.schemas.filters import ArtifactFilter, DeploymentFilter
from prefect.states import Running

import ccd
from ccd.core.errors import ItemFailure, Unavailable
from ccd.flows.rebuild import rebuild
from ccd.flows.reports import final_state, name_of
from ccd.servers.prefect import using
from tests.support.photos import write_corpus
from tests.support.projects import rows_of
from tests.support.qwen_servers import EditServer, VlmServer
from tests.support.services import Background, wait_for

pytestmark = pytest.mark.slow
# The sixth field is seconds.
OFTEN = "* * * * * */10"


def artifacts_of(prefect, run_id):
    found = prefect.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [run_id]}))
    return {artifact.key.rpartition("-")[2]: artifact.data for artifact in found if artifact.key}


def test_a_schedule_outlives_a_killed_run_and_adds_only_two_new_photos(served, prefect):
    project, name = served.project, name_of(served.project.workspace)

    def runs(state):
        found = prefect.read_flow_runs(deployment_filter=DeploymentFilter(name={"any_": [name]}))
        return [run for run in found if run.state.name == state]

    def schedule():
        log = served.folder / "schedule.log"
        command = ("ccd", "schedule", project.root, "--cron", OFTEN)
        return Background(log, *command, PREFECT_RUNNER_POLL_FREQUENCY="1")

    with VlmServer() as vlm, EditServer() as editor:
        project.configure(
            vlm={"urls": [vlm.url]}, edit={"url": editor.url}, strategies={"per_anchor": 1}
        )
        first = project.build()
        edits_before = len(editor.requests)
        write_corpus(served.folder / "corpus", [1, 2, 3, 4, 5])
        is_held, go_on = threading.Event(), threading.Event()

        def hold(request):
            is_held.set()
            go_on.wait(300)

        editor.intercept = hold
        with schedule() as doomed:
            wait_for(lambda: is_held.is_set() or doomed.process.poll() is not None)
            assert is_held.is_set(), doomed.output
            wait_for(lambda: runs("Skipped"))
            killed = (project.root / "prefect" / "current-run").read_text()
        go_on.set()
        assert project.versions() == ["1.0.0"]
        lost_edits = len(editor.requests) - edits_before

        with schedule() as second:
            (done,) = wait_for(lambda: [r for r in runs("Completed") if "1.1" in r.state.message])
            assert second.stop(signal.SIGTERM) == 0, second.output

    assert done.auto_scheduled
    assert done.state.message == "Release 1.1.0: 5 anchors, 5 twins."
    assert project.versions() == ["1.0.0", "1.1.0"]
    assert killed in [str(run.id) for run in runs("Crashed")]
    assert (edits_before, len(editor.requests) - lost_edits) == (3, 5)
    assert [len(vlm.of_kind(kind)) for kind in ("propose", "check", "caption_write")] == [5] * 3
    old, new = rows_of(first), rows_of(ccd.status(project.root))
    assert [row for row in old if row not in new] == []
    assert {row.source_image for row in new if row not in old} - {None} == {"4.png", "5.png"}
    shown = artifacts_of(prefect, done.id)
    assert json.loads(shown["stages"])[0]["Passed"] == "5 corpus images"
    assert "| caption | 5 twins | none |" in shown["funnel"]
    assert str(project.root / "releases" / "1.1.0") in shown["release"]
    deployment = prefect.read_deployment(done.deployment_id)
    assert (deployment.entrypoint, deployment.paused) == ("ccd.flows.rebuild.rebuild", True)
    assert deployment.parameters == {"workspace": str(project.root)}
    assert "starts the schedule again" in second.output
    assert "Traceback" not in second.output, second.output
    assert served.account.login not in second.output + served.server.output


def test_each_run_reads_the_settings_anew_and_fails_as_a_build_would(project, script, prefect):
    def run():
        return rebuild(str(project.root), return_state=True)

    def go_down(request):
        raise Unavailable("The editor is down.")

    script.hooks["edit"] = go_down
    outage = run()
    assert (outage.name, outage.message) == (
        "Failed",
        "6 at edit (backend_down): The editor is down.",
    )
    assert (
        "The editor is down." in artifacts_of(prefect, outage.state_details.flow_run_id)["funnel"]
    )

    script.hooks.clear()
    project.configure(strategies={"per_anchor": 9})
    mistake = run()
    assert (mistake.name, "ccd.toml: strategies.per_anchor" in mistake.message) == ("Failed", True)

    project.configure(strategies={"per_anchor": 1})
    assert run().message == "Release 1.0.0: 3 anchors, 3 twins."
    assert run().message == "No new release: 3 anchors, 3 twins."


def test_a_copied_workspace_leaves_the_originals_run_alone(project, prefect):
    original = prefect.create_flow_run(rebuild, parameters={"workspace": "other"}, state=Running())
    (project.root / "prefect").mkdir()
    (project.root / "prefect" / "current-run").write_text(str(original.id))

    assert rebuild(str(project.root), return_state=True).is_completed()
    assert prefect.read_flow_run(original.id).state.is_running()


def test_a_plain_build_shows_on_a_lasting_server(project, prefect):
    result = ccd.build(project.root)

    key = f"{name_of(project.workspace)}-release"
    (artifact,) = prefect.read_artifacts(artifact_filter=ArtifactFilter(key={"any_": [key]}))
    assert (Path(result.release).name, artifact.description) == ("1.0.0", "Release 1.0.0")
    assert prefect.read_flow_run(artifact.flow_run_id).state.is_completed()


def test_the_server_needs_its_login_and_is_not_started_twice(served, cli):
    file = served.project.root / "prefect" / "credentials.json"
    refused = httpx.post(f"{served.account.api}/flows/filter", trust_env=False)

    again = cli("serve", "prefect", served.project.root)

    assert (refused.status_code, file.stat().st_mode & 0o777) == (401, 0o600)
    assert (again.code, "already running" in again.err) == (2, True)


def test_a_wrong_login_is_explained(served, project, monkeypatch, cli):
    monkeypatch.setenv("PREFECT_API_URL", served.account.api)
    with using(served.account.api, "ccd:not-the-password"):
        refused = cli("schedule", project.root, "--cron", "0 3 * * *")

    assert (refused.code, "PREFECT_API_AUTH_STRING" in refused.err) == (2, True)


def test_a_run_exchanges_reviews_and_fails_while_label_studio_is_down(project, prefect):
    project.configure(review={"tool": "label-studio"})

    state = rebuild(str(project.root), return_state=True)

    assert (state.name, "ccd serve label-studio" in state.message) == ("Failed", True)


def test_a_run_that_meets_an_accident_fails_with_its_cause(project, script, prefect, tmp_path):
    def failure():
        state = rebuild(str(project.root), return_state=True)
        assert prefect.read_flow_run(state.state_details.flow_run_id).state.is_failed()
        return state.message

    def fail(request):
        raise ItemFailure("the server answered 500")

    project.build()
    write_corpus(tmp_path / "corpus", [1])
    assert "The corpus has lost 2 of its 3 released photos" in failure()
    write_corpus(tmp_path / "corpus", range(1, 6))
    script.hooks["caption"] = fail
    assert "taken for an outage: the server answered 500" in failure()
    project.workspace.releases.rename(tmp_path / "away")
    assert "1.0.0, is missing" in failure()
    project.workspace.ledger_file.unlink()
    assert "ledger.sqlite is missing" in failure()


def test_a_run_that_waits_for_people_is_complete(project):
    gates = {"tool": "label-studio", "strategies": {"share": 1.0}}
    project.configure(review=gates)

    state = final_state(project.build())

    assert (state.name, "3 items waiting" in state.message) == ("Completed", True)
