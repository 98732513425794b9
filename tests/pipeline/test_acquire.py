import pytest

from ccd.recipes import settings_of
from tests.support.loopback import Response
from tests.support.photos import photo_row, write_rows
from tests.support.projects import rows_of

pytestmark = pytest.mark.usefixtures("brief_trial")


def found_by(result):
    return [row.provenance.title for row in rows_of(result) if row.origin == "search"]


def throttled(*names):
    return lambda request: request.path.endswith(names) and Response(status=503)


@pytest.mark.slow
def test_throttled_hits_give_way_to_the_next_for_good(gpu_project, servers):
    servers.search.intercept = throttled("photo0.jpg", "photo1.jpg", "photo2.jpg")
    project = gpu_project()

    first = project.build()

    assert (found_by(first), first.rejected) == (["photo3"], {"download_failed": 3})
    servers.search.intercept = lambda request: None
    project.configure(screen={"duplicate_radius": 13})
    assert not project.build().new_release


@pytest.mark.slow
def test_while_no_hit_can_be_had_none_is_given_up(gpu_project, servers):
    servers.search.intercept = throttled(".jpg")
    project = gpu_project()

    first = project.build()

    assert (first.release, first.rejected, len(servers.editor.requests)) == (None, {}, 1)
    servers.search.intercept = lambda request: None
    assert found_by(project.build()) == ["photo0"]


@pytest.mark.slow
def test_no_match_falls_back_to_an_edit_where_the_licence_allows(
    gpu_project, servers, tmp_path, cli
):
    servers.search.replies["openverse"] = lambda query: {"results": []}
    folder = tmp_path / "own"
    corpus = write_rows(
        folder, [photo_row(folder, 1), photo_row(folder, 2, licence="CC-BY-ND-4.0")]
    )

    result = gpu_project(corpus=corpus).build()

    twins = [(r.source_image, r.origin, r.strategy.method) for r in rows_of(result) if r.anchor_id]
    assert twins == [("1.png", "edit", "edit")] * 2
    assert cli("verify", result.release).code == 0


def test_the_likeness_floor_is_low_where_a_model_checks(gpu_project):
    def floor(**tables):
        return settings_of(gpu_project(**tables).workspace).min_likeness

    assert floor() == 0.15
    assert floor(backends={"checker": "small-models"}) == 0.6
    assert floor(screen={"min_likeness": 0.5}) == 0.5
