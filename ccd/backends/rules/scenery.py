"""Changes the colour of the grass or the sky."""

from collections.abc import Iterator
from typing import NamedTuple

from PIL import Image

from ccd.backends.models.regions import Surface
from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules import scenery_pixels
from ccd.backends.rules.language import colours, words
from ccd.backends.rules.language.sentence import Sentence, Uncaptionable
from ccd.backends.rules.paint import box_around, decline, grown
from ccd.backends.rules.pixel_edit import Draft, Edited, PixelEdit, Tools, require
from ccd.backends.rules.scenery_pixels import CHANGES, Scenery
from ccd.backends.rules.view import View
from ccd.core.records import CheckRequest, EditRequest, Strategy

_CLEAR_CHANGE = 14
# Green grass is far commoner than brown, and a blind guesser would learn that.
_SHARE_TAKEN = {"green": 0.25}


class Wording(NamedTuple):
    # What captions call it, most exactly first.
    nouns: tuple[str, ...]
    # A caption with one of these speaks of its state, and might turn false.
    states: frozenset[str]


_WORDINGS = {
    "grass": Wording(
        ("grass", "grasses", "lawn", "meadow", "pasture", "field"),
        words.listed("lush verdant dry dried dead greenery wheat hay turf artificial snow snowy"),
    ),
    "sky": Wording(
        ("sky", "skies"),
        words.listed(
            "sun sunny sunlight sunshine sunlit sunset sunrise dusk dawn night evening cloud "
            "clouds cloudy overcast gloomy dreary rain rainy raining storm stormy fog foggy mist "
            "misty hazy snowing clear"
        ),
    ),
}


def plan(view: View) -> Iterator[Strategy]:
    for surface in CHANGES:
        with view.declining(f"recolour the {surface}"):
            yield _plan_for(surface, view)


def _plan_for(surface: Surface, view: View) -> Strategy:
    if spoken := sorted(view.words & _WORDINGS[surface].states):
        raise decline(f'the captions say "{spoken[0]}"')
    scenery = Scenery(view.models, view.picture, view.image, surface)
    old = scenery.colour()
    if view.draw(surface).random() >= _SHARE_TAKEN.get(old, 1):
        raise decline(f"most {surface} is {old}, so that a twin's colour would give it away")
    strategy = changing(surface, old, scenery.new_colour(old))
    view.require_captionable(strategy)
    scenery.matte(old)
    return strategy


def changing(surface: str, old: str, new: str) -> Strategy:
    return Strategy(
        aspect="scene.attribute",
        method="edit",
        operation="scenery",
        subject=surface,
        before=old,
        after=new,
        instruction=f"Make the {surface} {new} instead of {old}, and leave the rest as it is.",
        query=f"{new} {surface}",
    )


def apply(request: EditRequest, image: Image.Image, models: SmallModels) -> Edited:
    strategy = request.strategy
    surface = next((name for name in CHANGES if name == strategy.subject), None)
    if surface is None or strategy.after not in CHANGES[surface].get(strategy.before, ()):
        raise decline(f"cannot turn {strategy.before} {strategy.subject} {strategy.after}")
    matte = Scenery(models, request.anchor, image, surface).matte(strategy.before)
    painted = scenery_pixels.repaint(image, matte, surface, strategy.after)
    return painted, box_around(grown(matte > 0, 0.01))


def check(request: CheckRequest, tools: Tools) -> str:
    strategy = request.strategy
    surface = next(name for name in CHANGES if name == strategy.subject)
    # The anchor's map serves for both, since nothing has moved.
    anchor, twin = (
        Scenery(tools.models, request.anchor, tools.pictures.open(picture), surface)
        for picture in (request.anchor, request.twin)
    )
    change, found = anchor.distance_to(twin), twin.shares()
    require(change > _CLEAR_CHANGE, f"the {surface}'s colour moved by only {change:.0f}")
    old, new = (found.get(colour, 0) for colour in (strategy.before, strategy.after))
    evidence = f"the {surface} is {new:.0%} {strategy.after}, and {old:.0%} {strategy.before}"
    return require(new > 0.4 and old < 0.12, evidence)


def caption(draft: Draft, strategy: Strategy, value: str) -> None:
    sentence, surface = draft.sentence, strategy.subject
    draft.needs_colour = True
    if not (wording := _WORDINGS.get(surface)):
        raise Uncaptionable(f"the rules know no {surface}")
    if spoken := sorted(wording.states & set(sentence.words())):
        raise Uncaptionable(f'"{sentence}" would keep "{spoken[0]}"')
    nouns = [noun for noun in wording.nouns if sentence.mentions([noun])]
    stated = [
        n for n in nouns for m in sentence.mentions([n]) if colours.stated_colours(sentence, m)
    ]
    if nouns and not _is_a_fixed_phrase(sentence, nouns[0]):
        colours.set_colour(sentence, stated or nouns[:1], strategy.before, value)
        return
    for start, end in colours.colour_spans(sentence):
        is_old = strategy.before in colours.parts(sentence, start, end)
        if is_old and surface == "grass" and not colours.is_worn_or_made(sentence, start, end):
            raise Uncaptionable(f'"{sentence}" may give the grass its colour')
    is_plain = not {".", '"', "?", "!", ";", ")"} & set(sentence.words())
    if surface == "sky" and is_plain and not nouns:
        draft.setting = f"under {words.with_article(f'{value} sky')}"
    else:
        draft.add(f"The {surface} is {value}")


def _is_a_fixed_phrase(sentence: Sentence, noun: str) -> bool:
    """Such as "on field" or "left field"."""
    mention = sentence.mentions([noun])[0]
    before = sentence.word(mention.head - 1)
    is_bare = before in words.PREPOSITIONS | words.VERBS | words.LINKS
    return (is_bare and noun not in ("grass", "skies")) or before in ("left", "right", "center")


EDIT = PixelEdit(plan, apply, check, caption, most=2)
