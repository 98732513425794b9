import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccd.backends.rules.captioner import check_rewritable, rewrite
from ccd.backends.rules.language import words
from ccd.backends.rules.language.english import is_english
from ccd.backends.rules.language.sentence import Sentence, Uncaptionable
from ccd.backends.rules.recolour import recolouring
from tests.support.fakes import strategy


def change(operation, subject, before, after, related=None):
    fields = {"subject": subject, "before": before, "after": after, "related": related}
    return strategy("", operation=operation, **fields)


SKETCH = change("restyle", "picture", "color photo", "pencil sketch")
BUS = recolouring("bus", None, "green", "red")
SHIRT = recolouring("shirt", "man", "green", "blue")
KAYAK = recolouring("kayak", None, "yellow", "red")
TUB = recolouring("tub", None, "blue", "white")
JEANS = recolouring("jeans", "man", "blue", "red")
DOG_SIDE = change("mirror", "dog", "on the left", "on the right")
MAN_SIDE = change("mirror", "man", "on the left", "on the right")
PAIR = change("mirror", "man", "on the left", "on the right", "woman")
MEN_SIDE = change("mirror", "men", "on the left", "on the right")
IN_WHITE = change("mirror", "man in the white shirt", "on the left", "on the right")
MAN_FACING = change("mirror", "man", "facing left", "facing right")
DOGS_FACING = change("mirror", "dogs", "facing left", "facing right")
# As earlier releases planned it.
BESIDE = change("mirror", "dog", "to the left of the cat", "to the right of the cat", "cat")
BALL_SIDE = change("mirror", "ball", "on the left", "on the right")
PINK = recolouring("shirt", "woman", "pink", "blue")
SKY = change("scenery", "sky", "blue", "gray")
DOG_TO_ELEPHANT = change(None, "dog", "a dog", "an elephant")
CARROTS = change(None, "carrots", "carrots", "a teddy bear")


@pytest.mark.parametrize(
    ("made_by", "caption", "expected"),
    [
        (SKETCH, "a long green and white bus ", "A long bus, in a pencil sketch."),
        (SKETCH, "An orange cat on a red-brown rug.", "A cat on a rug, in a pencil sketch."),
        (SKETCH, "A big, red bird by an orange", "A big bird by an orange, in a pencil sketch."),
        (SKETCH, "A black man in a red hat", "A black man in a hat, in a pencil sketch."),
        (SKETCH, "A red, yellow and blue umbrella", "An umbrella, in a pencil sketch."),
        (SKETCH, "A BOWL OF ICE CREAM", "A bowl of ice cream, in a pencil sketch."),
        (BUS, "a long green and white bus", "A long red and white bus."),
        (BUS, "The city bus is here.", "The red city bus is here."),
        (BUS, "An old bus by green trees", "An old red bus by green trees."),
        (BUS, "Bus driving uphill", "Red bus driving uphill."),
        (BUS, "The bus is green.", "The bus is red."),
        (BUS, "People at a bus stop", "People at a bus stop. The bus is red."),
        (SHIRT, "A smiling man in green by a tree", "A smiling man in blue by a tree."),
        (SHIRT, "A guy standing by a tree", "A guy in a blue shirt standing by a tree."),
        (SHIRT, "A fisherman on a pier", "A fisherman in a blue shirt on a pier."),
        (SHIRT, "A man in a lime green T-shirt", "A man in a blue T-shirt."),
        (SHIRT, "A man in a plaid shirt naps", "A man in a blue plaid shirt naps."),
        (SHIRT, "A man in a hat naps", "A man in a blue shirt and a hat naps."),
        (SHIRT, "A man in shorts naps", "A man in shorts naps. The man is wearing a blue shirt."),
        (SHIRT, "A man by green trees", "A man in a blue shirt by green trees."),
        (
            SHIRT,
            "A girl hugs a man",
            "A girl hugs a man. One of the people is wearing a blue shirt.",
        ),
        (
            SHIRT,
            "Two men cook fish",
            "Two men cook fish. One of the people is wearing a blue shirt.",
        ),
        (SHIRT, "A man hugs a man", "A man hugs a man. One of the people is wearing a blue shirt."),
        (SHIRT, "A man painting a barn", "A man painting a barn. The man is wearing a blue shirt."),
        (SHIRT, "A boat on a lake", "A boat on a lake. The man is wearing a blue shirt."),
        (SHIRT, "Two girls skip", "Two girls skip. One of the people is wearing a blue shirt."),
        (SHIRT, "A man in green cuts a cake", "A man in blue cuts a cake."),
        (SHIRT, "The man in the green tank top", "The man in the blue tank top."),
        (JEANS, "A man in jeans naps", "A man in red jeans naps."),
        (TUB, "A dog is washed", "A dog is washed. The tub is white."),
        (SKY, "A kite in the bright blue sky", "A kite in the gray sky."),
        (SKY, "A man flies a kite", "A man flies a kite under a gray sky."),
        (SKY, 'A sign says "Stop."', 'A sign says "Stop." The sky is gray.'),
        (MAN_SIDE, "A fisherman casts a net", "A fisherman on the right casts a net."),
        (MAN_SIDE, "A man in red waves", "On the right, a man in red waves."),
        (MAN_SIDE, "A boy on a ladder", "On the right, a boy on a ladder."),
        (MEN_SIDE, "A man and a boy sit", "A man and a boy on the right sit."),
        (MAN_SIDE, "A man painting a barn", "On the right, a man painting a barn."),
        (MAN_SIDE, "Asian man on a ladder", "On the right, Asian man on a ladder."),
        (MEN_SIDE, "A man greets a man", "A man greets a man. The men are on the right."),
        (MAN_FACING, "A man reads", "A man, facing right, reads."),
        (MAN_FACING, "An elderly man", "An elderly man, facing right."),
        (MAN_FACING, "A man in a hat reads", "Facing right, a man in a hat reads."),
        (MAN_FACING, "A man holds a camera", "A man, facing right, holds a camera."),
        (MAN_FACING, "A man and his dog run", "A man and his dog run. The man is facing right."),
        (MAN_FACING, "A dog licks a man", "A dog licks a man. The man is facing right."),
        (DOGS_FACING, "Two puppies run", "Two puppies, facing right, run."),
        (PAIR, "A woman kisses a man", "A woman kisses a man. The man is on the right."),
        (PAIR, "A couple kisses", "A couple kisses. The man is on the right."),
        (
            IN_WHITE,
            "A boy hugs a man in white",
            "A boy hugs a man in white. The man in the white shirt is on the right.",
        ),
        (IN_WHITE, "A crowd waits", "A crowd waits. The man in the white shirt is on the right."),
        (DOG_SIDE, "A cat and a dog eat", "A cat and a dog eat. The dog is on the right."),
        (
            BALL_SIDE,
            "A boy kicks a ball around",
            "A boy kicks a ball around. The ball is on the right.",
        ),
        (DOG_SIDE, "A puppy sleeps", "A puppy on the right sleeps."),
        (DOG_SIDE, "A cat and a puppy eat", "A cat and a puppy eat. The puppy is on the right."),
        (MAN_FACING, "A dog licks a boy", "A dog licks a boy. The boy is facing right."),
        (MAN_FACING, "A dog licks someone", "A dog licks someone. The man is facing right."),
        (MEN_SIDE, "A dog licks men", "A dog licks men. The men are on the right."),
        (DOGS_FACING, "A cat by a puppy", "A cat by a puppy. The dogs are facing right."),
        (BESIDE, "A cat naps", "A cat naps. The dog is to the right of the cat."),
        (DOG_TO_ELEPHANT, "A brown puppy in the yard", "An elephant in the yard."),
        (change(None, "tub", "a tub", "a box"), "A tub by a bin", "A box by a bin."),
        (CARROTS, "A dog sniffs three carrots", "A dog sniffs a teddy bear."),
    ],
)
def test_a_twins_caption(made_by, caption, expected):
    assert rewrite(caption, [made_by], made_by) == expected


