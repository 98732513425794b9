import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

from ccd.backends.models.detector import Detection
from ccd.backends.models.regions import SURFACES, Regions
from ccd.backends.rules import jpeg_traces, paint, recolour, restyle, scenery
from ccd.backends.rules.masks import box_mask
from ccd.backends.rules.pixel_edit import Tools
from ccd.backends.rules.recolour_masks import RecolourMask
from ccd.backends.rules.scenery_pixels import Sky
from ccd.backends.rules.sides import Bearing, read_side, side_of
from ccd.core.errors import Rejection
from ccd.core.records import CheckRequest, Picture
from ccd.images.codec import decode, encode_jpeg

SWATCHES = {
    "red": "#c01825", "orange": "#f07818", "yellow": "#e8d020",
    "green": "#208838", "blue": "#2050b0", "pink": "#f080b0",
}  # fmt: skip
SIDE = 200
PICTURE, TWIN = (Picture(blob=blob, width=SIDE, height=SIDE, phash="") for blob in "at")
PERSON = Detection("person", 1, (0.1, 0.1, 0.4, 0.9))
OTHER = Detection("person", 1, (0.6, 0.1, 0.9, 0.9))
FACE, SHIRT, TROUSERS = (20, 20, 80, 50), (20, 50, 80, 110), (20, 110, 80, 180)
PAIRS = [(old, new) for old, news in recolour.NEW_COLOURS.items() for new in news]


