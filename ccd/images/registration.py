"""Finds how an edit lies on its anchor, and what differs once it is laid there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from ccd.images.codec import Pixels
from ccd.images.compare import Floats, beyond_nearby, is_in_place, to_lab

_FEATURE_SIDE = 448
_DIFFERENCE_SIDE = 256
_GRID = 8
_MATCHES_PER_CELL = 6
_LEAST_MATCHES, _LEAST_CELLS = 12, 8
_SCALES = (0.35, 2.0)
_LARGEST_SHEAR = 0.05
# Under this drift, resampling would blur more than it mends.
_STILL = 0.002
# A difference of this many Lab units is one that a person sees.
VISIBLE = 8.0


@dataclass(frozen=True)
class Registration:
    """An edit, and the map from the anchor's pixels to its own."""

    anchor: Pixels
    edit: Pixels
    warp: Floats

    @cached_property
    def drift(self) -> float:
        """The furthest that a corner has moved, as a share of the side."""
        height, width = self.anchor.shape[:2]
        corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]], float)
        moved = cv2.invertAffineTransform(self.warp) @ corners - corners[:2]
        return float(np.abs(moved / [[width], [height]]).max())

    @property
    def is_still(self) -> bool:
        return self.drift < _STILL and self.anchor.shape == self.edit.shape

    @cached_property
    def warped(self) -> Pixels:
        """The edit in the anchor's frame. Where a zoom cut it off, its rim is mirrored."""
        if self.is_still:
            return self.edit
        return self._to_anchor(self.edit, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)

    @cached_property
    def covered(self) -> Pixels:
        """1 where the edit has pixels of its own, at the size of `difference`."""
        whole = np.full(self.edit.shape[:2], 255, np.uint8)
        if not self.is_still:
            whole = self._to_anchor(whole, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
        return np.asarray(shrunk(whole) == 255, np.uint8)

    def _to_anchor(self, pixels: Pixels, interpolation: int, border: int) -> Pixels:
        size, flags = self.anchor.shape[1::-1], interpolation | cv2.WARP_INVERSE_MAP
        return np.asarray(
            cv2.warpAffine(pixels, self.warp, size, flags=flags, borderMode=border), np.uint8
        )

    @cached_property
    def _labs(self) -> tuple[Floats, Floats]:
        return to_lab(shrunk(self.anchor)), to_lab(shrunk(self.warped))

    @cached_property
    def tone(self) -> Floats:
        """The cast that the editor gave all. One offset: a fitted gain would undo a recolour."""
        gaps = blurred(self._labs[0] - self._labs[1], 2)[self.covered > 0][::3]
        offset: Floats = np.zeros(3, np.float32)
        for within in (12, 8):
            alike = gaps[np.linalg.norm(gaps - offset, axis=1) < within]
            if len(alike) <= 0.15 * len(gaps):
                return np.zeros(3, np.float32)
            offset = np.median(alike, axis=0)
        return offset

    @cached_property
    def difference(self) -> Floats:
        """In Lab units, small. It forgives the cast, and edges that moved by two of its pixels."""
        first, second = blurred(self._labs[0], 1), blurred(self._labs[1] + self.tone, 1)
        outside = np.maximum(beyond_nearby(first, second, 2), beyond_nearby(second, first, 2))
        # The strip beside a cut-off rim is compared with mirrored pixels.
        inner = cv2.erode(self.covered, np.ones((3, 3), np.uint8))
        return blurred(np.linalg.norm(outside, axis=2) * inner, 1.5)

    @property
    def fine_difference(self) -> Floats:
        """The same, forgiving only the cast. It shows thin strokes, and every unsteady edge."""
        gaps = np.linalg.norm(self._labs[0] - self._labs[1] - self.tone, axis=2)
        return blurred(gaps * self.covered, 0.7)

    @property
    def changed_share(self) -> float:
        return float((self.difference[self.covered > 0] > VISIBLE).mean())


def register(anchor: Image.Image, edit: Image.Image) -> Registration | None:
    """None if no shift and zoom lay the one on the other, as when the editor redrew it all."""
    first, second = np.asarray(anchor), np.asarray(edit)
    if is_in_place(*(blurred(to_lab(shrunk(pixels)), 0.7) for pixels in (first, second))):
        return Registration(first, second, np.eye(2, 3))
    return by_features(anchor, edit)


def by_features(anchor: Image.Image, edit: Image.Image) -> Registration | None:
    """The two may differ in size and shape."""
    first, second = np.asarray(anchor), np.asarray(edit)
    greys = [_grey_for_features(pixels) for pixels in (first, second)]
    sources, targets, cells = _matches(*greys)
    if len(sources) < _LEAST_MATCHES:
        return None
    warp, agree = cv2.estimateAffine2D(sources, targets, ransacReprojThreshold=2.2, maxIters=2000)
    if warp is None:
        return None
    agreeing, scales = cells[agree.ravel() > 0], np.diag(warp)
    if len(agreeing) < _LEAST_MATCHES or len(set(agreeing)) < _LEAST_CELLS:
        return None
    if not all(_SCALES[0] <= 1 / max(scale, 1e-6) <= _SCALES[1] for scale in scales):
        return None
    if max(abs(warp[0, 1]), abs(warp[1, 0])) > _LARGEST_SHEAR * scales.mean():
        return None
    to_grey = scaling(anchor.size, greys[0].shape[::-1])
    to_edit = scaling(greys[1].shape[::-1], edit.size)
    return Registration(first, second, (to_edit @ np.vstack([warp, [0, 0, 1]]) @ to_grey)[:2])


def scaling(old: Sequence[int], new: Sequence[int]) -> Floats:
    """The map from the pixels of one size to those of another. It keeps their centres in place."""
    across, down = np.divide(new, old)
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def _grey_for_features(pixels: Pixels) -> Pixels:
    grey = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)
    return np.asarray(cv2.createCLAHE(2, (4, 4)).apply(shrunk(grey, _FEATURE_SIDE)), np.uint8)


def _matches(anchor: Pixels, edit: Pixels) -> tuple[Floats, Floats, Floats]:
    """Matched points, and their cells. A few to a cell, so a moved subject cannot outvote all."""
    sift = cv2.SIFT.create(1500, contrastThreshold=0.02, enable_precise_upscale=True)
    (here, ours), (there, theirs) = (sift.detectAndCompute(grey, None) for grey in (anchor, edit))
    pairs = cv2.BFMatcher().knnMatch(ours, theirs, k=2) if here and len(there) > 1 else ()
    clear = (best for best, second in pairs if best.distance < 0.8 * second.distance)
    kept, taken = [], [0] * _GRID**2
    for match in sorted(clear, key=lambda match: match.distance):
        x, y = here[match.queryIdx].pt
        cell = int(y * _GRID / anchor.shape[0]) * _GRID + int(x * _GRID / anchor.shape[1])
        taken[cell] += 1
        if taken[cell] <= _MATCHES_PER_CELL:
            kept.append((x, y, *there[match.trainIdx].pt, cell))
    table = np.array(kept, np.float32).reshape(-1, 5)
    return table[:, :2].copy(), table[:, 2:4].copy(), table[:, 4]


def shrunk(pixels: Pixels, long_side: int = _DIFFERENCE_SIDE) -> Pixels:
    scale = min(1, long_side / max(pixels.shape[:2]))
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)


def blurred(values: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(values.astype(np.float32, copy=False), (0, 0), sigma))
