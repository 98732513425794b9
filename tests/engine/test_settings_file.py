import re
import tomllib

import pytest

from ccd.engine.settings_file import description, field_at, flattened, parse_settings, settings_text
from ccd.mmir.settings import MmirSettings
from ccd.pipeline.settings import TwinSettings
from make import settings_page

CORPUS = {"corpus": {"path": 'odd "name"'}}
MMIR = CORPUS | {"entities": {"pages": True}}


def reread(kind, text):
    return parse_settings(kind, tomllib.loads(text), "")


@pytest.mark.parametrize("profile", ["cpu", "gpu"])
@pytest.mark.parametrize(("kind", "values"), [(TwinSettings, CORPUS), (MmirSettings, MMIR)])
def test_a_new_file_shows_a_dozen_real_defaults(kind, values, profile):
    settings = parse_settings(kind, values | {"profile": profile}, "")
    text = settings_text(settings)
    shown = re.findall(r"(?m)^# (\w+ = .*)$", text)

    assert 10 <= len(shown) <= 15 and reread(kind, text) == settings
    # Naming a server also chooses the backends that use it.
    for line in (line for line in shown if not re.search("^urls|an example", line)):
        assert reread(kind, text.replace(f"# {line}", line)) == settings
    examples = re.sub(r"(?m)^# (\[\w+\]|\w+ = .*an example)$", r"\1", text)
    assert reread(kind, examples).download.contact


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (
            TwinSettings,
            {
                "corpus": {"path": "a", "split": "val"},
                "pool": {"path": "b", "licence": "CC0-1.0"},
                "backends": {"editor": "none"},
                "review": {"twins": {"share": 0.5}},
                "screen": {"checks": ["a:b"]},
                "strategies": {"aspect_targets": {"entity.type": 0.5}},
                "vlm": {"urls": ["http://127.0.0.1:1"], "temperature": 0},
            },
        ),
        (MmirSettings, MMIR | {"also": [{"path": "b"}, {"path": "c", "split": "val"}]}),
    ],
)
def test_whatever_was_given_is_written_and_nothing_that_follows_from_it(kind, values):
    settings = parse_settings(kind, values, "")

    written = tomllib.loads(settings_text(settings))

    top = ("recipe", "profile")
    assert {name: table for name, table in written.items() if table and name not in top} == values
    assert parse_settings(kind, written, "") == settings


def test_lines_appended_to_a_new_cpu_file_join_the_release_table():
    text = settings_text(parse_settings(TwinSettings, CORPUS, ""))

    release = reread(TwinSettings, text + "splits = { test = 1 }\n").release

    assert (release.splits, release.max_share) == ({"test": 1}, {})


def test_a_default_may_name_an_aspect_that_the_taxonomy_lacks(project, script):
    aspect = '[[aspects]]\nid = "entity.attribute"\nlabel = "Colour"\ndefinition = "A colour."\n'
    (project.root / "taxonomy.toml").write_text(aspect)
    project.configure(profile="gpu", backends={"search": []})

    assert project.build().twins == 6


@pytest.mark.parametrize(("kind", "given"), [(TwinSettings, CORPUS), (MmirSettings, MMIR)])
def test_every_setting_is_described(kind, given):
    names = flattened(parse_settings(kind, given, "")).keys() - {"recipe"}

    assert len(names) > 60
    assert [name for name in names if not description(field_at(kind, name))] == []


def test_the_reference_page_is_current():
    assert settings_page.PAGE.read_text(encoding="utf-8") == settings_page.page(), "run `make docs`"
