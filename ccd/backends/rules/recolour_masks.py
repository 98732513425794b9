"""Finds the pixels of an object or a garment that can be recoloured safely."""

from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from ccd.backends.models.detector import Detection
from ccd.backends.models.regions import Regions, Surface
from ccd.backends.models.segmenter import Points
from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules.language import clothing, words
from ccd.backends.rules.language.clothing import Slot
from ccd.backends.rules.masks import (
    FINE,
    Mask,
    box_around,
    box_mask,
    grown,
    joined_to,
    pieces,
    share,
    shrunk,
    smaller,
)
from ccd.backends.rules.mattes import mean_by_piece
from ccd.backends.rules.paint import HUES, decline, flesh_beside, hue_of, pixels_of, to_hsv, turn
from ccd.backends.rules.view import detections_in, locate
from ccd.core.records import Box, Picture

# Smaller patches than this share of the picture are lost on a 224-pixel encoder.
_SMALLEST_PATCH = 0.005
# What the picture must show of a garment whose colour no caption gives.
_LEAST_UNSTATED = 0.008
SURFACES: dict[Slot, tuple[Surface, ...]] = {
    "top": ("top",),
    "bottom": ("bottom",),
    "whole": ("top", "bottom"),
}
_LIKE_SKIN = ("red", "orange", "yellow", "pink")


