"""The fast paths give the answers of the slow ones."""

import numpy as np
import pytest
from PIL import Image
from skimage import data

from ccd.pipeline.images import hash_index
from ccd.pipeline.images.codec import decode, encode_jpeg
from ccd.pipeline.images.compare import compare, could_be_same
from tests.support.photos import photo


def test_the_tables_find_what_a_scan_finds(monkeypatch):
    monkeypatch.setattr(hash_index, "_TABLES_FROM", 100)
    monkeypatch.setattr(hash_index, "_MOST_UNSORTED", 150)
    draw, index, held = np.random.default_rng(0), hash_index.HashIndex(), {}
    centre = 0xF0F0_1234_ABCD_0FF0
    for step in range(1200):
        flipped = draw.choice(64, draw.integers(20), replace=False)
        key, value = str(draw.integers(800)), centre ^ sum(1 << int(bit) for bit in flipped)
        if held.pop(key, None) and step % 2:
            index.remove(key)
        else:
            index.add(key, f"{value:016x}")
            held[key] = value
        radius, wanted = step % 19, (centre, value)[step % 2]

        near = [key for key, value in held.items() if (value ^ wanted).bit_count() <= radius]
        assert index.near(f"{wanted:016x}", radius) == near


@pytest.mark.parametrize("load", [data.astronaut, data.coffee, data.rocket])
def test_the_quick_look_passes_every_copy_and_stops_other_photos(load):
    image = Image.fromarray(load())
    width, height = image.size
    for share in (0, 0.005, 0.03, 0.06):
        copy = decode(encode_jpeg(image.crop((int(share * width), 0, width, height)), 40))

        assert compare(image, copy).same
        assert could_be_same(image, copy) and could_be_same(copy, image)
    assert not could_be_same(image, photo(1))
