"""A window shows a model one part of a picture, so that it sees that part in more detail."""

import cv2
import numpy as np

from ccd.core.records import Box, Picture
from ccd.images.compare import Floats

WHOLE: Box = (0, 0, 1, 1)


def in_pixels(window: Box, picture: Picture) -> tuple[int, int, int, int]:
    left, top, right, bottom = np.multiply(window, (picture.width, picture.height) * 2).tolist()
    return int(left), int(top), int(np.ceil(right)), int(np.ceil(bottom))


def in_place(plane: Floats, window: Box, picture: Picture) -> Floats:
    """A model's map of a window, laid on the whole picture."""
    left, top, right, bottom = in_pixels(window, picture)
    whole = np.zeros((picture.height, picture.width), np.float32)
    whole[top:bottom, left:right] = cv2.resize(plane, (right - left, bottom - top))
    return whole
