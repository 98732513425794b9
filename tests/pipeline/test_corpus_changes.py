"""A corrected caption or a retagged photo changes what it must, and nothing else."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ccd import load_release
from ccd.core.releases import newest_release
from ccd.pipeline.corrected_captions import places_in
from tests.support import fakes
from tests.support.label_studio import text
from tests.support.photos import photo, photo_row, write_rows
from tests.support.projects import Project, metadata_of, rows_of
from tests.support.verdicts import approve_all, give, waiting

NAMED = ["A thing lies on a table.", "Marisol has left a thing here.", "The thing is plain."]
NAMELESS = [NAMED[0], "A woman has left a thing here.", NAMED[2]]
OWN = ["A marked thing on a table.", "It was left with a mark.", "The thing has a mark."]
CAPTIONS_GATE = {"tool": "label-studio", "strategies": {"share": 0}, "twins": {"share": 0}}


@pytest.fixture
def project(tmp_path, script):
    project = Project(tmp_path / "w", tmp_path / "corpus")
    caption(project, NAMED)
    return project


def caption(project, captions):
    corpus = project.root.parent / "corpus"
    write_rows(corpus, [photo_row(corpus, 1, captions=captions)])


def newest(project):
    return newest_release(project.workspace.releases)


def files_naming(release, name):
    return [path.name for path in release.glob("*.*") if name in path.read_text()]


def add_twin(project, cli, captions):
    folder = project.root.parent
    fakes.patched(photo(1), "added").save(folder / "mark.png")
    row = {"anchor": "1.png", "image": "mark.png", "aspect": "entity.type", "captions": captions}
    row |= {"instruction": "Add a mark.", "made_by": "a paint program"}
    (folder / "added.jsonl").write_text(json.dumps(row))
    assert cli("add", project.root, folder / "added.jsonl").code == 0


def added_in(rows):
    (row,) = (row for row in rows if row.provenance.found_as == "mark.png")
    return row


@given(*[st.lists(st.sampled_from("abcd"), max_size=6).map(tuple)] * 2)
def test_each_old_caption_is_matched_at_most_once(old, new):
    places = places_in(old, new)
    found = [k for k in places if k is not None]

    assert all(k is None or old[k] == text for k, text in zip(places, new, strict=True))
    assert len(set(found)) == len(found) == sum(min(old.count(t), new.count(t)) for t in set(new))


@pytest.mark.slow
def test_a_correction_arrives_beside_a_fix(project, script, cli):
    twin = rows_of(project.build())[1]
    cli("fix", project.root, twin.id, "--caption", 1, "My own words.")
    project.build()
    caption(project, NAMELESS)

    assert cli("build", project.root).code == 0

    assert files_naming(newest(project), "Marisol") == []
    fixed = load_release(newest(project)).rows[1]
    assert (fixed.id, fixed.captions[0]) == (twin.id, "My own words.")
    assert fixed.captions[1].startswith(NAMELESS[1])
    caption(project, ["A thing lies on a desk.", *NAMELESS[1:]])
    assert rows_of(project.build())[1].captions[0].startswith("A thing lies on a desk.")


@pytest.mark.slow
def test_a_corrected_caption_renews_only_the_captions(project, script, cli):
    add_twin(project, cli, OWN)
    before = rows_of(project.build())
    caption(project, NAMELESS)
    script.calls.clear()
    script.hooks["propose"] = lambda request: [fakes.strategy("green")]

    built = cli("build", project.root)

    rows = load_release(newest(project)).rows
    assert (built.code, [step for step, _ in script.calls]) == (0, ["caption"])
    assert [(row.id, row.sha256) for row in rows] == [(row.id, row.sha256) for row in before]
    assert {row.original_captions for row in rows} == {tuple(NAMELESS)}
    assert added_in(rows).captions == tuple(OWN)


def test_an_added_twin_keeps_each_caption_whose_original_is_still_there(project, script, cli):
    add_twin(project, cli, OWN)
    project.build()

    caption(project, [NAMED[1], NAMED[2]])
    fewer = project.build()
    caption(project, [NAMED[2], "Here is something new.", *NAMED[:2]])
    more = project.build()

    assert (added_in(rows_of(fewer)).captions, fewer.model_calls) == (tuple(OWN[1:]), 0)
    first, written, *rest = added_in(rows_of(more)).captions
    assert ([*rest, first], more.model_calls) == (OWN, 1)
    assert written.startswith("Here is something new.")
    assert [cli("verify", result.release).code for result in (fewer, more)] == [0, 0]


@pytest.mark.parametrize("captions", [NAMELESS, [NAMED[0], NAMED[2]]], ids=["corrected", "removed"])
def test_a_name_that_is_taken_out_comes_back_through_no_plan_or_added_twin(
    project, script, cli, captions
):
    plan = fakes.strategy("red", after="Marisol's red thing", instruction="Paint Marisol's thing.")
    script.hooks["propose"] = lambda request: [plan]
    add_twin(project, cli, ["Marisol marked a thing.", *OWN[1:]])
    first = rows_of(project.build())
    cli("fix", project.root, first[0].id, "--caption", 3, "My own words.")
    project.build()
    caption(project, captions)

    result = project.build()

    assert files_naming(newest(project), "Marisol") == []
    assert ([row.id for row in rows_of(result)], result.model_calls) == ([r.id for r in first], 1)
    assert added_in(rows_of(result)).captions[-1] == OWN[2]
    cli("fix", project.root, first[0].id, "--caption", 1, "More of my words.")
    assert (project.build().twins, script.count("edit")) == (2, 1)


def reviewed(project):
    project.configure(review=CAPTIONS_GATE)
    project.build()
    (task,) = waiting(project, "captions")
    give(project, task, "ann", text("caption_0_0", "As a person put it."))
    return project.build()


def test_people_see_a_corrected_group_again_with_their_own_wording(project, cli):
    reviewed(project)
    caption(project, NAMELESS)

    assert project.build().waiting == 1

    # Meanwhile, a release has what people passed, less the caption that was withdrawn.
    assert cli("release", project.root).code == 0
    assert files_naming(newest(project), "Marisol") == []
    assert {(len(r.captions), r.verification) for r in load_release(newest(project)).rows[:1]} == {
        (2, "human")
    }
    (task,) = waiting(project, "captions")
    assert task.images[0].captions[0] == "As a person put it."
    anchor = rows_of(approve_all(project, "captions"))[0]
    assert (anchor.original_captions, anchor.verification) == (tuple(NAMELESS), "human")


def test_peoples_wording_outlasts_a_correction_with_the_gate_off(project):
    reviewed(project)
    project.configure(review={"tool": "none"})
    caption(project, NAMELESS)

    anchor = rows_of(project.build())[0]

    assert (anchor.captions[0], anchor.verification) == ("As a person put it.", "machine")
    assert anchor.captions[1].startswith(NAMELESS[1])


def test_a_caption_that_is_only_removed_needs_no_model_and_no_person(project):
    before = rows_of(reviewed(project))
    caption(project, NAMED[:2])

    result = project.build()

    assert (result.model_calls, result.waiting) == (0, 0)
    assert [row.captions for row in rows_of(result)] == [row.captions[:2] for row in before]


def with_comment(jpeg, comment):
    return jpeg[:2] + b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment + jpeg[2:]


def with_exif(jpeg, tag, value):
    (exif := Image.Exif())[tag] = value
    data = exif.tobytes()
    return jpeg[:2] + b"\xff\xe1" + (len(data) + 2).to_bytes(2) + data + jpeg[2:]


@pytest.fixture
def jpeg(project):
    corpus = project.root.parent / "corpus"
    photo(1).save(corpus / "1.jpg")
    write_rows(corpus, [{"file_name": "1.jpg", "captions": NAMED}])
    return corpus / "1.jpg"


@pytest.mark.slow
@pytest.mark.parametrize("max_side", [2048, 140])
def test_a_photo_that_is_only_tagged_changes_nothing(project, script, cli, jpeg, max_side):
    project.configure(
        images={"max_side": max_side}, release={"splits": {"train": 0.5, "test": 0.5}}
    )
    _, fixed, dropped = rows_of(project.build())
    cli("fix", project.root, fixed.id, "--caption", 1, "My own words.")
    cli("drop", project.root, dropped.id)
    fakes.patched(photo(1), "added").save(project.root / "mark.png")
    (project.root / "added.csv").write_text(
        "anchor,image,aspect,instruction,made_by\n1.jpg,mark.png,entity.type,Add a mark.,a tool\n"
    )
    cli("add", project.root, project.root / "added.csv")
    first = project.build()
    script.calls.clear()
    jpeg.write_bytes(with_exif(with_comment(jpeg.read_bytes(), b"Holiday"), 315, "An artist"))

    built = json.loads(cli("build", project.root, "--json").out)

    assert (built["new_release"], built["twins"], script.calls) == (False, 2, [])
    assert cli("gc", project.root).code == 0
    jpeg.write_bytes(with_comment(jpeg.read_bytes(), b"Five stars"))
    assert (metadata_of(project.build()), script.calls) == (metadata_of(first), [])
    jpeg.rename(jpeg.with_name("renamed.jpg"))
    write_rows(jpeg.parent, [{"file_name": "renamed.jpg", "captions": NAMED}])
    assert [row.id for row in rows_of(project.build())] == [row.id for row in rows_of(first)]


def test_a_tag_that_turns_the_photo_makes_another_anchor(project, jpeg):
    first = rows_of(project.build())[0]
    jpeg.write_bytes(with_exif(jpeg.read_bytes(), 274, 3))

    assert rows_of(project.build())[0].id != first.id


def test_a_tagged_photo_is_known_after_the_ledger_is_lost(project, script, cli, jpeg):
    first = project.build()
    jpeg.write_bytes(with_comment(jpeg.read_bytes(), b"Holiday"))
    project.workspace.ledger_file.unlink()
    assert cli("recover", project.root).code == 0

    result = project.build()

    assert (result.model_calls, metadata_of(result)) == (0, metadata_of(first))


def test_a_tagged_photo_or_entity_image_of_mmir_changes_nothing(world):
    world.photo(1, ["A dog at home."], "dog")
    world.candidate("dog", 11, position=1)
    assert world.build().queries == 1
    for path in world.project.root.parent.rglob("*.png"):
        if world.project.root not in path.parents:
            Image.open(path).save(path, dpi=(300, 300))

    result = world.build()

    assert (result.model_calls, result.new_release) == (0, False)
