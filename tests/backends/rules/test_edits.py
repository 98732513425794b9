import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

from ccd.backends.models.detector import Detection
from ccd.backends.models.regions import SURFACES, Regions
from ccd.backends.rules import jpeg_traces, paint, restyle, scenery_pixels
from ccd.backends.rules.paint import box_mask
from ccd.backends.rules.recolour import NEW_COLOURS
from ccd.backends.rules.recolour_masks import RecolourMask
from ccd.backends.rules.scenery_pixels import Scenery
from ccd.backends.rules.sides import Bearing, Sides, side_of
from ccd.core.errors import Rejection
from ccd.core.records import Picture
from ccd.images.codec import decode, encode_jpeg

SWATCHES = {
    "red": "#c01825", "orange": "#f07818", "yellow": "#e8d020",
    "green": "#208838", "blue": "#2050b0", "purple": "#7828a0",
    "pink": "#f080b0", "white": "#e8e8e8", "black": "#181818", "gray": "#707070",
}  # fmt: skip
PICTURE = Picture(blob="", width=200, height=200, phash="")
PERSON = Detection("person", 1, (0.1, 0.1, 0.4, 0.9))
OTHER = Detection("person", 1, (0.6, 0.1, 0.9, 0.9))


@pytest.mark.parametrize(("old", "new"), [(o, n) for o in NEW_COLOURS for n in NEW_COLOURS[o]])
def test_repainting_changes_one_colour_inside_the_region_only(old, new):
    image = Image.new("RGB", (100, 100), SWATCHES[old])
    image.paste("#808080", (0, 50, 100, 100))

    painted = paint.repaint(image, box_mask((0, 0, 0.5, 1), (100, 100)), old, new)

    assert paint.pixels_of(paint.to_hsv(painted), new)[:48, :48].all()
    changed = np.asarray(painted) != np.asarray(image)
    assert not changed[:, 54:].any()
    assert old in ("white", "gray") or not changed[54:].any()


def drawn(*parts):
    """An image of boxes, each a colour and a surface, with models that know just what is there."""
    image, logits = Image.new("RGB", (200, 200), "#a09070"), np.zeros((20, 20, 8), np.float32)
    logits[..., SURFACES.index("other")] = 9
    for (left, top, right, bottom), colour, surface in parts:
        image.paste(SWATCHES.get(colour, colour), (left, top, right, bottom))
        logits[top // 10 : bottom // 10, left // 10 : right // 10] = 9 * (
            np.arange(8) == SURFACES.index(surface)
        )
    return image, SimpleNamespace(
        detector=SimpleNamespace(detect=lambda picture, side: [PERSON, OTHER]),
        segmenter=SimpleNamespace(outlines=lambda picture, box: [box_mask(box, (200, 200))]),
        regions=SimpleNamespace(find=lambda picture: Regions(logits, (200, 200))),
    )


def two_people(skin, shirt, trousers="#606060", other_shirt="#808080"):
    image, models = drawn(
        *(((left, 20, left + 60, 50), skin, "skin") for left in (20, 120)),
        ((20, 50, 80, 110), shirt, "top"),
        ((120, 50, 180, 110), other_shirt, "top"),
        *(((left, 110, left + 60, 180), trousers, "bottom") for left in (20, 120)),
    )
    return RecolourMask(models, PICTURE, image)


@pytest.mark.parametrize("skin", ["#f1c8ad", "#c68642", "#5a3020"])
@pytest.mark.parametrize("colour", ["blue", "red", "black"])
def test_a_shirts_region_is_one_persons_and_leaves_out_skin(skin, colour):
    wearer, region = two_people(skin, colour).of_garment("top", colour)

    assert wearer == PERSON
    assert region[55:105, 25:75].all()
    assert not region[:48].any()
    assert not region[:, 100:].any()


def test_jeans_of_the_shirts_colour_are_left_alone():
    _, region = two_people("#c68642", "blue", "blue").of_garment("top", "blue")

    assert region[55:105, 25:75].all()
    assert not region[118:].any()


@pytest.mark.parametrize(
    ("masks", "colour", "why"),
    [
        (two_people("#d07838", "#e07028"), "orange", "colour of skin"),
        (two_people("#50a0a0", "green"), "green", "skin green too"),
        (two_people("#c68642", "blue", other_shirt="blue"), "blue", "not one person's"),
        (two_people("#c68642", "blue"), "red", "too little"),
    ],
)
def test_doubtful_garments_are_declined(masks, colour, why):
    with pytest.raises(Rejection, match=why):
        masks.of_garment("top", colour)


def test_paint_that_would_reach_past_the_clothes_is_declined():
    image, models = drawn(((20, 20, 80, 50), "blue", "other"), ((20, 50, 80, 110), "blue", "top"))

    with pytest.raises(Rejection, match="runs on past the garment"):
        RecolourMask(models, PICTURE, image).of_garment("top", "blue")


def things(*boxes, looks_like="tub"):
    image, models = drawn(*((box, "blue", "other") for box in boxes))
    models.text_matcher = SimpleNamespace(
        part=lambda picture, box: np.ones(1), text=lambda text: np.ones(1) * (looks_like in text)
    )
    return RecolourMask(models, PICTURE, image)


def test_a_thing_is_known_by_being_the_only_one_of_its_colour():
    tub, other = (90, 100, 150, 150), (10, 10, 60, 60)

    region = things(tub).of_patch("tub", "blue")

    assert region[100:150, 90:150].all()
    assert not region[:95].any()
    with pytest.raises(Rejection, match="other things are blue too"):
        things(tub, other).of_patch("tub", "blue")
    with pytest.raises(Rejection, match="may be a jacket"):
        things(tub, looks_like="jacket").of_patch("tub", "blue")


