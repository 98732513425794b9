"""The user's own embedders and export formats, starting from the examples in the docs."""

import json
import sys

import numpy as np
import pytest
from PIL import Image

import ccd
from ccd.core.errors import InputError
from ccd.core.plugins import is_plugin, load_plugin
from tests.support.corpora import captions_of, opened, write
from tests.support.examples import write_examples
from tests.support.releases import fair_group, write_release


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    write_examples(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def colours(tmp_path):
    names = ("red", "green", "blue")
    for name in names:
        Image.new("RGB", (64, 48), name).save(tmp_path / f"{name}.png")
    return write(tmp_path / "colours.csv", "".join(f"{n}.png,A {n} wall\n" for n in names))


class Counting:
    def __init__(self, order=(0, 1, 2)):
        self.order, self.asked = list(order), []

    def embed_images(self, images):
        self.asked += images
        return [np.asarray(image).mean(axis=(0, 1)) for image in images]

    def embed_texts(self, texts):
        rows = [[name in text for name in ("red", "green", "blue")] for text in texts]
        return (np.array(rows) + [0.1, 0.2, 0.3])[:, self.order]


def recall(figures):
    return figures["recall"]["all"]["t2i"]["r1"]


def test_the_embedder_in_the_docs(cli, colours):
    figures = json.loads(cli("evaluate", colours, "--model", "my_models:Colours", "--json").out)
    assert (figures["model"], recall(figures)) == ("my_models:Colours", 100)
    assert figures["truncated_captions"] is None


@pytest.mark.slow
def test_an_object_is_cached_until_it_says_that_it_has_changed(colours):
    def images_asked(**attributes):
        model = Counting()
        vars(model).update(attributes, name="mine")
        assert ccd.evaluate(colours, models=model)["model"] == "mine"
        return len(model.asked)

    # One of them is the fixed image.
    assert [images_asked(), images_asked(), images_asked(version=2)] == [4, 1, 4]


@pytest.mark.slow
def test_other_weights_under_one_name_do_not_share_vectors(colours):
    models = ccd.evaluate(colours, models=[Counting(), Counting((1, 2, 0))])["models"]
    assert [(m["model"], recall(m)) for m in models] == [("Counting (1)", 100), ("Counting (2)", 0)]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"embed_texts": None}, "it has no embed_texts"),
        ({"embed_texts": lambda texts: [1, 2, 3]}, "one row for each"),
        ({"embed_texts": lambda texts: texts}, "must return an array"),
        ({"embed_texts": lambda texts: np.ones((len(texts), 5))}, "the same length"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
@pytest.mark.slow
def test_a_model_that_breaks_the_protocol_is_told_how(colours, attributes, message):
    model = Counting()
    vars(model).update(attributes)
    with pytest.raises(InputError, match=message):
        ccd.evaluate(colours, models=[model])


def test_the_format_in_the_docs_takes_the_licence_filter(cli, tmp_path):
    groups = [fair_group(seed) for seed in range(2)]
    for group, licence in zip(groups, ("CC-BY-4.0", "CC-BY-NC-4.0"), strict=True):
        for shot in group:
            shot.licence = licence
    release, out = write_release(tmp_path / "release", groups), tmp_path / "out"
    cli("export", release, "--format", "my_formats:pairs", "--out", out, "--licence", "commercial")
    kept = {row.file_name: list(row.captions) for row in ccd.load_release(release).rows[:2]}
    assert captions_of(opened(out / "pairs.csv")) == kept
    assert all((out / name).read_bytes() == (release / name).read_bytes() for name in kept)
    assert all(name in (out / "ATTRIBUTION.csv").read_text(encoding="utf-8") for name in kept)
    card = (out / "README.md").read_text()
    assert "my_formats:pairs" in card and "pycocotools" not in card


def test_a_format_gets_no_damaged_image(cli, release, tmp_path):
    next((release / "images").iterdir()).write_bytes(b"damaged")
    done = cli("export", release, "--format", "my_formats:pairs", "--out", tmp_path / "out")
    assert "is missing or altered" in done.err and not (tmp_path / "out").exists()


def test_a_format_that_raises_leaves_nothing(cli, release, tmp_path):
    write(tmp_path / "bad.py", "def half(release, folder):\n (folder / 'a').touch()\n 1 / 0")
    with pytest.raises(ZeroDivisionError):
        cli("export", release, "--format", "bad:half", "--out", tmp_path / "exports" / "out")
    assert not list((tmp_path / "exports").iterdir())


def test_mixed_modal_queries_take_both(cli, world, tmp_path):
    release = world.fill().build().release
    code = "def names(release, folder):\n"
    code += " (folder / 'README.md').write_text(' '.join(sorted(e.name for e in release.entities)))"
    write(tmp_path / "own.py", code)
    cli("export", release, "--format", "own:names", "--out", tmp_path / "out")
    assert (tmp_path / "out" / "README.md").read_text() == "Berlin cat dog"
    figures = ccd.evaluate(release, models="my_models:Colours")
    assert (figures["model"], figures["truncated_captions"]) == ("my_models:Colours", None)


@pytest.mark.parametrize("command", ["evaluate --model", "export --out out --format"])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent:thing", "No module named 'absent'"),
        ("my_models:Absent", "has no attribute 'Absent'"),
        ("raising:thing", "raising.py, line 2"),
        ("misspelt:thing", "misspelt.py, line 1"),
        ("my_models:Colours.version", "my_models:Colours.version is not a"),
    ],
)
def test_what_cannot_be_imported_is_bad_input(cli, release, tmp_path, command, name, message):
    write(tmp_path / "raising.py", "import sys\nsys.exit(5)")
    write(tmp_path / "misspelt.py", "def thing(:")
    verb, *options = command.split()
    done = cli(verb, release, *options, name)
    assert done.code == 2 and message in " ".join(done.err.split())


def test_two_folders_never_get_each_others_modules(tmp_path):
    for name in "ab":
        write(tmp_path / name / "mine.py", "from parts.name import NAME\ndef f(): return NAME")
        write(tmp_path / name / "parts" / "name.py", f"NAME = {name!r}")
    loaded = [load_plugin("mine:f", tmp_path / name, "x") for name in "abba"]
    assert [function() for function in loaded] == list("abba")
    with pytest.raises(InputError, match="No module named 'mine'"):
        load_plugin("mine:f", tmp_path, "x")


def test_an_installed_module_is_found_and_never_replaced(tmp_path):
    assert load_plugin("json:loads", tmp_path, "x") is json.loads
    write(tmp_path / "json.py", "loads = None")
    with pytest.raises(InputError, match="Rename"):
        load_plugin("json:loads", tmp_path, "x")
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    "name", ["org/model", "http://host:8000/v1", "host:80", r"C:\m", "a:", "a"]
)
def test_other_names_are_not_plugins(name):
    assert not is_plugin(name)
