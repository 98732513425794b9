"""Reads what a caption says that people wear."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from ccd.backends.rules.language import colours, people, words
from ccd.backends.rules.language.sentence import Mention, Sentence

Slot = Literal["top", "bottom", "whole"]

# Captions use the words of one family for the same garment.
_FAMILIES: dict[str, Slot] = {
    "shirt t-shirt tshirt tee-shirt tee top blouse jersey polo button-up": "top",
    "jacket coat parka raincoat windbreaker blazer": "top",
    "sweater sweatshirt hoodie pullover cardigan fleece": "top",
    "vest life-vest lifejacket": "top",
    "pants trousers slacks sweatpants leggings capris jeans": "bottom",
    "shorts trunks": "bottom",
    "skirt": "bottom",
    "dress gown sundress robe sari kimono": "whole",
    "outfit uniform costume suit jumpsuit overalls coveralls pajamas snowsuit leotard": "whole",
    "swimsuit wetsuit bikini": "whole",
    "apron": "whole",
    "clothes clothing attire gear garb": "whole",
}
_FAMILY = {noun: family for family in _FAMILIES for noun in family.split()}
_FAMILY |= {
    words.plural(noun): family for noun, family in _FAMILY.items() if not words.is_plural(noun)
}
# They say nothing once their colour is gone: "a man in clothing".
VAGUE = words.listed("clothes clothing attire gear garb outfit outfits")
ACCESSORIES = words.listed(
    "hat hats cap caps helmet helmets beanie bandanna bandana scarf glasses sunglasses goggles tie "
    "gloves shoes boots sneakers sandals socks backpack headphones necklace mask hood"
)
WEARING = ("in", "wearing", "wears")
_NEVER_MODIFIERS = words.listed("wearing holding carrying dressed")


def slot_of(noun: str) -> Slot | None:
    return _FAMILIES[_FAMILY[noun]] if noun in _FAMILY else None


def is_worn(noun: str) -> bool:
    return noun in _FAMILY or noun in ACCESSORIES


def garments(sentence: Sentence) -> list[Mention]:
    """Accessories too. A mention starts at its first modifier: "light blue, hooded rain coat"."""
    found = []
    for at, noun in enumerate(sentence.words()):
        if not is_worn(noun) or is_worn(sentence.word(at + 1)):
            continue
        start = at
        while _modifies(sentence, start - 1, at):
            start -= 1
        is_place = sentence.word(start - 1) in ("on", "the") and sentence.word(at - 1) != "tank"
        is_place |= sentence.word(at + 1) == "of"
        if noun != "top" or not is_place:
            found.append(Mention(noun, start, at, at + 1))
    return found


def _modifies(sentence: Sentence, position: int, head: int) -> bool:
    word, before = sentence.word(position), sentence.word(position - 1)
    if word in ("and", ",", "&"):
        is_listed = before in words.COLOURS | words.BEFORE_COLOUR or before.endswith(("ed", ","))
        return is_listed and position < head - 1 and not is_worn(sentence.word(position + 1))
    if word in words.FUNCTION_WORDS | _NEVER_MODIFIERS or not word[:1].isalpha():
        return word == "up" and before in ("button", "zip")
    is_another = is_worn(word) or (people.is_person(word) and word not in words.SHADES)
    return position == head - 1 or not is_another


def overlap(first: str, second: str) -> bool:
    """Whether two garments cover the same part of the body."""
    slots = {slot_of(first), slot_of(second)}
    return None not in slots and (len(slots) == 1 or "whole" in slots)


def bare_colours(sentence: Sentence) -> Iterator[tuple[int, int]]:
    """As in "a man in red", or "dressed all in black"."""
    modifiers = {at for garment in garments(sentence) for at in range(garment.start, garment.head)}
    for start, end in colours.colour_spans(sentence):
        lead = start - 1 - (sentence.word(start - 1) == "all")
        if sentence.word(lead) in WEARING and start not in modifiers:
            yield start, end


def runs_on(sentence: Sentence, end: int) -> bool:
    """Whether a noun may follow a colour. In "in red cuts a cake" it is a verb."""
    is_verb = words.is_plural(sentence.word(end)) and sentence.word(end + 1) in words.DETERMINERS
    return sentence.is_content(end) and not is_verb


def wearer_at(sentence: Sentence, position: int) -> people.Person | None:
    """The person last named before a garment, if it is said to be worn."""
    earlier = [person for person in people.people_in(sentence) if person.mention.end <= position]
    if not earlier:
        return None
    between = sentence.words(earlier[-1].mention.end, position)
    return earlier[-1] if set(between) & {*WEARING, "with"} else None


def stated(sentence: Sentence) -> Iterator[tuple[str, str | None, people.Person]]:
    """Each colour that someone is said to wear, with the garment if that is named."""
    for garment in garments(sentence):
        if wearer := wearer_at(sentence, garment.start):
            for colour in sorted(colours.stated_colours(sentence, garment)):
                yield colour, garment.noun, wearer
    for start, end in bare_colours(sentence):
        if (wearer := wearer_at(sentence, start)) and not runs_on(sentence, end):
            yield from ((c, None, wearer) for c in sentence.words(start, end) if c in words.COLOURS)


def worn_in(captions: Sequence[Sentence]) -> Iterator[tuple[str, str, str]]:
    """Each garment that has a colour, its wearer and that colour, the most often stated first."""
    said = [each for caption in captions for each in stated(caption)]
    for colour, _ in Counter(colour for colour, *_ in said).most_common():
        own = [(noun, wearer) for its, noun, wearer in said if its == colour]
        singles = Counter(wearer.mention.noun for _, wearer in own if not wearer.is_several)
        wearer = max(singles, key=lambda noun: singles[noun], default="person")
        nouns = Counter(noun for noun, _ in own if noun) or Counter(["top"])
        for noun in sorted(nouns, key=lambda n: (slot_of(n) != "whole", -nouns[n])):
            yield noun, "person" if wearer in ("someone", "somebody") else wearer, colour


def named_for(slot: Slot, captions: Sequence[Sentence]) -> str | None:
    """What the captions most often call a garment there, with or without a colour."""
    nouns = (garment.noun for caption in captions for garment in garments(caption))
    fitting = (noun for noun in nouns if is_one_garment(noun) and noun not in VAGUE)
    counts = Counter(noun for noun in fitting if slot_of(noun) in (slot, "whole"))
    return max(counts, key=lambda noun: counts[noun], default=None)


def in_patterns(captions: Sequence[Sentence]) -> set[str]:
    """The colours that no garment is said to have alone."""
    said = [colours.stated_colours(c, garment) for c in captions for garment in garments(c)]
    return {colour for each in said for colour in each if {colour} not in said}


def is_same_garment(noun: str, other: str) -> bool:
    return noun in _FAMILY.get(other, "").split()


def is_one_garment(noun: str) -> bool:
    return is_same_garment(noun, noun)


def with_article(colour: str, garment: str) -> str:
    phrase = f"{colour} {garment}"
    return phrase if garment in VAGUE - {"outfit"} else words.with_article(phrase)
