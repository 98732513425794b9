"""Recolours one object or garment."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from PIL import Image

from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules import paint
from ccd.backends.rules.language import clothing, colours, people, words
from ccd.backends.rules.language.sentence import Sentence, Uncaptionable
from ccd.backends.rules.paint import HUES, PAINTS, REPAINTABLE, Mask, decline
from ccd.backends.rules.pixel_edit import Draft, Edited, PixelEdit, Tools, require
from ccd.backends.rules.recolour_masks import RecolourMask
from ccd.backends.rules.view import Named, View, detections_in, locate
from ccd.core.errors import Rejection
from ccd.core.records import CheckRequest, EditRequest, Strategy

# Far enough apart that nobody would use one word for both.
NEW_COLOURS = {
    "red": ("blue", "green", "yellow", "white", "black"),
    "orange": ("blue", "green", "purple"),
    "yellow": ("red", "blue", "pink", "black"),
    "green": ("red", "blue", "orange", "pink", "purple", "white"),
    "blue": ("red", "green", "yellow", "orange", "pink", "white", "black"),
    "white": ("red", "blue", "green", "yellow", "orange", "pink", "purple", "black"),
    "black": ("red", "blue", "green", "purple"),
    "purple": ("green", "yellow", "orange"),
    "pink": ("blue", "green", "yellow", "black"),
}
# New colours come about as often as people wear them, so that a colour does not mark the twin.
_HOW_COMMON = defaultdict(lambda: 1, blue=8, red=7, black=12, white=12)
# A green and white bus is mostly windows and white paint.
_LEAST_SHARE = 0.12
_TOPS = ("shirt", "jacket", "sweater", "dress", "vest", "swimsuit", "life jacket", "backpack")

# The noun, its wearer, its colour, and a way to its pixels.
Option = tuple[str, str | None, str, Callable[[], Mask]]


def plan(view: View) -> Iterator[Strategy]:
    masks, tried = RecolourMask(view.models, view.picture, view.image), False
    for noun, wearer, old, find in _options(view, masks):
        tried, thing = True, f"the {wearer}'s {old} {noun}" if wearer else f"the {old} {noun}"
        try:
            if old not in (REPAINTABLE if wearer else HUES):
                raise decline("that colour cannot be repainted cleanly")
            unused = [new for new in NEW_COLOURS[old] if new not in view.words]
            if not unused:
                raise decline("the captions name every colour that it could take")
            if not masks.may_show(old):
                raise decline(f"too little of the picture is plainly {old}")
            view.require_captionable(recolouring(noun, wearer, old, unused[0]))
            yield recolouring(noun, wearer, old, _new_colour(view, masks, find(), old, unused))
        except Rejection as declined:
            view.declined.append(f"recolour {thing}: {declined.detail}")
    if not tried:
        view.declined.append("recolour: no garment or made object has a clear colour")


def _new_colour(view: View, masks: RecolourMask, region: Mask, old: str, unused: list[str]) -> str:
    worn = masks.colours_worn() if view.has_people else {}
    fitting = [
        new
        for new in paint.paints_for(masks.hsv, region, old)
        if new in unused and worn.get(new, 0) < 0.2 * region.mean()
    ]
    if not fitting:
        raise decline("others wear every colour that it could take")
    return view.draw("colour").choices(fitting, [_HOW_COMMON[new] for new in fitting])[0]


def _options(view: View, masks: RecolourMask) -> Iterator[Option]:
    """What the captions give a colour comes first, since it needs no model to be ruled out."""
    stated = list(clothing.worn_in(view.captions))
    for garment, wearer, colour in stated:
        yield garment, wearer, colour, partial(_garment, masks, garment, colour)
    for thing in view.named:
        if thing.kind.paintable and not thing.is_several and thing.named_in > 0.5:
            for colour in sorted(view.colours_stated(thing)):
                yield thing.noun, None, colour, partial(_object, view, masks, thing, colour)
    if view.has_people:
        yield from _unstated_top(view, masks, {colour for *_, colour in stated})


def _garment(masks: RecolourMask, garment: str, colour: str) -> Mask:
    if garment == "jeans":
        raise decline("denim in another colour is hard to name")
    if not (slot := clothing.slot_of(garment)):
        raise decline("it is too small a thing to outline")
    return masks.of_garment(slot, colour)[1]


def _object(view: View, masks: RecolourMask, thing: Named, colour: str) -> Mask:
    if not (found := locate(thing.noun, view.detections)):
        raise decline("the detector does not find exactly one")
    return masks.of_object(found, colour, _LEAST_SHARE)


def _unstated_top(view: View, masks: RecolourMask, stated: set[str]) -> Iterator[Option]:
    def find(colour: str) -> Mask:
        person, region = masks.of_garment("top", colour)
        largest = max(d.area for d in view.detections if d.label == "person")
        if person.area < (0.9 if people.is_alone(view.captions) else 0.5) * largest:
            raise decline("the captions may not speak of its wearer")
        return region

    alone = people.is_alone(view.captions)
    wearer = next((t.noun for t in view.named if t.kind.label == "person" and alone), "person")
    possible = [c for c in HUES if c not in stated and masks.may_show(c)]
    trials = (recolouring("shirt", wearer, old, NEW_COLOURS[old][0]) for old in possible)
    if not any(map(view.is_captionable, trials)):
        return
    for colour in masks.colours_worn():
        if colour in possible and masks.is_plainly_worn(colour):
            try:
                region = find(colour)
                yield _top_named(view, region, colour), wearer, colour, region.copy
            except Rejection as declined:
                view.declined.append(f"recolour a {colour} top: {declined.detail}")


def _top_named(view: View, region: Mask, colour: str) -> str:
    matcher, box = view.models.text_matcher, paint.box_around(paint.grown(region, 0.06))
    seen = matcher.part(view.picture, box)
    fits = {top: float(seen @ matcher.text(f"a person wearing a {top}")) for top in _TOPS}
    best, second = sorted(fits, key=lambda top: -fits[top])[:2]
    if best not in _TOPS[:3]:
        raise decline(f"it may be a {best}")
    return best if fits[best] - fits[second] > 0.008 else "top"


def recolouring(noun: str, wearer: str | None, old: str, new: str) -> Strategy:
    thing = f"the {wearer}'s {noun}" if wearer else f"the {noun}"
    painted = clothing.with_article(new, noun)
    return Strategy(
        aspect="entity.attribute",
        method="edit",
        operation="recolour",
        subject=noun,
        related=wearer,
        before=old,
        after=new,
        instruction=f"Make {thing} {new} instead of {old}, and leave the rest as it is.",
        query=f"{words.with_article(wearer)} in {painted}" if wearer else painted,
    )


def _hue_named(text: str) -> str | None:
    return next((word for word in Sentence(text).words() if word in REPAINTABLE), None)


def apply(request: EditRequest, image: Image.Image, models: SmallModels) -> Edited:
    picture, strategy = request.anchor, request.strategy
    old, new = _hue_named(strategy.before), _hue_named(strategy.after)
    if old not in REPAINTABLE or new not in PAINTS:
        raise decline(f"cannot repaint {strategy.before} as {strategy.after}")
    assert old and new
    masks = RecolourMask(models, picture, image)
    if clothing.is_worn(garment := strategy.subject.rpartition(" ")[2]):
        region = _garment(masks, garment, old)
    elif found := locate(strategy.subject, detections_in(picture, models)):
        region = masks.of_object(found, old, _LEAST_SHARE)
    else:
        raise decline(f"there is not exactly one {strategy.subject} in view")
    return paint.repaint(image, region, old, new), paint.box_around(paint.grown(region, 0.01))


def check(request: CheckRequest, tools: Tools) -> str | None:
    strategy = request.strategy
    old, new = _hue_named(strategy.before), _hue_named(strategy.after)
    if not old or not new:
        return None
    if (changed := tools.changed_pixels(request)) is not None:
        found = paint.shares(paint.to_hsv(tools.pictures.open(request.twin)), changed)
        evidence = f"what changed is {found[new]:.0%} {new}, and {found[old]:.0%} {old}"
        return require(found[new] > 0.35 and found[old] < 0.1, evidence)
    odds = tools.ask.colours(request.twin, strategy.subject, strategy.related)
    evidence = f"the {strategy.subject} looks {new} at {odds[new]:.2f}, {old} at {odds[old]:.2f}"
    return require(odds[new] > 0.5 and odds[old] < 0.15, evidence)


def caption(draft: Draft, strategy: Strategy, value: str) -> None:
    old, new = _hue_named(strategy.before), _hue_named(value)
    if not old or not new:
        raise Uncaptionable("the colours are not named")
    sentence, subject = draft.sentence, strategy.subject
    if clothing.slot_of(garment := subject.rpartition(" ")[2]):
        if not clothing.restate(sentence, garment, old, new):
            wearer = strategy.related or "person"
            draft.add(clothing.dress(sentence, draft.all_captions, wearer, garment, new))
            draft.needs_colour = True
    elif not colours.set_colour(sentence, words.synonyms(subject), old, new):
        draft.add(f"The {subject} is {new}")
        draft.needs_colour = True


EDIT = PixelEdit(plan, apply, check, caption)