class RecolourMask:
    """Each method raises a `declined` rejection rather than return a doubtful answer."""

    def __init__(self, models: SmallModels, picture: Picture, image: Image.Image) -> None:
        self.models = models
        self.picture = picture
        self.hsv = to_hsv(image)

    @cached_property
    def regions(self) -> Regions:
        return self.models.regions.find(self.picture)

    @cached_property
    def detections(self) -> list[Detection]:
        return detections_in(self.picture, self.models)

    def of(self, noun: str, colour: str) -> Mask:
        # A first look, which needs no model.
        _require_visible(pixels_of(self.hsv, colour), colour)
        if slot := clothing.slot_of(noun.rpartition(" ")[2]):
            return self._of_garment(slot, colour)
        if clothing.is_worn(noun):
            raise decline("it is too small a thing to outline")
        if not (found := locate(noun, self.detections)):
            raise decline("the detector does not find exactly one")
        return self._of_object(found, colour)

    def worn(self, slot: Slot, colour: str) -> Mask:
        worn = pixels_of(self.hsv, colour) & (self.regions.odds(*SURFACES[slot]) > 0.5)
        # Black and white cloth often has a faint tint, which would count as a second wearer.
        chroma = self.hsv[..., 1] * self.hsv[..., 2]
        return worn & (chroma > 0.16 if colour in HUES else True)

    def is_plainly_worn(self, colour: str) -> bool:
        """Whether enough of a top has it, so purely that nobody would name it otherwise."""
        if pixels_of(self.hsv, colour).mean() < _LEAST_UNSTATED:
            return False
        worn = self.hsv[self.worn("top", colour)]
        if len(worn) < _LEAST_UNSTATED * self.hsv[..., 0].size:
            return False
        (_, saturation, value), band = np.median(worn, axis=0), HUES[colour]
        is_pure = abs(np.median(turn(worn[:, 0], band.centre))) < 0.7 * band.half_width
        return bool(is_pure and saturation > band.least_saturation + 0.2 and value > 0.4)

    def wearer_of(self, slot: Slot, colour: str) -> tuple[Detection, Mask]:
        """The one person who wears the colour there, and pixels that are surely their garment's."""
        worn = self.worn(slot, colour)
        _require_visible(worn, colour)
        numbers = pieces(grown(worn, 0.012))
        seed = worn & (numbers == np.bincount(numbers[worn]).argmax())
        people = [d for d in self.detections if d.label == "person" and d.score > 0.8]
        holding = [d for d in people if share(box_mask(d.box, seed.shape), seed) > 0.85]
        if not holding or share(seed, worn) < 0.65:
            raise decline(f"the {colour} clothing is not one person's")
        return min(holding, key=lambda person: person.area), seed

    def only_wearer_of(self, slot: Slot, colour: str) -> Detection:
        """Where the colour alone has to say who is meant."""
        person, seed = self.wearer_of(slot, colour)
        if share(seed, self.worn(slot, colour)) < 0.85:
            raise decline("someone else wears that colour too")
        return person

    def _of_garment(self, slot: Slot, colour: str) -> Mask:
        person, seed = self.wearer_of(slot, colour)
        self._require_vivid(seed, colour)
        window, body = self.look_at(person)
        if share(body, seed) < 0.7:
            raise decline(f"the {colour} clothing is not one person's")
        seed, odds = seed & body, self.regions.odds(*SURFACES[slot])
        dyed = self._dyed(seed, 0.6) & ~flesh_beside(self.hsv, seed)
        worn = joined_to(seed, dyed & body) & (odds > 0.5)
        if min(share(worn, seed), share(self._dyed(seed, 0.3), body & (odds > 0.7))) < 0.5:
            raise decline(f"the garment is not plainly {colour}")
        prompt = (box_around(worn), window, _points_in(worn))
        outlines = self.models.segmenter.outlines(self.picture, *prompt)
        outline = max(outlines, key=lambda each: share(each & worn, each | worn)) & body
        # A sleeve beyond a strap may lie outside it. Each such piece is taken or left whole.
        beyond = pieces(dyed & body & ~grown(outline, FINE))
        is_sleeve = (beyond > 0) & (mean_by_piece(odds, beyond) > 0.5)
        return self._cloth(seed, colour, outline | grown(is_sleeve, FINE) & body)

    def _of_object(self, thing: Detection, colour: str) -> Mask:
        kind = words.kinds().get(thing.label)
        if not kind or not kind.paintable:
            raise decline(f"a {thing.label} does not come in any colour")
        coloured = pixels_of(self.hsv, colour)
        outline = self.look_at(thing)[1] & (self.regions.odds("top", "bottom", "skin") < 0.7)
        self._require_vivid(seed := coloured & outline, colour)
        # Only vivid pixels count as a second colour: windows and chrome mirror the sky.
        vivid = outline & (self.hsv[..., 1] > 0.5) & (self.hsv[..., 2] > 0.4)
        if share(seed, outline) < 0.15 or share(self._dyed(seed, 0.3), vivid) < 0.7:
            raise decline(f"the {thing.label} is not plainly {colour}")
        return self._cloth(seed, colour, outline)

    def look_at(self, thing: Detection) -> tuple[Box, Mask]:
        """A window around it, and the segmenter's reading that best fills its box."""
        window = box_around(grown(box_mask(thing.box, self.hsv.shape), 0.03))
        outlines = self.models.segmenter.outlines(self.picture, thing.box, window)
        largest = max(int(outline.sum()) for outline in outlines)
        return window, next(each for each in outlines if each.sum() >= 0.8 * largest)

    def _dyed(self, seed: Mask, strength: float) -> Mask:
        """What has the seed's hue, and at least this share of its saturation."""
        hue, saturation, _ = np.moveaxis(self.hsv, 2, 0)
        is_near = np.abs(turn(hue, hue_of(self.hsv, seed))) < 38 - 25 * strength
        return np.asarray(is_near & (saturation > strength * np.median(saturation[seed])))

    def _cloth(self, seed: Mask, colour: str, outline: Mask) -> Mask:
        """Within the outline, shadows and glints count. Just beyond it, only the full colour."""
        inside, near, skin = outline, grown(outline, 2 * FINE), self.regions.odds("skin")
        if colour in _LIKE_SKIN:
            # Lips, ears and the shade of a chin are a dull red or orange too.
            inside, near = shrunk(outline, FINE) & (skin < 0.4), grown(outline, FINE)
        faint, full = self._dyed(seed, 0.15), self._dyed(seed, 0.75)
        cloth = ((inside & faint) | (near & full)) & ~flesh_beside(self.hsv, seed)
        # An outline misses the creases within the cloth, and scraps of it between other things.
        creases = faint & smaller(~cloth, 0.02 * cloth.sum())
        scraps = smaller(self._dyed(seed, 0.4) & ~cloth, 0.03 * cloth.sum()) & full & (skin < 0.2)
        _require_visible(grown(cloth & seed, FINE), colour)
        return cloth | creases | joined_to(grown(cloth, FINE), scraps)

    def _require_vivid(self, seed: Mask, colour: str) -> None:
        _require_visible(seed, colour)
        _, saturation, value = np.median(self.hsv[seed], axis=0)
        if saturation * value < 0.18 or saturation < 0.28:
            raise decline(f"the {colour} is too dull to repaint")


def _points_in(mask: Mask) -> Points:
    """The deepest point of its left, its middle and its right."""
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    thirds = np.array_split(np.argwhere(mask.T), 3)
    deepest = (third[depth.T[tuple(third.T)].argmax()] / mask.shape[::-1] for third in thirds)
    return tuple((round(float(x), 4), round(float(y), 4)) for x, y in deepest)


def _require_visible(region: Mask, colour: str) -> None:
    if region.mean() < _SMALLEST_PATCH:
        raise decline(f"too little of it is plainly {colour}")
