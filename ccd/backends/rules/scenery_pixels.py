"""Finds the sky to the pixel, and gives it another colour."""

import numpy as np
from PIL import Image

from ccd.backends.models.regions import Regions
from ccd.backends.rules.masks import FINE, Mask, grown, joined_to, pieces, share, shrunk
from ccd.backends.rules.mattes import blurred, mean_by_piece, mixture, ramp, spread, steepness
from ccd.backends.rules.paint import decline, from_ycc, to_ycc, turn
from ccd.images.compare import Floats, small_lab, to_lab

# Each goes both ways, so that no colour marks the twin.
CHANGES = {"blue": ("white", "gray"), "gray": ("blue",), "white": ("blue",)}
_LEAST_SKY = 0.035
# The rest are in Lab units.
_BLUE_HUE, _BLUE_ABOVE, _GRAY_BELOW, _WHITE_ABOVE = 260, 9, 7, 92
_SMOOTH_BELOW, _SAME_COLOUR = 1.6, 6
# A clear sky overhead and at the horizon, in RGB.
_CLEAR = np.array([(118, 168, 228), (178, 208, 238)], np.float32)


def sky_coloured(lab: Floats, colour: str) -> Mask:
    lightness, a, b = np.moveaxis(lab, -1, 0)
    # Near white, a faint tint goes unnamed.
    chroma = np.hypot(a, b) - 4 * ramp(lightness, 86, 92)
    if colour != "blue":
        return np.asarray((chroma < _GRAY_BELOW) & (lightness > 55))
    is_blue = np.abs(turn(np.degrees(np.arctan2(b, a)), _BLUE_HUE)) < 35
    return np.asarray(is_blue & (chroma > _BLUE_ABOVE) & (lightness > 25))


