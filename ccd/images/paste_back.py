"""Pastes the changed part of an edit onto its anchor, so that all else is the anchor's own."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from ccd.core.records import Box
from ccd.images.codec import Pixels
from ccd.images.compare import Floats
from ccd.images.registration import VISIBLE, Registration, blurred, shrunk

_LARGEST_SHARE = 0.5
# The difference that may be left just outside the mask. More would show as a seam.
_LARGEST_AT_SEAM = 4.0
# A deeper strip, filled with the edit's mirrored rim, would be seen as such.
_DEEPEST_RIM = 12
_FINE_REACH = 24


@dataclass(frozen=True)
class Pasted:
    image: Image.Image
    region: Box


def paste_back(registration: Registration) -> Pasted | None:
    """None where the change is not confined to a part, or pasting it would leave a seam."""
    if (touched := _touched(registration)) is not None:
        return Pasted(Image.fromarray(registration.edit), _box_of(touched))
    mask = _changed_region(registration.difference)
    if not 0 < mask.mean() <= _LARGEST_SHARE:
        return None
    mask = _with_fine_changes(mask, registration.fine_difference)
    ring = (_grown(mask, 3) > mask) & (registration.covered > 0)
    if not ring.any() or np.percentile(registration.difference[ring], 95) > _LARGEST_AT_SEAM:
        return None
    if (whole := _through_the_rim(mask, registration.covered)) is None:
        return None
    return Pasted(Image.fromarray(_blended(registration, whole)), _box_of(whole))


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
