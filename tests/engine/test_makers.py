"""A costly answer outlasts an upgrade, and no answer outlasts a change that the user makes."""

import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccd.backends.protocols import Identity
from ccd.core import prompts
from ccd.core.hashing import digest
from ccd.core.records import (
    Abilities,
    Candidate,
    CaptionRequest,
    CheckRequest,
    EditRequest,
    FetchRequest,
    LookAlike,
    Picture,
    PictureRequest,
    ProposeRequest,
    ScreenRequest,
    SearchRequest,
    Twin,
)
from ccd.mmir.records import CreditRequest, Lookup, MentionsRequest, PresenceRequest
from ccd.pipeline import screen
from ccd.pipeline.backends import TwinContext
from ccd.pipeline.screen import align
from ccd.pipeline.settings import TwinSettings
from ccd.store.cache import Maker
from tests.support.fakes import strategy
from tests.support.photos import write_corpus
from tests.support.projects import Project, metadata_of, rows_of
from tests.support.providers import KEY, Bookkeeper, is_caption_check
from tests.support.qwen_servers import refusal

PICTURE = Picture(blob="a" * 64, width=4, height=3, phash="0" * 16)
RED, CAPTIONS = strategy("red"), ("A thing.",)
REQUESTS = {
    "43af01b8bff930bd": PictureRequest(anchor=PICTURE),
    "fbdc4a03e913e5df": ProposeRequest(
        anchor_id="a",
        anchor=PICTURE,
        captions=CAPTIONS,
        abilities=Abilities(),
        aspects=("entity.type",),
        most=4,
        look_alikes=(LookAlike(picture=PICTURE, captions=CAPTIONS),),
    ),
    "5350701465956518": EditRequest(anchor_id="a", anchor=PICTURE, strategy=RED, attempt=1),
    "aeb2b9c97a7cbb1b": SearchRequest(query="a thing"),
    "29b47a4e6de269c1": FetchRequest(ref="a"),
    "9de087035168da10": ScreenRequest(
        anchor=PICTURE, candidate=Candidate(blob="b", made_by="c"), strategy=RED
    ),
    "1b30d7db1c5cc04c": CheckRequest(anchor=PICTURE, twin=PICTURE, strategy=RED, captions=CAPTIONS),
    "41ecde02dddfe980": CaptionRequest(
        anchor_id="a",
        anchor=PICTURE,
        captions=CAPTIONS,
        twins=(Twin(id="a-b", picture=PICTURE, strategy=RED),),
    ),
    "3389a5669e6d3a4e": MentionsRequest(picture=PICTURE, caption="A thing.", language="en"),
    "90062da24933ff36": PresenceRequest(
        picture=PICTURE, name="thing", category="object", aliases=()
    ),
    "cf46a192739778d4": Lookup(name="thing", language="en", languages=("en",)),
    "6d9bfa8c9211c321": CreditRequest(file="Thing.jpg"),
}


@pytest.mark.parametrize(("pinned", "asked"), REQUESTS.items())
def test_questions_keep_their_hashes(pinned, asked):
    """Paid answers are stored under these, so none may change without a migration."""
    assert digest(asked.content())[:16] == pinned


NAMES = st.sampled_from("abc")
VALUES = st.fixed_dictionaries(dict.fromkeys("abc", st.integers(0, 1)))


@given(VALUES, VALUES, st.sets(NAMES), st.sets(NAMES))
def test_only_a_value_that_the_user_set_then_or_now_parts_two_makers(then, now, set_then, set_now):
    old = Maker(backend="vlm", version=1, values=then, chosen=tuple(set_then))
    new = Maker(backend="vlm", version=2, values=now, chosen=tuple(set_now))
    changed = {name for name in then if then[name] != now[name]}

    assert old.honours(new) == old.is_older_than(new) == changed.isdisjoint(set_then | set_now)
    assert not old.honours(new.model_copy(update={"backend": "rules"}))


@pytest.fixture
def provider(monkeypatch, brief_trial):
    monkeypatch.setattr("ccd.core.retry.FIRST_PAUSE_SECONDS", 0.002)
    for name in ("CCD_VLM_API_KEY", "CCD_EDIT_API_KEY"):
        monkeypatch.setenv(name, KEY)
    with Bookkeeper() as server:
        server.shrink = 8
        yield server


