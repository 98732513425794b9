"""The public functions, on corpora that are in memory."""

import base64
import io
import json
import re
import shutil

import datasets
import numpy as np
import pandas
import pytest
from PIL import Image

import ccd
from ccd.core import progress
from ccd.corpus.reader import open_corpus
from ccd.images.codec import decode
from ccd.recipes import settings_of
from ccd.store.workspace import Workspace
from make import python_page
from tests.support import fakes
from tests.support.corpora import bytes_of, write
from tests.support.image_server import jpeg
from tests.support.photos import photo
from tests.support.projects import REPOSITORY

OLD = REPOSITORY / "tests/fixtures"
CAPTIONS = [["A <i>thing</i> at $5 or $6.", "One thing."], ["Another thing.", "Two things."]]


def corpus_of(root):
    return open_corpus(settings_of(Workspace(root)).source, root)


def saved(seed):
    photo(seed).save(name := f"{seed}.png")
    return name


FORMS = {
    "Pillow": lambda seed, _: photo(seed),
    "opened": lambda seed, _: Image.open(saved(seed)),
    "array": lambda seed, _: np.asarray(photo(seed)),
    "bytes": lambda seed, folder: (folder / saved(seed)).read_bytes(),
    "relative path": lambda seed, _: saved(seed),
    "absolute path": lambda seed, folder: folder / saved(seed),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_dataframes_images_keep_their_pixels(tmp_path, monkeypatch, form):
    (folder := tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(folder)
    images = pandas.Series([FORMS[form](seed, folder) for seed in (1, 2)], dtype=object)
    frame = pandas.DataFrame({"photo": images, "captions": CAPTIONS, "notes": [1, "mixed"]})
    frame = frame.assign(kind=pandas.Categorical(["a", None]), sku=[7, 8]).set_index("sku")
    kept = ["notes", "kind", "sku"]

    root = ccd.init(tmp_path / "bench", frame, settings={"corpus": {"keep_columns": kept}})

    monkeypatch.chdir(tmp_path)
    corpus = corpus_of(root)
    assert [decode(data).tobytes() for data in bytes_of(corpus)] == [
        photo(n).tobytes() for n in (1, 2)
    ]
    assert [entry.captions for entry in corpus.entries()] == CAPTIONS
    assert [[*map(entry.cells, kept)] for entry in corpus.entries()] == [
        [("1",), ("a",), ("7",)],
        [("mixed",), (), ("8",)],
    ]


def test_a_jpeg_in_memory_is_stored_upright_and_without_loss(tmp_path):
    (turned := Image.Exif())[0x0112] = 6
    photo(1).save(file := io.BytesIO(), "JPEG", exif=turned)

    root = ccd.init(tmp_path, pandas.DataFrame([{"image": Image.open(file), "text": "A thing."}]))

    assert decode(bytes_of(corpus_of(root))[0]).tobytes() == decode(file.getvalue()).tobytes()


def test_a_dataset_is_stored_whole_so_that_its_workspace_can_move(tmp_path):
    paths = [str(write(tmp_path / "photos" / f"{seed}.jpg", jpeg(seed))) for seed in (1, 2)]
    dataset = datasets.Dataset.from_dict({"image": paths, "captions": CAPTIONS})
    dataset = dataset.cast_column("image", datasets.Image()).select([1]).with_transform(len)

    ccd.init(tmp_path / "bench", dataset).rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "photos")

    assert bytes_of(corpus_of(tmp_path / "moved")) == [jpeg(2)]


GOOD = pandas.DataFrame([{"image": photo(1), "text": "A thing."}])


@pytest.mark.parametrize(
    ("corpus", "options", "cause"),
    [
        ([{"image": "a.jpg"}], {}, "not list"),
        (GOOD[:0], {}, "lists no images"),
        (GOOD[["text"]], {}, "image_column"),
        (GOOD[["image"]].assign(a="One thing", b="Another"), {}, "caption_column"),
        (GOOD, {"settings": {"release": {"split_by": "patient"}}}, "no column 'patient'"),
        (GOOD, {"settings": {"relase": {}}}, "Did you mean release"),
        (GOOD, {"recipe": "triplets"}, "not a recipe"),
        (GOOD, {"recipe": "mmir", "settings": {"corpus": {"keep_columns": "text"}}}, "twins only"),
    ],
)
def test_a_refused_corpus_leaves_nothing_in_the_way(tmp_path, corpus, options, cause):
    with pytest.raises(ccd.CcdError, match=cause):
        ccd.init(tmp_path, corpus, **options)

    assert list(tmp_path.iterdir()) == []


def test_any_settings_are_written_as_they_were_given(tmp_path):
    extra = {"stop": [{"a b": ["\x1b", 1.5]}]}
    settings = {"vlm": {"extra": extra}, "strategies": {"restyles_per_twin": float("inf")}}

    written = settings_of(Workspace(ccd.init(tmp_path, GOOD, settings=settings)))

    assert (written.vlm.extra, written.strategies.restyles_per_twin) == (extra, float("inf"))


def test_init_replaces_neither_a_workspace_nor_a_folder_of_photos(tmp_path):
    own = write(tmp_path / "old/corpus/a.jpg", jpeg(1))
    ccd.init(tmp_path / "new", GOOD)

    for root in (tmp_path / "old", tmp_path / "new"):
        with pytest.raises(ccd.CcdError):
            ccd.init(root, GOOD.assign(text="Another."))

    assert own.read_bytes() == jpeg(1)
    assert next(corpus_of(tmp_path / "new").entries()).captions == ["A thing."]


@pytest.mark.slow
def test_python_gives_what_the_commands_give(tmp_path, script, cli):
    frame = pandas.DataFrame({"image": [photo(1), photo(2)], "captions": CAPTIONS})
    result = ccd.build(ccd.init(tmp_path / "bench", frame, settings=fakes.SETTINGS))
    release = ccd.load_release(result.release)
    vectors = np.random.default_rng(0).normal(size=(18, 8))
    np.savez(file := tmp_path / "own.npz", image=vectors[:6], text=vectors[6:])

    def printed(*arguments):
        return json.loads(cli(*arguments, release.path, "--json").out)

    assert (len(release), len(release.pairs()), len(repr(release)) < 200) == (6, 4, True)
    assert all(twin.anchor_id == anchor.id for anchor, twin in release.pairs())
    assert list(release.to_pandas()["id"]) == [row.id for row in release.rows]
    assert ccd.evaluate(release, embeddings=file) == printed("evaluate", "--embeddings", file)
    assert ccd.audit(release, quick=True) == printed("audit", "--quick")
    assert ccd.verify(release) == ccd.verify(tmp_path / "bench") == []
    release.image_path(release.rows[1]).write_bytes(jpeg(9))
    assert any(release.rows[1].file_name in fault for fault in ccd.verify(release))


@pytest.mark.slow
def test_a_group_shows_its_own_pictures_and_its_captions_as_text(tmp_path, project):
    rows = [{"file_name": "1.png", "captions": CAPTIONS[0]}]
    write(tmp_path / "corpus/metadata.jsonl", rows)
    (group,) = ccd.load_release(project.build().release).groups()

    page = group._repr_html_()

    first, *twins = (decode(base64.b64decode(each)) for each in re.findall('base64,(.*?)"', page))
    assert np.abs(np.asarray(first, float) - photo(1)).mean() < 3 and len(twins) == 2
    assert "&lt;i&gt;thing" in page and "<i>" not in page


def test_a_release_of_the_other_recipe_loads_unless_twins_are_asked_for():
    path = next(OLD.glob("mmir-format-2/**/manifest.json")).parent

    release = ccd.load_release(path)

    assert len(release.to_pandas()) == len(release) > 0 and len(repr(release)) < 200
    for wrong in ((path, "twins"), (None,)):
        with pytest.raises(ccd.CcdError):
            ccd.load_release(*wrong)


def test_a_log_gets_whole_lines_of_progress_and_only_now_and_then(capsys, monkeypatch):
    def logged():
        with progress.ShownProgress() as shown:
            shown.start("Reading", 3)
            shown.advance(2)
            shown.say("Half way")
        return capsys.readouterr().err

    assert logged() == "Half way\n"
    monkeypatch.setattr(progress, "_LOG_EVERY_SECONDS", 1e-9)
    assert re.fullmatch(r"Reading: .*2/3[^\r]*\nHalf way\n", logged())


def test_the_reference_is_current():
    assert python_page.PAGE.read_text(encoding="utf-8") == python_page.page(), "run `make docs`"
