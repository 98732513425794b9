"""Finds the grass or the sky to the pixel, and gives it another colour."""

from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from ccd.backends.models.regions import Regions, Surface
from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules.paint import Mask, blended, decline, grown, joined_to, ramp, turn
from ccd.core.records import Picture
from ccd.images.compare import Floats, to_lab

# Each goes both ways, so that no colour marks the twin.
CHANGES: dict[Surface, dict[str, tuple[str, ...]]] = {
    "sky": {"blue": ("gray", "white"), "gray": ("blue",), "white": ("blue",)},
    "grass": {"green": ("brown",), "brown": ("green",)},
}
# In Lab: the hue's centre and half width in degrees, and the least chroma.
_BANDS = {"green": (135, 29, 11), "brown": (79, 20, 9), "blue": (262, 32, 10)}
_GRAY_BELOW = 7
# The new colour's hue, and its least and greatest chroma.
_GRASS_PAINTS = {"green": (125, 30, 42), "brown": (82, 20, 28)}
_SKY_HUE, _SKY_CHROMA = 264, 28
_LEAST_AREA = 0.06
_WHITE_ABOVE = 93


def _hue_and_chroma(lab: Floats) -> tuple[Floats, Floats]:
    return np.degrees(np.arctan2(lab[..., 2], lab[..., 1])), np.hypot(lab[..., 1], lab[..., 2])


class Scenery:
    """Each method raises a `declined` rejection rather than return a doubtful answer."""

    def __init__(
        self, models: SmallModels, picture: Picture, image: Image.Image, surface: Surface
    ) -> None:
        self._models, self._picture, self._surface = models, picture, surface
        self._lab = to_lab(np.asarray(image))
        self._hue, self._chroma = _hue_and_chroma(self._lab)

    @cached_property
    def _regions(self) -> Regions:
        return self._models.regions.find(self._picture)

    @cached_property
    def _odds(self) -> Floats:
        return self._regions.odds(self._surface)

    def _pixels_of(self, colour: str) -> Mask:
        # Near white, a faint tint goes unnamed.
        chroma = self._chroma - 4 * ramp(self._lab[..., 0], 86, 92)
        if colour in ("gray", "white"):
            return np.asarray((chroma < _GRAY_BELOW) & (self._lab[..., 0] > 20))
        centre, half_width, least = _BANDS[colour]
        return np.asarray((np.abs(turn(self._hue, centre)) < half_width) & (chroma > least))

    def shares(self) -> dict[str, float]:
        """How much of the surface has each colour that it can be given."""
        sure = self._odds > 0.7
        total = max(int(sure.sum()), 1)
        return {c: int((self._pixels_of(c) & sure).sum()) / total for c in CHANGES[self._surface]}

    def colour(self) -> str:
        coloured = [self._pixels_of(colour).mean() for colour in CHANGES[self._surface]]
        if max(coloured) < _LEAST_AREA / 2 or (self._odds > 0.6).mean() < _LEAST_AREA:
            raise decline("there is too little of it, or none")
        if np.percentile(self._chroma, 95) < 8:
            raise decline("the photo has next to no colour")
        found = self.shares()
        colour = max(found, key=lambda name: found[name])
        rivals = max(found[name] for name in CHANGES[self._surface][colour])
        is_night = colour == "gray" and self._lightness() < 55
        if found[colour] < 0.55 or rivals > 0.25 or is_night:
            raise decline(f"it is not plainly {' or '.join(CHANGES[self._surface])}")
        return "white" if colour == "gray" and self._lightness() > _WHITE_ABOVE else colour

    def _lightness(self) -> float:
        return float(np.median(self._lab[self._odds > 0.7, 0]))

    def distance_to(self, other: "Scenery") -> float:
        """The surface's mean change of colour, in Lab units."""
        return float(np.linalg.norm(self._lab - other._lab, axis=2)[self._odds > 0.7].mean())

    def new_colour(self, old: str) -> str:
        """Only a pale sky can turn white without a halo around all that stands against it."""
        return CHANGES[self._surface][old][-1 if self._lightness() > 78 else 0]

    def matte(self, colour: str) -> Floats:
        """From 0 to 1. The map says roughly where it is, and its colours say exactly."""
        odds = self._odds
        sure = (odds > 0.7) & (self._pixels_of(colour) | (odds > 0.9))
        if not sure.any():
            raise decline("there is too little of it, or none")
        likely = _colour_odds(self._lab, sure, ~grown(odds > 0.15, 0.03))
        # The map's patches are coarse, so its edge is trusted only a little.
        worn = self._regions.odds("top", "bottom", "skin")
        is_inside_someone = ~grown(worn < 0.75, 0.015)
        alike = (likely + 0.4 * ramp(odds, 0.5, 0.95) > 0.4) & ~is_inside_someone
        # A lake has the colour of its sky, and nothing below it is sky.
        water = self._regions.odds("water")
        alike &= (np.maximum.accumulate(water) if self._surface == "sky" else water) < 0.5
        near = grown(odds > 0.3, 0.09)
        found = joined_to(odds > 0.3, alike & near) | (alike & grown(odds > 0.3, 0.05))
        beyond = joined_to(found, alike & (likely > 0.6)) & ~near
        # Bushes may wither with the grass, but the sky must end where the photo has an edge.
        spill = (found & ~grown(worn < 0.5, 0.006)).sum() / found.sum()
        is_blurred = self._surface == "sky" and (
            spill > 0.02 or self._share_without_edge(found) > 0.3
        )
        if beyond.sum() > 0.05 * found.sum() or is_blurred:
            raise decline("it has no clear edge")
        edge = grown(found, 0.006) & ~found
        matte = found.astype(np.float32) + edge * self._tinted(sure, colour)
        return np.asarray(cv2.GaussianBlur(matte, (0, 0), 0.6), np.float32)

    def _share_without_edge(self, found: Mask) -> float:
        square = np.ones((5, 5), np.uint8)
        step = np.linalg.norm(cv2.morphologyEx(self._lab, cv2.MORPH_GRADIENT, square), axis=2)
        border = grown(found, 0) & ~found
        return float((border & (step < 10)).sum() / max(border.sum(), 1))

    def _tinted(self, sure: Mask, colour: str) -> Floats:
        """How much of the surface's colour has bled into each pixel, as it does along an edge."""
        middle = np.median(self._lab[sure], axis=0)
        if colour in ("gray", "white"):
            return ramp(self._lab[..., 0], middle[0] - 30, middle[0])
        return ramp(np.abs(turn(self._hue, float(_hue_and_chroma(middle)[0]))), 45, 15)