@pytest.mark.parametrize("label", ["bird", "person", "banana", "stop sign"])
def test_things_with_a_natural_colour_are_never_repainted(label):
    thing = Detection(label, 1, PERSON.box)

    with pytest.raises(Rejection, match="does not come in any colour"):
        two_people("blue", "blue", "blue").of_object(thing, "blue")


@pytest.mark.parametrize(
    ("surface", "shade", "old", "new"),
    [
        ("sky", "#5090e0", "blue", "gray"),
        ("sky", "#b0d8ff", "blue", "white"),
        ("sky", "#b8b8bc", "gray", "blue"),
        ("sky", "#fafafa", "white", "blue"),
        ("grass", "#508030", "green", "brown"),
        ("grass", "#b09040", "brown", "green"),
    ],
)
def test_scenery_changes_and_a_shirt_of_its_colour_does_not(surface, shade, old, new):
    image, models = drawn(
        ((0, 0, 200, 200), "#702020", "other"),
        ((0, 0, 200, 80), shade, surface),
        ((60, 120, 120, 180), shade, "top"),
    )
    scenery = Scenery(models, PICTURE, image, surface)
    assert (scenery.colour(), scenery.new_colour(old)) == (old, new)

    twin = scenery_pixels.repaint(image, scenery.matte(old), surface, new)

    assert Scenery(models, PICTURE, twin, surface).colour() == new
    assert np.array_equal(np.asarray(twin)[85:], np.asarray(image)[85:])


def test_a_skys_reflection_is_left_alone():
    image, models = drawn(
        ((0, 0, 200, 200), "#702020", "other"),
        ((0, 0, 200, 80), "#b8b8bc", "sky"),
        ((0, 120, 200, 160), "#b8b8bc", "water"),
        ((0, 160, 200, 200), "#b8b8bc", "sky"),
    )

    matte = Scenery(models, PICTURE, image, "sky").matte("gray")

    assert matte[:75].min() > 0.99
    assert not matte[130:].any()


def test_a_sky_that_runs_into_snow_is_declined():
    image, models = drawn(
        ((0, 0, 200, 200), "#f4f4f4", "other"), ((0, 0, 200, 80), "#f4f4f4", "sky")
    )

    with pytest.raises(Rejection, match="no clear edge"):
        Scenery(models, PICTURE, image, "sky").matte("white")


@pytest.mark.parametrize(
    ("span", "beside", "side"),
    [
        ((0.0, 0.4), None, "left"),
        ((0.6, 0.8), None, "right"),
        ((0.3, 0.6), None, None),
        ((0.2, 0.6), (0.62, 0.9), "left"),
        ((0.3, 0.6), (0.4, 1.0), None),
    ],
)
def test_a_side_is_named_only_when_it_is_clear(span, beside, side):
    def at(edges):
        return edges and Detection("cat", 1, (edges[0], 0.2, edges[1], 0.8))

    assert side_of(at(span), at(beside)) == side


@pytest.mark.parametrize(
    ("form", "dogs", "side"),
    [
        ("facing", {0.1: 0.8, 0.6: 0.6}, "right"),
        ("facing", {0.1: -0.8, 0.6: -0.6}, "left"),
        ("facing", {0.1: 0.8, 0.6: -0.8}, None),
        ("facing", {0.1: 0.8, 0.6: 0.2}, None),
        ("placed", {0.0: 0, 0.25: 0}, "left"),
        ("placed", {0.0: 0, 0.4: 0}, None),
    ],
)
def test_what_is_said_of_several_holds_for_each(form, dogs, side):
    found = [Detection("dog", 1, (left, 0.2, left + 0.2, 0.8)) for left in dogs]
    models = SimpleNamespace(
        detector=SimpleNamespace(detect=lambda picture, side: found),
        facing=SimpleNamespace(read=lambda picture, box: dogs[box[0]]),
    )

    assert Sides(PICTURE, models, None).read(Bearing(form, "dogs")) == side


def test_styles_keep_the_size_and_repeat_exactly():
    image = Image.fromarray(data.coffee()).resize((900, 600))

    for render in (restyle.sketch, restyle.cartoon, restyle.monochrome):
        drawn = render(image)
        assert (drawn.size, drawn.tobytes()) == (image.size, render(image).tobytes())
        assert (restyle.colourfulness(drawn) < 1) == (render is not restyle.cartoon)


@pytest.mark.parametrize("width", [500, 501, 503, 504])
def test_an_edit_of_a_jpeg_compresses_as_well_as_its_anchor(width):
    buffer = io.BytesIO()
    Image.fromarray(data.astronaut()[:400, :width]).save(buffer, "JPEG", quality=75)
    anchor = decode(buffer.getvalue())
    source = jpeg_traces.as_jpeg(buffer.getvalue(), anchor.size)
    painted = paint.repaint(anchor, box_mask((0, 0.3, 0.7, 1), (400, width)), "orange", "blue")

    def excess(image):
        return abs(len(encode_jpeg(image, 95)) / len(encode_jpeg(anchor, 95)) - 1)

    assert excess(jpeg_traces.on_the_grid(ImageOps.mirror(anchor))) < 0.01
    assert (excess(ImageOps.mirror(anchor)) > 0.03) == bool(width % 8)
    disguised = jpeg_traces.recompressed(painted, anchor, source)
    assert excess(disguised) < excess(painted) / 2
    assert np.array_equal(np.asarray(disguised)[:96], np.asarray(anchor)[:96])
