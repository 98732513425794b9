"""Plans to search for a photo in which one thing is of another kind or colour."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from ccd.backends.rules.language import words
from ccd.backends.rules.language.sentence import Sentence, Uncaptionable
from ccd.backends.rules.language.swaps import swap
from ccd.backends.rules.questions import ABSENT, SHOWN
from ccd.backends.rules.recolour import NEW_COLOURS, recolouring
from ccd.backends.rules.view import Named, View, locate
from ccd.core.records import LookAlike, Picture, Strategy

_MOST_THINGS = 8


def named_things(captions: list[Sentence]) -> list[str]:
    """The things that captions name, with their articles, the most often named first."""
    things: Counter[str] = Counter()
    for caption in captions:
        for mention in caption.noun_phrases():
            pair = " ".join(caption.words(max(0, mention.end - 2), mention.end))
            noun = pair if words.kinds_named(pair) else mention.noun
            is_led = caption.word(mention.start - 1) in words.DETERMINERS
            if noun not in words.NOT_THINGS:
                things[words.with_article(noun) if is_led or words.kinds_named(noun) else noun] += 1
    return [thing for thing, _ in things.most_common(_MOST_THINGS)]


def bare(thing: str) -> str:
    return thing.removeprefix("a ").removeprefix("an ")


def plan_pool_search(view: View) -> Iterator[Strategy]:
    """Ask only for differences that some look-alike in the pool really has."""
    if not view.request.look_alikes:
        view.declined.append("search: nothing in the pool resembles it")
        return
    for other in view.request.look_alikes:
        plan = next(_replacements(view, other), None) or next(_repaintings(view, other), None)
        if plan:
            yield plan
        else:
            view.declined.append("search: a look-alike differs in no way that can be named")


def plan_web_search(view: View) -> Iterator[Strategy]:
    for subject in _single_subjects(view):
        for other in subject.kind.swaps:
            if subject.named_in >= 0.5 and other not in view.words:
                yield _replacing(view, words.with_article(subject.noun), words.with_article(other))


def _single_subjects(view: View) -> list[Named]:
    return [t for t in view.named if not t.is_several and locate(t.noun, view.detections)]


def _replacements(view: View, other: LookAlike) -> Iterator[Strategy]:
    def detected(picture: Picture) -> set[str]:
        return {d.label for d in view.models.detector.detect(picture) if d.score > 0.8}

    def only_in(here: Picture, there: Picture, things: list[str]) -> str | None:
        """SmolVLM sees a thing in whatever resembles it, so the detector may rule it out too."""
        missed = (words.kinds().get(label) for label in detected(here) - detected(there))
        nouns = {noun for kind in missed if kind for noun in kind.forms}
        shown = (thing for thing in things if view.ask.shows(here, thing) > SHOWN)
        lost = (t for t in shown if bare(t) in nouns or view.ask.shows(there, t) < ABSENT)
        return next(lost, None)

    if not (gone := only_in(view.picture, other.picture, named_things(view.captions))):
        return
    things = named_things([Sentence(caption) for caption in other.captions])
    things += [
        words.with_article(words.kinds()[label].nouns[0])
        for label in sorted(detected(other.picture) & set(words.kinds()) - {"person"})
    ]
    things = [thing for thing in dict.fromkeys(things) if bare(thing) not in view.words]
    if new := only_in(other.picture, view.picture, things):
        yield _replacing(view, gone, new)


def _repaintings(view: View, other: LookAlike) -> Iterator[Strategy]:
    for subject in _single_subjects(view):
        stated = view.colours_stated(subject)
        if len(stated) != 1 or not subject.kind.paintable:
            continue
        old = stated.pop()
        odds = view.ask.colours(other.picture, subject.noun, None)
        for new in NEW_COLOURS.get(old, ()):
            if odds[new] > SHOWN:
                plan = recolouring(subject.noun, None, old, new)
                yield plan.model_copy(update={"method": "search"})


def _replacing(view: View, old: str, new: str) -> Strategy:
    query = new
    for text in sorted(view.request.captions, key=len):
        with suppress(Uncaptionable):
            if swap(caption := Sentence(text), old, new):
                query = str(caption).lower()
                break
    return Strategy(
        aspect="entity.type",
        method="search",
        subject=bare(old),
        before=old,
        after=new,
        instruction=f"Put {new} in place of the {bare(old)}, and leave the rest as it is.",
        query=query,
    )
