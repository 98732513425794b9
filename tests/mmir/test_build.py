import json
import shutil
from pathlib import Path

import pytest

import ccd
from ccd.core.errors import InputError
from tests.support.graphics import placeholder
from tests.support.mmir import scene
from tests.support.projects import metadata_of, rows_of, run_ccd
from tests.support.qwen_servers import refusal, text_of

pytestmark = pytest.mark.slow


def queries_of(result):
    return {(row.query, row.language, row.split) for row in rows_of(result)}


def ranking_of(result, name):
    rows = [row for row in ccd.load_release(result.release).entities if row.name == name]
    return [row.source_image for row in sorted(rows, key=lambda row: row.rank)]


def test_captions_become_queries(world, cli):
    result = world.fill().build()

    assert queries_of(result) == {
        ("A [MASK_1] chases a [MASK_2].", "en", "test"),
        ("Two [MASK_1], and the [MASK_1]'s ball.", "en", "test"),
        ("Eine [MASK_1] in [MASK_2].", "de", "test"),
        ("A [MASK_1] on a wall.", "en", "train"),
    }
    assert (result.anchors, result.entities, result.rejected) == (3, 3, {"no_entity": 1})
    release = ccd.load_release(result.release)
    assert all(release.image_path(mask).is_file() for row in release.rows for mask in row.entities)
    assert cli("verify", result.release).code == 0
    assert json.loads(cli("status", world.project.root, "--json").out)["queries"] == 4
    assert str(world.root) not in (release.path / "manifest.json").read_text()


def test_an_entity_must_be_in_the_caption_and_the_photo_and_have_an_image(world):
    world.photo(1, ["A dog dreams of a cat in Berlin."], "dog", "Berlin")
    world.photo(2, ["A cat is away.", "Berlin at night.", "Dog!", "[MASK_1] and a dog"], "dog")
    world.candidate("dog", 11)
    world.candidate("cat", 12)
    world.candidate("Berlin", 13, "cat")

    result = world.build()

    assert [row.query for row in rows_of(result)] == ["A [MASK_1] dreams of a cat in Berlin."]
    reasons = ("has_mask", "no_entity_image", "no_text_left", "not_in_photo", "not_shown")
    assert result.rejected == dict.fromkeys(reasons, 1)


def test_candidates_are_screened_merged_and_ranked(world):
    world.photo(1, ["A dog at home."], "dog")
    world.candidate("dog", 11, position=2)
    world.candidate("dog", 12, position=2, size=(480, 360))
    world.candidate("dog", 13, position=1)
    world.candidate("dog", 13, position=3, size=(640, 480))
    world.candidate("dog", 14, size=(132, 99))
    world.candidate("dog", 15, licence="All rights reserved")
    world.candidate("dog", 16, licence="")
    world.candidate("dog", 17, "cat")
    world.candidate("dog", 18, image="gone.png")
    world.candidate("dog", 19, image="../workspace/ccd.toml")

    result = world.build()

    assert ranking_of(result, "dog") == ["13-160.png", "12-480.png", "11-160.png"]
    once = dict.fromkeys(("duplicate", "missing", "not_shown", "outside_root", "too_small"), 1)
    assert result.rejected == once | {"licence_not_allowed": 2}


def test_thresholds_go_by_category_and_cost_nothing_to_change(world):
    world.fill().build()
    world.project.configure(entities={"thresholds": {"Place": 0.95}})

    result = world.build()

    assert (result.model_calls, result.entities, ranking_of(result, "Berlin")) == (0, 2, [])
    assert ("Eine [MASK_1] in Berlin.", "de", "test") in queries_of(result)


def test_a_rebuild_does_only_what_is_new(world, cli):
    first = world.fill().build()
    again = world.build()
    world.photo(4, ["A dog asleep."], "dog", split="test")
    grown = world.build()
    del world.photos[0]
    shrunk = world.build()

    assert (again.model_calls, again.new_release, grown.model_calls) == (0, False, 1)
    assert (world.project.versions(), shrunk.queries) == (["1.0.0", "1.1.0", "2.0.0"], 3)
    diff = json.loads(cli("diff", first.release, shrunk.release, "--json").out)
    assert (len(diff["added"]), len(diff["removed"]), diff["unchanged"]) == (1, 2, 5)
    assert "0 added, 2 removed" in (Path(shrunk.release) / "README.md").read_text()


