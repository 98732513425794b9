"""Finds the picture inside a border or letterbox, and tells flat graphics from photos."""

import cv2
import numpy as np
from PIL import Image

from ccd.images.codec import Pixels, with_long_side

# Left, top, right and bottom, in pixels.
Edges = tuple[int, int, int, int]

_SIDE = 512
# How far a JPEG lets a flat colour stray, in levels, and smears a border inwards, in pixels.
_NOISE, _SMEAR = 12, 2
_LIGHTNESS = np.array([0.3, 0.59, 0.11], np.float32)
_LEAST_INSIDE = 0.2
_MOST_LAYERS = 3


def insides(image: Image.Image, *, only_sharp: bool = False) -> dict[Edges, bool]:
    """Where a picture may lie within it, and whether that is evenly far from opposite sides."""
    if not _has_flat_edge(image):
        return {}
    pixels = np.asarray(with_long_side(image, min(_SIDE, max(image.size))))
    height, width = pixels.shape[:2]
    whole = inner = (0, 0, width, height)
    boxes = {_peeled(pixels, whole, evenly=False): False}
    if not only_sharp:
        layers = [inner := _peeled(pixels, inner, evenly=True) for _ in range(_MOST_LAYERS)]
        boxes |= {layers[0]: True, layers[-1]: True}
    x, y = image.width / width, image.height / height
    return {
        (round(left * x), round(top * y), round(right * x), round(bottom * y)): is_even
        for (left, top, right, bottom), is_even in boxes.items()
        if _LEAST_INSIDE < min((right - left) / width, (bottom - top) / height) < 0.99
    }


def _has_flat_edge(image: Image.Image) -> bool:
    """Four lines of pixels show that nearly every photo has no border."""
    w, h = image.size
    lines = ((0, 0, w, 1), (0, h - 1, w, h), (0, 0, 1, h), (w - 1, 0, w, h))
    return any(_margin(np.asarray(image.crop(line)).reshape(1, -1, 3))[0] for line in lines)


def _margin(pixels: Pixels) -> tuple[int, bool]:
    """How many rows have the first one's colour, and whether a straight edge follows them."""
    colour = np.median(pixels[0, ::4], axis=0).astype(np.float32)

    def strays(rows: Pixels) -> np.ndarray:
        # A JPEG smears colour further than lightness.
        apart = rows[:, ::2] - colour
        return np.asarray(np.abs(apart @ _LIGHTNESS) + np.abs(apart) @ _LIGHTNESS / 4)

    for start in range(0, len(pixels), 16):
        stray = strays(pixels[start : start + 16])
        is_flat = (stray.max(axis=1) < 4 * _NOISE) & (stray.mean(axis=1) < _NOISE / 2)
        if not is_flat.all():
            count = start + int(is_flat.argmin())
            beyond = strays(pixels[min(count + 2 * _SMEAR, len(pixels) - 1)][None])
            is_edge = bool(count and (beyond > _NOISE).mean() > 0.4)
            return count + _SMEAR * is_edge, is_edge
    return len(pixels), False


def _peeled(pixels: Pixels, box: Edges, *, evenly: bool) -> Edges:
    left, top, right, bottom = box
    rows = pixels[top:bottom, left:right]
    columns = rows.transpose(1, 0, 2)
    margins = map(_margin, (rows, rows[::-1], columns, columns[::-1]))
    above, below, before, after = (count * (evenly or is_edge) for count, is_edge in margins)
    if evenly:
        above = below = min(above, below)
        before = after = min(before, after)
    if above + below >= len(rows) or before + after >= len(columns):
        return box
    return left + before, top + above, right - after, bottom - below


def flat_share(image: Image.Image) -> float:
    """The share of it that has its commonest lightness, exactly or nearly."""
    counts = image.resize((128, 128), Image.Resampling.NEAREST).convert("L").histogram()
    return float(np.convolve(counts, np.ones(5), "same").max()) / sum(counts)


def may_be_placeholder(image: Image.Image) -> bool:
    """A few words or a sign, nearly without colour, on a plain ground."""
    if flat_share(image) < 0.7:
        return False
    small = np.asarray(image.resize((128, 128), Image.Resampling.NEAREST))
    tints = cv2.cvtColor(small, cv2.COLOR_RGB2Lab)[..., 1:].astype(int)
    return bool((np.abs(tints - np.median(tints, axis=(0, 1))).max(axis=2) > 15).mean() < 0.03)