@pytest.mark.parametrize(
    ("made_by", "caption"),
    [
        (SKETCH, "The kitchen is yellow with wooden cabinets."),
        (SKETCH, "Luggage of various colors."),
        (SKETCH, "Tourists at the Red House."),
        (SKETCH, "A dog is in this photo."),
        (SKETCH, "A woman with blue eyes."),
        (SKETCH, "A brown faced cow."),
        (SKETCH, "A golden retriever swims."),
        (SKETCH, "A glass of red wine."),
        (SKETCH, "A man in red ski jumping."),
        (SKETCH, "Dancers dressed in red dresses."),
        (SKETCH, "A man in blue clothing."),
        (SKETCH, "An old street in black and white."),
        (SHIRT, "A man in a red long-sleeved shirt."),
        (SHIRT, "A man in a jacket."),
        (SHIRT, "A man dressed in black."),
        (SHIRT, "A shirtless man."),
        (SHIRT, "A man in a pink tunic."),
        (SHIRT, "A man in an olive colored shirt."),
        (SHIRT, "Two men in black suits."),
        (KAYAK, "A man and child kayak on a lake."),
        (TUB, "A blue tub and shovel."),
        (SHIRT, "A man in a green tunic."),
        (SHIRT, "A man in a green shirt with a green belt."),
        (SHIRT, "A cook or butcher eats."),
        (SHIRT, "A man in a green shirt and hat."),
        (SHIRT, "A man in a blue-green shirt."),
        (SHIRT, "A man in a green uniform."),
        (SHIRT, "Two men in green shirts."),
        (SKY, "A beach on a sunny day."),
        (MAN_SIDE, "A man on the right hand side."),
        (MAN_FACING, "A man smiles at the camera."),
        (MAN_FACING, "A man facing a wall."),
        (MAN_FACING, "A man sleeps in a hammock."),
        (IN_WHITE, "Three men, two in white and one in red."),
        (MAN_SIDE, "A man greets a man."),
        (BUS, "A yellow bus."),
        (BUS, "A red bus."),
        (BUS, "A bus by a wall that is green."),
        (BUS, "A bus with a green roof."),
        (SHIRT, "A man in green waves."),
        (DOG_SIDE, "A dog looking to the left."),
        (CARROTS, "A bunch of carrots."),
        (CARROTS, "Three carrots are on a table."),
        (PINK, "A man seeks a woman in pink's attention."),
        (DOG_SIDE, "A dog at his left foot."),
        (DOG_SIDE, "A hot dog."),
        (DOG_SIDE, "A man feeds a coyote."),
        (DOGS_FACING, "Two wolves run."),
        (SKETCH, "A man in green next to a cow."),
        (SKETCH, "A black and white photo of an old pier."),
        (CARROTS, "Carrots lie on a table."),
    ],
)
def test_a_caption_that_might_turn_false_is_declined(made_by, caption):
    with pytest.raises(Uncaptionable):
        rewrite(caption, [made_by], made_by)


