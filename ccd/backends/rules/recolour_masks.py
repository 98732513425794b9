"""Finds the pixels of an object or a garment that can be recoloured safely."""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ccd.backends.models.detector import Detection
from ccd.backends.models.regions import Regions, Surface
from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules.language import words
from ccd.backends.rules.language.clothing import Slot
from ccd.backends.rules.paint import (
    HUES,
    Mask,
    box_around,
    box_mask,
    closed,
    decline,
    grown,
    joined_to,
    pixels_of,
    shares,
    to_hsv,
    turn,
)
from ccd.backends.rules.view import detections_in, the_only
from ccd.core.records import Picture
from ccd.images.compare import Floats

# Smaller patches than this share of the picture are lost on a 224-pixel encoder.
_SMALLEST_PATCH = 0.005
# What the picture must show of a garment whose colour no caption gives.
_LEAST_UNSTATED = 0.008
# A green and white bus is mostly windows and white paint.
_LEAST_SHARE = 0.12
_SURFACES: dict[Slot, tuple[Surface, ...]] = {
    "top": ("top",),
    "bottom": ("bottom",),
    "whole": ("top", "bottom"),
}
# Its a and b in Lab, over its lightness.
_USUAL_SKIN = np.array((0.22, 0.25))
_EDGE = 0.004
_MOST_WEARERS = 5
_LEAST_PATCH_SATURATION = 0.35
# What else a patch of colour often is.
_MISTAKEN_FOR = ("shirt", "jacket", "pair of pants", "face", "plant", "sign", "floor", "sky")


class Wearer(NamedTuple):
    person: Detection
    body: Mask
    # Pixels that are surely the garment's.
    seed: Mask


