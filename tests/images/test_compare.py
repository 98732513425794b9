import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from ccd.images.borders import flat_share
from ccd.images.codec import decode, encode_jpeg
from ccd.images.compare import HashIndex
from ccd.images.same_picture import is_same_picture, views_of


def same(first, second):
    return is_same_picture(views_of(first), views_of(second))


def copies_of(image):
    width, height = image.size
    x, y = round(width * 0.03), round(height * 0.03)
    yield decode(encode_jpeg(image, 30))
    yield image.resize((width // 2, height // 2))
    yield image.crop((x, y, width - x, height - y))
    yield image.crop((x, y, width, height))


@pytest.mark.parametrize("load", [data.astronaut, data.coffee, data.chelsea, data.rocket])
def test_copies_are_the_same_and_small_edits_are_not(load):
    image = Image.fromarray(load())
    edited = image.copy()
    edited.paste("lime", (100, 100, 100 + image.width // 20, 100 + image.height // 20))

    assert all(same(image, copy) for copy in copies_of(image))
    assert not same(image, edited)
    assert not same(image, image.convert("L").convert("RGB"))


def test_real_edits_are_different(sample_data, cli):
    befores = sorted((sample_data / "pairs" / "magicbrush").glob("*_before.png"))
    found = [
        json.loads(cli("compare", path, str(path).replace("_before", "_after"), "--json").out)
        for path in befores
    ]

    assert [pair["same"] for pair in found] == [False] * 20
    assert sum(pair["phash_distance"] <= 10 for pair in found) >= 10


@pytest.mark.slow
def test_copies_of_real_photos_are_the_same(sample_data):
    paths = sorted((sample_data / "coco" / "images").iterdir())
    # Those that are mostly sky or white meet the stricter test for graphics.
    images = {path.name: decode(path.read_bytes()) for path in paths}
    images = {
        n: i for at, (n, i) in enumerate(images.items()) if at % 4 == 0 or flat_share(i) > 0.4
    }

    missed = [name for name, i in images.items() for c in copies_of(i) if not same(i, c)]
    assert len(images) > 40 and missed == []


@given(st.lists(st.integers(0, 2**64 - 1), min_size=1), st.integers(0, 40))
def test_the_index_finds_what_brute_force_finds(hashes, radius):
    index = HashIndex()
    for key, value in enumerate(hashes):
        index.add(str(key), f"{value:016x}")
    index.remove("1")

    near = [
        str(k) for k, v in enumerate(hashes) if (v ^ hashes[0]).bit_count() <= radius and k != 1
    ]
    assert index.near_any([f"{hashes[0]:016x}"], radius) == near
