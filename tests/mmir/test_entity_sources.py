import json
import re
import tomllib
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

import ccd
from ccd.core.errors import InputError
from ccd.core.settings import CorpusSettings
from ccd.corpus.reader import open_corpus
from ccd.engine.settings_file import parse_settings
from ccd.mmir.entities import read_entities
from ccd.mmir.settings import EntitySettings, MmirSettings
from ccd.recipes import settings_of
from ccd.store.workspace import Workspace
from tests.support.mmir import scene
from tests.support.projects import rows_of

ROWS = [
    {"Entity": "dog", "Aliases": "puppy; Canis, the", "Name DE": "Hund", "Image": "a.png"},
    {"Entity": "Köln", "Aliases": "Cologne, Colonia", "Name DE": "", "Image": ""},
]


def read(world, path):
    world.fill().write()
    corpus, warnings = open_corpus(CorpusSettings(path=str(world.corpus)), Path()), []
    return read_entities(str(path), EntitySettings(), Path(), corpus, warnings), warnings


def write_workbook(path):
    book = openpyxl.Workbook()
    for row in [["Entity"], [], list(ROWS[0]), *(list(row.values()) for row in ROWS)]:
        book.active.append(row)
    book.save(path)


def write_delimited(path, delimiter, encoding):
    lines = [
        delimiter.join(f'"{cell}"' for cell in row) for row in [ROWS[0], *map(dict.values, ROWS)]
    ]
    path.write_text("My entities\r\n" + "\r\n".join(lines), encoding=encoding)


WRITERS = {
    "t.csv": lambda path: write_delimited(path, ";", "utf-8-sig"),
    "t.txt": lambda path: write_delimited(path, "\t", "utf-16"),
    "t.json": lambda path: path.write_text(json.dumps(ROWS, indent=1)),
    "t.jsonl": lambda path: path.write_text("\n".join(map(json.dumps, ROWS))),
    "t.parquet": lambda path: parquet.write_table(pyarrow.Table.from_pylist(ROWS), path),
    "t.xlsx": write_workbook,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_entities(world, name):
    WRITERS[name](world.root / name)
    scene(1).save(world.root / "a.png")

    entities, warnings = read(world, world.root / name)

    assert [(e.name, e.aliases, len(e.offers)) for e in entities] == [
        ("dog", ("Canis, the", "Hund", "puppy"), 1),
        ("Köln", ("Cologne", "Colonia"), 0),
    ]
    assert warnings == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("thing,image\ndog,a.png", "a column named entity or name"),
        ("entity,image", "holds no entities"),
        ("entity\ndog", "names no images"),
        ("entity,image\ndog, the,a.png", "line 2, has more cells"),
        ("entity,image,position\ndog,a.png,top", "line 2: the position 'top'"),
        ("entity,image,wikidata\ndog,a.png,144", "line 2: '144' is not a Wikidata id"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(world, text, cause):
    (world.root / "bad.csv").write_text(text)

    with pytest.raises(InputError, match=cause):
        read(world, world.root / "bad.csv")


def test_a_warning_about_an_entitys_image_names_its_line(world):
    (path := world.root / "t.csv").write_text('name,image\ncat,\ndog,"a.png, b.png"\n')

    assert f"{path}, line 3, has several images" in read(world, path)[1][0]


def test_an_id_that_numbers_the_rows_does_not_split_an_entity(world):
    (world.root / "t.csv").write_text("id,name,image\n1,dog,a.png\n2,Dog,b.png\n3,,c.png")

    entities, warnings = read(world, world.root / "t.csv")

    assert len({entity.id for entity in entities}) == 1
    assert "line 4, names no entity" in warnings[0] and "entities.images" in warnings[1]


def test_what_one_row_states_serves_the_others(world):
    rows = ["entity,qid,image,position", "dog,,a.png,", "dog,Q144,b.png,3"]
    rows += ["Paris,Q90,c.png,1", "Paris,Q167646,d.png,1"]
    (world.root / "t.csv").write_text("\n".join(rows))

    entities, _ = read(world, world.root / "t.csv")

    placed = [(entity.id, entity.offers[0].position) for entity in entities]
    assert placed == [("Q144", 4), ("Q144", 3), ("Q90", 1), ("Q167646", 1)]


def test_a_folder_names_its_entities(world):
    folder = world.root / "things"
    files = {"animal/dog/1.png": "dog", "cat/a.png": "cat", "hot_dog.png": "hot dog"}
    for seed, (name, entity) in enumerate(files.items(), start=21):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        scene(seed, entity).save(folder / name)
    world.fill().project.configure(entities={"paths": [str(folder)], "licence": "CC0-1.0"})

    rows = ccd.load_release(world.build().release).entities

    assert {(row.name, row.category, row.licence) for row in rows} == {
        ("dog", "animal", "CC0-1.0"),
        ("cat", None, "CC0-1.0"),
        ("hot dog", None, "CC0-1.0"),
    }


def test_a_table_of_the_corpus_s_own_photos_gets_their_licences(world):
    world.fill().rows[:] = [{"entity": "cat", "image": "2.png"}]

    (row,) = rows_of(world.build(limit=1))

    assert row.query == "A dog chases a [MASK_1]."


def test_a_released_entity_table_serves_another_build(world):
    first = world.fill().build()
    world.project.configure(entities={"paths": [f"{first.release}/entities"]})

    again = world.build(allow_loss=True)

    assert {row.query for row in rows_of(again)} == {row.query for row in rows_of(first)}


def test_the_folder_of_entity_images_is_found_from_a_new_workspace(world, tmp_path, monkeypatch):
    world.fill().write()
    monkeypatch.chdir(tmp_path)
    entities = {"paths": [world.table], "images": world.table.parent.name}

    root = ccd.init("new", world.corpus, recipe="mmir", settings={"entities": entities})

    assert root / settings_of(Workspace(root)).entities.images == world.table.parent


def test_init_writes_settings_whose_comments_are_the_defaults(world, cli):
    world.fill().write()
    root, options = world.root / "new", ("--corpus", world.corpus, "--entities", world.table)

    said = cli(
        "init", root, "--recipe", "mmir", "--profile", "gpu", "--also", world.corpus, *options
    )

    text = (root / "ccd.toml").read_text()
    shown = re.sub(r"(?m)^# (\w+ = .*)(?<!an example)$", r"\1", text)
    settings = settings_of(Workspace(root))
    assert parse_settings(MmirSettings, tomllib.loads(shown), "") == settings
    assert (said.code, settings.queries.linker, len(settings.also)) == (0, "vlm", 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--recipe", "mmir"], "no page_title column"),
        (["--recipe", "mmir", "--entities", "wikidata"], "needs a vision-language model"),
        (["--recipe", "mmir", "--entities", "nowhere.csv"], "does not exist"),
        (["--recipe", "mmir", "--pool", "."], "pool is not a setting of the mmir"),
        (["--recipe", "other"], "It has twins and mmir"),
        (["--entities", "pages"], "need --recipe mmir"),
    ],
)
def test_init_refuses_options_that_cannot_work(world, cli, options, cause):
    world.fill().write()

    said = cli("init", world.root / "new", "--corpus", world.corpus, *options)

    assert (said.code, cause in said.err, (world.root / "new").exists()) == (2, True, False)
