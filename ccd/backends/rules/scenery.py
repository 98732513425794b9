"""Changes the colour of the sky."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules.inspection import Inspection, Limits
from ccd.backends.rules.language import colours, words
from ccd.backends.rules.language.sentence import Uncaptionable
from ccd.backends.rules.masks import box_around, grown, share
from ccd.backends.rules.paint import decline
from ccd.backends.rules.pixel_edit import Draft, Edited, PixelEdit, Tools, require
from ccd.backends.rules.scenery_pixels import CHANGES, Sky, may_have_sky, sky_coloured
from ccd.backends.rules.view import View, detections_in
from ccd.core.records import CheckRequest, EditRequest, Strategy

_MOST_THINGS = 8
_SKY = Limits(shade=1, skin=60, strays=24, left_over=150, seams=35)
_NOUNS = ("sky", "skies")
# A caption with one of these speaks of the sky's state, and might turn false.
_WEATHER = words.listed(
    "sun sunny sunlight sunshine sunlit sunset sunrise dusk dawn night evening cloud clouds cloudy "
    "overcast gloomy dreary rain rainy raining storm stormy fog foggy mist misty hazy snowing clear"
)
# Walls and ceilings can pass for sky.
_INDOORS = words.listed("indoors indoor room kitchen bathroom bedroom office studio gym underwater")


def plan(view: View) -> Iterator[Strategy]:
    with view.declining("recolour the sky"):
        if spoken := sorted(view.words & (_WEATHER | _INDOORS)):
            raise decline(f'the captions say "{spoken[0]}"')
        if not may_have_sky(view.image):
            raise decline("there is too little of it, or none")
        sky = Sky(view.image, view.models.regions.find(view.picture))
        old = sky.colour()
        yield view.most_wanted([changing("sky", old, new) for new in sky.paints_for(old)])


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
    if strategy.subject != "sky" or strategy.after not in CHANGES.get(strategy.before, ()):
        raise decline(f"cannot turn {strategy.before} {strategy.subject} {strategy.after}")
    picture, things = request.anchor, np.zeros(image.size[::-1], bool)
    found = [thing for thing in detections_in(picture, models) if thing.score > 0.8]
    for thing in sorted(found, key=lambda thing: -thing.area)[:_MOST_THINGS]:
        things |= models.segmenter.outlines(picture, thing.box)[0]
    painted = Sky(image, models.regions.find(picture)).painted(strategy.after, things)
    return painted, box_around(grown((np.asarray(painted) != np.asarray(image)).any(axis=2), 0.01))


def check(request: CheckRequest, tools: Tools) -> str | None:
    strategy = request.strategy
    if strategy.subject != "sky":
        return None
    seen = Inspection(request, tools)
    was, now = (
        share(sky_coloured(seen.twin, colour), seen.showing("sky", odds=0.85))
        for colour in (strategy.before, strategy.after)
    )
    evidence = f"the sky is {now:.0%} {strategy.after}, and {was:.1%} {strategy.before}"
    require(now > 0.6 and was < 0.012, evidence)
    may_be_sky = grown(seen.showing("sky", odds=0.3), 0.03) & ~seen.showing("water")
    seen.require_clean(seen.showing("sky", odds=0.1), may_be_sky, _SKY)
    return evidence


def caption(draft: Draft, strategy: Strategy, value: str) -> None:
    sentence = draft.sentence
    if strategy.subject != "sky":
        raise Uncaptionable(f"the rules know no {strategy.subject}")
    draft.needs_colour = True
    if spoken := sorted(_WEATHER & set(sentence.words())):
        raise Uncaptionable(f'"{sentence}" would keep "{spoken[0]}"')
    if sentence.mentions(_NOUNS):
        colours.set_colour(sentence, _NOUNS, strategy.before, value)
    elif {".", '"', "?", "!", ";", ")", *_NOUNS} & set(sentence.words()):
        draft.add(f"The sky is {value}")
    else:
        draft.setting = f"under {words.with_article(f'{value} sky')}"


EDIT = PixelEdit(plan, apply, check, caption)
