"""Tells a copy of a picture from a changed one, and finds the pHashes near a given one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import imagehash
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ccd.core.records import Box
from ccd.images.codec import Pixels

# Float32 at run time; OpenCV's and NumPy's stubs cannot follow that through arithmetic.
Floats = NDArray[Any]

# Copies score under 6 and real edits over 19, so the line sits between them.
SAME_BELOW = 10.0
# Two dim, flat photos can be close in colour without sharing any structure.
SAME_PHASH_WITHIN = 24
_SIDE = 128
THUMBNAIL_SIZE = (_SIDE, _SIDE)
_WINDOW = 8
# A crop moves a corner by less than this share of the side; a larger warp is a failed fit.
_LARGEST_DRIFT = 0.15
_IDENTITY = np.eye(2, 3, dtype=np.float32)

# Batches already run side by side, and on pictures this small OpenCV's own threads only spin.
cv2.setNumThreads(0)


@dataclass(frozen=True)
class Comparison:
    phash_distance: int
    # The largest local colour difference, in Lab units, after alignment.
    change: float
    difference: Floats
    # From the first thumbnail's pixels to the second's.
    warp: Floats

    @property
    def same(self) -> bool:
        """As far as thumbnails show. `is_same_picture` looks closer, and forgives more."""
        return self.change < SAME_BELOW and self.phash_distance <= SAME_PHASH_WITHIN

    def changed_share(self, outside: Box | None = None) -> float:
        """The share of the picture that visibly changed, leaving out a box if one is given."""
        changed = self.difference > SAME_BELOW
        if outside:
            left, top, right, bottom = (round(edge * _SIDE) for edge in outside)
            blur = 3
            changed[max(0, top - blur) : bottom + blur, max(0, left - blur) : right + blur] = False
        return float(changed.mean())


def phash(image: Image.Image) -> str:
    return str(imagehash.phash(image))


def phash_distance(first: str, second: str) -> int:
    return (int(first, 16) ^ int(second, 16)).bit_count()


def compare(
    first: Image.Image, second: Image.Image, hashes: tuple[str, str] | None = None
) -> Comparison:
    """Compare two images. Pass their pHashes if they are already known."""
    distance = phash_distance(*(hashes or (phash(first), phash(second))))
    reference, moving = small_lab(first), small_lab(second)
    difference, best = _magnitude(reference - moving), _IDENTITY
    if not is_in_place(reference, moving) and (warp := _align(reference, moving)) is not None:
        aligned = _difference(reference, moving, warp)
        if aligned.mean() < difference.mean():
            difference, best = aligned, warp
    return Comparison(distance, _largest(difference), difference, best)


def change_under(warp: Floats, first: Image.Image, second: Image.Image) -> float:
    """What `compare` would find, where it is known how the two lie."""
    return _largest(_difference(small_lab(first), small_lab(second), warp))


def _largest(difference: Floats) -> float:
    return round(float(cv2.blur(difference, (_WINDOW, _WINDOW)).max()), 1)


def could_be_same(first: Image.Image, second: Image.Image) -> bool:
    """False if some patch of the first has a colour that no allowed warp could bring there.

    It takes a fraction of the time of an alignment, and most chance matches of pHash fail it.
    """
    reach = math.ceil(_LARGEST_DRIFT * _SIDE)
    patches, others = (cv2.blur(small_lab(i), (_WINDOW, _WINDOW)) for i in (first, second))
    outside = beyond_nearby(patches, others, reach)
    return bool(outside[reach:-reach, reach:-reach].max() < 1.5 * SAME_BELOW)


def beyond_nearby(image: Floats, other: Floats, reach: int) -> Floats:
    """How far each value lies outside the range that the other has within `reach` pixels."""
    around = np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)
    over, under = image - cv2.dilate(other, around), cv2.erode(other, around) - image
    return np.asarray(np.maximum(np.maximum(over, under), 0))


def thumbnail_of(image: Image.Image) -> Image.Image:
    """All that a comparison sees of an image, apart from its pHash."""
    return image.resize(THUMBNAIL_SIZE, Image.Resampling.BILINEAR, reducing_gap=1.5)


def to_lab(pixels: Pixels) -> Floats:
    return np.asarray(cv2.cvtColor(pixels * np.float32(1 / 255), cv2.COLOR_RGB2Lab))


def small_lab(image: Image.Image) -> Floats:
    return to_lab(np.asarray(thumbnail_of(image)))


def is_blank(image: Image.Image) -> bool:
    # Nearly every photo shows in a few samples that it is not blank.
    samples = np.asarray(image.resize((8, 8), Image.Resampling.NEAREST).convert("L"))
    if samples.std() > 24:
        return False
    return float(cv2.meanStdDev(small_lab(image))[1].max()) < 1.5


def is_in_place(reference: Floats, moving: Floats) -> bool:
    """Whether most edges, both upright and level, have moved by under a quarter of a pixel."""
    lightness = reference[..., 0]
    difference = np.abs(lightness - moving[..., 0])[1:-1, 1:-1]
    across = np.abs(lightness[1:-1, 2:] - lightness[1:-1, :-2]) / 2
    down = np.abs(lightness[2:, 1:-1] - lightness[:-2, 1:-1]) / 2
    for slope in (across, down):
        edges = slope > max(1.5 * float(slope.mean()), 0.5)
        still = edges & (difference < 0.25 * slope)
        if np.count_nonzero(still) <= 0.6 * np.count_nonzero(edges):
            return False
    return True


def _align(reference: Floats, moving: Floats) -> Floats | None:
    warp = _IDENTITY.copy()
    # Coarse to fine: fine texture alone cannot pull a cropped copy into place.
    for blur, rounds in ((15, 20), (3, 15)):
        stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, rounds, 1e-4)
        one, other = (cv2.GaussianBlur(lab[..., 0], (blur, blur), 0) for lab in (reference, moving))
        try:
            _, found = cv2.findTransformECC(one, other, warp, cv2.MOTION_AFFINE, stop)
        except cv2.error:
            return None
        warp = np.asarray(found, np.float32)
        if _drift(warp) > _LARGEST_DRIFT:
            return None
    return warp


def _drift(warp: Floats) -> float:
    corners = np.array([[0, _SIDE, 0, _SIDE], [0, 0, _SIDE, _SIDE], [1, 1, 1, 1]], np.float32)
    return float(np.abs((warp - _IDENTITY) @ corners).max()) / _SIDE


def _difference(reference: Floats, moving: Floats, warp: Floats) -> Floats:
    size, flags = (_SIDE, _SIDE), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(moving, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    shared = cv2.warpAffine(np.ones(size, np.float32), warp, size, flags=flags) > 0.99
    return _magnitude((reference - moved) * shared[..., None])


def _magnitude(signed: Floats) -> Floats:
    smooth = cv2.GaussianBlur(signed, (0, 0), 1)
    return np.asarray(np.sqrt(cv2.transform(smooth * smooth, np.ones((1, 3)))), np.float32)


class HashIndex:
    """An exact Hamming search, which reads all of its keyed hashes. Threads may search at once."""

    def __init__(self) -> None:
        self._hashes = np.zeros(1024, np.uint64)
        self._keys: list[str | None] = []
        self._rows: dict[str, int] = {}

    def add(self, key: str, *phashes: str) -> None:
        self.remove(key)
        self._rows[key] = len(self._keys)
        for phash in phashes:
            if len(self._keys) == len(self._hashes):
                self._hashes = np.concatenate([self._hashes, np.zeros_like(self._hashes)])
            self._hashes[len(self._keys)] = int(phash, 16)
            self._keys.append(key)

    def remove(self, key: str) -> None:
        row = self._rows.pop(key, len(self._keys))
        while self._keys[row : row + 1] == [key]:
            self._keys[row], row = None, row + 1

    def near_any(self, phashes: Sequence[str], radius: int) -> list[str]:
        """In the order in which they were added."""
        hashes = self._hashes[: len(self._keys)]
        distances = (np.bitwise_count(hashes ^ np.uint64(int(phash, 16))) for phash in phashes)
        rows = sorted(row for each in distances for row in np.flatnonzero(each <= radius).tolist())
        return list(dict.fromkeys(key for row in rows if (key := self._keys[row]) is not None))
