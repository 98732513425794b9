"""Mirrors a photo whose subject is clearly on one side, or faces one way."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageOps

from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules.jpeg_traces import on_the_grid
from ccd.backends.rules.language import clothing, people, words
from ccd.backends.rules.masks import box_around, grown, pieces
from ccd.backends.rules.mirror_captions import caption, said_of, side_named
from ccd.backends.rules.paint import decline
from ccd.backends.rules.pixel_edit import Edited, PixelEdit, Tools, require
from ccd.backends.rules.recolour_masks import RecolourMask
from ccd.backends.rules.sides import OTHER_SIDE, Bearing, read_side
from ccd.backends.rules.view import View
from ccd.core.errors import Rejection
from ccd.core.records import Box, CheckRequest, EditRequest, Picture, Strategy

LETTERING_ABOVE = 0.35
_CLOSE_LETTERING_ABOVE = 0.64
_MOST_CLOSE_UPS = 2
# Photographers sign in a lower corner, too small to show in the whole picture.
_SIGNED_IN: tuple[Box, ...] = ((0, 0.86, 0.36, 1), (0.64, 0.86, 1, 1))
_USUAL_TROUSERS = ("black", "blue", "gray")


def plan(view: View) -> Iterator[Strategy]:
    with view.declining("mirror"):
        yield _first_clear(view)


def _first_clear(view: View) -> Strategy:
    """The cheapest tests come first."""
    if spoken := sorted(view.words & words.LETTERING):
        raise decline(f'it would reverse lettering, since the captions say "{spoken[0]}"')
    able = []
    for bearing in _named_bearings(view):
        with view.declining("mirror"):
            view.require_captionable(mirroring(bearing, "left"))
            able.append(bearing)
    if not able:
        raise decline("the captions agree on no subject whose side they could state")
    if _has_lettering(view):
        raise decline("it would reverse lettering")
    masks = RecolourMask(view.models, view.picture, view.image)
    for bearing in able:
        if side := read_side(bearing, masks, view.request.captions):
            return mirroring(bearing, side)
    raise decline("no named subject is clearly on one side, or faces one way")


def _named_bearings(view: View) -> Iterator[Bearing]:
    """Those that the captions can state most plainly come first."""
    # Where only some captions say "horse", the others may say "donkey".
    agreed = [t for t in view.named if t.named_in > (0.3 if t.kind.label == "person" else 0.5)]
    things = [thing for thing in agreed if not thing.kind.diffuse]
    main = [thing.noun for thing in things]
    living = [thing.noun for thing in things if thing.kind.living]
    dressed = list(_dressed(view))
    yield from (Bearing("placed", noun) for noun in (*main, *dressed))
    yield from (Bearing("facing", noun) for noun in (*living, *dressed))


def _dressed(view: View) -> Iterator[str]:
    """One of several, known by a garment that the captions give a colour."""
    if people.is_alone(view.captions):
        return
    unfit = clothing.in_patterns(view.captions)
    unfit |= {c for s in view.chosen if s.operation == "recolour" for c in (s.before, s.after)}
    for garment, wearer, colour in clothing.worn_in(view.captions):
        noun = f"{wearer} in the {colour} {garment}"
        is_telling = clothing.slot_of(garment) != "bottom" or colour not in _USUAL_TROUSERS
        if is_telling and clothing.is_one_garment(garment) and colour not in unfit:
            yield noun


def _has_lettering(view: View) -> bool:
    lettered = {label for label, kind in words.kinds().items() if kind.lettered}
    return view.models.regions.find(view.picture).lettering > LETTERING_ABOVE or any(
        d.label in lettered and d.score > 0.8 and d.area > 0.005 for d in view.detections
    )


def mirroring(bearing: Bearing, side: str) -> Strategy:
    after = bearing.worded(OTHER_SIDE[side])
    return Strategy(
        aspect="entity.relationship",
        method="edit",
        operation="mirror",
        subject=bearing.noun,
        before=bearing.worded(side),
        after=after,
        instruction=f"Flip the photo from left to right, so that {said_of(bearing.noun, after)}.",
        query=f"{words.with_article(bearing.noun)} {after}",
    )


def apply(request: EditRequest, image: Image.Image, models: SmallModels) -> Edited:
    return ImageOps.mirror(image), None


def check(request: CheckRequest, tools: Tools) -> str:
    bearing = Bearing.of(request.strategy)
    anchor, twin = (tools.pictures.open(picture) for picture in (request.anchor, request.twin))
    # An exact mirror image needs no second look.
    mirrored = ImageOps.mirror(anchor)
    is_exact = twin.tobytes() in (mirrored.tobytes(), on_the_grid(mirrored).tobytes())
    picture = request.anchor if is_exact else request.twin
    masks = RecolourMask(tools.models, picture, tools.pictures.open(picture))
    if not (side := read_side(bearing, masks, request.captions)):
        raise Rejection("change_not_visible", f"no clear side is found for the {bearing.noun}")
    side = OTHER_SIDE[side] if is_exact else side
    evidence = said_of(bearing.noun, bearing.worded(side))
    require(side == side_named(request.strategy.after), evidence)
    for window in (*_clothes_in(request.anchor, tools.models), *_SIGNED_IN):
        odds = tools.models.regions.find(request.anchor, window).lettering
        said = f"a close look finds lettering, at {odds:.2f}"
        require(odds <= _CLOSE_LETTERING_ABOVE, said, "mirrored_lettering")
    return evidence


def _clothes_in(picture: Picture, models: SmallModels) -> Iterator[Box]:
    """Print on a shirt bends with its folds, and is seen only from close by."""
    tops = pieces(models.regions.find(picture).odds("top") > 0.6)
    sizes = np.bincount(tops.ravel())[1:]
    for number in np.argsort(-sizes)[:_MOST_CLOSE_UPS]:
        if sizes[number] > 0.008 * tops.size:
            yield box_around(grown(tops == number + 1, 0.03))


EDIT = PixelEdit(plan, apply, check, caption)
