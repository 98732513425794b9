"""The small copy of a picture that comparisons use, kept so that they need not decode it."""

import zlib
from pathlib import Path

from PIL import Image

from ccd.pipeline.files import write_atomically
from ccd.pipeline.images.compare import THUMBNAIL_SIZE, thumbnail_of

# A smaller picture decodes as fast as its thumbnail is read.
_KEPT_FROM_PIXELS = 256 * 256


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
