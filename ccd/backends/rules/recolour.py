"""Recolours one object or garment."""

from collections.abc import Iterator

from PIL import Image

from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules import paint
from ccd.backends.rules.inspection import Inspection, Limits, require_at_most
from ccd.backends.rules.language import clothing, colours, dressing, people, words
from ccd.backends.rules.language.sentence import Sentence, Uncaptionable
from ccd.backends.rules.masks import FINE, box_around, grown, share, shrunk
from ccd.backends.rules.paint import HUES, PAINTS, decline, pixels_of, to_hsv
from ccd.backends.rules.pixel_edit import Draft, Edited, PixelEdit, Tools, require
from ccd.backends.rules.recolour_masks import SURFACES, RecolourMask
from ccd.backends.rules.view import View
from ccd.core.records import CheckRequest, EditRequest, Strategy

# Each pair goes both ways. They are few, so that even a small release has both ways of each.
_PAIRS = [*(("blue", other) for other in ("red", "pink", "yellow", "orange")), ("red", "green")]
_CLOTH = Limits(shade=0.4, skin=18, strays=7, left_over=65, seams=40)
NEW_COLOURS = {old: [a if b == old else b for a, b in _PAIRS if old in (a, b)] for old in PAINTS}
# A noun, who wears it, and its colour.
Option = tuple[str, str | None, str]


def plan(view: View) -> Iterator[Strategy]:
    masks, tried = RecolourMask(view.models, view.picture, view.image), False
    for noun, wearer, old in _options(view, masks):
        tried, thing = True, f"the {wearer}'s {old} {noun}" if wearer else f"the {old} {noun}"
        with view.declining(f"recolour {thing}"):
            if not NEW_COLOURS.get(old):
                raise decline("that colour cannot be repainted cleanly, and back")
            taken = _worn_alike(view, noun)
            plans = [recolouring(noun, wearer, old, c) for c in NEW_COLOURS[old] if c not in taken]
            if not plans:
                raise decline("the captions name every colour that it could take")
            view.require_captionable(plans[0])
            cloth, slot = masks.of(noun, old), clothing.slot_of(noun)
            fitting = paint.paints_for(view.image, cloth)
            if slot:
                fitting = [c for c in fitting if masks.worn(slot, c).sum() < 0.3 * cloth.sum()]
            if not (plans := [each for each in plans if each.after in fitting]):
                raise decline("each other colour is too light, too dark or worn nearby")
            yield view.most_wanted(plans)
    if not tried:
        view.declined.append("recolour: no garment or made object has a clear colour")


def _options(view: View, masks: RecolourMask) -> Iterator[Option]:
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
            person = masks.only_wearer_of("top", colour)
            others = [d.area for d in view.detections if d.label == "person" and d.score > 0.8]
            is_cut = person.box[0] < 0.01 or person.box[2] > 0.99
            if person.area < (0.7 if is_alone or is_cut else 0.3) * max(others):
                raise decline("the captions may not speak of its wearer")
            if len(others) < 2 and not is_alone:
                raise decline("the captions disagree on who is there")
            yield noun, wearer, colour


def _worn_alike(view: View, noun: str) -> set[str]:
    """The colours that captions give to anything that it could be taken for."""
    if not clothing.slot_of(noun):
        return view.words
    return {c for other, _, c in clothing.worn_in(view.captions) if clothing.overlap(noun, other)}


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


def _colour_named(text: str) -> str:
    return next((word for word in reversed(Sentence(text).words()) if word in words.COLOURS), "")


def apply(request: EditRequest, image: Image.Image, models: SmallModels) -> Edited:
    strategy = request.strategy
    old, new = _colour_named(strategy.before), _colour_named(strategy.after)
    if not {old, new} <= PAINTS.keys():
        raise decline(f"cannot repaint {strategy.before} as {strategy.after}")
    cloth = RecolourMask(models, request.anchor, image).of(strategy.subject, old)
    return paint.repaint(image, cloth, new), box_around(grown(cloth, 0.01))


def check(request: CheckRequest, tools: Tools) -> str | None:
    strategy = request.strategy
    old, new = _colour_named(strategy.before), _colour_named(strategy.after)
    if not {old, new} <= PAINTS.keys():
        return None
    if not tools.is_painted(request):
        odds = tools.ask.colours(request.twin, strategy.subject, strategy.related)
        said = f"the {strategy.subject} looks {new} at {odds[new]:.2f}, {old} at {odds[old]:.2f}"
        return require(odds[new] > 0.5 and odds[old] < 0.15, said)
    seen, hsv = Inspection(request, tools), to_hsv(tools.pictures.open(request.twin))
    was, now = (share(pixels_of(hsv, c), shrunk(seen.painted, FINE)) for c in (old, new))
    evidence = require(now > 0.4 and was < 0.1, f"the paint is {now:.0%} {new}, {was:.0%} {old}")
    if slot := clothing.slot_of(strategy.subject.rpartition(" ")[2]):
        _require_captions_true(request, seen, slot, old)
        on = seen.showing(*SURFACES[slot], odds=0.25)
        # A vivid garment that adjoins the paint looks like a part of it.
        adjoining = grown(seen.painted, 0.012) & seen.showing("top", "bottom") & (seen.chroma > 25)
        seen.require_clean(on, seen.showing(*SURFACES[slot], odds=0.4) | adjoining, _CLOTH)
    else:
        on = ~seen.showing("top", "bottom", "skin", "sky", "grass", odds=0.8)
        seen.require_clean(on, grown(seen.painted, 0.03) & on, _CLOTH)
    seen.require_folds()
    return evidence


def _require_captions_true(request: CheckRequest, seen: Inspection, slot: str, old: str) -> None:
    """A jacket's paint must not reach shorts that the captions still call blue."""
    for other, _, colour in clothing.worn_in([Sentence(text) for text in request.captions]):
        place = clothing.slot_of(other)
        if colour == old and place and {place, slot} == {"top", "bottom"}:
            reached = 100 * share(seen.painted, seen.showing(*SURFACES[place]))
            require_at_most(10, reached, f"paint on the {old} {other}", "false_caption")


def caption(draft: Draft, strategy: Strategy, value: str) -> None:
    old, new = _colour_named(strategy.before), _colour_named(value)
    if not old or not new:
        raise Uncaptionable("the colours are not named")
    sentence, subject = draft.sentence, strategy.subject
    if any(word.startswith((f"{old}'", f"{old}’")) for word in sentence.words()):
        raise Uncaptionable(f'"{sentence}" calls someone by the colour')
    if clothing.slot_of(garment := subject.rpartition(" ")[2]):
        if not dressing.restate(sentence, garment, old, new):
            wearer = strategy.related or "person"
            draft.add(dressing.dress(sentence, draft.all_captions, wearer, garment, new))
            draft.needs_colour = True
    elif not colours.set_colour(sentence, words.synonyms(subject), old, new):
        draft.add(f"The {subject} is {new}")
        draft.needs_colour = True


EDIT = PixelEdit(plan, apply, check, caption)