def _colour_odds(lab: Floats, inside: Mask, outside: Mask) -> Floats:
    """For each pixel, how much commoner its colour is inside than outside."""
    from scipy.ndimage import gaussian_filter  # type: ignore[import-untyped]

    cells = np.rint((lab + (0, 96, 96)) / (5, 3, 3)).clip(0, (20, 63, 63)).astype(np.intp)
    places = np.ravel_multi_index(tuple(np.moveaxis(cells, 2, 0)), (21, 64, 64))

    def density(mask: Mask) -> Floats:
        counts = np.bincount(places[mask], minlength=21 * 64 * 64) / max(int(mask.sum()), 1)
        return np.asarray(gaussian_filter(counts.reshape(21, 64, 64), 0.8).ravel()[places])

    within, beyond = density(inside), density(outside)
    return np.asarray((within / (within + beyond + 2e-5)).clip(0.02, 0.98), np.float32)


def repaint(image: Image.Image, matte: Floats, surface: Surface, new: str) -> Image.Image:
    lab, body = to_lab(np.asarray(image)), matte > 0.5
    paint = _grass if surface == "grass" else _clear_sky if new == "blue" else _overcast_sky
    painted = paint(lab, body, new).astype(np.float32)
    return blended(image, np.asarray(cv2.cvtColor(painted, cv2.COLOR_Lab2RGB)), matte)


def _tint(hue: Floats, chroma: Floats) -> Floats:
    return np.stack([chroma * wave(np.radians(hue)) for wave in (np.cos, np.sin)], axis=-1)


def _grass(lab: Floats, body: Mask, new: str) -> Floats:
    hue, chroma = _hue_and_chroma(lab)
    new_hue, least, most = _GRASS_PAINTS[new]
    was = float(np.median(chroma[body]))
    # Glints and shadows have little colour, and get little.
    strength = (chroma * float(np.clip(was, least, most)) / was).clip(0, 1.4 * most)
    middle = float(_hue_and_chroma(np.median(lab[body], axis=0))[0])
    return np.dstack(
        [lab[..., 0], _tint(new_hue + 0.3 * turn(hue, middle).clip(-30, 30), strength)]
    )


def _grain(lab: Floats) -> Floats:
    """It stays in a sky, since a smooth patch would give the twin away."""
    return np.asarray((lab[..., 1:] - cv2.GaussianBlur(lab[..., 1:], (0, 0), 2)).clip(-2, 2))


def _clear_sky(lab: Floats, body: Mask, new: str) -> Floats:
    """It is darker than an overcast one, and pales towards the horizon."""
    top, horizon = np.percentile(np.nonzero(body)[0], (0, 98))
    depth = 1.25 - 0.6 * ramp(np.arange(len(lab), dtype=np.float32)[:, None], top, horizon + 1)
    dimming = max(0, 1 - 79 / float(np.median(lab[body, 0])))
    tint = _tint(np.full_like(depth, _SKY_HUE), _SKY_CHROMA * depth)
    return np.dstack([lab[..., 0] * (1 - dimming * depth), tint + _grain(lab)])


def _overcast_sky(lab: Floats, body: Mask, new: str) -> Floats:
    """It is about as bright overhead as at the horizon, and never quite without colour."""
    lightness, weight = lab[..., 0], body.astype(np.float32)
    reach = max(body.shape) / 25
    total, share = (
        cv2.GaussianBlur(plane, (0, 0), reach) for plane in (lightness * weight, weight)
    )
    aim = 99 if new == "white" else np.clip(1.15 * np.median(lightness[body]), 74, 88)
    gain = (aim * (share + 1e-3) / (total + 1e-3)).clip(0.9, 1.35)
    kept = min(0.1, 3 / float(np.median(_hue_and_chroma(lab)[1][body]) + 1))
    return np.dstack(
        [(lightness * gain).clip(0, 100), kept * lab[..., 1:] + (1 - kept) * _grain(lab)]
    )
