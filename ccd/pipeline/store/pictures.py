"""Decoded images, read from and written to the blob store."""

from functools import lru_cache

from PIL import Image

from ccd.pipeline.images.codec import decode, encode_png
from ccd.pipeline.images.compare import Comparison, compare, phash
from ccd.pipeline.records import Picture
from ccd.pipeline.store.blobs import BlobStore


class Pictures:
    def __init__(self, blobs: BlobStore) -> None:
        self.blobs = blobs
        # The steps of one group ask for the same few images in a row. Callers do not alter them.
        self.decoded = lru_cache(maxsize=32)(lambda blob: decode(blobs.get(blob)))

    def open(self, picture: Picture) -> Image.Image:
        return self.decoded(picture.blob)

    def save(self, image: Image.Image, encoded: bytes | None = None) -> Picture:
        """Store an image losslessly, or as the `encoded` bytes that it was decoded from."""
        blob = self.blobs.put(encoded or encode_png(image))
        return Picture(blob=blob, width=image.width, height=image.height, phash=phash(image))

    def compare(self, first: Picture, second: Picture) -> Comparison:
        return compare(self.open(first), self.open(second), (first.phash, second.phash))
