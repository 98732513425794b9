import json
from pathlib import Path

from tests.support.label_studio import choice
from tests.support.projects import metadata_of
from tests.support.verdicts import give, waiting


def rate(project, task, *ratings):
    for who, rating in enumerate(ratings):
        give(project, task, f"person {who}", choice("rating", rating), skips=rating == "skip")


def test_ratings_are_summed_up_by_majority_in_the_card(world, cli):
    project = world.project
    project.configure(review={"tool": "label-studio", "sample": 3})
    held = world.fill().build()
    images, queries = waiting(project, "entity_images"), waiting(project, "queries")
    rate(project, images[0], "Excellent", "Good", "Poor")
    rate(project, images[1], "Good", "Good", "skip")
    rate(project, images[2], "Excellent", "Fair", "Poor")
    rate(project, queries[0], "Good", "Poor", "Nonsense")
    rate(project, queries[1], "Good", "Good", "Good")
    rate(project, queries[2], "Good", "Good")
    nearly = world.build()
    rate(project, queries[2], "Good", "Good", "Fair")

    result = world.build()

    assert [(r.waiting, bool(r.release)) for r in (held, nearly, result)] == [
        (6, False),
        (1, False),
        (0, True),
    ]
    card = (Path(result.release) / "README.md").read_text()
    assert "| Entity images | 3 | 3 | 2 (66.7%) | 1 | 0 |" in card
    assert "| Queries | 3 | 3 | 2 (66.7%) | 0 | 1 |" in card
    report = json.loads(cli("review", "report", project.root, "--json").out)["ratings"]
    assert report["queries"]["ratings"] == {"Excellent": 0, "Good": 6, "Fair": 1, "Poor": 1}


def test_late_ratings_make_a_patch_release_and_outlast_turning_review_off(world, cli):
    project = world.project
    first = world.fill().build()
    project.configure(review={"tool": "label-studio", "people": 1})
    world.build()
    rate(project, waiting(project, "queries")[0], "Excellent")
    project.configure(review={"tool": "none"})

    rated = world.build()

    assert (project.versions(), metadata_of(rated)) == (["1.0.0", "1.0.1"], metadata_of(first))
    assert "No sample has been rated" in (Path(first.release) / "README.md").read_text()
    assert "| Queries | 1 | 1 | 1 (100.0%) |" in (Path(rated.release) / "README.md").read_text()
    assert "would set aside 1 verdict" in cli("build", project.root, "--redo", "screen").err
