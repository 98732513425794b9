"""A correction of one part of a plan reaches the parts that are really used."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccd.annotation.corrections import PARTS, OutOfStep, in_step
from ccd.backends.rules.recolour import recolouring
from ccd.backends.rules.scenery import changing
from tests.support.fakes import strategy

BUS = recolouring("bus", None, "red", "blue")
SKY = changing("sky", "blue", "gray")
SWAP = strategy(
    "",
    subject="dog",
    before="a dog",
    after="a cat",
    instruction="Replace the dog on the sofa with a cat.",
    query="cat sofa",
)
FLIP = BUS.model_copy(
    update={
        "operation": "mirror",
        "before": "on the left",
        "after": "on the right",
        "instruction": "Flip the photo from left to right, so that the bus is on the right.",
    }
)
STYLE = BUS.model_copy(
    update={
        "operation": "restyle",
        "subject": "picture",
        "before": "color photo",
        "after": "pencil sketch",
        "instruction": "Turn the picture into a pencil sketch, with everything in its place.",
    }
)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ({"after": "green"}, ("bus", "red", "green")),
        ({"instruction": BUS.instruction.replace("blue", "green")}, ("bus", "red", "green")),
        ({"instruction": BUS.instruction.replace("red", "orange")}, ("bus", "orange", "blue")),
        ({"instruction": BUS.instruction.replace("bus", "truck")}, ("truck", "red", "blue")),
        ({"before": "blue", "after": "red"}, ("bus", "blue", "red")),
        ({"subject": "truck"}, ("truck", "red", "blue")),
    ],
)
def test_a_corrected_recolouring_is_the_plan_that_would_have_been_proposed(typed, expected):
    noun, old, new = expected

    assert in_step(BUS, typed) == recolouring(noun, None, old, new)


@pytest.mark.parametrize(
    ("plan", "instruction", "states"),
    [
        (BUS, "Paint the red bus GREEN", ("red", "green")),
        (BUS, "Make the bus red instead of blue.", ("blue", "red")),
        (STYLE, "Turn the photo into a cartoon.", ("color photo", "cartoon drawing")),
        (FLIP, "Flip it, so that the bus is on the left.", ("on the right", "on the left")),
        (SWAP, "Replace the dog on the sofa with an owl.", ("a dog", "an owl")),
        (SWAP, "Replace the puppy on the sofa with a cat.", ("a puppy", "a cat")),
        (SWAP, "Please swap the dog for a cat, keeping its pose.", ("a dog", "a cat")),
        (strategy("red"), "Paint it, all over, in green.", ("a plain thing", "a green thing")),
        (SWAP, "Remove the animal, and leave the sofa bare.", ("", "")),
    ],
)
def test_the_states_follow_the_instruction(plan, instruction, states):
    corrected = in_step(plan, {"instruction": instruction})

    assert (corrected.before, corrected.after, corrected.instruction) == (*states, instruction)


@pytest.mark.parametrize(
    ("plan", "after", "instruction", "query"),
    [
        (SWAP, "an owl", "Replace the dog on the sofa with an owl.", "owl sofa"),
        (
            strategy("red"),
            "a red car",
            'Change the thing from "a plain thing" to "a red car", and leave the rest as it is.',
            "a red car",
        ),
    ],
)
def test_the_instruction_and_query_follow_the_states(plan, after, instruction, query):
    corrected = in_step(plan, {"after": after})

    assert (corrected.instruction, corrected.query) == (instruction, query)


@pytest.mark.parametrize(
    ("plan", "typed", "cause"),
    [
        (BUS, {"after": "brown"}, "purple or pink"),
        (SKY, {"after": "green"}, "blue sky white"),
        (BUS, {"instruction": "Give the bus a hat."}, "can only repaint"),
        (BUS, {"after": "green", "instruction": "Make the bus purple."}, "must agree"),
        (BUS, {"after": "Red"}, "the same before and after"),
        (STYLE, {"instruction": "Turn it into an oil painting."}, "pencil sketch, cartoon"),
        (FLIP, {"after": "upside down"}, "can only flip"),
        (SWAP.model_copy(update={"method": "search"}), {"instruction": "Bare."}, "that box too"),
    ],
)
def test_a_plan_that_cannot_be_followed_says_why(plan, typed, cause):
    with pytest.raises(OutOfStep, match=cause):
        in_step(plan, typed)


def test_a_typed_style_takes_the_name_that_the_captioner_knows():
    corrected = in_step(STYLE, {"after": "black and white photo"})

    assert corrected.after == "monochrome photo"
    assert "into a monochrome photo" in corrected.instruction


WORDS = st.sampled_from(
    [
        "a",
        "an",
        "the",
        "bus",
        "red",
        "green",
        "cat",
        "left",
        "İ",
        "ß",
        "(",
        "\\1",
        ",",
        "into",
        "sketch",
    ]
)


@given(
    st.sampled_from([BUS, SWAP, FLIP, STYLE]),
    st.dictionaries(st.sampled_from(PARTS), st.lists(WORDS, min_size=1).map(" ".join)),
)
def test_what_was_typed_is_kept_or_refused(plan, typed):
    try:
        corrected = in_step(plan, typed)
    except OutOfStep:
        assert typed
    else:
        changed = {part: text for part, text in typed.items() if text != getattr(plan, part)}
        assert corrected.model_dump(include=set(changed)) == changed
