"""The check of twins is blind, and the checker is itself tried on cases with known answers."""

import json
import random
import re
from pathlib import Path

import pytest
from PIL import ImageDraw

from ccd.core.checker_scores import CaseResult, Evidence, Rate
from ccd.core.errors import Accident
from ccd.core.hashing import digest
from ccd.images.codec import decode
from ccd.images.mending import Mended
from tests.support.photos import textured, write_rows
from tests.support.projects import rows_of
from tests.support.qwen_servers import (
    completion,
    edit_reply,
    filled,
    form_of,
    images_of,
    is_trial,
    kind_of,
    refusal,
    text_of,
)

pytestmark = pytest.mark.slow

JUDGEMENTS = ("check_compare", "check", "caption_check")
A_DIFFERENCE = {"subject": "it", "in_image_1": "one way", "in_image_2": "another", "obvious": True}


def yes_sayer(request, schema):
    """It sees the change that it is asked about, and no flaw, and every caption fits."""
    if kind_of(request) == "caption_check":
        every = list(range(1, len(images_of(request)) + 1))
        return {number: {"detail": "yes", "fits": every} for number in schema["properties"]}
    if kind_of(request) == "check_compare":
        return {"differences": [A_DIFFERENCE], "flaws": []}
    one, two = re.findall(r"(?m)^([A-D])\. (?!both|neither)", text_of(request))
    return {"seen": "yes", "image_1": one, "image_2": two, "differences": ["same"]}


def first_option(request, schema):
    if kind_of(request) == "caption_check":
        return {number: {"detail": "", "fits": [1]} for number in schema["properties"]}
    return (
        yes_sayer(request, schema) if "flaws" in schema["properties"] else filled(schema, schema, 0)
    )


def lot_drawer(request, schema):
    """The best that can be done blind: it draws only among answers that could pass."""
    draw, reply = random.Random(digest(request.json["messages"])), yes_sayer(request, schema)
    if kind_of(request) == "caption_check":
        return {n: {"detail": "", "fits": [draw.choice(e["fits"])]} for n, e in reply.items()}
    if kind_of(request) == "check" and draw.random() < 0.5:
        reply["image_1"], reply["image_2"] = reply["image_2"], reply["image_1"]
    return reply


def judge_by(servers, model, when=lambda request: True):
    servers.vlm.intercept = lambda r: (
        kind_of(r) in JUDGEMENTS
        and when(r)
        and completion(json.dumps(model(r, r.json["response_format"]["json_schema"]["schema"])))
    )


def alter(servers, kind, change):
    """Changes the stand-in's replies about real pairs."""

    def altered(request):
        if kind_of(request) == kind and not is_trial(request):
            change(reply := servers.vlm.reply(request), request)
            return completion(json.dumps(reply))

    servers.vlm.intercept = altered


@pytest.fixture
def edits(gpu_project):
    def make(photos=1, attempts=1, **backends):
        plans = {"per_anchor": 1, "edit_attempts": attempts}
        return gpu_project(photos, backends={"search": []} | backends, strategies=plans)

    return make


def twin_number(servers, request):
    anchors = {images_of(each)[0] for each in servers.vlm.of_kind("propose")}
    return 2 if images_of(request)[0] in anchors else 1


@pytest.mark.parametrize("model", [yes_sayer, first_option, lot_drawer])
def test_a_model_that_does_not_look_fails_doctor_and_buys_no_edit(edits, servers, cli, model):
    judge_by(servers, model)
    project = edits(3)

    with pytest.raises(Accident, match=r"not clearly better than guessing.*No item is blamed"):
        project.build()

    status = json.loads(cli("status", project.root, "--json").out)
    assert (servers.editor.requests, project.versions()) == ([], [])
    assert (status["rejected"], status["failed"], status["twins"]) == ({}, 0, 0)
    doctor = cli("doctor", project.root)
    assert (doctor.code, " ".join(doctor.out.split()).count("than guessing")) == (1, 2)
    servers.vlm.intercept = lambda request: None
    assert project.build().twins == 3


def test_a_model_that_looks_passes_and_its_rates_are_published(edits, cli):
    project = edits()
    doctor, result = cli("doctor", project.root), project.build()

    assert (doctor.code, " ".join(doctor.out.split()).count("caught 10 of 10 (72% to 100%)")) == (
        0,
        2,
    )
    scores = json.loads(Path(result.release, "manifest.json").read_text())["checker"]
    assert sorted(score["role"] for score in scores) == ["captions", "twins"]
    caught, alarms = scores[0]["caught"], scores[0]["false_alarms"]
    assert (caught["percent"], alarms["percent"], caught["interval"][0] < 80) == (100, 0, True)
    for text in (cli("status", project.root).out, Path(result.release, "README.md").read_text()):
        assert str(Rate(**caught)) in " ".join(text.split())
    assert project.build().model_calls == 0


