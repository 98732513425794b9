"""Images on disk: their bytes under their SHA-256, decoded, and as thumbnails."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops

from ccd.core.errors import ItemFailure
from ccd.core.files import read_inside, write_atomically
from ccd.core.hashing import sha256
from ccd.core.records import Picture
from ccd.images.codec import RESCALED, decode, encode_jpeg, encode_png
from ccd.images.compare import THUMBNAIL_SIZE, Comparison, compare, phash, thumbnail_of

# A smaller picture decodes as fast as its thumbnail is read.
_KEPT_FROM_PIXELS = 256 * 256


class BlobStore:
    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, blob: str) -> Path:
        return self.root / f"{blob[:2]}/{blob}"

    def names(self) -> Iterator[str]:
        return (path.name for path in self.root.glob("??/" + "[0-9a-f]" * 64))

    def change_times(self) -> dict[str, int]:
        """For each blob, when its file last changed. No program can set that time back."""
        times: dict[str, int] = {}
        for folder in self.root.glob("??/"):
            with os.scandir(folder) as files:
                times |= {f.name: f.stat().st_ctime_ns for f in files if len(f.name) == 64}
        return times

    def is_sound(self, blob: str) -> bool:
        try:
            return bool(self.get(blob))
        except ItemFailure:
            return False

    def half_written(self) -> Iterator[Path]:
        """What killed builds have left behind."""
        return self.root.glob("??/.*.partial")

    def put(self, data: bytes, *, durable: bool = True) -> str:
        """Bytes that are checked and made again whenever they are used need not be `durable`."""
        blob = sha256(data)
        path = self.path(blob)
        # Comparing, not just looking, lets a redone step mend a damaged file.
        if not path.is_file() or path.read_bytes() != data:
            write_atomically(path, data, durable=durable)
        return blob

    def get(self, blob: str) -> bytes:
        try:
            data = self.path(blob).read_bytes()
        except FileNotFoundError as error:
            raise ItemFailure(f"the workspace has lost its image blob {blob}") from error
        if sha256(data) != blob:
            # A disk's own decay changes no time, and a build reads only the blobs that changed.
            with suppress(OSError):
                self.path(blob).touch()
            raise ItemFailure(f"the workspace's image blob {blob} is damaged")
        return data


class Thumbnails:
    """A cache. Deleting its folder costs only time."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def path(self, blob: str) -> Path:
        return self._root / f"{blob[:2]}/{blob}"

    def keep(self, blob: str, image: Image.Image) -> None:
        if image.width * image.height >= _KEPT_FROM_PIXELS:
            # Level 0 compresses nothing, and adds the checksum that shows up a torn file.
            data = zlib.compress(thumbnail_of(image).tobytes(), level=0)
            write_atomically(self.path(blob), data, durable=False)

    def get(self, blob: str) -> Image.Image | None:
        try:
            pixels = zlib.decompress(self.path(blob).read_bytes())
        except (FileNotFoundError, zlib.error):
            return None
        return Image.frombytes("RGB", THUMBNAIL_SIZE, pixels)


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
        # A blob must stand for one set of pixels, and a range that is guessed may be guessed anew.
        encoded = None if RESCALED in image.info else encoded
        blob = self.blobs.put(encoded or encode_png(image))
        return Picture(blob=blob, width=image.width, height=image.height, phash=phash(image))

    def shows(self, picture: Picture, image: Image.Image, tolerance: int = 0) -> bool:
        """Whether it is sure to have the image's pixels, which a lost blob is not."""
        with suppress(ItemFailure):
            if image.size == (picture.width, picture.height):
                own = self.open(picture)
                furthest = int(np.asarray(ImageChops.difference(own, image)).max())
                return furthest <= tolerance and RESCALED not in own.info
        return False

    def of_release(self, release: Path, name: str) -> Picture | None:
        """Store a released image again, if its file is still there."""
        return self.save(decode(data), data) if (data := read_inside(release, name)) else None

    def for_comparing(self, picture: Picture) -> Image.Image:
        """The picture or its thumbnail, which compare alike."""
        return (self._thumbnails and self._thumbnails.get(picture.blob)) or self.open(picture)

    def for_release(self, image: Image.Image, quality: int) -> str:
        """The blob of the JPEG that a release holds. It is checked on use, and can be made anew."""
        return self.blobs.put(encode_jpeg(image, quality), durable=False)

    def compare(self, first: Picture, second: Picture) -> Comparison:
        hashes = (first.phash, second.phash)
        return compare(self.for_comparing(first), self.for_comparing(second), hashes)
