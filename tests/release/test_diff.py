import json
from pathlib import Path

from ccd.core.errors import Rejection
from tests.support import fakes
from tests.support.photos import photo, photo_row, write_rows
from tests.support.projects import Project
from tests.support.qwen_servers import VlmServer
from tests.support.search_servers import SearchServer


def card_of(result):
    return (Path(result.release) / "README.md").read_text()


def reasons(cli, old, new):
    found = json.loads(cli("diff", old.release, new.release, "--json").out)
    groups = (group for kind in ("added", "removed", "changed") for group in found[kind])
    return {g["source_image"]: (g["change"], {c["reason"] for c in g["why"]}) for g in groups}


def test_it_names_each_group_and_why(project, tmp_path, cli):
    first, corpus = project.build(), tmp_path / "corpus"
    recaptioned = photo_row(corpus, 2, captions=["Another thing."], licence="CC0-1.0")
    write_rows(corpus, [photo_row(corpus, 1), recaptioned, photo_row(corpus, 4)])
    second = project.build()

    assert reasons(cli, first, second) == {
        "2.png": ("changed", {"corpus_captions", "credit"}),
        "3.png": ("removed", {"left_corpus"}),
        "4.png": ("added", {"new_anchor"}),
    }
    assert (
        "1 added, 1 removed, 1 changed, 1 unchanged"
        in cli("diff", first.release, second.release).out
    )
    assert "Groups: 1 added, 1 removed, 1 changed." in card_of(second)
    assert "Changes since" not in card_of(first)
    assert reasons(cli, second, first)["4.png"] == ("removed", {"absent"})
    assert reasons(cli, first, first) == {}

    project.configure(images={"jpeg_quality": 80})
    third = project.build()
    assert reasons(cli, first, third)["3.png"] == ("removed", {"left_corpus"})
    assert reasons(cli, second, third)["1.png"] == ("changed", {"file"})
    assert "The builds differ in: setting images.jpeg_quality." in card_of(third)


def test_a_lost_twin_has_the_reason_of_its_rejection(project, script, cli):
    first = project.build(limit=1)

    def refuse_red(request):
        if "red" in request.strategy.after:
            raise Rejection("wrong_change")

    script.hooks["check"] = refuse_red

    assert reasons(cli, first, project.build(redo="check")) == {
        "1.png": ("changed", {"wrong_change"})
    }


def test_a_folder_that_is_no_release_is_refused(tmp_path, cli):
    refused = cli("diff", tmp_path, tmp_path, "--json")

    assert (refused.code, refused.out, "is not a release" in refused.err) == (2, "", True)


def test_the_card_discloses_openverse_only_where_it_was_used(project, script):
    plain = card_of(project.build(limit=1))
    script.hooks["propose"] = lambda request: [fakes.strategy("red", method="search")]
    with SearchServer() as server:
        project.configure(backends={"search": ["openverse"]}, **server.settings)
        card = card_of(project.build())

    assert "Openverse" not in plain
    assert "A model wrote" not in card
    assert "made using Openverse, and is not endorsed or certified" in card.partition("## ")[0]


def test_the_card_says_when_a_model_wrote_the_original_captions(tmp_path, script):
    (tmp_path / "bare").mkdir()
    photo(1).save(tmp_path / "bare" / "1.png")
    with VlmServer() as server:
        served = {"backends": {"describer": "vlm"}, "vlm": {"urls": [server.url]}}
        result = Project(tmp_path / "w", tmp_path / "bare", **served).build()

    assert "A model wrote the original captions of 1 of the 1 anchors" in card_of(result)
