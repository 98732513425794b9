"""Names colours, and repaints one as another."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ccd.core.errors import Rejection
from ccd.core.records import Box
from ccd.images.compare import Floats

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Hue:
    centre: float
    half_width: float
    # Below these, people would say brown, beige, grey or black instead.
    least_saturation: float
    least_value: float
    is_like_skin: bool = False


# The gaps between bands are the hues that people name in two ways.
HUES = {
    "red": Hue(356, 16, 0.45, 0.2, is_like_skin=True),
    "orange": Hue(21, 13, 0.65, 0.62, is_like_skin=True),
    "yellow": Hue(56, 14, 0.4, 0.55, is_like_skin=True),
    "green": Hue(122, 46, 0.22, 0.14),
    "blue": Hue(215, 30, 0.2, 0.2),
    "purple": Hue(283, 30, 0.25, 0.18),
    "pink": Hue(332, 20, 0.18, 0.5, is_like_skin=True),
}
# The hue, saturation and brightness that make each new colour unmistakable.
PAINTS = {
    "red": (357, (0.8, 0.92), (0.5, 0.85)),
    "orange": (25, (0.82, 0.92), (0.9, 0.95)),
    "yellow": (52, (0.7, 0.85), (0.88, 0.92)),
    "green": (134, (0.52, 0.7), (0.36, 0.58)),
    "blue": (217, (0.6, 0.85), (0.45, 0.82)),
    "purple": (277, (0.52, 0.75), (0.42, 0.68)),
    "pink": (330, (0.42, 0.58), (0.88, 0.95)),
    "white": (40, (0.02, 0.02), (0.92, 0.95)),
    "black": (230, (0.08, 0.08), (0.13, 0.13)),
    "gray": (230, (0.03, 0.03), (0.5, 0.55)),
}
# The greatest saturation and the range of brightness, in full light and in shadow.
NEUTRALS = {
    "white": ((0.16, 0.66, 1), (0.3, 0.35, 1)),
    "black": ((1, 0, 0.2), (1, 0, 0.3)),
    "gray": ((0.2, 0.25, 0.7), (0.3, 0.1, 0.9)),
}
REPAINTABLE = (*HUES, *NEUTRALS)


def decline(why: str) -> Rejection:
    return Rejection("declined", why)


def to_hsv(image: Image.Image) -> Floats:
    return np.asarray(cv2.cvtColor(np.asarray(image, np.float32) / 255, cv2.COLOR_RGB2HSV))


def turn(hues: Floats, centre: float) -> Floats:
    """The signed angle from `centre`."""
    return np.asarray((hues - centre + 180) % 360 - 180)


def ramp(values: Floats, zero: float, one: float) -> Floats:
    return np.clip((values - zero) / (one - zero), 0, 1)


def pixels_of(hsv: Floats, colour: str, *, in_shadow: bool = False) -> Mask:
    if colour in NEUTRALS:
        saturation, darkest, lightest = NEUTRALS[colour][in_shadow]
        is_faint = (hsv[..., 1] <= saturation) & (hsv[..., 1] * hsv[..., 2] < 0.2)
        return is_faint & (hsv[..., 2] >= darkest) & (hsv[..., 2] <= lightest)
    band = HUES[colour]
    return (
        (np.abs(turn(hsv[..., 0], band.centre)) <= band.half_width)
        & (hsv[..., 1] >= band.least_saturation)
        & (hsv[..., 2] >= band.least_value * (0.5 if in_shadow else 1))
    )


def shares(hsv: Floats, region: Mask) -> dict[str, float]:
    """How much of the region has each colour."""
    inside = hsv[region]
    return {
        colour: float(pixels_of(inside, colour).sum()) / max(len(inside), 1)
        for colour in REPAINTABLE
    }


def paints_for(hsv: Floats, region: Mask, old: str) -> list[str]:
    """Those that need no great change of brightness, which would show as noise and halos."""
    sample = hsv[region & pixels_of(hsv, old)]
    saturation, value = np.median(sample[:, 1]), np.percentile(sample[:, 2], 70)
    # A pale blue is white already, near enough, and a navy is black.
    too_near = {"white": saturation < 0.45, "gray": saturation < 0.5, "black": value < 0.4}
    return [
        new
        for new, (_, _, (least, _)) in PAINTS.items()
        if least < max(1.7 * value, 0.6) and not too_near.get(new)
    ]


def repaint(image: Image.Image, region: Mask, old: str, new: str) -> Image.Image:
    """Turn what is `old` inside the region to `new`, keeping its shading. Nothing else changes."""
    hsv = to_hsv(image)
    sample = hsv[region & pixels_of(hsv, old)]
    if old in NEUTRALS:
        return _dyed(image, hsv, region, old, new)
    centre = HUES[old].centre + float(np.median(turn(sample[:, 0], HUES[old].centre)))
    saturation, value = float(np.median(sample[:, 1])), float(np.percentile(sample[:, 2], 70))
    offset = turn(hsv[..., 0], centre)
    reach = min(HUES[old].half_width + 8, 36)
    weight = ramp(np.abs(offset), reach + 16, reach) * ramp(hsv[..., 1], 0.04, saturation * 0.35)
    weight = cv2.GaussianBlur(weight, (0, 0), 0.6)
    weight *= ramp(cv2.GaussianBlur(region.astype(np.float32), (0, 0), 0.8), 0.05, 0.6)

    hue, saturations, values = PAINTS[new]
    painted = hsv.copy()
    painted[..., 0] = (hue + offset * 0.15) % 360
    richer = min(float(np.clip(saturation, *saturations)) / saturation, 2.6)
    painted[..., 1] = np.clip(hsv[..., 1] * richer, 0, 0.95)
    gain = min(float(np.clip(value, *values)) / value, 1.8)
    # Pixels that the garment only tints, at its edge or in a print, keep their brightness.
    gains = 1 + (gain - 1) * ramp(hsv[..., 1], 0.2 * saturation, 0.8 * saturation)
    painted[..., 2] = np.clip(hsv[..., 2] * gains, 0, 1)
    if new == "white":
        # White cloth lights its own folds.
        painted[..., 2] = np.clip(values[0] * (hsv[..., 2] / value) ** 0.5, 0, 1)
    return blended(image, np.asarray(cv2.cvtColor(painted, cv2.COLOR_HSV2RGB)), weight)


def _dyed(image: Image.Image, hsv: Floats, region: Mask, old: str, new: str) -> Image.Image:
    """Cloth with no hue of its own gives only its shading."""
    shading = cv2.bilateralFilter(np.ascontiguousarray(hsv[..., 2]), 5, 0.05, 2) + 0.04
    shading /= np.percentile(shading[region & pixels_of(hsv, old)], 70)
    hue, saturations, values = PAINTS[new]
    painted = np.empty_like(hsv)
    painted[..., 0], painted[..., 1] = hue, sum(saturations) / 2
    if old == "white":
        painted[..., 2] = (values[1] * shading**1.3).clip(0, 1)
        weight = ramp(hsv[..., 1], 0.42, 0.26) * ramp(hsv[..., 2], 0.12, 0.3)
    elif old == "gray":
        painted[..., 2] = (sum(values) / 2 * shading).clip(0, 1)
        weight = ramp(hsv[..., 1] * hsv[..., 2], 0.24, 0.15)
    else:
        painted[..., 2] = (values[0] * shading**0.7).clip(0, 1)
        weight = ramp(hsv[..., 2], 0.48, 0.3)
    weight = cv2.GaussianBlur(weight * region, (0, 0), 0.7)
    return blended(image, np.asarray(cv2.cvtColor(painted, cv2.COLOR_HSV2RGB)), weight)


def blended(image: Image.Image, painted: Floats, weight: Floats) -> Image.Image:
    source = np.asarray(image, np.float32)
    mixed = source + weight[..., None] * (painted * 255 - source)
    return Image.fromarray(np.clip(mixed + 0.5, 0, 255).astype(np.uint8))


def box_mask(box: Box, shape: tuple[int, ...]) -> Mask:
    height, width = shape[:2]
    mask = np.zeros((height, width), bool)
    left, top, right, bottom = box
    mask[
        int(top * height) : int(bottom * height) + 1, int(left * width) : int(right * width) + 1
    ] = 1
    return mask


def box_around(mask: Mask) -> Box:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rows, columns = mask.shape
    edges = (x / columns, y / rows, (x + width) / columns, (y + height) / rows)
    left, top, right, bottom = (round(edge, 4) for edge in edges)
    return left, top, right, bottom


def grown(mask: Mask, share: float) -> Mask:
    """By a share of the picture's long side."""
    pixels = max(1, round(share * max(mask.shape)))
    return np.asarray(cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3) <= pixels)


def closed(mask: Mask, share: float) -> Mask:
    """With gaps of up to twice this share of the long side filled."""
    return ~grown(~grown(mask, share), share) | mask


def joined_to(seed: Mask, mask: Mask) -> Mask:
    """The parts of the mask that touch the seed."""
    labels = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return np.asarray(np.isin(labels, np.unique(labels[seed & mask])))
