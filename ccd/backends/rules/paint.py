"""Names colours, and repaints one as another."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageColor

from ccd.backends.rules.masks import FINE, Mask, grown, shrunk
from ccd.backends.rules.mattes import blurred, mixture, ramp, spread
from ccd.core.errors import Rejection
from ccd.images.compare import Floats


class Hue(NamedTuple):
    centre: float
    half_width: float
    # Below these, people would say brown, beige, grey or black instead.
    least_saturation: float
    least_value: float


# The gaps between bands are the hues that people name in two ways.
HUES = {
    "red": Hue(356, 16, 0.45, 0.2),
    "orange": Hue(21, 13, 0.65, 0.62),
    "yellow": Hue(56, 14, 0.4, 0.55),
    "green": Hue(122, 46, 0.22, 0.14),
    "blue": Hue(215, 30, 0.2, 0.2),
    "purple": Hue(283, 30, 0.25, 0.18),
    "pink": Hue(332, 20, 0.18, 0.5),
}
# Cloth that anyone would call so, from the darkest to the lightest.
PAINTS = {
    "red": ("#8c141e", "#b91e28", "#dc323a"),
    "orange": ("#eb7319", "#fa9128"),
    "yellow": ("#d2b428", "#f5de50"),
    "green": ("#175530", "#2d8c48", "#87c882"),
    "blue": ("#193478", "#2d64c3", "#87b9eb"),
    "purple": ("#4b2373", "#965ac8"),
    "pink": ("#dc5a9b", "#f5b4d2"),
}
# The greatest saturation, and the range of brightness. They are named, and never repainted.
NEUTRALS = {"white": (0.16, 0.66, 1), "black": (1, 0, 0.2)}
# A greater change of brightness shows as noise, flat cloth and glowing rims.
_LEAST_GAIN, _MOST_GAIN, _DARK_CLOTH = 0.75, 1.25, 65
_LUMA = np.array((0.299, 0.587, 0.114), np.float32)


def decline(why: str) -> Rejection:
    return Rejection("declined", why)


def to_hsv(image: Image.Image) -> Floats:
    return np.asarray(cv2.cvtColor(np.asarray(image, np.float32) / 255, cv2.COLOR_RGB2HSV))


def to_ycc(pixels: Floats) -> Floats:
    """Brightness, and how much redder and bluer than that each pixel is, as in a JPEG."""
    luma = pixels @ _LUMA
    return np.stack([luma, 0.713 * (pixels[..., 0] - luma), 0.564 * (pixels[..., 2] - luma)], -1)


def from_ycc(ycc: Floats) -> Image.Image:
    """A colour that no screen can show loses saturation, and keeps its shading."""
    luma, red, blue = ycc[..., :1].clip(0, 255), ycc[..., 1] / 0.713, ycc[..., 2] / 0.564
    tint = np.dstack([red, -(_LUMA[0] * red + _LUMA[2] * blue) / _LUMA[1], blue])
    room = (np.where(tint > 0, 255 - luma, luma) + 0.3) / (np.abs(tint) + 1e-6)
    pixels = luma + tint * room.min(axis=2, keepdims=True).clip(0, 1)
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))


def turn(hues: Floats, centre: float) -> Floats:
    """The signed angle from `centre`."""
    return np.asarray((hues - centre + 180) % 360 - 180)


def pixels_of(hsv: Floats, colour: str) -> Mask:
    hue, saturation, value = np.moveaxis(hsv, -1, 0)
    if colour in NEUTRALS:
        most, darkest, lightest = NEUTRALS[colour]
        return np.asarray((saturation <= most) & (value >= darkest) & (value <= lightest))
    band = HUES[colour]
    is_rich = (saturation >= band.least_saturation) & (value >= band.least_value)
    return np.asarray(is_rich & (np.abs(turn(hue, band.centre)) <= band.half_width))


def hue_of(hsv: Floats, region: Mask) -> float:
    return float(np.angle(np.exp(1j * np.radians(hsv[region, 0])).mean(), deg=True))


def flesh_beside(hsv: Floats, cloth: Mask) -> Mask:
    """What has the hue of skin, or of brown hair, and not that of the cloth."""
    is_other = np.abs(turn(hsv[..., 0], hue_of(hsv, cloth))) > 13
    return np.asarray(is_other & (np.abs(turn(hsv[..., 0], 21)) < 13) & (hsv[..., 1] > 0.2))


def _swatch(colour: str, luma: float) -> Floats:
    swatches = to_ycc(np.array([ImageColor.getrgb(each) for each in PAINTS[colour]], np.float32))
    return np.array([np.interp(luma, swatches[:, 0], part) for part in swatches.T], np.float32)


def _lit(ycc: Floats, cloth: Mask) -> Floats:
    """The colour of the cloth where the light falls on it."""
    sample = ycc[cloth]
    return np.asarray(np.median(sample[sample[:, 0] >= np.percentile(sample[:, 0], 30)], axis=0))


def paints_for(image: Image.Image, cloth: Mask) -> list[str]:
    """Those that are about as bright as the cloth is."""
    luma = _lit(to_ycc(np.asarray(image, np.float32)), cloth)[0]
    most = max(_MOST_GAIN * luma, min(1.8 * luma, _DARK_CLOTH))
    return [new for new in PAINTS if _LEAST_GAIN * luma <= _swatch(new, luma)[0] <= most]


def repaint(image: Image.Image, cloth: Mask, new: str) -> Image.Image:
    """Dye the cloth, and each pixel along its edge by as much as it holds of the old colour."""
    ycc = to_ycc(np.asarray(image, np.float32))
    old = _lit(ycc, cloth)
    paint = _swatch(new, old[0])
    shading = (ycc[..., 0] + 8) / (old[0] + 8)
    # As `shading` where the cloth has its usual colour, and less in a glint or a pale print.
    held = blurred(ycc[..., 1:] @ old[1:] / (old[1:] @ old[1:]), 0.7)
    dye = np.minimum(held, shading * ramp(held / shading, 0, 0.85)).clip(0, 1.3)
    gain = 1 + (paint[0] / old[0] - 1) * ramp(dye / shading, 0, 0.7)
    change = np.dstack([ycc[..., 0] * gain, dye[..., None] * paint[1:]]) - ycc

    core, reach = shrunk(cloth, FINE), grown(cloth, 2 * FINE)
    # A JPEG smears colour further than brightness, so each has a matte of its own.
    inside, outside = spread(ycc, core), spread(ycc, ~reach)
    weights = np.array((0.25, 1, 1), np.float32)
    tinted = ramp(mixture(ycc * weights, inside * weights, outside * weights), 0.06, 1) * reach
    covered = np.minimum(tinted, mixture(ycc, inside, outside))
    rim = spread(change, core) * np.dstack([covered, tinted, tinted])
    inner = np.minimum(blurred(cloth, 0.6) ** 2, cloth)[..., None]
    return from_ycc(ycc + inner * change + (1 - inner) * rim)
