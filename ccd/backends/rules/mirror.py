"""Mirrors a photo whose subject is clearly on one side, or faces one way."""

from collections.abc import Iterator
from itertools import permutations

from PIL import Image, ImageOps

from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules.jpeg_traces import on_the_grid
from ccd.backends.rules.language import clothing, people, words
from ccd.backends.rules.mirror_captions import caption, said_of, side_named
from ccd.backends.rules.paint import decline
from ccd.backends.rules.pixel_edit import Edited, PixelEdit, Tools, require
from ccd.backends.rules.sides import DRESSED, OTHER_SIDE, Bearing, Sides
from ccd.backends.rules.view import View
from ccd.core.errors import Rejection
from ccd.core.records import CheckRequest, EditRequest, Strategy

LETTERING_ABOVE = 0.35
_USUAL_TROUSERS = ("black", "blue", "gray")


def plan(view: View) -> Iterator[Strategy]:
    with view.declining("mirror"):
        yield _first_clear(view)


def _first_clear(view: View) -> Strategy:
    """The cheapest tests come first."""
    if spoken := sorted(view.words & words.LETTERING):
        raise decline(f'it would reverse lettering, since the captions say "{spoken[0]}"')
    bearings = list(_named_bearings(view))
    if not bearings:
        raise decline("the captions agree on no subject that the detector knows")
    able = [bearing for bearing in bearings if view.is_captionable(mirroring(bearing, "left"))]
    if not able:
        view.require_captionable(mirroring(bearings[0], "left"))
    if _has_lettering(view):
        raise decline("it would reverse lettering")
    sides = Sides(view.picture, view.models, view.pictures)
    for bearing in able:
        if side := sides.read(bearing):
            return mirroring(bearing, side)
    raise decline("no named subject is clearly on one side, or faces one way")


def _named_bearings(view: View) -> Iterator[Bearing]:
    """Those that the captions can state most plainly come first."""
    things = [t for t in view.named if not t.kind.diffuse and t.named_in > 0.5]
    main = [thing.noun for thing in things]
    living = [thing.noun for thing in things if thing.kind.living]
    unlike = list(permutations(people.two_unlike(view.captions) or (), 2))
    pairs = [*unlike, *permutations(main, 2)]
    singled_out = [*filter(None, [people.protagonist(view.captions)]), *_dressed(view)]
    yield from (Bearing("placed", noun) for noun in main)
    yield from (Bearing("placed", *pair) for pair in pairs)
    yield from (Bearing("placed", noun) for noun in singled_out)
    yield from (Bearing("facing", noun) for noun in (*living, *singled_out))
    yield from (Bearing("facing", *pair) for pair in unlike)


def _dressed(view: View) -> Iterator[str]:
    """One of several, known by a garment that the captions or another twin give a colour."""
    if people.is_alone(view.captions):
        return
    repainted = [(s.subject, s.related, s.before) for s in view.chosen if s.operation == "recolour"]
    unfit = view.repainted | clothing.in_patterns(view.captions)
    stated = [worn for worn in clothing.worn_in(view.captions) if worn[2] not in unfit]
    for garment, wearer, colour in (*stated, *repainted):
        noun = f"{wearer} in the {colour} {garment}"
        is_telling = clothing.slot_of(garment) != "bottom" or colour not in _USUAL_TROUSERS
        if is_telling and clothing.is_one_garment(garment) and DRESSED.fullmatch(noun):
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
        related=bearing.other,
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
    side = Sides(picture, tools.models, tools.pictures).read(bearing, lenient=True)
    if not side:
        raise Rejection("change_not_visible", f"no clear side is found for the {bearing.noun}")
    side = OTHER_SIDE[side] if is_exact else side
    evidence = said_of(bearing.noun, bearing.worded(side))
    return require(side == side_named(request.strategy.after), evidence)


EDIT = PixelEdit(plan, apply, check, caption)
