"""What editors deliver in place of an edit, or on top of it."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps
from skimage import data

from ccd.core.errors import Rejection
from ccd.core.records import Candidate, ScreenRequest
from ccd.core.taxonomy import load_taxonomy
from ccd.images.codec import decode, encode_jpeg, encode_png
from ccd.images.mending import mended
from ccd.pipeline.screen import screen
from ccd.pipeline.settings import TwinScreenSettings
from ccd.store.pictures import BlobStore, Pictures
from tests.support.fakes import strategy
from tests.support.photos import textured

ANCHOR = Image.fromarray(data.astronaut()).crop((0, 0, 512, 384))
BLUE, DISC = (20, 40, 230), (200, 190, 290, 280)
EDIT = ANCHOR.copy()
ImageDraw.Draw(EDIT).ellipse(DISC, fill=BLUE)
SEPIA = ImageOps.colorize(ANCHOR.convert("L"), "black", "#ffe0b0")


@pytest.fixture
def screened(tmp_path):
    pictures = Pictures(BlobStore(tmp_path))

    def run(image, aspect="entity.attribute"):
        encoded = encode_png(image) if image.mode == "RGBA" else encode_jpeg(image, 92)
        request = ScreenRequest(
            anchor=pictures.save(ANCHOR),
            candidate=Candidate(blob=pictures.blobs.put(encoded), made_by="test"),
            strategy=strategy("blue", aspect=aspect),
        )
        found = screen(request, pictures, TwinScreenSettings(), load_taxonomy())
        return found.mended, pictures.open(found.picture)

    return run


def marked(image, place=(500, 374), anchor="rd", fill="white"):
    font = ImageFont.load_default(17)
    ImageDraw.Draw(image := image.copy()).text(place, "AI generated", fill, font, anchor)
    return image


def with_strips(image):
    ImageDraw.Draw(image := image.copy()).rectangle((0, 360, 512, 384), "white")
    return image


def only_the_disc():
    ImageDraw.Draw(layer := Image.new("RGBA", ANCHOR.size)).ellipse(DISC, fill=BLUE)
    return layer


def side_by_side(first, second, size):
    both = Image.new("RGB", (1030, 384), "white")
    both.paste(first)
    both.paste(second, (518, 0))
    return both.resize(size)


def noise(grain):
    size = (384 // grain, 512 // grain, 3)
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, size, np.uint8)).resize(
        ANCHOR.size
    )


MENDABLE = {
    "a pale mark": (marked(EDIT), "watermark"),
    "two marks": (marked(marked(EDIT), (500, 8), "ra", "black"), "watermark"),
    "a strip": (with_strips(EDIT), "border"),
    "a frame": (ImageOps.expand(EDIT, (20, 15), "white"), "border"),
    "a letterbox": (ImageOps.pad(EDIT, (640, 640), color="magenta"), "border"),
    "a layer": (only_the_disc(), "transparent parts"),
    "stretched": (EDIT.resize((640, 640)), "shape"),
    "cropped": (ImageOps.fit(EDIT, (640, 640)), "shape"),
    "cropped at one end": (EDIT.crop((0, 0, 512, 320)), "shape"),
    "painted on": (Image.fromarray(np.pad(EDIT, ((64, 64), (0, 0), (0, 0)), "reflect")), "shape"),
}


@pytest.mark.parametrize(("image", "fault"), MENDABLE.values(), ids=MENDABLE)
@pytest.mark.slow
def test_the_anchor_mends_what_it_can(screened, image, fault):
    faults, twin = screened(image)

    wrong = np.abs(np.asarray(twin, int) - EDIT).max(axis=2) > 70
    wrong[180:290, 190:300] = False
    assert (faults, twin.size, wrong.sum()) == ((fault,), ANCHOR.size, 0)
    assert np.abs(np.subtract(twin.getpixel((245, 235)), BLUE)).max() < 20
    assert mended(ANCHOR, decode(encode_jpeg(twin, 90))).faults == ()


@pytest.mark.parametrize(
    "framed", [lambda i: i.resize((640, 640)), lambda i: ImageOps.pad(i, (640, 640), color="blue")]
)
def test_a_change_of_everything_is_kept_where_all_of_the_anchor_is_there(screened, framed):
    _, twin = screened(framed(SEPIA), "style.presentation")

    assert np.abs(np.asarray(twin, int) - SEPIA).mean() < 6


REJECTED = {
    "fine noise": (noise(2), "noise"),
    "blotches": (noise(8), "noise"),
    "a wide collage": (side_by_side(ANCHOR, SEPIA, (1030, 384)), "collage"),
    "a squeezed collage": (side_by_side(ANCHOR, EDIT, ANCHOR.size), "collage"),
    "a strip over a new style": (with_strips(SEPIA), "border"),
    "a cropped new style": (ImageOps.fit(SEPIA, (640, 640)), "too_different"),
    "a mark on a redrawn picture": (marked(textured(3).resize(ANCHOR.size)), "watermark"),
    "a mark on a new tone": (marked(ANCHOR.point(lambda level: level // 2 + 60)), "watermark"),
    "a mark and no edit": (marked(ANCHOR), "unchanged"),
    "a cut-out of another shape": (only_the_disc().crop((150, 150, 406, 384)), "transparent"),
}


@pytest.mark.parametrize(("image", "reason"), REJECTED.values(), ids=REJECTED)
@pytest.mark.slow
def test_the_rest_is_rejected_with_its_cause(screened, image, reason):
    with pytest.raises(Rejection) as rejection:
        screened(image, "scene.attribute")

    assert rejection.value.reason == reason


def test_the_anchors_own_border_and_mark_are_no_fault():
    anchor, edit = (marked(ImageOps.expand(each, 30), (540, 430)) for each in (ANCHOR, EDIT))

    assert mended(anchor, edit).faults == ()