@pytest.fixture
def hosted(tmp_path, provider):
    tables = {"profile": "hosted", "backends": {"search": []}, "strategies": {"per_anchor": 1}}
    corpus = write_corpus(tmp_path / "corpus", [1])
    return Project(tmp_path / "w", corpus, tables, **provider.settings)


@pytest.fixture
def reword_prompts(tmp_path, monkeypatch):
    """Edits each built-in prompt in place, as a later release might."""

    def reword():
        folder = shutil.copytree(prompts.PROMPTS, tmp_path / "prompts")
        for path in folder.glob("*.j2"):
            path.write_text(f"Look closely.\n{path.read_text()}")
        monkeypatch.setattr(prompts, "PROMPTS", folder)

    return reword


def asked_by(project, provider, **options):
    provider.asked.clear()
    project.build(**options)
    return dict(provider.asked)


@pytest.mark.slow
def test_a_changed_built_in_prompt_repeats_no_paid_call(
    hosted, provider, reword_prompts, tmp_path, cli
):
    first = hosted.build()
    sent = len(provider.requests)
    reword_prompts()

    again = hosted.build()

    assert (len(provider.requests), again.new_release, first.older_results) == (sent, False, {})
    assert again.older_results == {"propose": 1, "check": 1, "caption": 1}
    assert "1 results of caption come from an older ccd" in cli("status", hosted.root).out
    write_corpus(tmp_path / "corpus", [1, 2])
    assert set(asked_by(hosted, provider).values()) == {1}
    assert b"Look closely." in provider.requests[-1].body
    assert asked_by(hosted, provider, redo="caption") == {"caption": 2, "caption check": 2}
    assert "caption" not in hosted.build().older_results


@pytest.mark.slow
def test_half_written_captions_outlast_a_changed_prompt(hosted, provider, reword_prompts):
    provider.intercept = lambda r: is_caption_check(r) and refusal(503, "Busy.")
    assert hosted.build().release is None
    provider.intercept = lambda request: None
    reword_prompts()

    assert asked_by(hosted, provider) == {"caption check": 1}


@pytest.mark.slow
def test_changed_defaults_repeat_no_paid_call(hosted, provider, monkeypatch):
    hosted.build()
    implied_by = TwinSettings.implied_by

    def newer(values):
        tables = implied_by(values)
        tables["vlm"] |= {"model": "A/Newer-Model", "max_pixels": 500_000, "temperature": 0.3}
        tables["edit"] |= {"pad_to": "square"}
        return tables | {"strategies": {"aspect_targets": {"scene.type": 0.9}}}

    monkeypatch.setattr(TwinSettings, "implied_by", newer)

    assert asked_by(hosted, provider) == {}
    assert list(hosted.build().older_results) == ["propose", "acquire", "check", "caption"]


@pytest.mark.slow
def test_what_the_user_changes_is_asked_again_and_the_way_back_is_free(hosted, provider):
    first = hosted.build()
    hosted.configure(vlm={"temperature": 0, "model": provider.vlm})
    assert asked_by(hosted, provider) == {}
    (own := hosted.root / "prompts").mkdir()
    (own / "check_pair.j2").write_text("Look. {{ images }}")
    assert asked_by(hosted, provider) == {"check": 1}
    hosted.configure(strategies={"per_anchor": 2})
    assert asked_by(hosted, provider, until="propose") == {"propose": 1}
    hosted.configure(strategies={"per_anchor": 1}, vlm={"temperature": 0.5})
    assert asked_by(hosted, provider, until="propose") == {"propose": 1}

    shutil.rmtree(own)
    del hosted.settings["vlm"]["temperature"]
    hosted.configure()

    assert asked_by(hosted, provider) == {}
    assert metadata_of(hosted.build()) == metadata_of(first)


