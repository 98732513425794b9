"""Lists what might be recoloured in a photo: a noun, who wears it, and its colour."""

from collections.abc import Iterator

from ccd.backends.rules.language import clothing, colours, people, words
from ccd.backends.rules.masks import share
from ccd.backends.rules.paint import HUES, decline
from ccd.backends.rules.recolour_masks import RecolourMask
from ccd.backends.rules.view import View

Option = tuple[str, str | None, str]


def options(view: View, masks: RecolourMask) -> Iterator[Option]:
    """What the captions give a colour comes first, since it needs no model to be ruled out."""
    worn = list(clothing.worn_in(view.captions))
    yield from worn
    for thing in view.named:
        if thing.kind.paintable and thing.named_in > 0.5 and not thing.is_several:
            for colour in sorted(view.colours_stated(thing)):
                with view.declining(f"recolour the {colour} {thing.noun}"):
                    _require_no_other_name(view, thing.noun, colour)
                    yield thing.noun, None, colour
    if any(thing.kind.label == "person" for thing in view.named):
        yield from _unstated_tops(view, masks, {colour for *_, colour in worn})


def _require_no_other_name(view: View, noun: str, colour: str) -> None:
    """A "red station wagon" in one caption is the "red car" of another."""
    for caption in view.captions:
        for other in colours.others_coloured(caption, words.synonyms(noun), colour):
            if not (clothing.is_worn(other) or other in words.LANDSCAPE):
                raise decline(f'"{caption}" may give its colour to the {other}')


def _unstated_tops(view: View, masks: RecolourMask, stated: set[str]) -> Iterator[Option]:
    is_alone = people.is_alone(view.captions)
    wearer = next((t.noun for t in view.named if t.kind.label == "person" and is_alone), "person")
    noun = (is_alone and clothing.named_for("top", view.captions)) or "top"
    for colour in HUES:
        if colour in stated or not masks.is_plainly_worn(colour):
            continue
        with view.declining(f"recolour a {colour} {noun}"):
            person, seed = masks.wearer_of("top", colour)
            if share(seed, masks.worn("top", colour)) < 0.85:
                raise decline("someone else wears that colour too")
            others = [d.area for d in view.detections if d.label == "person" and d.score > 0.8]
            is_cut = person.box[0] < 0.01 or person.box[2] > 0.99
            if person.area < (0.7 if is_alone or is_cut else 0.3) * max(others):
                raise decline("the captions may not speak of its wearer")
            if len(others) < 2 and not is_alone:
                raise decline("the captions disagree on who is there")
            yield noun, wearer, colour
