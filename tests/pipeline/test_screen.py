import json

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from ccd.core.errors import Rejection
from ccd.core.records import Candidate, ScreenRequest
from ccd.core.taxonomy import load_taxonomy
from ccd.images.codec import decode, encode_jpeg, encode_png
from ccd.pipeline.screen import rejection_of, screen
from ccd.pipeline.settings import TwinScreenSettings
from ccd.store.pictures import BlobStore, Pictures
from tests.support.fakes import patched, strategy
from tests.support.photos import photo, textured, zoomed

ANCHOR = textured(1)
EDIT = patched(ANCHOR, 0)


@pytest.fixture
def screened(tmp_path):
    pictures = Pictures(BlobStore(tmp_path))

    def run(image, region=None, **fields):
        limits = {name: fields.pop(name) for name in list(fields) if name.startswith("max_")}
        data = image if isinstance(image, bytes) else encode_png(image)
        candidate = Candidate(blob=pictures.blobs.put(data), made_by="test", region=region)
        request = ScreenRequest(
            anchor=pictures.save(ANCHOR), candidate=candidate, strategy=strategy("red", **fields)
        )
        return screen(request, pictures, TwinScreenSettings(**limits), load_taxonomy())

    run.open = pictures.open
    return run


def painted(box, colour=(250, 20, 200)):
    image = ANCHOR.copy()
    image.paste(colour, box)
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
        (textured(2).resize((480, 480)), {}, "too_different"),
        (EDIT, {"region": (0.9, 0.9, 1, 1)}, "too_different"),
        (ImageOps.mirror(EDIT), {"operation": "mirror"}, "too_different"),
        (zoomed(ANCHOR, 0.12), {}, "shifted"),
        (zoomed(ANCHOR, 0.4), {}, "shifted"),
        (zoomed(ANCHOR, 0.3), {"method": "search"}, "shifted"),
        (ANCHOR.crop((0, 0, 360, 360)), {"method": "search"}, "shifted"),
        (zoomed(EDIT, 0.36), {}, "shifted"),
        (zoomed(EDIT, 0.1), {"max_drift": 0.04}, "shifted"),
        (photo(2, ANCHOR.size), {"max_local_change": 0.6}, "too_different"),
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


def test_a_zoomed_local_edit_is_pasted_onto_the_anchors_own_pixels(screened):
    delivered = zoomed(ImageEnhance.Brightness(painted((200, 150, 260, 210))).enhance(1.03), 0.043)

    result = screened(encode_jpeg(delivered.resize((1184, 896)), 90))

    twin, anchor = np.asarray(screened.open(result.picture)).astype(int), np.asarray(ANCHOR)
    changed = np.argwhere((twin != anchor).any(axis=2))
    assert result.alignment == "pasted"
    assert (changed.min(axis=0) > (115, 165)).all() and (changed.max(axis=0) < (245, 295)).all()
    assert np.abs(twin[154:206, 204:256] - (250, 20, 200)).mean() < 5
    assert result.region == pytest.approx((200 / 480, 150 / 360, 260 / 480, 210 / 360), abs=0.06)


def test_an_edit_that_left_the_other_pixels_alone_keeps_even_its_faint_parts(screened):
    edit = painted((200, 150, 260, 210))
    edit.paste(ImageEnhance.Brightness(ANCHOR.crop((20, 20, 60, 60))).enhance(0.9), (20, 20))

    assert screened.open(screened(edit).picture).tobytes() == edit.tobytes()


def test_a_change_at_the_edge_goes_on_through_the_strip_that_the_zoom_cut_off(screened):
    twin = screened.open(screened(zoomed(painted((0, 150, 80, 230)), 0.043)).picture)

    assert np.abs(np.asarray(twin)[160:220, :8].astype(int) - (250, 20, 200)).mean() < 10


@pytest.mark.parametrize(
    ("image", "aspect", "alignment"),
    [
        (painted((200, 150, 260, 210)), "scene.attribute", "as_delivered"),
        (painted((0, 0, 480, 200)), "entity.type", "as_delivered"),
        (ImageEnhance.Brightness(ANCHOR).enhance(0.75), "scene.attribute", "as_delivered"),
        (textured(2), "entity.type", "redrawn"),
    ],
    ids=["a global aspect", "most of the picture", "only the tone", "redrawn"],
)
def test_what_cannot_be_pasted_is_left_to_the_check_as_delivered(
    screened, image, aspect, alignment
):
    result = screened(image, aspect=aspect)

    assert (result.alignment, screened.open(result.picture).tobytes()) == (
        alignment,
        image.tobytes(),
    )


@pytest.mark.slow
def test_compare_gives_the_drift_and_the_screens_verdict(cli, tmp_path):
    def compared(image, *options):
        ANCHOR.save(tmp_path / "a.png")
        image.save(tmp_path / "b.png")
        return cli("compare", tmp_path / "a.png", tmp_path / "b.png", "--json", *options)

    crop = json.loads(compared(zoomed(ANCHOR, 0.1), "--aspect", "entity.type").out)
    edit = json.loads(compared(EDIT, "--aspect", "Entity Type").out)
    other = json.loads(compared(textured(2)).out)

    assert (crop["drift"], crop["screen"]) == (pytest.approx(0.05, abs=0.002), "shifted")
    assert (edit["drift"], edit["screen"]) == (pytest.approx(0, abs=0.001), "ok")
    assert (other["drift"], "screen" in other) == (None, False)
    assert "entity.emotion" in compared(EDIT, "--aspect", "mood").err


@pytest.mark.slow
def test_real_good_edits_pass_and_crops_of_their_anchors_do_not(sample_data):
    folder = sample_data / "edits"
    rows = map(json.loads, (folder / "index.jsonl").read_text().splitlines())
    for row in [row for row in rows if row["label"] == "good"][::3]:
        anchor, edit = (decode((folder / row[name]).read_bytes()) for name in ("before", "after"))

        assert rejection_of(anchor, edit, row["aspect"]) is None, row["id"]
        assert rejection_of(anchor, zoomed(anchor, 0.13), row["aspect"]), row["id"]
