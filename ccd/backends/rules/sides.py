"""Reads from a photo on which side a named subject is, or which way it faces."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from ccd.backends.models.detector import Detection
from ccd.backends.rules.language import clothing, people, words
from ccd.backends.rules.language.sentence import Sentence
from ccd.backends.rules.paint import HUES, NEUTRALS
from ccd.backends.rules.recolour_masks import RecolourMask
from ccd.backends.rules.view import locate
from ccd.core.errors import Rejection
from ccd.core.records import Strategy

OTHER_SIDE = {"left": "right", "right": "left"}
# One of several people, known by what they wear.
DRESSED = re.compile(r"(?P<noun>\S+) in the (?P<colour>\S+) (?P<garment>\S+)")
TURNED_ABOVE = 0.55
_SMALLEST_SUBJECT = 0.006
# Below this share of the picture, a face is a few pixels.
_SMALLEST_TURNED = 0.03
_NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNTS = {said: count for count, word in enumerate(_NUMBERS, 2) for said in (word, str(count))}
# From the middle of the frame to that of the subject, as a share of the width.
_OFF_CENTRE, _OFF_CENTRE_IF_ACROSS = 0.165, 0.19


class Bearing(NamedTuple):
    """What is true of a photo with one side in it, and of its mirror image with the other."""

    form: Literal["placed", "facing"]
    noun: str

    @classmethod
    def of(cls, strategy: Strategy) -> "Bearing":
        is_facing = "facing" in strategy.before.lower().split()
        return cls("facing" if is_facing else "placed", strategy.subject)

    def worded(self, side: str) -> str:
        return f"facing {side}" if self.form == "facing" else f"on the {side}"


def side_of(thing: Detection) -> str | None:
    """The side of the frame, if it is well off the middle and hardly reaches across it."""
    left, _, right, _ = thing.box
    offset = thing.centre_x - 0.5
    across = (0.5 - left if offset > 0 else right - 0.5) / (right - left)
    least = _OFF_CENTRE_IF_ACROSS if across > 0 else _OFF_CENTRE
    return _named(offset) if abs(offset) >= least and across <= 0.25 else None


def _named(offset: float) -> str:
    return "right" if offset > 0 else "left"


def read_side(bearing: Bearing, masks: RecolourMask, captions: Sequence[str]) -> str | None:
    """The side that makes the bearing true, if that is beyond doubt.

    A small model cannot tell left from right when asked, so this goes by boxes and patches.
    """
    thing = _find(noun := bearing.noun, masks)
    if not thing or thing.area < _SMALLEST_SUBJECT:
        return None
    if (people.is_several(noun) or words.is_plural(noun)) and not DRESSED.fullmatch(noun):
        # Of several, one is too often turned away.
        return _side_of_all(thing, masks, captions) if bearing.form == "placed" else None
    if bearing.form == "facing":
        is_large = thing.area >= _SMALLEST_TURNED
        turn = masks.models.facing.read(masks.picture, thing.box) if is_large else 0
        return _named(turn) if abs(turn) > TURNED_ABOVE else None
    if (side := side_of(thing)) and thing.box[0] < 0.5 < thing.box[2]:
        # An outstretched arm moves the box, and leaves the body in the middle.
        body = masks.look_at(thing)[1]
        if abs(np.median(body.nonzero()[1]) / body.shape[1] - 0.5) < _OFF_CENTRE:
            return None
    return side


def _side_of_all(group: Detection, masks: RecolourMask, captions: Sequence[str]) -> str | None:
    """Those in the background too, and as many as a caption counts."""
    alike = [d for d in masks.detections if d.label == group.label and d.score > 0.8]
    largest = max((one.area for one in alike), default=0)
    members = [one for one in alike if one.area > 0.02 * largest]
    counted = max((_COUNTS.get(Sentence(text).word(0), 0) for text in captions), default=0)
    if largest < _SMALLEST_SUBJECT or sum(one.score > 0.9 for one in members) < counted:
        return None
    offsets, side = [one.centre_x - 0.5 for one in members], side_of(group)
    return side if all(abs(x) > 0.06 and _named(x) == side for x in offsets) else None


def _find(noun: str, masks: RecolourMask) -> Detection | None:
    if not (dressed := DRESSED.fullmatch(noun)):
        return locate(noun, masks.detections)
    if dressed["colour"] in HUES | NEUTRALS and (slot := clothing.slot_of(dressed["garment"])):
        with suppress(Rejection):
            return masks.only_wearer_of(slot, dressed["colour"])
    return None