def test_a_pilot_takes_few_photos_and_only_their_entities(world):
    result = world.fill().build(limit=1)

    assert (result.anchors, result.entities, result.queries) == (1, 2, 2)
    assert world.build(limit="all").queries == 4


def test_a_pilot_can_be_a_sample(world):
    world.fill()

    taken = [rows_of(world.build(sample=1, seed=seed)) for seed in range(4)]

    assert {len({row.photo_id for row in rows}) for rows in taken} == {1}
    assert len({rows[0].photo_id for rows in taken}) > 1


@pytest.mark.parametrize("stage", ["ingest", "propose", "acquire", "screen"])
def test_stopping_after_a_stage_changes_nothing_in_the_end(world, stage):
    stopped = world.fill().build(until=stage)

    assert (stopped.queries, stopped.release, stopped.is_open) == (0, None, True)
    assert bool(stopped.model_calls) is (stage == "screen")
    assert world.build().queries == 4


def test_an_outage_leaves_items_waiting_and_the_next_build_ends_alike(world, tmp_path):
    expected = metadata_of(world.fill().build())
    for made in ("releases", "blobs", "ledger.sqlite"):
        shutil.move(world.project.root / made, tmp_path / made)
    world.vlm.requests.clear()
    world.vlm.intercept = lambda _: refusal(503, "Down.") if len(world.vlm.requests) > 4 else None

    halted = world.build()
    world.vlm.intercept = lambda _: None

    assert (halted.server_needed, halted.release, halted.needs_another_build) == ("vlm", None, True)
    assert metadata_of(world.build()) == expected


def test_an_item_that_always_fails_is_given_up(world):
    world.fill().vlm.intercept = lambda r: refusal(400, "No.") if "Berlin" in text_of(r) else None

    results = [world.build() for _ in range(3)]

    assert [(r.failed, bool(r.release)) for r in results] == [(1, False), (1, False), (0, True)]
    assert results[-1].rejected["gave_up"] == 1


def test_a_failing_link_holds_its_entity_until_it_is_given_up(world, wikimedia, monkeypatch):
    monkeypatch.setattr("ccd.corpus.download.addresses.is_online", lambda: True)
    wikimedia.intercept = lambda request: refusal(500, "Broken.")
    world.fill().candidate("dog", 0, image=wikimedia.file_url("Dog.jpg"))

    results = [world.build() for _ in range(3)]

    assert [(r.failed, r.queries) for r in results] == [(1, 2), (1, 2), (0, 4)]


def test_the_model_finds_names_that_the_table_spells_otherwise(world):
    caption = "A Labrador by a hot dog stand; the dog ignores Ann."
    world.project.configure(queries={"linker": "vlm"})
    world.vlm.mentions[caption] = [
        {"name": "Dog", "forms": ["Labrador", "a poodle"]},
        {"name": "hot dog stand", "forms": ["hot dog stand"]},
        {"name": "Ann", "forms": ["Ann"]},
    ]
    world.photo(1, [caption], "dog")
    world.candidate("dog", 11)

    (row,) = rows_of(world.build())

    assert row.query == "A [MASK_1] by a hot dog stand; the [MASK_1] ignores Ann."
    assert row.linked_by.startswith("vlm: Qwen/Qwen3-VL")


def test_redo_asks_again_about_one_entity_or_photo(world):
    world.fill().build()

    assert world.build(redo="screen", only="dog").model_calls == 1
    assert world.build(redo="caption", only="2.png").model_calls == 2
    with pytest.raises(InputError, match="no photo, query or entity"):
        world.build(redo="caption", only="9.png")


def test_why_tells_of_photos_queries_and_entities(world, cli):
    world.fill().candidate("dog", 14, "cat")
    world.photos.append({"file_name": "gone.png", "captions": ["A dog."]})
    query = rows_of(world.build())[0]

    def why(item):
        return cli("why", world.project.root, item)

    assert "rejected (no_entity). A wall." in why("3.png").out
    assert "rejected (not_shown). 14-160.png" in why("dog").out
    assert query.query in why(query.id).out
    assert "missing" in why("gone.png").out
    assert why("nothing").code == 2


