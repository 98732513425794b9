"""States in a caption on which side its subject is, or which way it faces."""

import re
from itertools import pairwise, takewhile

from ccd.backends.rules.language import clothing, people, words
from ccd.backends.rules.language.sentence import Mention, Sentence, Uncaptionable
from ccd.backends.rules.pixel_edit import Draft
from ccd.backends.rules.sides import DRESSED, OTHER_SIDE, Bearing
from ccd.core.records import Strategy

_LIMBS = ("hand", "arm", "leg", "foot")
_SIDES = re.compile(
    r"\b(left|right)\b(?! (next|beside|by|in front|behind|above|under|outside|before|after"
    r"|hand(?!.side)|arm|leg|foot))|clockwise",
    re.IGNORECASE,
)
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
    sentence, bearing = draft.sentence, _as_painted(Bearing.of(strategy), draft.own)
    if _SIDES.search(str(sentence)):
        raise Uncaptionable(f'"{draft.original}" already speaks of left or right')
    if bearing.form == "facing" and _NOT_IN_PROFILE.search(str(sentence)):
        raise Uncaptionable(f'"{draft.original}" already says where they face')
    if not (side := side_named(value)):
        raise Uncaptionable("the side is not named")
    if value == strategy.after:
        _swap_limbs(sentence)
    mentions = _mentions_of(bearing.noun, draft)
    # "To the left of the cat" need not be on the left of the frame.
    if " of " in value or not (mentions and _state_beside(mentions, bearing, side, draft)):
        _require_clear_alone(mentions, bearing, draft)
        if dressed := DRESSED.fullmatch(bearing.noun):
            # This sentence says what they wear, so no other need.
            worn = f"{dressed['colour']} {dressed['garment']}"
            draft.sentences = [said for said in draft.sentences if not said.endswith(worn)]
            draft.needs_colour = True
        draft.add(said_of(bearing.noun, value))


def _as_painted(bearing: Bearing, own: Strategy | None) -> Bearing:
    """In the twin with a blue shirt, the man in the red shirt is the man in the blue one."""
    if own and own.operation == "recolour":
        return bearing._replace(
            noun=bearing.noun.replace(f" the {own.before} ", f" the {own.after} ")
        )
    return bearing


def _mentions_of(noun: str, draft: Draft) -> list[Mention]:
    sentence = draft.sentence
    if dressed := DRESSED.fullmatch(noun):
        wearers = {
            who for colour, _, who in clothing.stated(sentence) if colour == dressed["colour"]
        }
        is_group = any(who.is_several for who in wearers)
        if is_group and len(wearers) == 1 and _is_worn_by_one(sentence, dressed["colour"]):
            return []
        if is_group or len(wearers) > 1:
            raise Uncaptionable(f'"{draft.original}" may have several in {dressed["colour"]}')
        if wearers:
            return [wearers.pop().mention]
        noun = dressed["noun"]
    if people.is_several(noun):
        return [person.mention for person in people.people_in(sentence)]
    if people.is_person(noun):
        return list(filter(None, [people.find(noun, sentence, draft.all_captions)]))
    kinds = [k for k in words.kinds().values() if noun in (*k.nouns, *k.plurals)]
    return sentence.mentions([noun, *(n for k in kinds for n in (*k.nouns, *k.plurals))])


def _is_worn_by_one(sentence: Sentence, colour: str) -> bool:
    """As pink is in "three girls, two in blue and one in pink"."""
    earlier = takewhile(lambda word: word != colour, sentence.words())
    return [word for word in earlier if word in {"one", *words.NUMBERS}][-1:] == ["one"]


def _require_clear_alone(mentions: list[Mention], bearing: Bearing, draft: Draft) -> None:
    """Someone else's name for them would make "the man" sound like a second person."""
    noun = bearing.noun
    is_one_person = people.is_person(noun) and not people.is_several(noun)
    is_known = mentions or bearing.other or DRESSED.fullmatch(noun)
    if is_one_person and not is_known and people.people_in(draft.sentence):
        raise Uncaptionable(f'"{draft.original}" does not clearly name the {noun}')


def _state_beside(mentions: list[Mention], bearing: Bearing, side: str, draft: Draft) -> bool:
    """False if the sentence has no place for it. Several may be a list: "a boy and a girl"."""
    sentence, first, last = draft.sentence, mentions[0], mentions[-1]
    is_list = all(
        sentence.word(one.end) == "and" and other.start - one.end <= 2
        for one, other in pairwise(mentions)
    )
    if not is_list:
        return False
    has_room = sentence.word(last.end) not in ("of", "'", "-") and people.stands_free(
        sentence, last
    )
    may_lead = _opens(sentence, first) and not _is_joined_to_another(sentence, last)
    phrase = bearing.worded(side).split()
    if bearing.form == "facing":
        if may_lead and has_room and sentence.ends_subject(last.end):
            sentence.insert_aside(last.end, phrase)
        elif may_lead:
            sentence.prepend([*phrase, ","])
        return may_lead
    if may_lead and (sentence.word(last.end) == "on" or not has_room):
        sentence.prepend([*phrase, ","])
    elif has_room and not _would_mislead(sentence, last, bearing.noun):
        sentence.replace(last.end, last.end, phrase)
    else:
        return False
    for other in (_mentions_of(bearing.other, draft) if bearing.other else [])[-1:]:
        if sentence.ends_subject(other.end) and people.stands_free(sentence, other):
            sentence.replace(other.end, other.end, bearing.worded(OTHER_SIDE[side]).split())
    return True


def _opens(sentence: Sentence, mention: Mention) -> bool:
    """Whether only its own modifiers come before it, as in "a smiling, gray-haired man"."""
    first = int(sentence.word(0) in words.DETERMINERS)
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


def _would_mislead(sentence: Sentence, mention: Mention, subject: str) -> bool:
    """As in "catches a ball on the left on his nose" and "plays Frisbee on the left"."""
    is_on = sentence.word(mention.end) == "on"
    if _opens(sentence, mention):
        return is_on
    before = sentence.words(max(0, mention.start - 2), mention.start)
    is_bare = not words.DETERMINERS & set(before[-1:]) and not words.is_plural(mention.noun)
    # "A cat and a bird on the left" would put both there.
    is_last_of_list = "and" in before and not (
        people.is_several(subject) or words.is_plural(subject)
    )
    return is_on or is_bare or is_last_of_list


def _swap_limbs(sentence: Sentence) -> None:
    """In a mirror, a right hand is a left hand."""
    for position, word in enumerate(sentence.words()):
        if word in OTHER_SIDE and sentence.word(position + 1).startswith(_LIMBS):
            sentence.replace(position, position + 1, [OTHER_SIDE[word]])
