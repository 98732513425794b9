"""Lays an edit on its anchor, so that all but the change is the anchor's own.

`mended` takes out what the editor put there unasked, and `paste_back` pastes the changed part.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np
from PIL import Image

from ccd.core.errors import Rejection
from ccd.core.records import Box
from ccd.images.borders import Edges, insides
from ccd.images.codec import Pixels, over, resized, with_long_side
from ccd.images.compare import Floats
from ccd.images.registration import VISIBLE, Registration, blurred, by_features, register, shrunk

# Qwen-Image-Edit rounds both sides to multiples of 32, which alters the shape a little.
_SHAPE_TOLERANCE = 0.08
_LEAST_COVERED = 0.5
# In levels, between a patch of the anchor and the edit around it. More would show as a seam.
_LARGEST_SEAM = 12
_MOST_MARKS = 8
SHAPE, BORDER, WATERMARK = "shape", "border", "watermark"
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

_LARGEST_SHARE = 0.5
# The difference that may be left just outside the mask. More would show as a seam.
_LARGEST_AT_SEAM = 4.0
# A deeper strip, filled with the edit's mirrored rim, would be seen as such.
_DEEPEST_RIM = 12
_FINE_REACH = 24


@dataclass(frozen=True)
class Mended:
    # At the anchor's size. Where `is_cut`, it lacks a part that only pasting can fill.
    image: Image.Image
    registration: Registration | None
    faults: tuple[str, ...] = ()
    is_cut: bool = False


def mended(anchor: Image.Image, edit: Image.Image) -> Mended:
    """Raises `Rejection` for what is no edit, or has a fault that the anchor cannot mend."""
    faults = []
    if edit.mode == "RGBA":
        if not _has_shape_of(anchor, edit):
            edit = edit.crop(edit.getbbox())
        if not _has_shape_of(anchor, edit):
            raise Rejection("transparent", "it has transparent parts, and not the anchor's shape")
        edit, faults = over(anchor, edit), ["transparent parts"]
    if is_noise(anchor, edit):
        raise Rejection("noise", "it is noise, and no edit of the anchor")
    if box := within_border(anchor, edit):
        edit, faults = edit.crop(box), [*faults, BORDER]
    image, fits = resized(edit, anchor.size), _has_shape_of(anchor, edit)
    registration = register(anchor, image)
    is_in_place = bool(registration and registration.drift < SLIGHT_DRIFT)
    if not is_in_place and is_collage(anchor, edit):
        raise Rejection("collage", "it is a collage of two pictures side by side")
    if not (fits or is_in_place):
        scale = math.sqrt(anchor.width * anchor.height / (edit.width * edit.height))
        scaled = with_long_side(edit, round(scale * max(edit.size)))
        registration = by_features(anchor, scaled) or registration
    faults += [SHAPE] * (not (fits or box))
    if not (fits or (registration and registration.covered.mean() >= _LEAST_COVERED)):
        raise unmendable(faults, f"it is {edit.width}x{edit.height}")
    registration, was_marked = _without_watermark(anchor, image, registration)
    faults += [WATERMARK] * was_marked
    is_reframed = bool(box or not fits)
    if registration and (is_reframed or was_marked):
        image = Image.fromarray(registration.warped if is_reframed else registration.edit)
    is_cut = bool(is_reframed and registration and registration.covered.mean() < 0.97)
    return Mended(image, registration, tuple(faults), is_cut)


def unmendable(faults: list[str] | tuple[str, ...], why: str) -> Rejection:
    if BORDER in faults:
        return Rejection(BORDER, f"it has a border, which the anchor cannot replace: {why}")
    return Rejection("too_different", f"its shape is not the anchor's, nor can be made so: {why}")


def _has_shape_of(anchor: Image.Image, edit: Image.Image) -> bool:
    return abs(edit.width * anchor.height / (edit.height * anchor.width) - 1) <= _SHAPE_TOLERANCE


def _without_watermark(
    anchor: Image.Image, image: Image.Image, registration: Registration | None
) -> tuple[Registration | None, bool]:
    under, edit = np.asarray(anchor), np.asarray(image)
    if registration:
        edit, size = registration.edit, registration.edit.shape[1::-1]
        under = cv2.warpAffine(under, registration.warp, size, borderMode=cv2.BORDER_REFLECT)
    edit, mends = edit.copy(), 0
    while box := watermark(under, edit, is_aligned=bool(registration)):
        part, mends = np.s_[box[1] : box[3], box[0] : box[2]], mends + 1
        gaps = cv2.blur(cv2.absdiff(under[part], edit[part]), (3, 3))
        rim = np.concatenate([gaps[0], gaps[-1], gaps[:, 0], gaps[:, -1]])
        if not registration or np.percentile(rim, 80) > _LARGEST_SEAM or mends > _MOST_MARKS:
            raise Rejection(WATERMARK, "it has a watermark that the anchor cannot replace")
        edit[part] = under[part]
    return replace(registration, edit=edit) if registration and mends else registration, mends > 0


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


def paste_back(registration: Registration) -> tuple[Image.Image, Box] | None:
    """The image and what was pasted. None for a change that is not local, or would leave a seam."""
    if (touched := _touched(registration)) is not None:
        return Image.fromarray(registration.edit), _box_of(touched)
    mask = _changed_region(registration.difference)
    if not 0 < mask.mean() <= _LARGEST_SHARE:
        return None
    mask = _with_fine_changes(mask, registration.fine_difference)
    ring = (_grown(mask, 3) > mask) & (registration.covered > 0)
    if not ring.any() or np.percentile(registration.difference[ring], 95) > _LARGEST_AT_SEAM:
        return None
    if (whole := _through_the_rim(mask, registration.covered)) is None:
        return None
    return Image.fromarray(_blended(registration, whole)), _box_of(whole)


def _touched(registration: Registration) -> Pixels | None:
    """The pixels that differ, if the editor has left most of them exactly as they were."""
    if registration.anchor.shape != registration.edit.shape:
        return None
    gaps = cv2.absdiff(registration.anchor, registration.edit)
    touched = cv2.inRange(gaps, np.zeros(3), np.zeros(3)) == 0
    # Any editor gets pure white and black exactly right.
    is_telling = cv2.inRange(registration.anchor, np.ones(3), np.full(3, 254.0)) > 0
    is_exact = (is_telling & ~touched).mean() > 1 - _LARGEST_SHARE
    return np.asarray(touched, np.uint8) if is_exact else None


def _box_of(mask: Pixels) -> Box:
    left, top, width, height = cv2.boundingRect(mask)
    rows, columns = mask.shape
    return left / columns, top / rows, (left + width) / columns, (top + height) / rows


def _changed_region(difference: Floats) -> Pixels:
    """The patches that hold a strong change, with the weak change that is joined to them."""
    low = max(4.0, 2.5 * float(np.percentile(difference, 30)))
    count, found = cv2.connectedComponents(_closed(np.asarray(difference > low, np.uint8), 3))
    labels = np.asarray(found, np.intp)
    weights = np.bincount(labels.ravel(), np.maximum(difference - low, 0).ravel(), count)
    is_strong = np.zeros(count, bool)
    is_strong[labels[difference > max(VISIBLE, 0.3 * difference.max())]] = True
    is_strong[0] = False
    kept = is_strong & (weights >= 0.1 * weights[1:].max(initial=0))
    mask = _closed(np.asarray(kept[labels], np.uint8), 7)
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(mask, outlines, -1, (1,), cv2.FILLED)
    return _grown(mask, 5)


def _with_fine_changes(mask: Pixels, fine: Floats) -> Pixels:
    """Takes in thin strokes next to the region, which would be lost or left as ghosts."""
    noise = float(np.percentile(fine[mask == 0], 90))
    near = _grown(mask, _FINE_REACH) & np.asarray(fine > max(5, 1.5 * noise), np.uint8)
    _, labels = cv2.connectedComponents(_grown(near, 4) | mask)
    return _closed(np.asarray(np.isin(labels, labels[mask > 0]), np.uint8), 5)


def _through_the_rim(mask: Pixels, covered: Pixels) -> Pixels | None:
    """Filling a cut-off strip from the anchor would leave a sliver of what was removed."""
    touching = mask & (1 - covered)
    if not touching.any():
        return mask
    depths = cv2.distanceTransform(1 - covered, cv2.DIST_C, 3)
    depth = int(depths[_grown(touching, 2 * _DEEPEST_RIM) > 0].max())
    return None if depth > _DEEPEST_RIM else mask | (_grown(touching, depth + 2) & (1 - covered))


def _blended(registration: Registration, mask: Pixels) -> Pixels:
    anchor, edit = registration.anchor, registration.warped
    outside = (registration.covered & (1 - mask))[..., None]
    gap = shrunk(anchor).astype(np.float32) - shrunk(edit)
    # The cast is taken out of all that is pasted, and what is left of it near the seam.
    alike = (outside[..., 0] > 0) & (registration.difference < _LARGEST_AT_SEAM)
    cast = np.median(gap[alike], axis=0) if alike.any() else np.zeros(3, np.float32)
    tone = cast + blurred((gap - cast) * outside, 8) / (blurred(outside, 8)[..., None] + 0.05)
    alpha = blurred(mask, 2)
    alpha[alpha < 0.02] = 0
    tone, alpha = (cv2.resize(small, anchor.shape[1::-1]) for small in (tone, alpha))
    changed, mixed = alpha > 0, anchor.copy()
    under = anchor[changed]
    values = under + alpha[changed, None] * (edit[changed] + tone[changed] - under)
    mixed[changed] = np.clip(values + 0.5, 0, 255)
    return mixed


def _disc(radius: int) -> Pixels:
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, [2 * radius + 1] * 2), np.uint8)


def _grown(mask: Pixels, radius: int) -> Pixels:
    return np.asarray(cv2.dilate(mask, _disc(radius)), np.uint8)


def _closed(mask: Pixels, radius: int) -> Pixels:
    return np.asarray(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _disc(radius)), np.uint8)
