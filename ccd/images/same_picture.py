"""Decides whether two images are one picture, for duplicates, takedowns and leaks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, product

import cv2
import numpy as np
from PIL import Image

from ccd.images.borders import Edges, flat_share, insides
from ccd.images.codec import resized
from ccd.images.compare import (
    SAME_PHASH_WITHIN,
    THUMBNAIL_SIZE,
    Comparison,
    Floats,
    change_under,
    compare,
    could_be_same,
    phash,
    phash_distance,
    thumbnail_of,
    to_lab,
)
from ccd.images.registration import blurred, scaling

Loader = Callable[[], Image.Image]

# From the linear values of Display P3, Adobe RGB and ProPhoto to sRGB's, and each one's gamma.
_WIDE_GAMUTS = (
    (((1.2249, -0.2249, 0), (-0.0421, 1.0421, 0), (-0.0196, -0.0786, 1.0983)), None),
    (((1.3984, -0.3984, 0), (0, 1, 0), (0, -0.0429, 1.0429)), 2.2),
    (((2.0341, -0.7274, -0.3067), (-0.2288, 1.2317, -0.0029), (-0.0086, -0.1533, 1.1619)), 1.8),
)
_GRAPHIC_FROM = 0.5
# A lost profile must explain nearly all of the change, or a recolour could pass for one.
_LEFT_BY_A_PROFILE = 0.4
_MOST_LEFT, _MOST_BY_A_PROFILE = 7.0, 60.0

_DETAIL_SIDE = 1024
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


@dataclass(frozen=True)
class Framing:
    """An image, or what lies within its border. Most pairs are told apart without loading it."""

    load: Loader
    thumbnail: Image.Image
    phash: str
    box: Edges | None = None
    is_even: bool = True

    def image(self) -> Image.Image:
        return self.load().crop(self.box) if self.box else self.load()

    def is_graphic(self) -> bool:
        """A page stays one without its margins, and a photo is none for lying on white."""
        whole, own = map(flat_share, (self.load(), self.image()))
        return own > (_GRAPHIC_FROM / 2 if whole > _GRAPHIC_FROM else _GRAPHIC_FROM)


def views_of(source: Image.Image | Loader) -> list[Framing]:
    load = source if callable(source) else lambda: source
    image = load()
    parts = ((image.crop(box), box, is_even) for box, is_even in insides(image).items())
    return [
        Framing(load, thumbnail_of(part), phash(part), box, is_even)
        for part, box, is_even in ((image, None, True), *parts)
    ]


def inner_hashes(image: Image.Image) -> list[str]:
    return [phash(image.crop(box)) for box in insides(image)]


def is_same_picture(first: list[Framing], second: list[Framing]) -> bool:
    """Re-encoded, resized, slightly cropped, given a border or stripped of its colour profile."""
    # With both trimmed unevenly, a thing that has moved on a plain ground would seem not to have.
    pairs = product(first, second)
    return any(
        _is_copy(a, b) for a, b in pairs if not (a.box and b.box) or (a.is_even and b.is_even)
    )


def _is_copy(first: Framing, second: Framing) -> bool:
    small = first.thumbnail, second.thumbnail
    if phash_distance(first.phash, second.phash) > SAME_PHASH_WITHIN:
        return False
    if not (_is_lit_alike(*small) or could_be_same(*small)):
        return False
    found = compare(*small, (first.phash, second.phash))
    if not (found.same or _lost_its_profile(*small, found)):
        return False
    is_graphic = first.is_graphic() and second.is_graphic()
    return not _differ_in_detail(first.image(), second.image(), found.warp, is_graphic=is_graphic)


def _is_lit_alike(first: Image.Image, second: Image.Image) -> bool:
    greys = [np.asarray(image.convert("L").reduce(8), float).ravel() for image in (first, second)]
    one, other = (grey - grey.mean() for grey in greys)
    return bool(one @ other > 0.9 * np.linalg.norm(one) * np.linalg.norm(other))


def _lost_its_profile(first: Image.Image, second: Image.Image, found: Comparison) -> bool:
    if found.change > _MOST_BY_A_PROFILE:
        return False
    pairs = chain(
        product(_as_wide_gamut(first), [second]), product([first], _as_wide_gamut(second))
    )
    most = min(_LEFT_BY_A_PROFILE * found.change, _MOST_LEFT)
    return any(change_under(found.warp, *pair) < most for pair in pairs)


def _as_wide_gamut(image: Image.Image) -> Iterator[Image.Image]:
    """How it would look with each profile that it may have lost."""
    values = np.asarray(image, np.float32) / 255
    as_srgb = np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    for matrix, gamma in _WIDE_GAMUTS:
        own = values**gamma if gamma else as_srgb
        linear: Floats = np.clip(own @ np.array(matrix, np.float32).T, 0, 1)
        coded = np.where(linear < 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
        yield Image.fromarray((coded * 255).round().astype(np.uint8))


def _differ_in_detail(
    first: Image.Image, second: Image.Image, warp: Floats, *, is_graphic: bool
) -> bool:
    """Finds what thumbnails hide: other words on a page or label, or another line in a chart.

    `warp` aligns their thumbnails. In a photo, a mark that one lacks may be a watermark.
    """
    width, height = min(first.size, second.size, key=lambda size: size[0] * size[1])
    scale = min(1, _DETAIL_SIDE / max(width, height))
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
