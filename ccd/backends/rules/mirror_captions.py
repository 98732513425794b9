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
    is_one = people.is_person(bearing.noun) and not people.is_several(bearing.noun)
    is_animal = _animals_in(Sentence(bearing.noun)) and not _names_its_companion(bearing, draft)
    # Another name for them would make "the man" or "the horse" sound like a second one.
    may_confuse = is_animal or (is_one and people.people_in(sentence))
    if may_confuse and not (mentions or strategy.related):
        raise Uncaptionable(f'"{draft.original}" does not clearly name the {bearing.noun}')
    draft.add(said_of(_as_named(bearing.noun, mentions), value))


def _as_named(noun: str, mentions: list[Mention]) -> str:
    """This caption's own word for the one subject, where it can follow "the"."""
    if len(mentions) != 1 or DRESSED.fullmatch(noun) or mentions[0].noun.startswith("some"):
        return noun
    own = mentions[0].noun
    return noun if any(words.is_plural(n) or people.is_several(n) for n in (noun, own)) else own


def _animals_in(sentence: Sentence) -> set[str]:
    animals = (kind for kind in words.kinds().values() if kind.living and kind.label != "person")
    return {kind.label for kind in animals if sentence.mentions((*kind.nouns, *kind.plurals))}


def _names_its_companion(bearing: Bearing, draft: Draft) -> bool:
    """The cat is not the bird, if another caption has both."""
    named, own = _animals_in(draft.sentence), _animals_in(Sentence(bearing.noun))
    return bool(named) and any(named | own <= _animals_in(other) for other in draft.all_captions)


def _kinds_of(noun: str) -> list[words.Kind]:
    return [kind for kind in words.kinds().values() if noun in (*kind.nouns, *kind.plurals)]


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
    return sentence.mentions([noun, *(n for k in _kinds_of(noun) for n in (*k.nouns, *k.plurals))])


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
    living = [n for k in words.kinds().values() if k.living for n in (*k.nouns, *k.plurals)]
    others = [*sentence.mentions(living), *(p.mention for p in people.people_in(sentence))]
    return sentence.word(mention.end) == "and" or any(
        other.start >= mention.end and "and" in sentence.words(other.start - 2, other.start)
        for other in others
    )