def test_a_model_that_stops_looking_midway_gets_nothing_released(edits, servers, cli):
    judge_by(
        servers, yes_sayer, lambda r: servers.editor.requests and kind_of(r) != "caption_check"
    )
    project = edits(8)

    with pytest.raises(Accident, match="guessing"):
        project.build()

    assert (project.versions(), cli("release", project.root).code) == ([], 2)
    servers.vlm.intercept, bought = lambda request: None, len(servers.editor.requests)
    result = project.build()
    assert (result.twins, result.rejected, len(servers.editor.requests)) == (8, {}, bought)


def test_nothing_is_judged_while_the_checker_cannot_be_tried(edits, servers):
    servers.vlm.intercept = lambda request: is_trial(request) and refusal(400, "Not this one.")

    result = edits().build()

    assert (result.release, result.waiting, servers.vlm.of_kind("check_compare")) == (None, 1, [])


def outcome_of_trial(draw, chance_to_pass, probes=0):
    evidence = Evidence()
    while not evidence.has_failed:
        if evidence.is_trusted and (probes := probes - 1) < 0:
            return "trusted"
        cases = [number % 2 == 0 for number in range(evidence.cases_wanted)]
        evidence.add(
            [CaseResult(is_sound=c, was_passed=draw.random() < chance_to_pass[c]) for c in cases]
        )
    return "stopped"


def test_chance_neither_stops_a_model_that_sees_nor_trusts_one_that_guesses():
    draws = [random.Random(seed) for seed in range(1000)]

    # It errs on one case in twenty, and its build is long enough for ten further probes.
    assert {outcome_of_trial(draw, {True: 0.95, False: 0.05}, 10) for draw in draws} == {"trusted"}
    for share in (0, 0.25, 0.5, 1):
        guesser = {True: share, False: share}
        assert [outcome_of_trial(draw, guesser) for draw in draws].count("trusted") <= 2


@pytest.mark.usefixtures("brief_trial")
def test_the_model_is_told_neither_which_is_the_twin_nor_what_passes(edits, servers):
    edits(12).build()

    looks, choices = servers.vlm.of_kind("check_compare"), servers.vlm.of_kind("check")
    assert len({text_of(request) for request in looks}) == 1
    assert {twin_number(servers, request) for request in looks} == {1, 2}
    letters = {re.search(r"(?m)^(.)\. thing 0 as it is", text_of(r))[1] for r in choices}
    assert len(letters) > 2
    assert not any(re.search("(?i)edit|twin|anchor|original", text_of(r)) for r in looks + choices)


def flaw(kind, *images, obvious=True):
    return lambda servers: (
        lambda reply, request: reply["flaws"].extend(
            {"image": n if is_twin else 3 - n, "seen": "a fault", "kind": kind, "obvious": obvious}
            for n in [twin_number(servers, request)]
            for is_twin in images
        )
    )


@pytest.mark.parametrize(
    ("change", "rejected"),
    [
        (flaw("impossible", True, obvious=False), {"unrealistic": 1}),
        (flaw("warped", True), {"unrealistic": 1}),
        (flaw("warped", True, obvious=False), {}),
        (flaw("impossible", False), {}),
        (flaw("stamped", True, False), {}),
        (flaw("unfit", True, False), {"unrealistic": 1}),
        (lambda _: lambda reply, _: reply["differences"].clear(), {"change_not_visible": 1}),
        (
            lambda _: lambda reply, _: reply["differences"][0].update(obvious=False),
            {"change_not_visible": 1},
        ),
        (
            lambda _: (
                lambda reply, _: reply["differences"][0].update(
                    in_image_1="A cat", in_image_2="a cat"
                )
            ),
            {"change_not_visible": 1},
        ),
    ],
    ids=[
        "impossible",
        "warped",
        "a blemish",
        "in the anchor",
        "in both",
        "unfit",
        "identical",
        "faint",
        "no difference",
    ],
)
@pytest.mark.usefixtures("brief_trial")
def test_code_decides_from_the_first_look(edits, servers, change, rejected):
    alter(servers, "check_compare", change(servers))

    assert edits().build().rejected == rejected


@pytest.mark.parametrize(
    ("kinds", "rejected"),
    [
        (["same", "follows"], {}),
        (["same", "separate"], {"too_different": 1}),
        (["separate", "separate"], {"change_not_visible": 1}),
    ],
    ids=["a shadow", "a second change", "its looks disagree"],
)
@pytest.mark.usefixtures("brief_trial")
def test_only_what_follows_from_the_change_may_differ_too(edits, servers, kinds, rejected):
    def answer(request):
        if kind_of(request) in ("check", "check_compare") and not is_trial(request):
            reply = servers.vlm.reply(request)
            seen = [*reply["differences"], A_DIFFERENCE]
            return completion(
                json.dumps(reply | {"differences": seen if "flaws" in reply else kinds})
            )

    servers.vlm.intercept = answer

    assert edits().build().rejected == rejected


