import csv
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccd.core.caption_guards import fault_of, group_faults

ORIGINAL = "A brown dog runs along the beach with a ball."


@pytest.mark.parametrize(
    ("caption", "problem"),
    [
        ("!" * 90, "loops"),
        ("A dog runs and runs and runs and runs and runs.", "loops"),
        ("A dog runs.</think>", "control token"),
        ("A dog runs. <|endoftext|>", "control token"),
        ('A dog beside a sign that says "Kee', "cut off"),
        ("A dog runs along the", "cut off"),
        ("A dog beside a sign that reads ", "cut off"),
        ("Ein schwarzer Hund rennt mit einem Ball am Strand entlang.", "language"),
        ("A 黑色 dog runs along the beach.", "language"),
        ("The dog in Image 2 is black.", "names an image"),
        ("A black dog, as in the original photo.", "names an image"),
        ("An edited dog runs.", "editing"),
        ("The ball has been removed from the dog.", "editing"),
        ("A black dog, unlike a brown one.", "compares"),
        ("A dog with a stick instead of a ball.", "compares"),
    ],
)
def test_each_kind_of_fault_is_named(caption, problem):
    assert problem in fault_of(caption, ORIGINAL, [ORIGINAL])


@pytest.mark.parametrize(
    ("caption", "original"),
    [
        ("A dog sits by a café that sells crêpes and jalapeños.", ORIGINAL),
        ("A dog under a sign that reads '出口'.", ORIGINAL),
        ('A dog beside a 32" television.', ORIGINAL),
        ("A very, very small dog by a bus numbered 1000.", ORIGINAL),
        ("Ein schwarzer Hund rennt am Strand.", "Ein brauner Hund rennt am Strand."),
        ("一只黑狗在海滩上奔跑。", "一只狗在海滩上奔跑。"),
        ("An edited photo of a black dog.", "An edited photo of a dog."),
    ],
)
def test_sound_captions_pass(caption, original):
    assert fault_of(caption, original, [original]) is None


def test_a_word_marks_a_side_only_if_the_other_lacks_it():
    marked = {"anchor": ["A table with a cup and a plate."], "twin": ["A table with just a cup."]}
    even = {"anchor": ["A table with just a plate."], "twin": ["A table with just a cup."]}

    assert [fault[:2] for fault in group_faults(marked, ["A table."])] == [("twin", 0)]
    assert not list(group_faults(even, ["A table."]))


@given(st.text(max_size=200))
def test_the_corpuss_own_wording_is_never_a_fault(text):
    assert fault_of(text, text, [text]) is None


def test_peoples_captions_pass_as_rewrites_of_one_another(sample_data):
    by_photo = defaultdict(list)
    with (sample_data / "flickr30k" / "captions.csv").open() as file:
        for name, *cells in list(csv.reader(file))[1:]:
            by_photo[name] += [cell for cell in cells if cell.count(" ") > 2]

    faults = [fault_of(text, own[0], own) for own in by_photo.values() for text in own[1:]]

    assert len(faults) > 100 and not any(faults)