def test_a_retracted_picture_leaves_as_a_photo_and_as_an_entity_image(world, cli):
    world.fill().candidate("cat", 3, size=(640, 480))
    first, root = world.build(), world.project.root

    said = cli("retract", root, "3.png", "--reason", "Asked.")
    early = cli("release", root)
    result = world.build()

    assert said.out.count(".jpg") == 2 and first.release in said.out
    assert (early.code, result.rejected["retracted"]) == (2, 2)
    assert ranking_of(result, "cat") == ["12-160.png"]
    assert first.release in cli("retract", root, said.out.split()[1][:-1], "--reason", "x").out


def test_gc_and_backup_keep_all_that_is_needed(world, cli, tmp_path):
    world.fill().candidate("dog", 14)
    world.build(until="screen")
    world.rows.pop()
    first = world.build()

    assert "Freed 1 blobs" in cli("gc", world.project.root).out
    assert cli("backup", world.project.root, tmp_path / "copy").code == 0
    again = ccd.build(tmp_path / "copy")
    assert (again.model_calls, again.new_release, again.queries) == (0, False, first.queries)


def test_copies_of_a_photo_share_its_queries(world):
    world.fill()
    scene(3, "cat", size=(320, 240)).save(world.corpus / "copy.png")
    copy = {"file_name": "copy.png", "captions": ["猫和cat"], "split": "train", "language": "zh"}
    world.photos.append(copy)

    rows = [row for row in rows_of(world.build()) if row.split == "train"]

    assert ({row.language for row in rows}, len({row.photo_id for row in rows})) == (
        {"en", "zh"},
        1,
    )


def test_what_is_for_twins_is_refused_by_name(world, cli):
    release, root = world.fill().build().release, world.project.root
    refusals = [cli("audit", release)]
    refusals.append(cli("export", release, "--format", "coco", "--out", world.root / "out"))
    world.project.configure(strategies={"per_anchor": 1})
    refusals.append(cli("build", root))
    (root / "ccd.toml").write_text(f'[corpus]\npath = "{world.corpus}"\n')
    refusals.append(cli("build", root))

    causes = (
        "mmir recipe",
        "parquet, mteb",
        "of the mmir recipe",
        "built with the mmir",
    )
    assert [(r.code, c in r.err) for r, c in zip(refusals, causes, strict=True)] == [(2, True)] * 4


def test_the_commands_run_it_under_prefect_and_dask(world, cli):
    expected = metadata_of(world.fill().build())
    root = world.root / "by-hand"
    options = ("--corpus", world.corpus, "--entities", world.table, "--vlm-url", world.vlm.url)
    made = cli("init", root, "--recipe", "mmir", "--language", "en", *options)
    settings = (root / "ccd.toml").read_text().replace('# linker = "vlm"', 'linker = "names"')
    (root / "ccd.toml").write_text(settings.replace("# dask = 0", "dask = 1"))

    doctor, built = cli("doctor", root), run_ccd("build", root, "--json")

    assert (made.code, doctor.code, built.returncode) == (0, 0, 0), built.stderr
    assert (Path(json.loads(built.stdout)["release"]) / "metadata.jsonl").read_bytes() == expected


def test_a_placeholder_gives_no_query(world):
    world.fill()
    for seed in (7, 8, 9):
        world.photo(seed, [f"A dog, number {seed}."])
        placeholder().save(world.corpus / f"{seed}.png")

    result = world.build()

    assert (result.queries, result.rejected["placeholder"]) == (4, 3)


def test_a_coco_file_gives_queries(world):
    world.photo(1, ["A dog at home."], "dog")
    world.candidate("dog", 11)
    world.write()
    document = {
        "images": [{"id": 1, "file_name": "1.png"}],
        "annotations": [{"image_id": 1, "caption": "A dog at home."}],
    }
    (coco := world.corpus / "captions.json").write_text(json.dumps(document))
    world.project.configure(corpus={"path": str(coco)})

    assert world.project.build().queries == 1


def test_the_rounds_of_a_watch_share_one_budget(world):
    world.fill().project.configure(budget={"requests": 2})
    granted = {}

    first, second = (world.build(granted=granted) for _ in range(2))

    assert (first.model_calls, second.model_calls, world.build().model_calls) == (2, 0, 2)
