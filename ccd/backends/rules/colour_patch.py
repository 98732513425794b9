"""Finds a thing that the detector does not know, where nothing else in view has its colour."""

import cv2
import numpy as np

from ccd.backends.rules.paint import HUES, Mask, box_around, closed, decline, grown, pixels_of
from ccd.backends.rules.recolour_masks import EDGE, RecolourMask

_LEAST_SATURATION = 0.35
# What else a patch of colour often is.
_MISTAKEN_FOR = ("shirt", "jacket", "pair of pants", "face", "plant", "sign", "floor", "sky")


def patch_of(noun: str, colour: str, masks: RecolourMask) -> Mask:
    """Raises a `declined` rejection rather than return a doubtful region."""
    vivid = pixels_of(masks.hsv, colour) & (masks.hsv[..., 1] > _LEAST_SATURATION)
    vivid &= masks.regions.odds("sky", "grass", "skin") < 0.6
    masks.require_visible(vivid, colour)
    pieces = cv2.connectedComponents(grown(vivid, 0.012).astype(np.uint8))[1]
    patch = vivid & (pieces == np.bincount(pieces[vivid]).argmax())
    if patch.sum() < 0.7 * vivid.sum():
        raise decline(f"other things are {colour} too")
    masks.require_visible(patch, colour)
    outline = closed(masks.outline_around(patch), 0.008)
    coloured = pixels_of(masks.hsv, colour, in_shadow=True)
    if outline[patch].mean() < 0.9 or coloured[outline].mean() < 0.65:
        raise decline(f"it is not one plainly {colour} thing")
    _require_its_looks(noun, colour, outline, masks)
    region = masks.apart_from_skin(outline, patch, colour) if HUES[colour].is_like_skin else outline
    masks.require_clean(region := grown(region, EDGE), colour)
    masks.require_unreflected(region, colour)
    return region


def _require_its_looks(noun: str, colour: str, outline: Mask, masks: RecolourMask) -> None:
    matcher = masks.models.text_matcher
    seen = matcher.part(masks.picture, box_around(grown(outline, 0.03)))
    names = (noun, *_MISTAKEN_FOR)
    best = max(names, key=lambda name: seen @ matcher.text(f"a photo of a {colour} {name}"))
    if best != noun:
        raise decline(f"what is {colour} may be a {best}")
