"""Finds what editors deliver in place of an edit, or on top of it."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np
from PIL import Image

from ccd.images.borders import Edges, insides
from ccd.images.codec import Pixels, resized
from ccd.images.compare import Floats
from ccd.images.registration import by_features, shrunk

# Of the variance at 64 by 64, what is left at 8 by 8. Photos keep over twice as much.
_NOISE_KEEPS = 0.12
SLIGHT_DRIFT = 0.08
# A deeper flat strip is more likely a sky or a wall.
_DEEPEST_BORDER = 0.25
_MARK_SIDE = 512
# By how many levels a mark stands out, and how far it may reach from the corner, as shares.
_MARK_CONTRASTS, _CORNER = (28, 56), (0.42, 0.15)
# In pixels at that side: a mark's least area, and its least distance from the picture's edge.
_LEAST_MARK, _MARK_MARGIN = 50, 2


def is_noise(anchor: Image.Image, edit: Image.Image) -> bool:
    def kept(image: Image.Image) -> float:
        fine = np.asarray(image.resize((64, 64), Image.Resampling.BOX), float)
        coarse = fine.reshape(8, 8, 8, 8, 3).mean(axis=(1, 3))
        return float((coarse.var(axis=(0, 1)).sum() + 1e-3) / (fine.var(axis=(0, 1)).sum() + 1e-3))

    return kept(edit) < min(_NOISE_KEEPS, kept(anchor) / 3)


def is_collage(anchor: Image.Image, edit: Image.Image) -> bool:
    """One half is the whole anchor, or the two halves show one scene, as the anchor's do not."""

    def is_same(first: Image.Image, second: Image.Image) -> bool:
        found = by_features(first, resized(second, first.size))
        return bool(found and found.drift < SLIGHT_DRIFT)

    return any(
        any(is_same(anchor, half) for half in halves) or (is_same(*halves) and not is_same(*own))
        for halves, own in zip(_halves(edit), _halves(anchor), strict=True)
    )


def _halves(image: Image.Image) -> Iterator[list[Image.Image]]:
    w, h = image.size
    yield [image.crop((left, 0, left + w // 2, h)) for left in (0, w // 2)]
    yield [image.crop((0, top, w, top + h // 2)) for top in (0, h // 2)]


def within_border(anchor: Image.Image, edit: Image.Image) -> Edges | None:
    """The edit's picture, if it has flat strips along sides at which the anchor has none."""
    for box in insides(edit, only_sharp=True):
        left, top, right, bottom = box
        strips = np.ones(edit.size[::-1], bool)
        strips[top:bottom, left:right] = False
        gaps = cv2.absdiff(np.asarray(edit), np.asarray(resized(anchor, edit.size)))
        depths = np.divide([(left, top), (edit.width - right, edit.height - bottom)], edit.size)
        if depths.max() <= _DEEPEST_BORDER and (gaps[strips].max(axis=1) > 24).mean() > 0.5:
            return box
    return None


def watermark(anchor: Pixels, edit: Pixels, *, is_aligned: bool) -> Edges | None:
    """New pale or dark strokes, alone in a corner. Unless the two are aligned, a line of them."""
    pale = [shrunk(pixels, _MARK_SIDE) for pixels in (anchor, edit)]
    # A pale stroke is so in every channel, and a dark one is pale in the negative.
    views = [_stroke_strengths(*pair) for pair in (pale, [~p for p in pale])]
    for (was, now, strength), contrast in product(views, _MARK_CONTRASTS):
        strokes = strength > contrast
        for left, top, right, bottom in _in_corners(strokes.astype(np.uint8)):
            part = np.s_[max(0, top - 4) : bottom + 4, max(0, left - 8) : right + 8]
            own, across, down = strokes[part].astype(np.uint8), right - left, bottom - top
            # A mark lies over the picture, which is as it was all around the strokes.
            gaps = (now[part].astype(int) - was[part])[cv2.dilate(own, np.ones((3, 3))) == 0]
            is_overlay = is_aligned and np.percentile(np.abs(gaps - np.median(gaps)), 75) < 8
            beside = strokes[max(0, top - down) : bottom + down, left:right].sum() - own.sum()
            is_line = across > 3 * down and own.sum() > max(0.15 * across * down, 4 * beside)
            if is_overlay or (is_line and cv2.connectedComponents(own)[0] > 4):
                scale = edit.shape[1] / now.shape[1]
                x, y = max(0, int((left - 12) * scale)), max(0, int((top - 8) * scale))
                return x, y, int((right + 12) * scale), int((bottom + 8) * scale)
    return None


def _stroke_strengths(*pair: Pixels) -> tuple[Floats, Floats, Floats]:
    """How pale the anchor and the edit are, and by how much a new stroke stands out."""
    was, now = (cv2.min(cv2.min(p[..., 0], p[..., 1]), p[..., 2]) for p in pair)
    old, new = (cv2.morphologyEx(v, cv2.MORPH_TOPHAT, np.ones((19, 19))) for v in (was, now))
    # Both paler than the anchor there, and thinner: a change of tone makes no new strokes.
    gains = [cv2.subtract(b, cv2.dilate(a, np.ones((3, 3)))) for a, b in ((was, now), (old, new))]
    return was, now, np.minimum(*gains)


def _in_corners(marked: Pixels) -> Iterator[Edges]:
    size = np.array(marked.shape[::-1])
    joined = cv2.dilate(marked, np.ones((3, 15)))
    for outline in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(outline)
        if (own := marked[top : top + height, left : left + width]).sum() >= _LEAST_MARK:
            x, y, *sides = cv2.boundingRect(own)
            start = np.array([left + x, top + y])
            near = np.minimum(start, size - start - sides)
            is_inside = (near >= _MARK_MARGIN).all() and (near < 0.1 * size).all()
            if is_inside and (near + sides <= _CORNER * size).all():
                yield (*start, *(start + sides))
