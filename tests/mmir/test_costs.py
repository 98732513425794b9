"""What a rebuild skips, what a budget holds back, and what a dry run foresees."""

import json

from ccd.mmir.stages.passes import Pass
from tests.support.projects import metadata_of


def test_an_unchanged_rebuild_walks_nothing_and_any_change_is_seen(world, monkeypatch):
    world.fill().build()
    walked, walk = [], Pass.walk
    monkeypatch.setattr(Pass, "walk", lambda *given: walked.append(1) or walk(*given))

    def is_walked():
        walked.clear()
        world.build()
        return bool(walked)

    changes = [
        lambda: world.photos[0].update(language="de"),
        lambda: world.rows[0].update(aliases="hound"),
        lambda: (world.table.parent / "11-160.png").touch(),
        lambda: world.project.configure(queries={"thresholds": {"default": 0.6}}),
    ]
    assert not is_walked()
    assert [change() or is_walked() for change in changes] == [True] * 4
    assert not is_walked()


def test_a_budget_spreads_the_requests_over_builds(world):
    world.fill().project.configure(budget={"requests": 3})

    first, second, last = (world.build() for _ in range(3))

    assert [each.model_calls for each in (first, second, last)] == [3, 3, 2]
    assert (first.holdups[0].reason, first.needs_another_build) == ("budget", False)
    assert (second.release, metadata_of(last).count(b"\n")) == (None, 4)


def test_a_dry_run_foresees_the_requests_and_changes_nothing(world, cli):
    def foreseen(*options):
        world.write()
        asked, blobs = len(world.vlm.requests), set(world.project.root.glob("blobs/*/*"))
        said = cli("build", world.project.root, "--dry-run", "--json", *options)
        assert (asked, blobs) == (
            len(world.vlm.requests),
            set(world.project.root.glob("blobs/*/*")),
        )
        return json.loads(said.out)["forecast"]["requests"]

    world.fill()
    assert foreseen("--limit", 1) == world.build(limit=1).model_calls == 4
    assert foreseen("--limit", "all") == world.build(limit="all").model_calls == 4
    assert foreseen() == 0
    assert foreseen("--redo", "caption") == world.build(redo="caption").model_calls == 5


def test_a_dry_run_takes_a_touched_file_for_the_image_that_it_was(world, cli):
    world.fill().build()
    (world.table.parent / "11-160.png").touch()

    said = cli("build", world.project.root, "--dry-run", "--json")

    assert said.code == 0, said.err
    forecast = json.loads(said.out)["forecast"]
    assert (forecast["new_images"], forecast["requests"]) == (1, 0)
    assert world.build().model_calls == 0
