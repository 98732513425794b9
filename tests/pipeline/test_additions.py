import csv
import io
import json
from pathlib import Path

import pytest

from ccd.backends.protocols import SMALL_MODELS
from ccd.backends.rules.editor import EDITS
from ccd.backends.rules.proposer import GroundedProposer
from ccd.backends.rules.recolour import recolouring
from ccd.core.errors import Rejection
from ccd.pipeline.backends import PROPOSERS
from tests.support.fakes import FakeProposer, patched
from tests.support.photos import photo, photo_row, write_rows
from tests.support.projects import Project, rows_of

CAPTIONS = ["A spotted thing on a table.", "Someone has left a spotted thing here."]


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own").mkdir()
    return tmp_path / "own"


def row(own, seed=1, variant="a", image=None, **fields):
    name = f"{seed}{variant}.png"
    (image or patched(photo(seed), variant)).save(own / name)
    stated = {"anchor": f"{seed}.png", "image": name, "aspect": "entity.attribute"}
    change = {"instruction": f"Paint it {variant}.", "before": "plain", "after": f"like {variant}"}
    return stated | change | {"made_by": "ComfyUI"} | fields


def table(own, *rows):
    with (own / "twins.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list({name: 1 for each in rows for name in each}))
        writer.writeheader()
        writer.writerows(rows)
    return own / "twins.csv"


def added(result):
    return [each for each in rows_of(result) if each.provenance.made_by == "ComfyUI"]


def test_twins_reach_a_release_with_no_editor_and_no_earlier_build(project, script, own, cli):
    project.configure(backends={"editor": "none"})
    rows = [row(own, captions=json.dumps(CAPTIONS), creator="Studio"), row(own, 2), row(own, 3)]

    assert cli("add", project.root, table(own, *rows)).code == 0
    result = project.build()

    first = next(twin for twin in added(result) if twin.source_image == "1.png")
    assert (first.captions, first.licence, first.creator) == (
        tuple(CAPTIONS),
        "CC-BY-4.0",
        "Studio",
    )
    assert (result.twins, script.count("check"), script.count("propose")) == (3, 3, 0)
    assert result.alignment == {"pasted": 3}
    assert "by ComfyUI" in Path(result.release, "ATTRIBUTION.csv").read_text()
    assert "1a.png added from ComfyUI" in cli("why", project.root, first.id).out
    assert cli("verify", result.release).code == 0


def test_adding_is_additive_and_repeatable_and_outlasts_gc(project, script, own, cli):
    before = {each.id for each in rows_of(project.build())}
    cli("add", project.root, table(own, row(own)))
    (own / "1a.png").unlink()
    cli("gc", project.root)
    once = project.build()

    again = cli("add", project.root, table(own, row(own)), "--json")

    assert before < {each.id for each in rows_of(once)} and once.twins == 7
    assert (json.loads(again.out)["known"], project.build().model_calls) == (1, 0)
    cli("add", project.root, table(own, row(own, captions="\n".join(CAPTIONS)), row(own, 1, "b")))
    last = project.build()
    assert (last.twins, tuple(CAPTIONS) in [twin.captions for twin in added(last)]) == (8, True)
    assert script.count("edit") == 6


def test_an_added_twin_meets_the_screen_dedup_and_the_check(project, script, own, cli):
    def check(request):
        if request.strategy.after == "like c":
            raise Rejection("unrealistic")

    script.hooks["check"] = check
    copy = patched(photo(1), "a").resize((320, 240))
    rows = [row(own), row(own, 1, "b", copy), row(own, 1, "c"), row(own, 2, image=photo(2))]
    cli("add", project.root, table(own, *rows))

    result = project.build()

    assert result.rejected == {"duplicate": 1, "unchanged": 1, "unrealistic": 1}
    assert [twin.provenance.found_as for twin in added(result)] == ["1a.png"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"anchor": "9.png"}, "no anchor 9.png"),
        ({"anchor": "4.png"}, "allows no edits"),
        ({"aspect": "mood"}, "'mood' is not one of"),
        ({"instruction": ""}, "no `instruction`"),
        ({"made_by": ""}, "no `made_by`"),
        ({"captions": "Only one."}, "1 caption(s), and its anchor 2"),
        ({"captions": '["A thing number 2 on a table.", "B."]'}, "its anchor's own"),
        ({"image": "gone.png"}, "is missing"),
        ({"image": "twins.csv"}, "is unreadable"),
        ({"image": "../corpus/1.png"}, "--images"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_go_on(project, own, cli, tmp_path, fields, cause):
    corpus = tmp_path / "corpus"
    closed = photo_row(corpus, 4, licence="CC-BY-ND-4.0")
    write_rows(corpus, [photo_row(corpus, 1), photo_row(corpus, 2), closed])
    bad = row(own, 2) | fields

    said = cli("add", project.root, table(own, bad, row(own)))

    assert (said.code, "line 2" in said.err, cause in said.err) == (0, True, True)
    assert "Added 1 twins" in said.out
    assert cli("add", project.root, table(own, bad)).code == 2


def test_a_row_with_a_stray_separator_costs_only_itself(project, own, cli):
    path = table(own, row(own))
    path.write_text(path.read_text() + "2.png,1a.png,entity.type,Red, not blue,a,b,ComfyUI\n")

    said = cli("add", project.root, path)

    assert ("line 3, has more cells" in said.err, "Added 1 twins" in said.out) == (True, True)


def test_a_row_without_an_image_is_a_strategy_for_the_editor(project, own, cli):
    cli("add", project.root, table(own, row(own) | {"image": "", "made_by": "the builder"}))

    (twin,) = (r for r in rows_of(project.build()) if r.provenance.proposed_by == "the builder")

    assert (twin.strategy.instruction, twin.provenance.made_by) == ("Paint it a.", "fake")


@pytest.mark.parametrize("editor", ["none", "fake"])
def test_plans_come_back_filled_in(project, script, own, cli, editor):
    project.configure(backends={"editor": editor})
    project.build(until="propose")
    plans = list(csv.DictReader(io.StringIO(cli("plans", project.root).out)))
    filled = plans[0] | {"image": row(own)["image"], "made_by": "ComfyUI"}

    said = cli("add", project.root, table(own, filled, *plans[1:]))
    result = project.build()

    assert "Added 1 twins and 0 strategies" in said.out and "5 already known" in said.out
    assert [twin.strategy.after for twin in added(result)] == ["a red thing"]
    assert script.count("edit") == result.twins - 1 == (5 if editor == "fake" else 0)
    (found,) = result.yields
    assert (found.proposed, found.lost) == (6, {} if editor == "fake" else {"no_candidate": 5})
    assert cli("plans", project.root, "--out", own / "twins.csv").code == 2
    assert cli("plans", project.root, "--out", own / "new.jsonl").code == 0
    assert (
        json.loads((own / "new.jsonl").read_text().splitlines()[0])["twin"] == added(result)[0].id
    )


@pytest.mark.slow
def test_a_group_holds_eight_twins(project, own, cli):
    rows = [row(own, 1, str(n), photo(100 + n)) for n in range(7)]
    cli("add", project.root, table(own, *rows))

    result = project.build()

    assert (result.twins, result.rejected) == (12, {"group_full": 1})


def dataset(own, **twins):
    photo(1).save(own / "1.png")
    lines = [{"image": "1.png", "captions": ["One plain thing.", "It is plain."]}]
    for name, image in twins.items():
        image.save(own / f"1_{name}.png")
        stated = {"contrastive_aspect": "Entity Type", "origin": "edit"}
        lines.append(
            {"image": f"1_{name}.png", "captions": [f"A {name}.", f"One {name}."]} | stated
        )
    (own / "dataset.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return {"extends": str(own / "dataset.jsonl")}


def test_an_imported_twin_joins_its_anchors_other_twins(project, script, own, cli):
    before = {each.id for each in rows_of(project.build())}
    project.configure(corpus=dataset(own, cat=patched(photo(1), "a")))

    result = project.build()

    (new,) = (each for each in rows_of(result) if each.id not in before)
    assert (result.twins, new.captions, script.count("edit")) == (7, ("A cat.", "One cat."), 6)
    assert cli("verify", result.release).code == 0


def test_imported_twins_are_screened_and_inherit_the_licence(project, script, own, cli):
    project.configure(corpus=dataset(own, cat=patched(photo(1), "a"), same=photo(1, (320, 240))))

    result = project.build()

    assert result.rejected == {"unchanged": 1}
    assert {each.licence for each in rows_of(result)} == {"CC-BY-4.0"}
    assert cli("verify", result.release).code == 0
    project.configure(screen={"duplicate_radius": 13})
    assert not project.build().new_release


def test_a_twin_can_be_added_to_an_imported_group(project, own, cli):
    project.configure(corpus=dataset(own, cat=patched(photo(1), "cat")))
    before = {each.id for each in rows_of(project.build())}
    cli("add", project.root, table(own, row(own)))

    result = project.build()

    assert before < {each.id for each in rows_of(result)} and len(added(result)) == 1
    assert cli("verify", result.release).code == 0


def test_a_row_that_is_typed_in_another_unicode_form_is_known(project, own, cli):
    typed = [("Zoë", "Paint it red."), ("Zoe\u0308", "Paint\xa0it red.")]
    tables = (table(own, row(own, made_by=who, instruction=text)) for who, text in typed)

    _, again = (json.loads(cli("add", project.root, path, "--json").out) for path in tables)

    assert (again["known"], again["updated"], again["twins"]) == (1, 0, 0)


def test_the_rules_word_a_twin_for_their_own_plan_as_their_own(tmp_path, script, cli):
    corpus, plan = tmp_path / "corpus", recolouring("bus", None, "red", "blue")
    write_rows(corpus, [photo_row(corpus, 1, captions=["A bus waits at a stop."])])
    project = Project(tmp_path / "w", corpus, backends={"editor": "none", "captioner": "rules"})
    script.hooks["propose"] = lambda request: [plan]
    project.build(until="propose")
    patched(photo(1), 1).save(tmp_path / "mine.png")
    row = {"anchor": "1.png", "image": "mine.png", "made_by": "me"}
    row |= plan.model_dump(include={"aspect", "instruction"})
    (tmp_path / "table.jsonl").write_text(json.dumps(row))

    assert cli("add", project.root, tmp_path / "table.jsonl").code == 0

    assert [row.captions for row in rows_of(project.build())] == [
        ("A red bus waits at a stop.",),
        ("A blue bus waits at a stop.",),
    ]


@pytest.mark.parametrize(("editor", "proposed"), [("none", 6), ("fake", 7)])
def test_a_plan_counts_beside_an_added_twin_only_if_it_has_a_twin_too(
    project, own, cli, editor, proposed
):
    project.configure(backends={"editor": editor})
    project.build()
    cli("add", project.root, table(own, row(own, instruction="Make the thing red.")))

    (found,) = project.build().yields

    assert (found.proposed, found.relabelled) == (proposed, 0)
    assert found.proposed - sum(found.lost.values()) == found.twins


def test_the_rules_plan_a_style_twin_for_the_builder_only_if_asked(project, script, monkeypatch):
    def free_proposer(parts):
        proposer = FakeProposer("propose", parts)
        proposer.batching = SMALL_MODELS
        return proposer

    def planned(**strategies):
        project.configure(backends={"editor": "none"}, strategies=strategies)
        project.build(until="propose")
        plans = GroundedProposer._plans(script.calls[-1][1])
        return [name for plan in plans for name, edit in EDITS.items() if edit.plan is plan]

    monkeypatch.setitem(PROPOSERS, "fake", free_proposer)

    assert planned() == ["recolour", "scenery", "mirror"]
    assert planned(pixel_edits=["restyle"]) == ["recolour", "scenery", "mirror", "restyle"]


def test_why_knows_a_twin_that_came_with_a_release(project, tmp_path, cli):
    earlier = project.build(limit=1)
    later = Project(tmp_path / "later", earlier.release)
    later.build()

    told = cli("why", later.root, twin := rows_of(earlier)[1].id)

    assert (told.code, twin in told.out) == (0, True)


def test_adding_keeps_the_column_that_splits_go_by(tmp_path, script, own, cli):
    corpus = write_rows(folder := tmp_path / "corpus", [photo_row(folder, 1, patient="a")])
    project = Project(tmp_path / "w", corpus, release={"split_by": "patient"})
    project.build()

    cli("add", project.root, table(own, row(own)))

    assert cli("release", project.root).code == 0
