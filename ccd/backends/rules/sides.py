"""Reads from a photo on which side a named subject is, or which way it faces."""

import re
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

from ccd.backends.models.detector import Detection
from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules.language import clothing, people, words
from ccd.backends.rules.paint import REPAINTABLE
from ccd.backends.rules.recolour_masks import RecolourMask
from ccd.backends.rules.view import detections_in, locate
from ccd.core.errors import Rejection
from ccd.core.records import Picture, Strategy
from ccd.store.pictures import Pictures

OTHER_SIDE = {"left": "right", "right": "left"}
# One of several people, known by what they wear.
DRESSED = re.compile(rf"(?P<noun>\S+) in the (?P<colour>{'|'.join(REPAINTABLE)}) (?P<garment>\S+)")
TURNED_ABOVE = 0.47
_SMALLEST_SUBJECT = 0.006
# Below this share of the picture, a face is a few pixels.
_SMALLEST_TURNED = 0.03
_MOST_TURNED = 3
# By how much SigLIP must prefer one way of naming two people to the other.
_CLEAR_LEAD = 0.03


class Bearing(NamedTuple):
    """What is true of a photo with one side in it, and of its mirror image with the other."""

    form: Literal["placed", "facing"]
    noun: str
    # What the subject stands beside.
    other: str | None = None

    @classmethod
    def of(cls, strategy: Strategy) -> "Bearing":
        is_facing = "facing" in strategy.before.lower().split()
        return cls("facing" if is_facing else "placed", strategy.subject, strategy.related)

    def worded(self, side: str) -> str:
        return f"facing {side}" if self.form == "facing" else f"on the {side}"


def side_of(thing: Detection, beside: Detection | None, *, lenient: bool = False) -> str | None:
    """The side of the frame, and of another thing, if it is beyond doubt."""
    slack = 0.6 if lenient else 1.0
    left, _, right, _ = thing.box
    offset = thing.centre_x - 0.5
    if beside is None:
        across = (0.5 - left if offset > 0 else right - 0.5) / (right - left)
        clear = abs(offset) >= (0.135 if across > 0 else 0.1) * slack and across <= 0.27 / slack
    else:
        apart = thing.centre_x - beside.centre_x
        is_across = lenient or (offset * apart > 0 and abs(offset) > 0.07)
        clear = is_across and abs(apart) >= 0.17 * slack and _shared(thing, beside) <= 0.42 / slack
        offset = apart
    return _named(offset) if clear else None


def _shared(first: Detection, second: Detection) -> float:
    """How much of the narrower lies above or below the other."""
    lefts, _, rights, _ = zip(first.box, second.box, strict=True)
    return float((min(rights) - max(lefts)) / min(rights[0] - lefts[0], rights[1] - lefts[1]))


def _named(offset: float) -> str:
    return "right" if offset > 0 else "left"


class Sides:
    """A small model cannot tell left from right when asked, so this goes by boxes and patches."""

    def __init__(self, picture: Picture, models: SmallModels, pictures: Pictures) -> None:
        self._picture, self._models, self._pictures = picture, models, pictures

    @cached_property
    def _masks(self) -> RecolourMask:
        return RecolourMask(self._models, self._picture, self._pictures.open(self._picture))

    @cached_property
    def _detections(self) -> list[Detection]:
        return detections_in(self._picture, self._models)

    def read(self, bearing: Bearing, *, lenient: bool = False) -> str | None:
        """The side that makes the bearing true, if that is beyond doubt."""
        thing, other = self._find(bearing.noun, bearing.other)
        if not thing or thing.area < _SMALLEST_SUBJECT or (bearing.other and not other):
            return None
        is_group = people.is_several(bearing.noun) or words.is_plural(bearing.noun)
        is_group &= not DRESSED.fullmatch(bearing.noun)
        members = self._all_like(thing) if is_group else [thing]
        if bearing.form == "facing":
            return self._facing(members, TURNED_ABOVE * (0.6 if lenient else 1))
        side = side_of(thing, other, lenient=lenient)
        is_each_there = max(one.area for one in members) >= _SMALLEST_SUBJECT and all(
            abs(one.centre_x - 0.5) > 0.04 and _named(one.centre_x - 0.5) == side for one in members
        )
        return side if lenient or not is_group or is_each_there else None

    def _all_like(self, thing: Detection) -> list[Detection]:
        """Those in the background too, since the captions may speak of them."""
        alike = [d for d in self._detections if d.label == thing.label and d.score > 0.8]
        return [one for one in alike if one.area > 0.02 * max(d.area for d in alike)] or [thing]

    def _facing(self, members: list[Detection], least: float) -> str | None:
        if len(members) > _MOST_TURNED or min(one.area for one in members) < _SMALLEST_TURNED:
            return None
        sides = set()
        for one in members:
            turn = self._models.facing.read(self._picture, one.box)
            sides.add(_named(turn))
            if abs(turn) <= least or len(sides) > 1:
                return None
        return sides.pop()

    def _find(self, noun: str, other: str | None) -> tuple[Detection | None, Detection | None]:
        if (dressed := DRESSED.fullmatch(noun)) and (slot := clothing.slot_of(dressed["garment"])):
            with suppress(Rejection):
                return self._masks.wearer_of(slot, dressed["colour"]).person, None
            return None, None
        if other and people.is_person(noun) and people.is_person(other):
            return self._two_people(noun, other) or (None, None)
        return locate(noun, self._detections), locate(other, self._detections) if other else None

    def _two_people(self, noun: str, other: str) -> tuple[Detection, Detection] | None:
        found = [d for d in self._detections if d.label == "person" and d.score > 0.9]
        found.sort(key=lambda person: -person.area)
        if len(found) < 2 or (found[2:] and found[2].area > 0.4 * found[1].area):
            return None
        first, second = found[:2]
        is_minor = second.area < max(_SMALLEST_SUBJECT, 0.12 * first.area)
        if is_minor or not (side_of(first, second) or side_of(second, first)):
            return None
        matcher = self._models.text_matcher
        looks = matcher.part(self._picture, first.box) - matcher.part(self._picture, second.box)
        kinds = (words.with_article(people.kind_of(name)) for name in (noun, other))
        ours, theirs = (matcher.text(f"a photo of {kind}") for kind in kinds)
        if abs(lead := float(looks @ (ours - theirs))) < _CLEAR_LEAD:
            return None
        return (first, second) if lead > 0 else (second, first)
