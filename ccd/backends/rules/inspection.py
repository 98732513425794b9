"""Measures what a person would see in a painted twin, from its pixels and its anchor's.

It is given no mask. What was painted is whatever differs, and what lies under the paint is read
from a closer look than the one that planned the edit.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ccd.backends.models.regions import Surface
from ccd.backends.rules.masks import FINE, Mask, box_around, grown, joined_to, share, shrunk
from ccd.backends.rules.mattes import spread, steepness
from ccd.backends.rules.paint import flesh_beside, to_hsv
from ccd.backends.rules.pixel_edit import Tools, require
from ccd.core.records import CheckRequest
from ccd.images.compare import Floats, to_lab

# In Lab units.
_VISIBLE = 9
# Its a and b in Lab, over its lightness.
_USUAL_SKIN = (0.22, 0.25)


class Limits(NamedTuple):
    # How much a difference in lightness counts. Cloth is the same cloth in the shade.
    shade: float
    # The most that passes. Strays are in percent of the paint, and the rest in pixels.
    skin: float
    strays: float
    left_over: float
    seams: float


class Inspection:
    def __init__(self, request: CheckRequest, tools: Tools) -> None:
        self.anchor, self.twin = (
            to_lab(np.asarray(tools.pictures.open(picture)))
            for picture in (request.anchor, request.twin)
        )
        self.chroma = np.hypot(self.anchor[..., 1], self.anchor[..., 2])
        self._hsv = to_hsv(tools.pictures.open(request.anchor))
        self.change: Floats = np.linalg.norm(self.twin - self.anchor, axis=2)
        differs = self.change > _VISIBLE
        # Lone specks are the noise of compression.
        self.painted = joined_to(shrunk(differs, FINE), differs)
        require(self.painted.mean() > 0.003, "next to nothing has changed")
        window = box_around(grown(self.painted, 0.06))
        self._close_up = tools.models.regions.find(request.anchor, window)

    def showing(self, *surfaces: Surface, odds: float = 0.6) -> Mask:
        return self._close_up.odds(*surfaces) > odds

    def _left_over(self, may_be_part: Mask, shade: float) -> Mask:
        """Patches that still have the colour that the paint beside them has covered."""
        covered = spread(self.anchor, shrunk(self.painted, FINE))
        chroma = np.hypot(covered[..., 1], covered[..., 2])
        apart = np.linalg.norm((self.twin - covered) * (shade, 1, 1), axis=2)
        same = (apart < 2 + 0.26 * chroma) & may_be_part
        return joined_to(shrunk(same, FINE), same)

    def _seams(self) -> Mask:
        """Edges in the paint where the photo has none: the rims of blots, holes and halos."""
        had = cv2.dilate(steepness(self.anchor), np.ones((3, 3), np.uint8))
        strength = np.median(self.change[self.painted])
        return np.asarray(steepness(self.twin) > 3 * had + 0.06 * strength + 1)

    def _on_skin(self) -> Mask:
        """The map is coarse, so the colour under the paint must be the skin's too."""
        thick = shrunk(self.change > 0.35 * np.median(self.change[self.painted]), FINE)
        skin = self.showing("skin", odds=0.5)
        bare = self.showing("skin", odds=0.8) & ~grown(self.painted, FINE)
        tint = self.anchor[..., 1:] / (self.anchor[..., :1] + 16)
        flesh = np.median(tint[bare], axis=0) if bare.any() else _USUAL_SKIN
        to_rest = np.linalg.norm(tint - np.median(tint[self.painted], axis=0), axis=2)
        skin &= np.linalg.norm(tint - flesh, axis=2) < to_rest
        # The map may take a bare arm for a sleeve, and it knows no hair.
        on_someone = self.showing("top", "bottom", "skin", odds=0.2)
        return thick & (skin | shrunk(flesh_beside(self._hsv, self.painted) & on_someone, FINE))

    def require_clean(self, on: Mask, may_be_part: Mask, most: Limits) -> None:
        """`on` is where the paint belongs, and `may_be_part` where a missed part could lie."""
        strays = 100 * share(~grown(on, 0.012), self.painted)
        left_over = _extent(self._left_over(may_be_part, most.shade))
        require_at_most(most.skin, _extent(self._on_skin()), "paint on skin or hair", "paint_spill")
        require_at_most(most.strays, strays, "paint on something else", "paint_spill")
        require_at_most(most.left_over, left_over, "the old colour left", "paint_incomplete")
        require_at_most(most.seams, _extent(self._seams()), "seams", "paint_unnatural")

    def require_folds(self) -> None:
        """Without its shading, cloth is a flat cut-out."""
        inner, both = shrunk(self.painted, 2 * FINE), (self.anchor[..., :1], self.twin[..., :1])
        was, now = ((steepness(x) / (x[..., 0] + 16))[inner].sum() + 0.1 for x in both)
        require_at_most(1.8, was / now, "loss of shading", "paint_unnatural")


def _extent(flawed: Mask) -> float:
    """In pixels of a photo that is 500 long, since a blot is seen whatever it lies on."""
    return float(flawed.sum() * (500 / max(flawed.shape)) ** 2)


def require_at_most(most: float, found: float, what: str, reason: str) -> None:
    require(found <= most, f"{what}: {found:.1f}, where {most:g} would pass", reason)
