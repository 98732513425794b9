"""The fast paths give the answers of the slow ones."""

import numpy as np
import pytest
from PIL import Image
from skimage import data

from ccd.images.codec import decode, encode_jpeg
from ccd.images.compare import HashIndex, compare, could_be_same
from ccd.release import cut
from ccd.store.pictures import BlobStore, Pictures, Thumbnails
from tests.support.photos import photo
from tests.support.projects import Project, metadata_of


def test_the_index_finds_what_a_scan_finds_as_hashes_come_and_go():
    draw, index, held = np.random.default_rng(0), HashIndex(), {}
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
        assert index.near_any([f"{wanted:016x}"], radius) == near


@pytest.mark.parametrize("load", [data.astronaut, data.coffee, data.rocket])
def test_the_quick_look_passes_every_copy_and_stops_other_photos(load):
    image = Image.fromarray(load())
    width, height = image.size
    for share in (0, 0.005, 0.03, 0.06):
        copy = decode(encode_jpeg(image.crop((int(share * width), 0, width, height)), 40))

        assert compare(image, copy).same
        assert could_be_same(image, copy) and could_be_same(copy, image)
    assert not could_be_same(image, photo(1))


def test_a_kept_thumbnail_compares_as_its_picture_does(tmp_path):
    thumbnails, image = Thumbnails(tmp_path / "small"), Image.fromarray(data.astronaut())
    pictures = Pictures(BlobStore(tmp_path / "blobs"), thumbnails)
    first, second = pictures.save(image), pictures.save(image.crop((9, 0, 512, 500)))
    slow = pictures.compare(first, second)
    thumbnails.keep(first.blob, image)

    assert pictures.for_comparing(first).size == (128, 128)
    assert np.array_equal(pictures.compare(first, second).difference, slow.difference)
    thumbnails.path(first.blob).write_bytes(thumbnails.path(first.blob).read_bytes()[:-9])
    assert pictures.for_comparing(first).size == image.size


def test_images_encoded_early_are_those_that_a_release_would_encode(project, tmp_path, monkeypatch):
    late = Project(
        tmp_path / "late", project.settings["corpus"]["path"], images={"jpeg_quality": 80}
    )
    late.build()
    late.configure(images={"jpeg_quality": 95})
    expected = metadata_of(late.build())
    monkeypatch.delattr(cut, "decode")

    assert metadata_of(project.build()) == expected