@pytest.mark.usefixtures("brief_trial")
def test_a_retry_is_told_what_was_wrong_and_the_page_shows_the_pair(edits, servers, cli):
    def first_is_false(reply, request):
        if len(servers.vlm.of_kind("check_compare")) == 1:
            number = twin_number(servers, request)
            reply["flaws"] = [
                {"image": number, "seen": "a <b>third</b> arm", "kind": "warped", "obvious": True}
            ]

    alter(servers, "check_compare", first_is_false)
    project = edits(attempts=2)
    result = project.build()

    first, second = (form_of(request)["prompt"] for request in servers.editor.requests)
    assert second.startswith(first) and "a <b>third</b> arm" in second
    anchor, twin = rows_of(result)
    assert twin.strategy.instruction == first
    page = Path(result.rejected_page).read_text()
    shown = [project.root / source for source in re.findall('src="(.*?)"', page)]
    assert "the model sees a &lt;b&gt;third&lt;/b&gt; arm" in page
    assert len({decode(path.read_bytes()).tobytes() for path in shown}) == 2
    assert not any(b"third" in path.read_bytes() for path in Path(result.release).glob("*.*"))
    cli("retract", project.root, anchor.id, "--reason", "asked")
    assert not Path(result.rejected_page).exists() and not project.build().rejected_page


@pytest.mark.parametrize(("targets", "twins"), [({}, 1), ({"entity.type": 0}, 0)])
@pytest.mark.usefixtures("brief_trial")
def test_another_clean_change_is_relabelled_and_checked(edits, servers, cli, targets, twins):
    def not_the_planned_one(reply, request):
        if "thing 0 as it is" in text_of(request):
            reply["image_1"] = reply["image_2"]

    alter(servers, "check", not_the_planned_one)
    project = edits()
    project.configure(strategies={"aspect_targets": targets})

    result = project.build()

    assert (result.twins, len(servers.vlm.of_kind("check"))) == (twins, 1 + twins)
    (stated,) = servers.vlm.of_kind("check_states")
    assert images_of(stated) == images_of(servers.vlm.of_kind("propose")[0])
    for twin in rows_of(result)[1:]:
        assert (twin.aspect, "Change the thing" in twin.strategy.instruction) == (
            "entity.type",
            True,
        )
        assert "It is kept as entity.type" in " ".join(
            cli("why", project.root, twin.id).out.split()
        )


def test_with_no_checker_no_model_judges_and_the_release_says_so(edits, servers, cli):
    project = edits(2, checker="none")

    result = project.build()

    assert {kind_of(request) for request in servers.vlm.requests} == {"propose", "caption_write"}
    assert {row.provenance.checked_by for row in rows_of(result) if row.anchor_id} == {"none"}
    assert "checks off.** No model has checked 2" in Path(result.release, "README.md").read_text()
    assert "No model has checked 2" in cli("status", project.root).out
    project.configure(backends={"checker": "vlm"})
    assert (project.build().unchecked, len(servers.editor.requests)) == (0, 2)
    assert len(servers.vlm.of_kind("caption_check")) == 2


@pytest.mark.usefixtures("brief_trial")
def test_an_editors_transparency_reaches_the_screen(edits, servers):
    def layer(request):
        form = form_of(request)
        image = decode(form["image"]).convert("RGBA").point(lambda _: 0)
        ImageDraw.Draw(image).ellipse((40, 30, 90, 80), fill="blue")
        return edit_reply(image.resize(tuple(map(int, form["size"].split("x")))))

    servers.editor.intercept = layer
    result = edits().build()

    anchor, twin = (decode(Path(result.release, r.file_name).read_bytes()) for r in rows_of(result))
    assert anchor.crop((0, 0, 24, 16)).tobytes() == twin.crop((0, 0, 24, 16)).tobytes()


@pytest.mark.usefixtures("brief_trial")
def test_verify_finds_an_editors_fault_in_a_new_release(
    gpu_project, servers, tmp_path, monkeypatch, cli
):
    def with_a_strip(request):
        image = decode(form_of(request)["image"])
        ImageDraw.Draw(image).rectangle((0, 330, 480, 360), "black")
        ImageDraw.Draw(image).ellipse((200, 140, 280, 220), "blue")
        return edit_reply(image)

    corpus = write_rows(tmp_path / "own", [{"file_name": "a.png", "captions": ["A wall."]}])
    textured(1).save(tmp_path / "own" / "a.png")
    servers.editor.intercept = with_a_strip
    tables = {"corpus": corpus, "backends": {"search": []}, "strategies": {"per_anchor": 1}}
    sound = gpu_project(name="sound", **tables).build()
    monkeypatch.setattr("ccd.pipeline.screen.mended", lambda anchor, edit: Mended(edit, None))

    faulty = cli("verify", gpu_project(name="faulty", **tables).build().release)

    assert (sound.twins, cli("verify", sound.release).code) == (1, 0)
    assert (faulty.code, "has an editor's border" in faulty.out) == (1, True)
