"""A server that passes its probe and fails every request of one kind."""

import time

import pytest

import ccd
from ccd.core.errors import ItemFailure
from ccd.engine import outages
from tests.support.photos import write_corpus
from tests.support.projects import Project, metadata_of
from tests.support.qwen_servers import completion, is_trial, kind_of, refusal

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_trial")]
FAULTS = {
    "answered 500": lambda: refusal(500, "Engine error."),
    "cut off": lambda: completion("{", "length"),
    "no reply within": lambda: time.sleep(2.2),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_twins_wait_it_out_however_long_it_lasts(gpu_project, servers, cli, cause):
    vlm = {"retries": 0} | ({"timeout_seconds": 2} if cause == "no reply within" else {})
    expected = metadata_of(gpu_project(2, "undisturbed").build())
    paid = sum(not is_trial(request) for request in servers.vlm.requests)
    servers.vlm.requests.clear()
    failed = []

    def intercept(request):
        if kind_of(request) == "caption_check" and not is_trial(request):
            failed.append(request)
            return FAULTS[cause]()

    servers.vlm.intercept, project = intercept, gpu_project(2, vlm=vlm)

    for _ in range(3):
        project.build()
    stopped = cli("build", project.root)

    assert (stopped.code, cause in stopped.out, "outage" in stopped.out) == (3, True, True)
    assert (ccd.status(project.root).rejected, project.versions()) == ({}, [])
    servers.vlm.intercept = lambda request: None
    assert metadata_of(project.build()) == expected
    answered = [r for r in servers.vlm.requests if kind_of(r) != "self_test" and not is_trial(r)]
    assert len(answered) - len(failed) == paid


def test_a_refused_key_counts_against_no_item_though_others_are_answered(gpu_project, servers):
    project = gpu_project(2)
    servers.vlm.intercept = lambda r: b"number 1" in r.body and refusal(401, "Invalid API key.")

    *_, last = (project.build(until="propose") for _ in range(4))

    assert (last.rejected, last.failed, "refuses the key" in last.holdups[0].detail) == (
        {},
        0,
        True,
    )


def test_queries_wait_it_out_though_only_one_photo_is_new(mmir, world):
    mmir.grow()
    failed = []
    world.vlm.intercept = lambda r: (
        kind_of(r) == "entity_visible" and (failed.append(r) or refusal(500, "Engine error."))
    )

    builds = [mmir.run("build") for _ in range(4)]

    assert [(each.code, "Engine error" in each.out) for each in builds] == [(3, True)] * 4
    assert mmir.project.versions() == ["1.0.0"]
    world.vlm.intercept = lambda request: None
    world.vlm.requests[:] = [
        r
        for r in world.vlm.requests
        if kind_of(r) != "self_test" and not any(r is f for f in failed)
    ]
    mmir.assert_goes_on()


def failing(script, step, fails):
    def hook(request):
        if fails(request):
            raise ItemFailure(f"it broke on {request.anchor_id}")

    script.hooks[step] = hook


def number_of(request):
    return int(request.captions[0].split()[3])


@pytest.mark.parametrize(
    ("bad", "given_up"),
    [({0}, 1), ({11}, 1), ({2, 7}, 2), (range(7, 12), 0), (range(0, 12, 2), 0), (range(12), 0)],
    ids=["first", "last", "two", "from midway", "every other", "all"],
)
def test_only_a_few_failures_among_answers_count_against_items(tmp_path, script, bad, given_up):
    project = Project(tmp_path / "w", write_corpus(tmp_path / "corpus", range(12)))
    failing(script, "propose", lambda request: number_of(request) in bad)

    *_, last = (project.build(until="propose") for _ in range(4))

    assert (last.rejected.get("gave_up", 0), last.waiting) == (given_up, len(bad) - given_up)


def test_an_outage_stops_its_requests_and_a_run_of_bad_items_blocks_nothing(
    tmp_path, script, monkeypatch
):
    monkeypatch.setattr(outages, "_IN_A_ROW", 3)
    script.batch_size = 1
    project = Project(tmp_path / "w", write_corpus(tmp_path / "corpus", range(12)))
    failing(script, "propose", lambda request: number_of(request) < 8)

    first = project.build(until="propose")

    assert (script.count("propose") <= 4, first.waiting) == (True, 12)
    assert [project.build(until="propose").waiting for _ in range(3)][-1] == 8