def may_have_sky(image: Image.Image) -> bool:
    """A first look at the top of the picture, which needs no model."""
    lab = small_lab(image)
    top = lab[: len(lab) // 6]
    return bool((sky_coloured(top, "blue") | sky_coloured(top, "gray")).mean() > 0.1)


class Sky:
    """The map says roughly where it is. It ends exactly where the photo stops being smooth."""

    def __init__(self, image: Image.Image, regions: Regions) -> None:
        self._lab = to_lab(np.asarray(image))
        self._ycc = to_ycc(np.asarray(image, np.float32))
        self._odds, self._water = regions.odds("sky"), regions.odds("water") > 0.6
        self._pieces = pieces(steepness(self._lab) < _SMOOTH_BELOW)
        self._sizes = np.bincount(self._pieces.ravel())
        self._sureness = mean_by_piece(self._odds, self._pieces)
        is_sky = (self._sureness > 0.55) & (self._pieces > 0) & (self._lab[..., 0] > 25)
        self._open = is_sky & (self._sizes[self._pieces] > 0.002 * is_sky.size)
        if self._open.mean() < _LEAST_SKY or not self._open[: len(is_sky) // 25 + 1].any():
            raise decline("there is too little of it, or none")
        if share(~grown(self._odds > 0.2, 0.03), self._open) > 0.04:
            raise decline("it has no clear edge")
        self._lightness = float(np.median(self._lab[self._open, 0]))

    def colour(self) -> str:
        if np.percentile(np.hypot(self._lab[..., 1], self._lab[..., 2]), 95) < 10:
            raise decline("the photo has next to no colour")
        blue, gray = (share(sky_coloured(self._lab, c), self._open) for c in ("blue", "gray"))
        tint = np.median(self._lab[self._open, 2])
        if blue > 0.6 and tint < -10 and np.percentile(self._lab[self._open, 0], 15) > 38:
            return "blue"
        if gray > 0.65 and blue < 0.1 and tint > -6 and self._lightness > 62:
            return "white" if self._lightness > _WHITE_ABOVE else "gray"
        raise decline("it is not plainly blue, gray or white")

    def paints_for(self, old: str) -> list[str]:
        """Only a pale sky can turn white without a halo around all that stands against it."""
        return [new for new in CHANGES[old] if new != "white" or self._lightness > 74]

    def painted(self, new: str, things: Mask) -> Image.Image:
        """`things` are the people and objects that stand against it."""
        odds, behind = self._odds, spread(self._lab, self._open)
        # It shows through trees and railings too, but never below the lowest of it.
        zone = ~shrunk(things, 2 * FINE)
        zone[np.nonzero(grown(self._open & (odds > 0.3), 0.01))[0].max() :] = False
        apart = np.linalg.norm(self._lab - behind, axis=2)
        is_large = (self._pieces > 0) & (self._sizes[self._pieces] > 0.0003 * odds.size)
        # A wall can be as white as the sky, but is seldom as blue.
        at_top = np.isin(self._pieces, self._pieces[:3])
        is_wall = (self._sureness < 0.02) & ~at_top & (new == "blue")
        is_other = is_wall | (mean_by_piece(apart, self._pieces) > _SAME_COLOUR)
        free = zone & ~self._water & ~(is_large & is_other)
        is_cloud = (odds > 0.85) & (self._lab[..., 0] > behind[..., 0] - 3) & zone
        is_cloud &= sky_coloured(self._lab, "gray") | sky_coloured(self._lab, "blue")
        is_gap = free & ~things & (apart < _SAME_COLOUR) & (at_top | grown(odds > 0.1, 0.2))
        pure = self._open & ~shrunk(things, 2 * FINE)
        pure |= is_cloud | is_gap | joined_to(pure, zone & (apart < 4))
        # Twigs and blurred leaves are mixed with the sky over a wide band.
        reach = grown(pure, 2 * FINE) | (free & ~things & (grown(pure, 0.015) | (odds > 0.3)))
        sky = spread(self._ycc, pure)
        matte = mixture(self._ycc, sky, spread(self._ycc, ~reach | (apart > 45))) * reach
        sky = np.where(shrunk(pure, FINE)[..., None], self._ycc, sky)
        paint = self._clear(sky) if new == "blue" else self._overcast(sky, new)
        # Its grain stays, since a smooth patch would give the twin away.
        paint[..., 1:] += (sky - blurred(sky, 2))[..., 1:].clip(-2, 2)
        matte = np.maximum(matte, pure)
        if new == "blue":
            return from_ycc(self._ycc + matte[..., None] * (paint - sky))
        # Its blue is in the haze before far hills too, and a JPEG smears it past every edge.
        hazy = zone & ~self._water & ~things & grown(pure | (odds > 0.3), 0.04)
        haze = np.maximum(blurred(hazy, 0.012 * max(odds.shape)) * ~things, grown(pure, 2 * FINE))
        tint, blue = self._ycc[..., 1:], sky[..., 1:]
        own, usual = (np.linalg.norm(each, axis=2) + 1 for each in (tint, blue))
        haze *= ramp((tint * blue).sum(axis=2) / (own * usual), 0.1, 0.7)
        matte = np.maximum(matte, haze * ramp(apart, 25, 10))
        tint = tint * (1 - 0.92 * haze * np.minimum(1, 1.5 * usual / own))[..., None]
        luma = self._ycc[..., 0] + matte * (paint - sky)[..., 0]
        return from_ycc(np.dstack([luma, np.where(pure[..., None], paint[..., 1:], tint)]))

    def _clear(self, sky: Floats) -> Floats:
        """It pales towards the horizon, and keeps a trace of its clouds."""
        horizon = max(np.nonzero(self._open)[0].max(), len(sky) / 3)
        depth = ramp(np.arange(len(sky), dtype=np.float32), 0, horizon)[:, None, None]
        top, bottom = to_ycc(_CLEAR)
        paint = np.broadcast_to(top + depth * (bottom - top), sky.shape).copy()
        usual = np.median(sky[self._open, 0])
        paint[..., 0] = paint[..., 0] * min(1, usual / 215) + 0.6 * (sky[..., 0] - usual)
        return paint

    def _overcast(self, sky: Floats, new: str) -> Floats:
        """It is about as bright overhead as at the horizon, and never quite without colour."""
        usual = np.median(sky[self._open, 0])
        aim = 248 if new == "white" else np.clip(1.15 * usual, 165, 205)
        luma = aim + (0.25 if new == "white" else 0.7) * (sky[..., 0] - usual)
        return np.dstack([luma, 0.08 * sky[..., 1:]])
