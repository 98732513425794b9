"""Finds what thumbnails hide: other words on a page or label, or another line in a chart."""

from contextlib import suppress

import cv2
import numpy as np
from PIL import Image

from ccd.images.codec import resized
from ccd.images.compare import THUMBNAIL_SIZE, Floats, to_lab
from ccd.images.registration import blurred, scaling

_SIDE = 1024
# In pixels: about a letter, and about a word.
_LETTER, _WORD = 11, 41
# In Lab units. Marks that are fainter than this count as a JPEG's noise.
_NOISE, _COLOUR_NOISE = 1.3, 2.2
_INK = 3.0
# A scanned or photographed page has no plain ground, and differs all over.
_WIDESPREAD = 0.01
_ALIKE_FROM, _REPLACED_BELOW = 0.55, 0.45
# A JPEG can take all the colour out of a small mark.
_COLOUR_LEEWAY = 0.2
_MOST_PLACES = 30


def differ_in_detail(
    first: Image.Image, second: Image.Image, warp: Floats, *, is_graphic: bool
) -> bool:
    """`warp` aligns their thumbnails. In a photo, a mark that one lacks may be a watermark."""
    width, height = min(first.size, second.size, key=lambda size: size[0] * size[1])
    scale = min(1, _SIDE / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    one, other = (to_lab(np.asarray(resized(image, size))) for image in (first, second))
    warp = _scaled(warp, THUMBNAIL_SIZE, size)
    if not _differ(one, other, warp, is_graphic):
        return False
    return _differ(one, other, _refined(one, other, warp), is_graphic)


def _differ(one: Floats, other: Floats, warp: Floats, is_graphic: bool) -> bool:
    size, flags = one.shape[1::-1], cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    other = cv2.warpAffine(other, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    marks = [blurred(each, 1) - cv2.blur(each, (7, 7)) for each in (one, other)]
    both, ours, theirs = _agreements(marks, (1, 0, 0), _NOISE)
    if is_graphic:
        tints = _agreements(marks, (1, 0.5, 0.5), _COLOUR_NOISE)
        in_colour = tints[0] / np.sqrt(tints[1] * tints[2]) + _COLOUR_LEEWAY
        likeness = np.minimum(both / np.sqrt(ours * theirs), in_colour)
    else:
        # A watermark adds to the marks that are there, and other words replace them.
        likeness = both / np.minimum(ours, theirs)
    # What lies at the edge of either may have been cut off, or be the rest of a border.
    whole = np.ones(likeness.shape, np.uint8)
    shared = cv2.warpAffine(whole, warp, size, flags=cv2.WARP_INVERSE_MAP)
    likeness[cv2.erode(shared, np.ones((2 * _LETTER + 1,) * 2, np.uint8), borderValue=0) == 0] = 1
    if is_graphic:
        return bool(likeness.min() < _ALIKE_FROM)
    likeness[np.minimum(ours, theirs) < _INK**2] = 1
    if (likeness < _ALIKE_FROM).mean() > _WIDESPREAD:
        return True
    for _ in range(_MOST_PLACES):
        least, _, (x, y), _ = cv2.minMaxLoc(likeness)
        if least >= _REPLACED_BELOW:
            break
        half = _WORD // 2
        word = np.s_[max(0, y - half) : y + half, max(0, x - half) : x + half]
        if _is_lettering(one[word]) and _is_lettering(other[word]):
            return True
        likeness[word] = 1
    return False


def _agreements(marks: list[Floats], weights: tuple[float, ...], noise: float) -> list[Floats]:
    """Around each pixel, the product of the two pictures' marks, and that of each with itself."""
    products = (marks[a] * marks[b] for a, b in ((0, 1), (0, 0), (1, 1)))
    summed = (cv2.transform(each, np.array([weights], np.float32)) for each in products)
    return [cv2.blur(each, (_LETTER, _LETTER)) + noise**2 for each in summed]


def _is_lettering(patch: Floats) -> bool:
    """Whether most of it is a plain ground."""
    return bool((np.abs(patch[..., 0] - np.median(patch[..., 0])) < 3).mean() > 0.5)


def _scaled(warp: Floats, old: tuple[int, int], new: tuple[int, int]) -> Floats:
    whole = scaling(old, new) @ np.vstack([warp, (0, 0, 1)]) @ scaling(new, old)
    return np.array(whole[:2], np.float32)


def _refined(one: Floats, other: Floats, warp: Floats) -> Floats:
    size = one.shape[1], one.shape[0]
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-4)
    for step in (4, 2, 1):
        small = max(1, size[0] // step), max(1, size[1] // step)
        ours, theirs = (
            cv2.resize(each[..., 0], small, interpolation=cv2.INTER_AREA) for each in (one, other)
        )
        # It does not converge on pictures that differ.
        with suppress(cv2.error):
            start = _scaled(warp, size, small)
            found = cv2.findTransformECC(ours, theirs, start, cv2.MOTION_AFFINE, stop)[1]
            warp = _scaled(found, small, size)
    return warp
