"""Lists what might be recoloured in a photo, each with a way to its pixels."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ccd.backends.rules import paint
from ccd.backends.rules.language import clothing, colours, people, words
from ccd.backends.rules.paint import HUES, Mask, decline
from ccd.backends.rules.recolour_masks import RecolourMask
from ccd.backends.rules.view import View, locate

# What SigLIP may call a garment that no caption names. Those without a name here are left alone.
_SEEN_AS: dict[clothing.Slot, dict[str, str | None]] = {
    "top": {"shirt": "shirt", "jacket": "jacket", "sweater": "sweater"}
    | dict.fromkeys(("dress", "vest", "swimsuit", "life jacket", "backpack", "suit and tie")),
    "bottom": {"pants": "pants", "jeans": "pants", "shorts": "shorts", "skirt": "skirt"}
    | dict.fromkeys(("dress", "swimsuit", "diaper", "boots", "apron", "overalls")),
}
_CLEAR_LEAD = 0.008
# Given the noun, its wearer and its colour.
Trial = Callable[[str, str | None, str], bool]


class Option(NamedTuple):
    noun: str
    wearer: str | None
    colour: str
    find: Callable[[], Mask]


def region_of(noun: str, colour: str, masks: RecolourMask) -> Mask:
    if slot := clothing.slot_of(noun.rpartition(" ")[2]):
        return masks.of_garment(slot, colour)[1]
    if found := locate(noun, masks.detections):
        return masks.of_object(found, colour)
    if words.family_of(noun):
        return masks.of_patch(noun, colour)
    if clothing.is_worn(noun):
        raise decline("it is too small a thing to outline")
    raise decline("the detector does not find exactly one")


def options(view: View, masks: RecolourMask, is_captionable: Trial) -> Iterator[Option]:
    """What the captions give a colour comes first, since it needs no model to be ruled out."""
    worn = list(clothing.worn_in(view.captions))
    for noun, wearer, colour in (*worn, *_things(view)):
        yield Option(noun, wearer, colour, partial(_stated, view, masks, noun, colour))
    if view.has_people:
        stated = {colour for *_, colour in worn}
        for slot in _SEEN_AS:
            yield from _unstated_garments(view, masks, slot, stated, is_captionable)


def _stated(view: View, masks: RecolourMask, noun: str, colour: str) -> Mask:
    if colour not in HUES and colour in clothing.in_patterns(view.captions):
        raise decline("it is only part of a pattern")
    if clothing.slot_of(noun):
        _require_agreed_count(view)
    elif not clothing.is_worn(noun):
        _require_no_other_name(view, noun, colour)
    return region_of(noun, colour, masks)


def _require_no_other_name(view: View, noun: str, colour: str) -> None:
    """A "red station wagon" in one caption is the "red car" of another."""
    for caption in view.captions:
        for other in colours.others_coloured(caption, words.loose_synonyms(noun), colour):
            is_distinct = clothing.is_worn(other) or other in {*words.LANDSCAPE, "sky", "grass"}
            if not is_distinct:
                raise decline(f'"{caption}" may give its colour to the {other}')


def _require_agreed_count(view: View) -> None:
    """Otherwise a caption might speak of "one of the people" where there is only one."""
    seen = sum(found.label == "person" and found.score > 0.9 for found in view.detections)
    if seen < 2 and not people.is_alone(view.captions):
        raise decline("the captions disagree on who is there")


def _things(view: View) -> Iterator[tuple[str, None, str]]:
    known = [t for t in view.named if t.kind.paintable and t.named_in > 0.5]
    for thing in (thing for thing in known if not thing.is_several):
        yield from ((thing.noun, None, colour) for colour in sorted(view.colours_stated(thing)))
    done = {noun for thing in known for noun in thing.kind.nouns}
    others = Counter(
        (mention.noun, colour)
        for caption in view.captions
        for mention in caption.mentions(words.MADE_THINGS - done)
        for colour in sorted(colours.stated_colours(caption, mention))
    )
    for (noun, colour), _ in others.most_common():
        named = sum(bool(caption.mentions(words.loose_synonyms(noun))) for caption in view.captions)
        if 3 * named >= len(view.captions):
            yield noun, None, colour


def _unstated_garments(
    view: View, masks: RecolourMask, slot: clothing.Slot, stated: set[str], is_captionable: Trial
) -> Iterator[Option]:
    """Black and white are too common in a crowd, and so are jeans."""
    is_alone = people.is_alone(view.captions)
    wearer = next((t.noun for t in view.named if t.kind.label == "person" and is_alone), "person")
    named = clothing.named_for(slot, view.captions) if is_alone else None
    place = clothing.slot_of(named or "") or slot
    common = {"white", "black", *["blue"] * (slot == "bottom")}
    possible = [
        colour
        for colour in (*HUES, "white", "black")
        if colour not in stated and (is_alone or colour not in common) and masks.may_show(colour)
    ]
    trial = named or next(iter(_SEEN_AS[slot]))
    for colour in possible:
        if not (is_captionable(trial, wearer, colour) and masks.is_plainly_worn(place, colour)):
            continue
        with view.declining(f"recolour a {colour} {slot}"):
            _require_agreed_count(view)
            person, region = masks.of_garment(place, colour)
            largest = max(d.area for d in view.detections if d.label == "person")
            if person.area < (0.9 if is_alone else 0.5) * largest:
                raise decline("the captions may not speak of its wearer")
            yield Option(named or _named(view, slot, region), wearer, colour, region.copy)


def _named(view: View, slot: clothing.Slot, region: Mask) -> str:
    matcher, box = view.models.text_matcher, paint.box_around(paint.grown(region, 0.06))
    seen, names = matcher.part(view.picture, box), _SEEN_AS[slot]
    fits = {
        kind: float(seen @ matcher.text(f"a person wearing {words.with_article(kind)}"))
        for kind in names
    }
    best, *others = sorted(fits, key=lambda kind: -fits[kind])
    if not (name := names[best]):
        raise decline(f"it may be {words.with_article(best)}")
    rival = next(kind for kind in others if names[kind] != name)
    if fits[best] - fits[rival] > _CLEAR_LEAD:
        return name
    if slot == "top":
        return "top"
    raise decline(f"it may be {words.with_article(rival)}")
