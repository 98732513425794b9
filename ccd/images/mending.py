"""Lays an edit on its anchor, and takes out what the editor put there unasked."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import Image

from ccd.core.errors import Rejection
from ccd.images.codec import over, resized, with_long_side
from ccd.images.edit_faults import SLIGHT_DRIFT, is_collage, is_noise, watermark, within_border
from ccd.images.registration import Registration, by_features, register

# Qwen-Image-Edit rounds both sides to multiples of 32, which alters the shape a little.
_SHAPE_TOLERANCE = 0.08
_LEAST_COVERED = 0.5
# In levels, between a patch of the anchor and the edit around it. More would show as a seam.
_LARGEST_SEAM = 12
_MOST_MARKS = 8
SHAPE, BORDER, WATERMARK = "shape", "border", "watermark"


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