def test_every_image_states_every_detail_that_varies():
    group = [BUS, DOG_SIDE, SKETCH]

    assert [rewrite("A dog by a bus", group, own) for own in (None, *group)] == [
        "On the left, a dog by a green bus, in a color photo.",
        "On the left, a dog by a red bus, in a color photo.",
        "On the right, a dog by a green bus, in a color photo.",
        "On the left, a dog by a bus, in a pencil sketch.",
    ]


def test_the_other_captions_say_whether_a_man_is_the_wearer():
    def written(*others):
        return rewrite("A man sings.", [SHIRT], SHIRT, among=["A man sings.", *others])

    assert written("A man in a green shirt.") == "A man in a blue shirt sings."
    assert written("A women is singing.") == "A man in a blue shirt sings."
    assert written("A man lifts another.") == written("Two men on a stage.")
    assert written("Two men on a stage.") == (
        "A man sings. One of the people is wearing a blue shirt."
    )


def test_an_animal_that_a_caption_omits_is_added_only_beside_its_companion():
    def written(other):
        return rewrite("A cat eats.", [DOG_SIDE], DOG_SIDE, among=["A cat eats.", other])

    assert written("A cat and a dog eat.") == "A cat eats. The dog is on the right."
    with pytest.raises(Uncaptionable):
        written("A dog eats.")


def test_nobody_is_known_by_a_colour_that_another_twin_changes():
    group = [SHIRT, change("mirror", "man in the green shirt", "facing left", "facing right")]

    with pytest.raises(Uncaptionable):
        check_rewritable(["Two men cook"], group)


def test_a_sketch_is_declined_beside_a_detail_that_is_nothing_but_colour():
    with pytest.raises(Uncaptionable, match="need their colours"):
        check_rewritable(["A man sings."], [SHIRT, SKETCH])


VOCABULARY = [
    "a",
    "an",
    "the",
    "green",
    "red",
    "and",
    ",",
    "bus",
    "dog",
    "is",
    "of",
    "photo",
    "in",
    "man",
    "shirt",
    "left",
    "big",
    "狗",
    "<b>",
    "$5",
    ".",
]


@given(st.lists(st.sampled_from(VOCABULARY) | st.text(max_size=3), max_size=9).map(" ".join))
def test_any_text_is_declined_or_told_apart(caption):
    for group in ([DOG_TO_ELEPHANT, BUS, DOG_SIDE, SKETCH], [SHIRT, BUS, SKY, PAIR]):
        with suppress(Uncaptionable):
            written = [rewrite(caption, group, own) for own in (None, *group)]
            assert len(set(written)) == 5


def test_real_captions_lose_every_colour_in_a_sketch(sample_data):
    annotations = json.loads((sample_data / "coco" / "captions.json").read_text())["annotations"]
    written = []
    for annotation in annotations:
        with suppress(Uncaptionable):
            written.append(rewrite(annotation["caption"], [SKETCH], SKETCH))

    assert len(written) > 0.88 * len(annotations)
    left = {word for caption in written for word in Sentence(caption).words()} & words.HUES
    assert left <= {"orange"}


@pytest.mark.parametrize(
    ("caption", "english"),
    [
        ("A dog on the grass.", True),
        ("Sleeping cat", True),
        ("Set of 24 Greek coins, collector grade", True),
        ("Vintage brass lamp", True),
        ("Golden Gate Bridge at dusk", True),
        ("Ein Hund", False),
        ("Ein Hund liegt in der Sonne.", False),
        ("Un perro en la playa.", False),
        ("Muž a žena sedí na lavičce.", False),
        ("Seorang pria sedang bermain bola di taman.", False),
        ("Een man zit op een bank in het park.", False),
        ("En man sitter på en bänk.", False),
        ("Un homme joue de la guitare.", False),
        ("Two friends enjoy time spent together.", True),
        ("一只狗在草地上", False),
    ],
)
def test_other_languages_are_recognised(caption, english):
    assert is_english([caption]) == english
