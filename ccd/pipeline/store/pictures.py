"""Decoded images, read from and written to the blob store."""

from functools import lru_cache

from PIL import Image

from ccd.pipeline.images.codec import decode, encode_jpeg, encode_png
from ccd.pipeline.images.compare import Comparison, compare, phash
from ccd.pipeline.records import Picture
from ccd.pipeline.store.blobs import BlobStore
from ccd.pipeline.store.thumbnails import Thumbnails


class Pictures:
    def __init__(self, blobs: BlobStore, thumbnails: Thumbnails | None = None) -> None:
        self.blobs = blobs
        self._thumbnails = thumbnails
        # The steps of one group ask for the same few images in a row. Callers do not alter them.
        self.decoded = lru_cache(maxsize=32)(lambda blob: decode(blobs.get(blob)))

    def open(self, picture: Picture) -> Image.Image:
        return self.decoded(picture.blob)

    def save(self, image: Image.Image, encoded: bytes | None = None) -> Picture:
        """Store an image losslessly, or as the `encoded` bytes that it was decoded from."""
        blob = self.blobs.put(encoded or encode_png(image))
        return Picture(blob=blob, width=image.width, height=image.height, phash=phash(image))

    def for_comparing(self, picture: Picture) -> Image.Image:
        """The picture or its thumbnail, which compare alike."""
        return (self._thumbnails and self._thumbnails.get(picture.blob)) or self.open(picture)

    def for_release(self, image: Image.Image, quality: int) -> str:
        """The blob of the JPEG that a release holds. It is checked on use, and can be made anew."""
        return self.blobs.put(encode_jpeg(image, quality), durable=False)

    def compare(self, first: Picture, second: Picture) -> Comparison:
        hashes = (first.phash, second.phash)
        return compare(self.for_comparing(first), self.for_comparing(second), hashes)
