"""A model's captions are checked blind, guarded in code, and repaired."""

import json
import re

import pytest

from ccd.store.cache import UNRECORDED, Maker
from tests.support import seeing
from tests.support.projects import rows_of
from tests.support.qwen_servers import completion, images_of, is_trial, kind_of, text_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_trial")]
UNTRUE = "It has a hat."


def miswrite(servers, *rounds):
    """Each round of writing maps (image, caption) to its text. The last round lasts.

    A number stands for a caption that is true of that image too.
    """

    def writer(request):
        if kind_of(request) not in ("caption_write", "caption_repair"):
            return None
        reply, repairs = servers.vlm.reply(request), len(servers.vlm.of_kind("caption_repair"))
        table = [image["captions"] for image in reply["images"]]
        for row in table if repairs else ():
            row[:] = [f"Mended {text}" for text in row]
        for (image, k), text in rounds[min(repairs, len(rounds) - 1)].items():
            if isinstance(text, int):
                text = f"{table[image][k][:-1]} and {seeing.tag_of(images_of(request)[text])}."
            own = seeing.tag_of(images_of(request)[image])
            table[image][k] = f"{image} {k} {text}" if text == UNTRUE else text.replace("TAG", own)
        return completion(json.dumps(reply))

    servers.vlm.intercept = writer


def test_the_check_is_told_neither_the_owners_nor_the_changes(gpu_project, servers):
    gpu_project(6, backends={"search": []}).build()

    written = {frozenset(images_of(r)): images_of(r) for r in servers.vlm.of_kind("caption_write")}
    anchors, firsts = set(), set()
    for request in servers.vlm.of_kind("caption_check"):
        shown, text = images_of(request), text_of(request)
        anchor = written[frozenset(shown)][0]
        anchors.add(shown.index(anchor))
        firsts.add(seeing.tag_of(anchor) in seeing.listed_captions(text)["1"])
        assert not re.search("(?i)original|anchor|twin|edit|as it is in|thing number", text)
    assert len(anchors) > 1 and firsts == {True, False}


def test_a_repair_mends_that_caption_of_every_image(gpu_project, servers):
    miswrite(servers, {(1, 1): UNTRUE}, {})

    rows = rows_of(gpu_project().build())

    (repair,) = servers.vlm.of_kind("caption_repair")
    assert "Image 2, caption 2: it is not true of its image" in text_of(repair)
    assert [["Mended" in text for text in row.captions] for row in rows] == [[False, True]] * 3
    checks = servers.vlm.of_kind("caption_check")
    assert [len(seeing.listed_captions(text_of(r))) for r in checks] == [6, 3]


@pytest.mark.parametrize(
    ("rounds", "repairs", "twins", "captions"),
    [
        ([{(1, 1): UNTRUE}, {(0, 1): UNTRUE}, {}], 2, 2, 2),
        ([{(1, 1): UNTRUE}], 1, 1, 2),
        ([{(0, 1): 2}], 1, 1, 2),
        ([{(0, 1): UNTRUE}], 1, 2, 1),
        ([{(image, 1): UNTRUE for image in range(3)}], 1, 2, 1),
        ([{(image, k): UNTRUE for image in (1, 2) for k in (0, 1)}], 1, 0, 2),
    ],
    ids=["late", "a twin's", "fits a twin too", "the anchor's", "a slip in all", "all untrue"],
)
def test_a_lasting_fault_costs_as_little_as_it_can(
    gpu_project, servers, cli, rounds, repairs, twins, captions
):
    miswrite(servers, *rounds)

    result = gpu_project().build()

    assert (len(servers.vlm.of_kind("caption_repair")), result.twins) == (repairs, twins)
    rows = rows_of(result)
    assert {(len(r.captions), len(r.original_captions)) for r in rows} == {(captions,) * 2}
    assert not twins or not set(rows[0].captions) & set(rows[0].original_captions)
    assert cli("verify", result.release).code == 0


@pytest.mark.parametrize("checker", ["vlm", "none"])
@pytest.mark.parametrize(
    "bad",
    [
        "A thing in TAG on a table table table table.",
        "A thing in TAG on a table.<|im_end|>",
        "A thing in TAG under a sign that reads",
        "A thing in TAG with a 蓝色的圆盘 on it.",
        "Unlike Image 1, the edited photo TAG has no glass.",
        "A table in TAG with only a plate on it.",
    ],
)
def test_a_guard_sends_to_repair_what_the_model_would_pass(gpu_project, servers, bad, checker):
    miswrite(servers, {(1, 0): bad}, {})

    rows = rows_of(gpu_project(backends={"checker": checker}).build())

    assert [row.captions[0].startswith("Mended") for row in rows] == [True] * 3
    assert checker == "vlm" or not any(map(is_trial, servers.vlm.requests))


def test_the_captioner_gets_what_the_check_saw(gpu_project, servers):
    gpu_project(backends={"search": []}).build()

    (asked,) = servers.vlm.of_kind("caption_write")
    anchor, *twins = map(seeing.tag_of, images_of(asked))
    assert all(f'"as in {anchor}" → "as in {twin}"' in text_of(asked) for twin in twins)


def test_captions_from_before_a_guard_are_written_again_if_they_break_it(
    gpu_project, servers, monkeypatch, cli
):
    miswrite(servers, {(1, 0): "Unlike Image 1, this is TAG."})
    project = gpu_project(2)
    with monkeypatch.context() as older:
        older.setattr("ccd.backends.vlm.captioner.group_faults", lambda *_: ())
        older.setattr("ccd.engine.steps.Maker", lambda **m: Maker(**m | {"version": UNRECORDED}))
        faulty = project.build()
    assert "has a faulty caption 1: it names an image" in cli("verify", faulty.release).out
    servers.vlm.intercept = lambda request: None

    result, again = project.build(), project.build()

    assert (result.twins, cli("verify", result.release).code, again.model_calls) == (4, 0, 0)
    assert (len(servers.vlm.of_kind("caption_write")), len(servers.vlm.of_kind("check"))) == (4, 4)
