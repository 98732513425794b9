"""Finds and sets the colour words in a sentence."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ccd.backends.rules.language import people, words
from ccd.backends.rules.language.sentence import Mention, Sentence, Uncaptionable

_JOINS = ("and", ",", "&", "or")
# What another person may have called the same colour.
ALIKE = defaultdict(
    frozenset,
    red=words.listed("orange pink maroon burgundy crimson reddish"),
    orange=words.listed("red yellow reddish"),
    yellow=words.listed("orange green gold golden yellowish"),
    green=words.listed("yellow blue teal turquoise aqua greenish"),
    blue=words.listed("green purple teal turquoise aqua navy cyan bluish"),
    purple=words.listed("blue pink violet lavender magenta maroon purplish"),
    white=words.listed("cream beige gray grey whitish"),
    gray=words.listed("grey white black silver blue beige tan khaki brown grayish"),
    pink=words.listed("red purple magenta pinkish"),
)


def _parts(word: str) -> list[str]:
    return re.split("[-/]", word)


def _is_colour(sentence: Sentence, position: int) -> bool:
    word = sentence.word(position)
    if word in ("orange", "cream") and (
        sentence.word(position - 1) in words.NOT_A_COLOUR
        or sentence.word(position + 1) == "cheese"
        or _stands_alone_as_food(sentence, position)
    ):
        return False
    return any(part in words.COLOURS | words.COLOURED for part in [word, *_parts(word)])


def _stands_alone_as_food(sentence: Sentence, position: int) -> bool:
    listed = sentence.word(position + 1) in _JOINS and sentence.word(position + 2) in words.COLOURS
    return not (listed or sentence.is_content(position + 1)) and sentence.word(position - 1) in (
        words.DETERMINERS | {"of", "with", "sliced", "peeled"}
    )


def colour_spans(sentence: Sentence) -> list[tuple[int, int]]:
    """Each run of colour words, such as "bright red and white", as a start and an end."""
    spans = []
    end = 0
    for start in range(len(sentence)):
        if start < end or not _is_colour(sentence, start):
            continue
        end = start + 1
        while True:
            ahead = end
            while sentence.word(ahead) in _JOINS or sentence.word(ahead) in words.SHADES:
                ahead += 1
            if not _is_colour(sentence, ahead):
                break
            end = ahead + 1
        first = start
        if sentence.word(start) in words.COLOURED and sentence.is_content(start - 1):
            first -= 1
        while sentence.word(first - 1) in words.SHADES | {"very", "mostly"}:
            first -= 1
        spans.append((first, end))
    return spans


def _describes_next_word(sentence: Sentence, start: int, end: int) -> bool:
    if sentence.word(start - 1) in words.BE and sentence.word(start - 2) != "there":
        return False
    if sentence.is_content(end):
        return True
    # What looks like a verb is not one in "a red striped shirt" or "a green stand".
    if sentence.word(start - 1) in words.DETERMINERS | words.BEFORE_COLOUR:
        return (
            sentence.word(end)[:1].isalpha()
            and sentence.word(end) not in words.PREPOSITIONS | words.LINKS | words.BE
        )
    return sentence.word(end).endswith("ed") and sentence.is_content(end + 1)


def parts(sentence: Sentence, start: int, end: int) -> set[str]:
    return {part for word in sentence.words(start, end) for part in _parts(word)}


def stated_colours(sentence: Sentence, mention: Mention) -> set[str]:
    return parts(sentence, mention.start, mention.head) & words.COLOURS


def change(sentence: Sentence, start: int, end: int, old: str, new: str) -> None:
    """The shade goes with the old colour: "navy blue" has no twin in "navy red"."""
    for at in reversed(range(start, end)):
        pieces = _parts(sentence.word(at))
        if old not in pieces:
            continue
        first = at
        while sentence.word(first - 1) in words.SHADES:
            first -= 1
        kept = [new if piece == old else piece for piece in pieces if piece not in words.SHADES]
        beside = {*pieces, sentence.word(first - 1), sentence.word(at + 1)}
        if beside & ALIKE[old]:
            raise Uncaptionable(f'"{sentence}" names a colour between two')
        sentence.replace(first, at + 1, ["-".join(kept)])


def insert(sentence: Sentence, mention: Mention, colour: str) -> None:
    if any(mention.start <= start < mention.head for start, _ in colour_spans(sentence)):
        raise Uncaptionable(f'"{sentence}" gives the {mention.noun} another colour')
    if sentence.word(mention.start - 1) == "and" and people.is_person(sentence.word(mention.start)):
        raise Uncaptionable(f'"{mention.noun}" may be a verb in "{sentence}"')
    at = mention.head
    if mention.start == 0 or sentence.word(mention.start - 1) in words.FUNCTION_WORDS | {"wearing"}:
        at = mention.start
    for position in range(mention.start, mention.head):
        if sentence.word(position) in words.BEFORE_COLOUR or sentence.word(position).endswith("'s"):
            at = position + 1
    at += sentence.word(at) in _JOINS
    sentence.replace(at, at, [colour])


def noun_after(sentence: Sentence, start: int, end: int) -> str | None:
    """What a run of colour words stands before, if it is in a noun phrase."""
    if not _describes_next_word(sentence, start, end):
        return None
    return next((m.noun for m in sentence.noun_phrases() if m.end > end), None)


def others_coloured(sentence: Sentence, nouns: Iterable[str], colour: str) -> Iterator[str]:
    """What else the sentence gives the colour to."""
    mentions = sentence.mentions(nouns)
    for start, end in colour_spans(sentence):
        is_ours = any(_is_about(sentence, start, mention) for mention in mentions)
        if colour in parts(sentence, start, end) and not is_ours:
            yield noun_after(sentence, start, end) or "rest"


def require_of_another_thing(sentence: Sentence, start: int, end: int) -> None:
    noun = noun_after(sentence, start, end)
    if noun is None:
        raise Uncaptionable(f'it is unclear what has the colour in "{sentence}"')
    is_compound = parts(sentence, start, end) - words.COLOURS - words.COLOURED - words.SHADES
    if {noun, words.plural(noun)} & words.PARTS or is_compound - {*_JOINS, "haired", "hair"}:
        raise Uncaptionable(f'"{sentence}" gives a colour to what may be part of the subject')


def set_colour(sentence: Sentence, nouns: Iterable[str], old: str, new: str) -> bool:
    """Make a thing `new` wherever the sentence speaks of it. False if it does not."""
    mentions = sentence.mentions(nouns)
    if len({sentence.word(m.start - 1) for m in mentions} & words.ARTICLES) > 1:
        raise Uncaptionable(f'"{sentence}" may speak of more than one {mentions[0].noun}')
    for mention in mentions:
        if (stated := stated_colours(sentence, mention)) and old not in stated:
            raise Uncaptionable(f'"{sentence}" gives the {mention.noun} another colour')
        is_listed = sentence.word(mention.end) == "and" and sentence.is_content(mention.end + 1)
        if stated and is_listed and not _is_colour(sentence, mention.end + 1):
            raise Uncaptionable(f'"{sentence}" gives the colour to the next thing too')
    said = False
    for start, end in reversed(colour_spans(sentence)):
        is_ours = any(_is_about(sentence, start, mention) for mention in mentions)
        if old in parts(sentence, start, end):
            if not is_ours:
                require_of_another_thing(sentence, start, end)
                continue
            said = True
            change(sentence, start, end, old, new)
        elif is_ours:
            raise Uncaptionable(f'"{sentence}" gives the {mentions[0].noun} another colour')
    if mentions and not said:
        insert(sentence, mentions[0], new)
    return bool(mentions)


def _is_about(sentence: Sentence, start: int, mention: Mention) -> bool:
    """As in "a red bus" and "the bus is red", but not "a bus by a wall that is red"."""
    between = set(sentence.words(mention.end, start))
    is_said_of_it = bool(between) and between <= words.BE | {"painted", "that", "which", "all"}
    return mention.start <= start < mention.head or is_said_of_it