class RecolourMask:
    """Each method raises a `declined` rejection rather than return a doubtful region."""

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

    def may_show(self, colour: str) -> bool:
        """A first look, which needs no model."""
        return bool(pixels_of(self.hsv, colour).mean() >= _SMALLEST_PATCH)

    def colours_worn(self) -> dict[str, float]:
        """The share of the picture that tops of each colour take up."""
        tops = self.regions.odds("top") > 0.5
        return {colour: part * tops.mean() for colour, part in shares(self.hsv, tops).items()}

    def is_plainly_worn(self, slot: Slot, colour: str) -> bool:
        """Whether enough of a garment has it, so purely that nobody would name it otherwise."""
        worn = pixels_of(self.hsv, colour) & (self._odds(slot) > 0.5)
        if worn.mean() < _LEAST_UNSTATED:
            return False
        saturation, value = np.median(self.hsv[worn, 1:], axis=0)
        if colour not in HUES:
            return bool(value > 0.8 if colour == "white" else saturation * value < 0.04)
        hue = np.median(turn(self.hsv[worn, 0], HUES[colour].centre))
        # A white shirt in the shade is as blue as faded jeans.
        is_rich = saturation > (0.3 if slot == "bottom" else 0.4) and value > 0.33
        return bool(is_rich and abs(hue) < 0.8 * HUES[colour].half_width)

    def _outline(self, detection: Detection) -> Mask:
        """The segmenter's reading that best fills the box, not one of a part."""
        inside = grown(box_mask(detection.box, self.hsv.shape), 0.01)
        found = self.models.segmenter.outlines(self.picture, detection.box)
        # Where the segmenter is unsure, it leaves a pattern of holes.
        outlines = [closed(outline, 0.008) & inside for outline in found]
        largest = max(int(outline.sum()) for outline in outlines)
        return next(outline for outline in outlines if outline.sum() >= 0.8 * largest)

    def _outline_around(self, pixels: Mask) -> Mask:
        """The segmenter's reading that agrees best with them."""
        outlines = self.models.segmenter.outlines(self.picture, box_around(pixels))
        return max(outlines, key=lambda o: (o & pixels).sum() / (o | pixels).sum())

    def of_object(self, thing: Detection, colour: str) -> Mask:
        kind = words.kinds().get(thing.label)
        if not kind or not kind.paintable:
            raise decline(f"a {thing.label} does not come in any colour")
        self._require_visible(box_mask(thing.box, self.hsv.shape), colour)
        region = grown(self._outline(thing), _EDGE)
        for other in self.detections:
            if other.overlap(thing) > 0.05 and words.kinds().get(other.label, kind).living:
                region &= ~self._outline(other)
        share = shares(self.hsv, region)[colour]
        # Only vivid pixels count as a second colour: windows and chrome mirror the sky.
        vivid = region & (self.hsv[..., 1] > 0.5) & (self.hsv[..., 2] > 0.4)
        vivid &= ~pixels_of(self.hsv, colour)
        rival = max(shares(self.hsv, vivid).values())
        if share < _LEAST_SHARE or rival * vivid.sum() > 0.4 * share * region.sum():
            raise decline(f"the {thing.label} is not plainly {colour}")
        self._require_clean(region, colour)
        self._require_unreflected(region, colour)
        return region

    def of_patch(self, noun: str, colour: str) -> Mask:
        """A thing that the detector does not know, where nothing else in view has its colour."""
        vivid = pixels_of(self.hsv, colour) & (self.hsv[..., 1] > _LEAST_PATCH_SATURATION)
        vivid &= self.regions.odds("sky", "grass", "skin") < 0.6
        self._require_visible(vivid, colour)
        pieces = cv2.connectedComponents(grown(vivid, 0.012).astype(np.uint8))[1]
        patch = vivid & (pieces == np.bincount(pieces[vivid]).argmax())
        if patch.sum() < 0.7 * vivid.sum():
            raise decline(f"other things are {colour} too")
        self._require_visible(patch, colour)
        outline = closed(self._outline_around(patch), 0.008)
        coloured = pixels_of(self.hsv, colour, in_shadow=True)
        if outline[patch].mean() < 0.9 or coloured[outline].mean() < 0.65:
            raise decline(f"it is not one plainly {colour} thing")
        self._require_its_looks(noun, colour, outline)
        region = (
            self._apart_from_skin(outline, patch, colour) if HUES[colour].is_like_skin else outline
        )
        self._require_clean(region := grown(region, _EDGE), colour)
        self._require_unreflected(region, colour)
        return region

    def _require_its_looks(self, noun: str, colour: str, outline: Mask) -> None:
        matcher = self.models.text_matcher
        seen = matcher.part(self.picture, box_around(grown(outline, 0.03)))
        names = (noun, *_MISTAKEN_FOR)
        best = max(names, key=lambda name: seen @ matcher.text(f"a photo of a {colour} {name}"))
        if best != noun:
            raise decline(f"what is {colour} may be a {best}")

    def _require_unreflected(self, region: Mask, colour: str) -> None:
        coloured = pixels_of(self.hsv, colour)
        on_water = grown(region, 0.05) & ~region & (self.regions.odds("water") > 0.3)
        if (coloured & on_water).sum() > 0.1 * (coloured & region).sum():
            raise decline("its reflection would keep the old colour")

    def wearer_of(self, slot: Slot, colour: str) -> Wearer:
        """The one person who wears the colour there."""
        if colour not in HUES and np.percentile(self.hsv[..., 1] * self.hsv[..., 2], 97) < 0.15:
            raise decline("the photo has next to no colour")
        coloured, odds = pixels_of(self.hsv, colour, in_shadow=True), self._odds(slot)
        seed = coloured & (odds > 0.4)
        self._require_visible(seed, colour)
        # Black cloth often has a faint tint, which would count as a second wearer.
        chroma = self.hsv[..., 1] * self.hsv[..., 2]
        plain = chroma > 0.4 * np.percentile(chroma[seed], 80) if colour in HUES else True
        person, body = self._holder(seed & pixels_of(self.hsv, colour) & plain, colour)
        worn = body & (odds > 0.7)
        if (coloured & worn).sum() <= 0.45 * worn.sum():
            raise decline(f"the garment is not plainly {colour}")
        return Wearer(person, body, seed & body & (odds > (0.4 if colour in HUES else 0.6)))

    def _odds(self, slot: Slot) -> Floats:
        return self.regions.odds(*_SURFACES[slot])

    def of_garment(self, slot: Slot, colour: str) -> tuple[Detection, Mask]:
        wearer, body, seed = self.wearer_of(slot, colour)
        self._require_visible(seed, colour)
        if colour in HUES and not HUES[colour].is_like_skin:
            skin = body & (self.regions.odds("skin") > 0.7)
            is_tinted = np.abs(turn(self.hsv[..., 0], HUES[colour].centre)) < 70
            if (skin & is_tinted).sum() > 0.3 * max(skin.sum(), 200):
                raise decline(f"the light makes their skin {colour} too")
        coloured = pixels_of(self.hsv, colour, in_shadow=True)
        garment = self._garment(seed, body, coloured, slot, colour)
        left_over = joined_to(grown(garment, _EDGE), body & pixels_of(self.hsv, colour) & ~garment)
        left_over &= self.regions.odds("skin", *self._apart(slot)) < 0.5
        if left_over.sum() > 0.1 * (garment & coloured).sum():
            raise decline(f"the {colour} garment has no clear outline")
        self._require_only_cloth(garment & coloured, colour)
        self._require_clean(garment, colour)
        return wearer, garment

    def _require_only_cloth(self, painted: Mask, colour: str) -> None:
        """A hood lies outside the map's clothes too, so a little is allowed."""
        strays = painted & ~grown(self.regions.odds("top", "bottom") > 0.3, 2 * _EDGE)
        on_skin = strays & (self.regions.odds("skin") > 0.3)
        on_skin &= colour in HUES and HUES[colour].is_like_skin
        if strays.sum() > 0.15 * painted.sum() or on_skin.sum() > 0.02 * painted.sum():
            raise decline(f"the {colour} runs on past the garment")

    def _holder(self, seed: Mask, colour: str) -> tuple[Detection, Mask]:
        if main := the_only({"person"}, self.detections):
            # Whoever fills the picture is the one meant, whatever those far behind them wear.
            body = grown(self._outline(main), _EDGE)
            if (body & seed).sum() > max(0.3 * seed.sum(), _SMALLEST_PATCH * seed.size):
                return main, body
        people = [d for d in self.detections if d.label == "person" and d.score > 0.8]
        holding = [d for d in people if (box_mask(d.box, seed.shape) & seed).sum() > seed.sum() / 8]
        bodies = [(person, self._outline(person)) for person in holding[:_MOST_WEARERS]]
        if bodies:
            most = max((body & seed).sum() for _, body in bodies)
            fitting = (pair for pair in bodies if (pair[1] & seed).sum() >= 0.9 * most)
            person, body = min(fitting, key=lambda pair: pair[1].sum())
            # What lies just outside them is the background, seen through a coarse map.
            elsewhere = seed & ~grown(body, 0.025) & (self.regions.odds("top", "bottom") > 0.7)
            if most > 0.4 * seed.sum() and elsewhere.sum() < 0.25 * most:
                return person, grown(body, _EDGE)
        raise decline(f"the {colour} clothing is not one person's")

    @staticmethod
    def _apart(slot: Slot) -> list[Surface]:
        return [surface for surface in _SURFACES["whole"] if surface not in _SURFACES[slot]]

    def _garment(self, seed: Mask, body: Mask, coloured: Mask, slot: Slot, colour: str) -> Mask:
        # Jeans are often the colour of the top.
        allowed = body & (self.regions.odds(*self._apart(slot)) < 0.6)
        patch = joined_to(seed, coloured & allowed)
        if (whole := joined_to(seed, coloured & body)).sum() < 1.25 * patch.sum():
            # So little beyond it is a hem or a knee, and no second garment.
            patch, allowed = whole, body
        outline = self._outline_around(seed)
        outline = (outline | (closed(outline, 0.02) & coloured)) & body
        is_outlined = outline[seed].mean() > 0.8 and coloured[outline].mean() > 0.6
        if slot != "whole" and is_outlined and allowed[outline].mean() < 0.8:
            raise decline(f"the {colour} runs on into another garment")
        if colour not in HUES:
            # Hair, shadows and walls are black or white too, so only the outline can tell.
            strays = outline & ~grown(self._odds(slot) > 0.3, 0.01)
            is_plain = is_outlined and coloured[outline].mean() > 0.82
            if not is_plain or strays.sum() > 0.06 * outline.sum():
                raise decline(f"the {colour} garment has no clear outline")
            return outline | (
                grown(outline, _EDGE) & coloured & body & ~self._around(outline, coloured)
            )
        if HUES[colour].is_like_skin:
            return self._apart_from_skin(outline if is_outlined else patch, patch, colour)
        if is_outlined:
            return grown(outline | (patch & (allowed is body or grown(outline, 0.02))), _EDGE)
        if allowed is not body:
            raise decline(f"the {colour} runs on into another garment")
        return grown(patch, _EDGE)

    @staticmethod
    def _around(outline: Mask, coloured: Mask) -> Mask:
        """Where the surroundings have the garment's colour."""
        return grown(coloured & ~grown(outline, 2.5 * _EDGE), 3 * _EDGE)

    def _apart_from_skin(self, outline: Mask, patch: Mask, colour: str) -> Mask:
        """Skin is a dull red or orange, so each pixel must be nearer to the cloth than to it."""
        lab = cv2.cvtColor(cv2.cvtColor(self.hsv, cv2.COLOR_HSV2RGB), cv2.COLOR_RGB2Lab)
        tint = lab[..., 1:] / (lab[..., :1] + 16)
        skin = (self.regions.odds("skin") > 0.6) & grown(outline, 0.12) & ~outline
        cloth = np.median(tint[outline & patch], axis=0)
        flesh = np.median(tint[skin], axis=0) if skin.any() else _USUAL_SKIN
        if np.linalg.norm(cloth - flesh) < 0.25:
            raise decline(f"the {colour} is too close to the colour of skin")
        nearer = np.linalg.norm(tint - cloth, axis=2) < np.linalg.norm(tint - flesh, axis=2)
        core = nearer & (grown(outline, 2 * _EDGE) | (patch & grown(outline, 0.02)))
        inner = outline & (self.regions.odds("skin") < 0.15) & ~grown(~outline, _EDGE)
        return grown(core, _EDGE / 2) | inner

    def _require_visible(self, region: Mask, colour: str) -> None:
        if (region & pixels_of(self.hsv, colour)).mean() < _SMALLEST_PATCH:
            raise decline(f"too little of it is plainly {colour}")

    def _require_clean(self, region: Mask, colour: str) -> None:
        self._require_visible(region, colour)
        coloured = pixels_of(self.hsv, colour)
        _, saturation, value = np.median(self.hsv[region & coloured], axis=0)
        if colour in HUES and ((value < 0.26 and saturation < 0.65) or saturation < 0.25):
            raise decline(f"the {colour} is too dull to repaint")
        if colour == "black" and saturation * value > 0.07:
            raise decline("the black may be a dark colour")
        around = grown(region, 1 / 30) & ~region
        if colour == "black" and (value < 0.05 or np.median(self.hsv[around, 2]) < 0.3):
            raise decline("it is too dark to show its folds")
        if coloured[around].mean() > 0.5 and np.median(self.hsv[around, 1]) > 0.7 * saturation:
            raise decline(f"the {colour} comes from the light, or spreads past the subject")
