"""Soft mattes, which carry an edit to the true edge of a thing."""

import cv2
import numpy as np
from numpy.typing import NDArray

from ccd.backends.rules.masks import Mask
from ccd.images.compare import Floats


def ramp(values: Floats, zero: float, one: float) -> Floats:
    return np.clip((values - zero) / (one - zero), 0, 1)


def blurred(values: Floats | Mask, pixels: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(values.astype(np.float32), (0, 0), pixels))


def steepness(colours: Floats) -> Floats:
    """How fast the colour changes, for each 500th of the long side."""
    scale = max(1, max(colours.shape) / 500)
    down, across = np.gradient(np.atleast_3d(blurred(colours, 0.8 * scale)), axis=(0, 1))
    return np.asarray(scale * np.sqrt((down**2 + across**2).sum(axis=2)))


def mean_by_piece(values: Floats | Mask, numbers: NDArray[np.int32]) -> Floats:
    """For each pixel, the mean over the piece to which it belongs."""
    sums, sizes = (np.bincount(numbers.ravel(), weights) for weights in (values.ravel(), None))
    return np.asarray((sums / np.maximum(sizes, 1))[numbers])


def spread(values: Floats, known: Mask) -> Floats:
    """Gives every pixel the colour of the known pixels nearest to it."""

    def filled(sums: Floats) -> Floats:
        if max(sums.shape[:2]) == 1:
            return np.asarray(sums[..., :-1] / (sums[..., -1:] + 1e-12))
        coarse = cv2.resize(filled(np.asarray(cv2.pyrDown(sums))), sums.shape[1::-1])
        return np.asarray((sums[..., :-1] + 0.02 * coarse) / (sums[..., -1:] + 0.02))

    return filled(np.dstack([values * known[..., None], known]).astype(np.float32))


def mixture(colours: Floats, inside: Floats, outside: Floats) -> Floats:
    """How much of each pixel is the inside's colour, if it is a mix of the two."""
    apart = inside - outside
    along = ((colours - outside) * apart).sum(axis=2) / ((apart**2).sum(axis=2) + 1e-6)
    return np.asarray(along.clip(0, 1))
