"""States in a caption on which side its subject is, or which way it faces."""

import re
from itertools import pairwise

from ccd.backends.rules.language import clothing, people, words
from ccd.backends.rules.language.sentence import Mention, Sentence, Uncaptionable
from ccd.backends.rules.pixel_edit import Draft
from ccd.backends.rules.sides import DRESSED, OTHER_SIDE, Bearing
from ccd.core.records import Strategy

_SIDES = re.compile(r"\b(left|right)\b(?! (next|beside|by|in front|behind|above|under))|clockwise")
# Whoever the camera sees from the front or from behind faces neither way.
_NOT_IN_PROFILE = re.compile(
    r"\b(camera(?<!a camera)|viewer|photographer|pos(e|es|ing)|from behind|back turned|backs? to"
    r"|facing|faces|(face|upside).down|look(s|ing)? (back|behind)|a?sleep\w*|nap\w*)\b",
    re.IGNORECASE,
)


def side_named(text: str) -> str | None:
    return next((word for word in Sentence(text).words() if word in OTHER_SIDE), None)


def said_of(noun: str, where: str) -> str:
    return f"the {noun} {'are' if words.is_plural(noun.partition(' in ')[0]) else 'is'} {where}"


def caption(draft: Draft, strategy: Strategy, value: str) -> None:
    sentence, bearing = draft.sentence, Bearing.of(strategy)
    if _SIDES.search(str(sentence).lower()):
        raise Uncaptionable(f'"{draft.original}" already speaks of left or right')
    if bearing.form == "facing" and _NOT_IN_PROFILE.search(str(sentence)):
        raise Uncaptionable(f'"{draft.original}" already says where they face')
    if not (side := side_named(value)):
        raise Uncaptionable("the side is not named")
    if (own := draft.own) and own.operation == "recolour" and f" {own.before} " in bearing.noun:
        raise Uncaptionable(f"another twin changes the colour of the {bearing.noun}")
    mentions = _mentions_of(bearing.noun, draft)
    # "To the left of the cat" need not be on the left of the frame.
    if mentions and " of " not in value and _state_beside(mentions, bearing.worded(side), sentence):
        return
    if not (mentions or strategy.related) and _may_be_misnamed(bearing.noun, draft):
        raise Uncaptionable(f'"{draft.original}" does not clearly name the {bearing.noun}')
    draft.add(said_of(_as_named(bearing.noun, mentions), value))


def _as_named(noun: str, mentions: list[Mention]) -> str:
    """This caption's own word for the one subject, where it can follow "the"."""
    if len(mentions) != 1 or DRESSED.fullmatch(noun) or mentions[0].noun.startswith("some"):
        return noun
    own = mentions[0].noun
    return noun if any(words.is_plural(n) or people.is_several(n) for n in (noun, own)) else own


def _may_be_misnamed(noun: str, draft: Draft) -> bool:
    """Another name for them would make "the man" or "the horse" sound like a second one."""
    if people.is_person(noun) and not people.is_several(noun) and people.people_in(draft.sentence):
        return True
    if not (own := _animals_in(Sentence(noun))):
        return False
    # The cat is not the bird, if another caption has both.
    named = _animals_in(draft.sentence)
    return not (named and any(named | own <= _animals_in(other) for other in draft.all_captions))


def _animals_in(sentence: Sentence) -> set[str]:
    return {k.label for k in words.kinds().values() if k.is_animal and sentence.mentions(k.forms)}


def _mentions_of(noun: str, draft: Draft) -> list[Mention]:
    sentence = draft.sentence
    if dressed := DRESSED.fullmatch(noun):
        colour, draft.needs_colour = dressed["colour"], True
        wearers = {who for worn, _, who in clothing.stated(sentence) if worn == colour}
        if len(wearers) > 1 or any(who.is_several for who in wearers):
            raise Uncaptionable(f'"{draft.original}" may have several in {colour}')
        return [who.mention for who in wearers]
    if people.is_several(noun):
        return [person.mention for person in people.people_in(sentence)]
    if people.is_person(noun):
        return list(filter(None, [people.the_one(sentence, draft.all_captions)]))
    kinds = [kind for kind in words.kinds().values() if noun in kind.forms]
    return sentence.mentions([noun, *(form for kind in kinds for form in kind.forms)])


def _state_beside(mentions: list[Mention], where: str, sentence: Sentence) -> bool:
    """Only beside the sentence's subject, which may be a list: "a boy and a girl".

    Anywhere else it may attach to the verb, as in "kicking a ball on the left around".
    """
    first, last, phrase = mentions[0], mentions[-1], where.split()
    is_list = all(
        sentence.word(one.end) == "and" and other.start - one.end <= 2
        for one, other in pairwise(mentions)
    )
    if not (is_list and _opens(sentence, first)) or _is_joined_to_another(sentence, last):
        return False
    if not (people.stands_free(sentence, last) and sentence.ends_subject(last.end)):
        sentence.replace(0, 0, [*phrase, ","])
    elif "facing" in phrase:
        sentence.insert_aside(last.end, phrase)
    else:
        sentence.replace(last.end, last.end, phrase)
    return True


def _opens(sentence: Sentence, mention: Mention) -> bool:
    """Whether only its own modifiers come before it, as in "a smiling, gray-haired man"."""
    first = int(sentence.word(0) in words.DETERMINERS)
    if any(map(words.is_plural, sentence.words(first, mention.head))):
        # It is a verb, in "a dog chases children".
        return False
    return all(
        sentence.is_content(at)
        or (at > first and sentence.word(at) == ",")
        or (sentence.word(at).endswith("ed") and not people.is_person(sentence.word(at - 1)))
        for at in range(first, mention.start)
    ) and not any(people.is_person(word) for word in sentence.words(0, mention.start))


def _is_joined_to_another(sentence: Sentence, mention: Mention) -> bool:
    """What leads "a man in a hat and his dog" is said of both."""
    living = [n for k in words.kinds().values() if k.living for n in k.forms]
    others = [*sentence.mentions(living), *(p.mention for p in people.people_in(sentence))]
    return sentence.word(mention.end) == "and" or any(
        other.start >= mention.end and "and" in sentence.words(other.start - 2, other.start)
        for other in others
    )
