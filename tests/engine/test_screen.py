import pytest
from PIL import Image, ImageOps

from ccd.pipeline.config import ScreenSettings
from ccd.pipeline.errors import Rejection
from ccd.pipeline.images.codec import encode_jpeg, encode_png
from ccd.pipeline.records import Candidate
from ccd.pipeline.requests import ScreenRequest
from ccd.pipeline.stages.screen import screen
from ccd.pipeline.store.blobs import BlobStore
from ccd.pipeline.store.pictures import Pictures
from ccd.pipeline.taxonomy import load_taxonomy
from tests.support.fakes import patched, strategy
from tests.support.photos import photo

ANCHOR = photo(1, (480, 360))
EDIT = patched(ANCHOR, 0)


@pytest.fixture
def screened(tmp_path):
    pictures = Pictures(BlobStore(tmp_path))

    def run(image, region=None, **fields):
        data = image if isinstance(image, bytes) else encode_png(image)
        candidate = Candidate(blob=pictures.blobs.put(data), made_by="test", region=region)
        request = ScreenRequest(
            anchor=pictures.save(ANCHOR), candidate=candidate, strategy=strategy("red", **fields)
        )
        return screen(request, pictures, ScreenSettings(), load_taxonomy())

    return run


def slightly_zoomed():
    image = ANCHOR.crop((24, 18, 456, 342)).resize(ANCHOR.size)
    image.paste("white", (200, 150, 240, 190))
    return image


@pytest.mark.parametrize(
    ("image", "options", "reason"),
    [
        (b"<html>gone</html>", {}, "unreadable"),
        (encode_jpeg(EDIT, 90)[:4000], {}, "unreadable"),
        (EDIT.resize((120, 90)), {}, "too_small"),
        (photo(2, (200, 150)), {"method": "search"}, "too_small"),
        (Image.new("RGB", ANCHOR.size), {}, "blank"),
        (encode_jpeg(ANCHOR.resize((1184, 896)), 60), {}, "unchanged"),
        (ANCHOR.crop((7, 5, 473, 355)), {"method": "search"}, "unchanged"),
        (photo(2, ANCHOR.size), {}, "too_different"),
        (EDIT.resize((480, 480)), {}, "too_different"),
        (EDIT, {"region": (0.9, 0.9, 1, 1)}, "too_different"),
        (ImageOps.mirror(EDIT), {"operation": "mirror"}, "too_different"),
        (slightly_zoomed(), {}, "shifted"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_candidates_get_their_reason(screened, image, options, reason):
    with pytest.raises(Rejection) as rejection:
        screened(image, **options)

    assert rejection.value.reason == reason


def test_an_edit_returns_to_its_anchors_size(screened):
    picture = screened(EDIT.resize((1184, 896))).picture

    assert (picture.width, picture.height) == ANCHOR.size


def test_a_searched_twin_gets_its_anchors_long_side(screened):
    picture = screened(photo(2, (600, 960)), method="search").picture

    assert (picture.width, picture.height) == (300, 480)


def test_a_change_of_scene_or_a_mirror_may_alter_everything(screened):
    assert screened(photo(2, ANCHOR.size), aspect="scene.type").change > 10
    assert screened(ImageOps.mirror(ANCHOR), operation="mirror").change > 10
