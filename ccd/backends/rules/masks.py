"""Sets of pixels, and their shapes and sizes."""

import cv2
import numpy as np
from numpy.typing import NDArray

from ccd.core.records import Box

Mask = NDArray[np.bool_]
# As a share of the long side, about one pixel of a small photo.
FINE = 0.002


def share(part: Mask, whole: Mask) -> float:
    return int((part & whole).sum()) / max(int(whole.sum()), 1)


def box_mask(box: Box, shape: tuple[int, ...]) -> Mask:
    mask = np.zeros(shape[:2], bool)
    left, top, right, bottom = np.multiply(box, mask.shape[::-1] * 2).astype(int)
    mask[top : bottom + 1, left : right + 1] = True
    return mask


def box_around(mask: Mask) -> Box:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    edges = np.divide((x, y, x + width, y + height), mask.shape[::-1] * 2)
    left, top, right, bottom = edges.round(4).tolist()
    return left, top, right, bottom


def grown(mask: Mask, by: float) -> Mask:
    """By a share of the picture's long side."""
    pixels = max(1, round(by * max(mask.shape)))
    return np.asarray(cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3) <= pixels)


def shrunk(mask: Mask, by: float) -> Mask:
    return ~grown(~mask, by)


def pieces(mask: Mask) -> NDArray[np.int32]:
    """A number for each connected piece, and 0 outside the mask."""
    return np.asarray(cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)[1], np.int32)


def smaller(mask: Mask, pixels: float) -> Mask:
    """Its pieces that have fewer pixels."""
    numbers = pieces(mask)
    return mask & (np.bincount(numbers.ravel())[numbers] < pixels)


def joined_to(seed: Mask, mask: Mask) -> Mask:
    """The pieces of the mask that touch the seed."""
    numbers = pieces(mask)
    return np.isin(numbers, np.unique(numbers[seed & mask]))
