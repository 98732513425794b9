import pytest
from PIL import Image, ImageDraw

from benchmarks.near_copies import CHANGES, saved
from ccd.images.compare import phash
from ccd.images.near_copies import near_copies
from tests.support.photos import textured


def pairs_among(images):
    return list(near_copies({key: phash(image) for key, image in images.items()}, images.get))


@pytest.mark.parametrize("change", CHANGES)
def test_an_altered_copy_is_paired_with_its_photo_alone(change):
    images = {str(seed): textured(seed, (240, 180)) for seed in range(4)}

    assert pairs_among(images | {"copy": saved(CHANGES[change](images["2"]))}) == [("2", "copy")]


@pytest.mark.slow
def test_among_products_on_one_template_only_the_copy_is_one():
    def shirt(seed):
        image = Image.new("RGB", (240, 240), "white")
        ImageDraw.Draw(image).rectangle((30, 20, 210, 230), "navy")
        image.paste(textured(seed, (90, 90)), (75, 70))
        return image

    shirts = {str(seed): shirt(seed) for seed in range(12)}

    assert pairs_among(shirts | {"copy": CHANGES["mirrored"](shirts["5"])}) == [("5", "copy")]
