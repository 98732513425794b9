"""Recolours one object or garment."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from PIL import Image

from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules import paint
from ccd.backends.rules.language import clothing, colours, dressing, people, words
from ccd.backends.rules.language.sentence import Sentence, Uncaptionable
from ccd.backends.rules.paint import HUES, REPAINTABLE, Mask, decline
from ccd.backends.rules.pixel_edit import Draft, Edited, PixelEdit, Tools, require
from ccd.backends.rules.recolour_masks import RecolourMask
from ccd.backends.rules.recolour_options import options, region_of
from ccd.backends.rules.view import View
from ccd.core.records import CheckRequest, EditRequest, Strategy

# Far enough apart that nobody would use one word for both.
NEW_COLOURS = {
    "red": ("blue", "green", "yellow", "white", "black", "gray"),
    "orange": ("blue", "green", "purple"),
    "yellow": ("red", "blue", "pink", "black"),
    "green": ("red", "blue", "orange", "pink", "purple", "white", "gray"),
    "blue": ("red", "green", "yellow", "orange", "pink", "white", "black"),
    "white": ("red", "blue", "green", "yellow", "orange", "pink", "purple", "black"),
    "black": ("red", "blue", "green", "purple"),
    "gray": ("red", "blue", "green", "purple"),
    "purple": ("green", "yellow", "orange"),
    "pink": ("blue", "green", "yellow", "black"),
}
# New colours come about as often as people wear them, so that a colour does not mark the twin.
_HOW_COMMON = defaultdict(lambda: 1, blue=8, red=7, black=12, white=12, gray=5)


def plan(view: View) -> Iterator[Strategy]:
    masks, tried = RecolourMask(view.models, view.picture, view.image), False
    painted = np.zeros(masks.hsv.shape[:2], bool)

    def is_captionable(noun: str, wearer: str | None, old: str) -> bool:
        trial = recolouring(noun, wearer, old, NEW_COLOURS[old][0])
        return not _is_taken(view, noun, old) and view.is_captionable(trial)

    for noun, wearer, old, find in options(view, masks, is_captionable):
        tried, thing = True, f"the {wearer}'s {old} {noun}" if wearer else f"the {old} {noun}"
        if old in view.repainted:
            continue
        with view.declining(f"recolour {thing}"):
            if _is_taken(view, noun, old):
                raise decline("another twin changes it")
            if old not in (REPAINTABLE if wearer else HUES):
                raise decline("that colour cannot be repainted cleanly")
            unused = [new for new in NEW_COLOURS[old] if new not in view.words | view.repainted]
            if not unused:
                raise decline("the captions name every colour that it could take")
            if not masks.may_show(old):
                raise decline(f"too little of the picture is plainly {old}")
            view.require_captionable(recolouring(noun, wearer, old, unused[0]))
            if painted[region := find()].mean() > 0.2:
                raise decline("another twin changes it")
            yield recolouring(noun, wearer, old, _new_colour(view, masks, region, old, unused))
            painted |= region
    if not tried:
        view.declined.append("recolour: no garment or made object has a clear colour")


def _is_taken(view: View, noun: str, colour: str) -> bool:
    """Two twins that vary one colour or one garment could not be captioned apart."""
    chosen = [other.subject for other in view.chosen if other.operation == "recolour"]
    is_covered = any(clothing.overlap(noun, other) for other in chosen)
    return colour in view.repainted or (is_covered and people.is_alone(view.captions))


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
    if not old or not new:
        raise decline(f"cannot repaint {strategy.before} as {strategy.after}")
    region = region_of(strategy.subject, old, RecolourMask(models, picture, image))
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
        if not dressing.restate(sentence, garment, old, new):
            wearer = strategy.related or "person"
            draft.add(dressing.dress(sentence, draft.all_captions, wearer, garment, new))
            draft.needs_colour = True
    elif not colours.set_colour(sentence, words.loose_synonyms(subject), old, new):
        draft.add(f"The {subject} is {new}")
        draft.needs_colour = True


EDIT = PixelEdit(plan, apply, check, caption, most=2)