def inside(box):
    mask = np.zeros((SIDE, SIDE), bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask


def test_every_change_of_colour_has_its_reverse():
    skies = [(old, new) for old, news in scenery.CHANGES.items() for new in news]

    assert all((new, old) in changes for changes in (PAIRS, skies) for old, new in changes)


@pytest.mark.parametrize(("old", "new"), PAIRS)
def test_paint_reaches_the_true_edge_of_a_mask_that_falls_short(old, new):
    image = Image.new("RGB", (SIDE, SIDE), "#808080")
    image.paste(SWATCHES[old], SHIRT)

    painted = paint.repaint(image, inside((21, 51, 79, 109)), new)

    assert paint.pixels_of(paint.to_hsv(painted), new)[inside((22, 52, 78, 108))].all()
    assert not paint.pixels_of(paint.to_hsv(painted), old)[inside((20, 52, 80, 108))].any()
    assert np.array_equal(np.asarray(painted)[~inside(SHIRT)], np.asarray(image)[~inside(SHIRT)])


def drawn(*parts):
    """An image of boxes, each a colour and a surface, with models that know just what is there."""
    image, logits = Image.new("RGB", (SIDE, SIDE), "#708070"), np.zeros((20, 20, 8), np.float32)
    logits[..., SURFACES.index("other")] = 9
    for (left, top, right, bottom), colour, surface in parts:
        image.paste(SWATCHES.get(colour, colour), (left, top, right, bottom))
        logits[top // 10 : bottom // 10, left // 10 : right // 10] = 9 * (
            np.arange(8) == SURFACES.index(surface)
        )
    return image, SimpleNamespace(
        detector=SimpleNamespace(detect=lambda picture, side: [PERSON, OTHER]),
        segmenter=SimpleNamespace(outlines=lambda picture, box, *_: [box_mask(box, (SIDE, SIDE))]),
        regions=SimpleNamespace(find=lambda picture, *_: Regions(logits, PICTURE)),
    )


def two_people(skin, shirt, trousers="#606060", other_shirt="#808080"):
    return drawn(
        *(((left, 20, left + 60, 50), skin, "skin") for left in (20, 120)),
        (SHIRT, shirt, "top"),
        ((120, 50, 180, 110), other_shirt, "top"),
        *(((left, 110, left + 60, 180), trousers, "bottom") for left in (20, 120)),
    )


def cloth_of(scene, noun, colour):
    image, models = scene
    return RecolourMask(models, PICTURE, image).of(noun, colour)


@pytest.mark.parametrize("skin", ["#f1c8ad", "#c68642", "#5a3020"])
@pytest.mark.parametrize("colour", ["blue", "red"])
def test_a_shirts_region_is_one_persons_and_leaves_out_skin(skin, colour):
    assert np.array_equal(cloth_of(two_people(skin, colour), "shirt", colour), inside(SHIRT))


def test_jeans_of_the_shirts_colour_are_left_alone():
    region = cloth_of(two_people("#c68642", "blue", "blue"), "shirt", "blue")

    assert region[inside(SHIRT)].all()
    assert not region[114:].any()


@pytest.mark.parametrize(
    ("scene", "colour"),
    [
        (two_people("#c68642", "blue", other_shirt="blue"), "blue"),
        (two_people("#c68642", "blue"), "red"),
        (two_people("#c68642", "#7888a0"), "blue"),
    ],
    ids=["two wearers", "absent", "dull"],
)
def test_doubtful_garments_are_declined(scene, colour):
    with pytest.raises(Rejection):
        cloth_of(scene, "shirt", colour)


def test_things_with_a_natural_colour_are_never_repainted():
    image, models = two_people("blue", "blue", "blue")
    models.detector.detect = lambda picture, side: [Detection("bird", 1, PERSON.box)]

    with pytest.raises(Rejection, match="does not come in any colour"):
        cloth_of((image, models), "bird", "blue")


def verdict(edit, strategy, scene, twin, captions=()):
    """The reason for which the check rejects the twin, if it does. It is given no segmenter."""
    image, models = scene
    pictures = SimpleNamespace(open={PICTURE: image, TWIN: twin}.get)
    request = CheckRequest(anchor=PICTURE, twin=TWIN, strategy=strategy, captions=captions)
    try:
        edit.check(request, Tools(SimpleNamespace(regions=models.regions), pictures, None))
    except Rejection as rejection:
        return rejection.reason
    return None


@pytest.mark.parametrize(
    ("boxes", "reason"),
    [
        ([SHIRT], None),
        ([SHIRT, (45, 35, 53, 41)], "paint_spill"),
        ([SHIRT, (90, 60, 110, 90)], "paint_spill"),
        ([(20, 50, 80, 95)], "paint_incomplete"),
        ([(20, 50, 80, 111), (20, 111, 80, 130)], "false_caption"),
        ([], "change_not_visible"),
    ],
    ids=["clean", "a mouth", "a wall", "a hem left", "the shorts too", "nothing"],
)
def test_the_check_judges_the_paint_that_it_sees(boxes, reason):
    scene = two_people("#c68642", "blue", "blue" if reason == "false_caption" else "#606060")
    scene[0].paste("#808080", (120, 110, 180, 180))
    twin = scene[0].copy()
    for box in boxes:
        twin.paste(SWATCHES["red"], box)
    captions = ("A boy in a blue shirt.", "A boy in blue shorts.")
    strategy = recolour.recolouring("shirt", "boy", "blue", "red")

    assert verdict(recolour, strategy, scene, twin, captions) == reason


def test_a_flat_cut_out_is_rejected():
    image, models = two_people("#c68642", "blue")
    for left in range(24, 76, 8):
        image.paste("#183c84", (left, 50, left + 4, 110))
    flat, shaded = image.copy(), paint.repaint(image, inside(SHIRT), "red")
    flat.paste(SWATCHES["red"], SHIRT)
    strategy = recolour.recolouring("shirt", "boy", "blue", "red")

    found = [verdict(recolour, strategy, (image, models), twin) for twin in (flat, shaded)]

    assert found == ["paint_unnatural", None]


def landscape(shade):
    return drawn(
        ((0, 0, 200, 200), "#702020", "other"),
        ((0, 0, 200, 80), shade, "sky"),
        ((60, 120, 120, 180), shade, "top"),
    )


@pytest.mark.parametrize(
    ("shade", "old", "new"),
    [
        ("#5090e0", "blue", "gray"),
        ("#b0d8ff", "blue", "white"),
        ("#b8b8bc", "gray", "blue"),
        ("#fafafa", "white", "blue"),
    ],
)
def test_the_sky_changes_and_a_shirt_of_its_colour_does_not(shade, old, new):
    image, models = landscape(shade)
    sky = Sky(image, regions := models.regions.find(PICTURE))
    assert (sky.colour(), sky.paints_for(old)[0]) == (old, new)

    twin = sky.painted(new, things=inside((0, 0, 0, 0)))

    assert Sky(twin, regions).colour() == new
    assert np.array_equal(np.asarray(twin)[85:], np.asarray(image)[85:])
    assert verdict(scenery, scenery.changing("sky", old, new), (image, models), twin) is None


def test_a_blot_in_the_sky_is_rejected():
    image, models = landscape("#5090e0")
    twin = Sky(image, models.regions.find(PICTURE)).painted("gray", inside((0, 0, 0, 0)))
    twin.paste(image.crop((90, 30, 100, 40)), (90, 30))

    reason = verdict(scenery, scenery.changing("sky", "blue", "gray"), (image, models), twin)

    assert reason == "paint_incomplete"


def test_a_white_face_against_a_white_sky_is_not_painted():
    image, models = landscape("#fafafa")

    twin = Sky(image, models.regions.find(PICTURE)).painted("blue", things=inside(FACE))

    assert (np.asarray(twin)[inside((24, 24, 76, 46))] == 250).all()


def test_a_sky_that_runs_into_snow_is_declined():
    image, models = drawn(
        ((0, 0, 200, 200), "#f4f4f4", "other"), ((0, 0, 200, 130), "#f4f4f4", "sky")
    )

    with pytest.raises(Rejection, match="no clear edge"):
        Sky(image, models.regions.find(PICTURE))


@pytest.mark.parametrize(
    ("left", "right", "side"),
    [(0, 0.4, "left"), (0.6, 0.8, "right"), (0.3, 0.6, None), (0.56, 0.68, None), (0, 0.7, None)],
)
def test_a_side_is_named_only_when_it_is_clear(left, right, side):
    assert side_of(Detection("cat", 1, (left, 0.2, right, 0.8))) == side


@pytest.mark.parametrize(
    ("noun", "turns", "side"),
    [
        ("dog", [0.8], "right"),
        ("dog", [-0.6], "left"),
        ("dog", [0.5], None),
        ("dogs", [0.8, 0.8], None),
    ],
)
def test_only_one_subject_that_is_clearly_turned_faces_a_way(noun, turns, side):
    found = [Detection("dog", 1, (n / 2, 0.2, n / 2 + 0.2, 0.8)) for n in range(len(turns))]
    models = SimpleNamespace(facing=SimpleNamespace(read=lambda picture, box: turns[0]))
    masks = SimpleNamespace(models=models, picture=PICTURE, detections=found)

    assert read_side(Bearing("facing", noun), masks, []) == side


@pytest.mark.parametrize(
    ("lefts", "caption", "side"),
    [
        ((0.0, 0.25), "Two dogs play.", "left"),
        ((0.0, 0.4), "Two dogs play.", None),
        ((0.0, 0.25), "Three dogs play.", None),
        ((0.0, 0.25), "3 dogs play.", None),
    ],
)
def test_what_is_said_of_several_holds_for_each_that_a_caption_counts(lefts, caption, side):
    found = [Detection("dog", 1, (left, 0.2, left + 0.2, 0.8)) for left in lefts]

    assert (
        read_side(Bearing("placed", "dogs"), SimpleNamespace(detections=found), [caption]) == side
    )


@pytest.mark.parametrize(("trunk", "side"), [((0.05, 0.3), "left"), ((0.35, 0.55), None)])
def test_a_side_goes_by_the_body_and_not_by_an_outstretched_arm(trunk, side):
    man = Detection("person", 1, (0.05, 0.2, 0.55, 0.8))
    body = box_mask((0.05, 0.3, 0.55, 0.33), (100, 100))
    body |= box_mask((trunk[0], 0.2, trunk[1], 0.8), body.shape)
    masks = SimpleNamespace(detections=[man], look_at=lambda thing: (thing.box, body))

    assert read_side(Bearing("placed", "man"), masks, []) == side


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
    suit = paint.pixels_of(paint.to_hsv(anchor), "orange") & box_mask((0, 0.3, 1, 1), (400, width))
    painted = paint.repaint(anchor, suit, "blue")

    def excess(image):
        return abs(len(encode_jpeg(image, 95)) / len(encode_jpeg(anchor, 95)) - 1)

    assert excess(jpeg_traces.on_the_grid(ImageOps.mirror(anchor))) < 0.01
    assert (excess(ImageOps.mirror(anchor)) > 0.03) == bool(width % 8)
    disguised = jpeg_traces.recompressed(painted, anchor, source)
    assert excess(disguised) < excess(painted) / 2
    assert np.array_equal(np.asarray(disguised)[:96], np.asarray(anchor)[:96])