@pytest.mark.slow
def test_another_profile_is_the_users_change(hosted, provider):
    hosted.build()
    hosted.configure(profile="gpu", backends={"editor": "hosted"}, vlm={"schema_in_prompt": True})
    provider.vlm, provider.chat_fields = "Qwen/Qwen3-VL-32B-Thinking-FP8", None

    assert asked_by(hosted, provider, until="propose") == {"propose": 1}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"backends": {"editor": "pixel"}}, {"backends": {"editor": "none"}}),
        ({"profile": "cpu"}, {"profile": "gpu"}),
        ({"vlm": {"urls": ["https://api.openai.com"]}}, {"vlm": {"urls": ["http://127.0.0.1"]}}),
    ],
)
def test_a_change_of_settings_is_not_taken_for_an_upgrade(tmp_path, before, after):
    base = {"profile": "hosted", "backends": {"proposer": "vlm", "search": ["openverse"]}}
    project, makers = Project(tmp_path, "unread", base), []
    for tables in (before, after):
        project.configure(**tables)
        makers.append(TwinContext.of(project.workspace).steps.makers)
    pairs = [(makers[0][step], makers[1][step]) for step in makers[0].keys() & makers[1].keys()]

    assert any(one.honours(other) and one.values != other.values for one, other in pairs)
    assert not any(one.is_older_than(other) or other.is_older_than(one) for one, other in pairs)


@pytest.mark.slow
def test_each_answer_says_readably_how_it_was_made(hosted, provider):
    hosted.configure(vlm={"temperature": 0.2})
    hosted.build()

    with hosted.workspace.reading() as ledger:
        (slots,) = (ledger.slots.of_group(g.anchor.id) for g in ledger.groups.in_corpus_order())
        slot = next(slot for key, slot in slots.items() if key.step == "check")
        ((_, answer),) = ledger.cache.answers_to(slot.question)
        maker = ledger.makers.get(answer.maker)

    assert (maker.backend, maker.version, maker.chosen) == (
        "vlm",
        1,
        ("profile", "vlm.temperature"),
    )
    assert (maker.values["vlm.model"], maker.values["vlm.temperature"]) == (provider.vlm, 0.2)
    assert "prompts/check.j2" in maker.values and provider.url not in maker.model_dump_json()


def newer_screen(monkeypatch, **changes):
    monkeypatch.setattr(screen, "Identity", lambda **known: Identity(**known | {"version": 99}))
    for name, value in changes.items():
        monkeypatch.setattr(screen, name, value)


@pytest.mark.slow
def test_free_work_is_redone_and_a_twin_that_looks_the_same_keeps_its_id(
    hosted, provider, monkeypatch
):
    first, calls = hosted.build(), []

    def aligned_elsewhere(edit, aspect):
        calls.append(edit)
        return replace(found := align(edit, aspect), image=found.image.point(lambda v: v | 1))

    newer_screen(monkeypatch, align=aligned_elsewhere)

    assert (asked_by(hosted, provider), len(calls)) == ({}, 1)
    assert metadata_of(hosted.build()) == metadata_of(first)


@pytest.mark.slow
def test_a_correction_says_what_it_will_cost_and_keeps_to_the_budget(
    hosted, provider, monkeypatch, cli
):
    spent = hosted.build().dollars_spent
    newer_screen(
        monkeypatch, align=lambda edit, *_: screen.Aligned(edit.image.rotate(180), "pasted")
    )
    hosted.configure(budget={"dollars": spent})
    provider.asked.clear()

    held = cli("build", hosted.root)

    said = " ".join(held.err.split())
    assert (
        said.count("new questions for 1 group(s): about 20 model requests. That is about $0.0") == 1
    )
    assert (held.code, provider.asked, hosted.versions()) == (0, {}, ["1.0.0"])
    hosted.configure(budget={"dollars": 1})
    assert asked_by(hosted, provider) == {"check": 1, "caption": 1, "caption check": 1}
    assert hosted.versions() == ["1.0.0", "2.0.0"]


@pytest.mark.slow
def test_a_newer_screen_does_not_bring_back_a_retracted_edit(hosted, provider, monkeypatch, cli):
    hosted.configure(strategies={"edit_attempts": 1})
    twin = rows_of(hosted.build())[1]
    cli("retract", hosted.root, twin.id, "--reason", "asked")
    hosted.build()
    newer_screen(
        monkeypatch, align=lambda edit, *_: screen.Aligned(edit.image.rotate(180), "pasted")
    )

    assert (hosted.build().twins, asked_by(hosted, provider)) == (0, {})
