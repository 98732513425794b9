import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccd.annotation.answers import read_annotation
from ccd.annotation.report import alpha_of
from ccd.core.records import Picture
from ccd.core.review_tasks import CaptionedImage, CaptionsTask, Response, StrategiesTask, TwinTask
from ccd.engine.consensus import Decision, decide, is_used_up
from tests.support.fakes import strategy
from tests.support.label_studio import aspect, choice, text
from tests.support.verdicts import verdict

PICTURE = Picture(blob="b", width=1, height=1, phash="0")
TWIN = TwinTask(gate="twins", anchor=PICTURE, twin=PICTURE, strategy=strategy("red"))
FOUND = TWIN.model_copy(update={"credit_page": "https://photos.example/1"})
PLANS = StrategiesTask(gate="strategies", anchor=PICTURE, strategies=(strategy("red"),))
CAPTIONS = CaptionsTask(
    gate="captions",
    originals=("A cup.",),
    images=tuple(
        CaptionedImage(id=id, picture=PICTURE, change=id, captions=(f"A {id} cup.",)) for id in "ab"
    ),
)
POOR, UNSAFE = choice("verdict", "Poor quality"), choice("verdict", "Unsafe")


def outcome(task, *verdicts, people=2):
    found = decide(task, verdicts, people)
    return "decided" if isinstance(found, Decision) else found.reason


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ([], "people"),
        ([verdict(TWIN, "ann")], "people"),
        ([verdict(TWIN, "ann", skips=True)], "people"),
        ([verdict(TWIN, "ann"), verdict(TWIN, "bo")], "decided"),
        ([verdict(TWIN, "ann", POOR), verdict(TWIN, "bo", UNSAFE)], "decided"),
        ([verdict(TWIN, "ann"), verdict(TWIN, "bo", POOR)], "adjudication"),
        (
            [verdict(TWIN, "ann"), verdict(TWIN, "bo", aspect("aspect", "scene.type"))],
            "adjudication",
        ),
        ([verdict(TWIN, "ann"), verdict(TWIN, "ann", source="again")], "people"),
        ([verdict(TWIN, "ann"), verdict(TWIN, "bo", skips=True)], "people"),
        ([verdict(TWIN, who, skips=True) for who in ("ann", "bo")], "adjudication"),
        ([verdict(TWIN, "ann"), verdict(TWIN, "bo", choice("verdict", "Maybe"))], "people"),
        ([verdict(TWIN, "ann"), verdict(TWIN, "bo", skips=True), verdict(TWIN, "cy")], "decided"),
        ([verdict(TWIN, "ann"), verdict(TWIN, "bo"), verdict(TWIN, "cy", POOR)], "adjudication"),
    ],
)
def test_two_different_people_must_agree(verdicts, expected):
    assert outcome(TWIN, *verdicts) == expected


def test_one_adjudication_settles_it_and_a_lone_researcher_needs_nobody():
    split = [verdict(TWIN, "ann"), verdict(TWIN, "bo", UNSAFE)]
    settled = decide(TWIN, [verdict(TWIN, "cy", POOR, adjudicates=True), *split], 2)

    assert (settled.answer.rejection, settled.reviewers) == ("poor_quality", ("cy",))
    assert outcome(TWIN, verdict(TWIN, "ann"), people=1) == "decided"


def test_one_correction_stands_and_two_different_ones_conflict():
    crimson, scarlet = (
        text("instruction_0", f"Make it {shade}.") for shade in ("crimson", "scarlet")
    )

    one = decide(PLANS, [verdict(PLANS, "ann"), verdict(PLANS, "bo", crimson)], 2)

    assert one.answer.strategies[0].instruction == "Make it crimson."
    assert (
        outcome(PLANS, verdict(PLANS, "ann", scarlet), verdict(PLANS, "bo", crimson))
        == "adjudication"
    )


@pytest.mark.parametrize(
    ("task", "changes", "problem"),
    [
        (CAPTIONS, [text("caption_0_1", "  ")], "a caption is empty"),
        (CAPTIONS, [text("caption_0_1", ".\n")], "a caption is empty"),
        (CAPTIONS, [text("caption_0_1", "a A CUP")], "two images have the same caption"),
        (CAPTIONS, [text("caption_0_1", ""), choice("drop_0", "Drop this twin")], None),
        (FOUND, [text("licence_0", "CC BY 4.0")], "it is accepted without its licence and creator"),
        (FOUND, [POOR], None),
        (TWIN, [aspect("aspect", "made.up")], "aspect does not hold one of the choices"),
    ],
)
def test_every_result_is_validated(task, changes, problem):
    assert verdict(task, "ann", *changes).answer["problem"] == problem


def test_a_typed_line_break_is_a_space():
    typed = text("caption_0_0", " A\r\ntall\u2028cup.\t\n")

    assert decide(CAPTIONS, [verdict(CAPTIONS, "ann", typed)], 1).answer.captions["a"] == (
        "A tall cup.",
    )


JSON = st.recursive(
    st.none()
    | st.integers()
    | st.sampled_from(["Accept", "verdict", "verdict_0", "caption_0_0", ""]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["from_name", "value", "choices", "text", "taxonomy"]), inner
        )
    ),
)


@given(JSON, st.sampled_from([TWIN, PLANS, CAPTIONS]))
def test_any_result_is_read_and_kept_raw(result, task):
    response = read_annotation({"result": result}, task, ["a.b"], is_adjudication=False)

    assert response.raw["result"] == result
    assert (response.kind == "answer") == (response.answer is not None)


def test_alpha_matches_krippendorffs_worked_example():
    first, second = "0100000010", "1110010000"

    assert alpha_of([list(pair) for pair in zip(first, second, strict=True)]) == 0.095
    assert alpha_of([["a", "a"]]) is None


def test_an_answer_from_a_stale_page_uses_up_no_place():
    invalid = Response(kind="invalid")

    assert is_used_up([("ann", invalid)], people=1)
    assert not is_used_up([("ann", invalid.model_copy(update={"typed": {}}))], people=1)
