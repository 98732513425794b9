"""Reads what a caption says that people wear, and sets a garment's colour."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from ccd.backends.rules.language import colours, people, words
from ccd.backends.rules.language.sentence import Mention, Sentence, Uncaptionable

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
# "A red shirt and jeans" does not make the jeans red, as it would a hat.
_OF_THEIR_OWN_COLOUR = words.listed("jeans glasses sunglasses goggles khakis sandals headphones")
_ON_THE_CLOTHES = words.listed("watch belt tie scarf bag backpack purse hood gloves suspenders")
_WEARING = ("in", "wearing", "wears")
_NEVER_MODIFIERS = words.listed("wearing holding carrying dressed")
_UNDRESSED = words.listed("shirtless topless naked nude bare-chested dressed clad")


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


def _bare_colours(sentence: Sentence) -> Iterator[tuple[int, int]]:
    """As in "a man in red", or "dressed all in black"."""
    modifiers = {at for garment in garments(sentence) for at in range(garment.start, garment.head)}
    for start, end in colours.colour_spans(sentence):
        lead = start - 1 - (sentence.word(start - 1) == "all")
        if sentence.word(lead) in _WEARING and start not in modifiers:
            yield start, end


def _runs_on(sentence: Sentence, end: int) -> bool:
    """Whether a noun may follow a colour. In "in red cuts a cake" it is a verb."""
    is_verb = words.is_plural(sentence.word(end)) and sentence.word(end + 1) in words.DETERMINERS
    return sentence.is_content(end) and not is_verb


def wearer_at(sentence: Sentence, position: int) -> people.Person | None:
    """The person last named before a garment, if it is said to be worn."""
    earlier = [person for person in people.people_in(sentence) if person.mention.end <= position]
    if not earlier:
        return None
    between = sentence.words(earlier[-1].mention.end, position)
    return earlier[-1] if set(between) & {*_WEARING, "with"} else None


def stated(sentence: Sentence) -> Iterator[tuple[str, str | None, people.Person]]:
    """Each colour that someone is said to wear, with the garment if that is named."""
    for garment in garments(sentence):
        if wearer := wearer_at(sentence, garment.start):
            for colour in sorted(colours.stated_colours(sentence, garment)):
                yield colour, garment.noun, wearer
    for start, end in _bare_colours(sentence):
        if (wearer := wearer_at(sentence, start)) and not _runs_on(sentence, end):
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


def is_one_garment(noun: str) -> bool:
    return noun in _FAMILY.get(noun, "").split()


def with_article(colour: str, garment: str) -> str:
    phrase = f"{colour} {garment}"
    return phrase if garment in VAGUE - {"outfit"} else words.with_article(phrase)


def restate(sentence: Sentence, garment: str, old: str, new: str) -> bool:
    """Change the colour where the sentence gives it. Only one person in the photo wears `old`."""
    slot, places = slot_of(garment), []
    for other in garments(sentence):
        said = colours.stated_colours(sentence, other)
        if not overlap(other.noun, garment):
            continue
        if old in said:
            _require_only_its_own(sentence, other, slot)
            places.append((other.start, other.head))
        elif said & colours.ALIKE[old]:
            raise Uncaptionable(f'"{sentence}" may give the {garment} another colour')
    for start, end in _bare_colours(sentence):
        if old in sentence.words(start, end):
            wearer = wearer_at(sentence, start)
            if _runs_on(sentence, end) or not wearer or slot == "bottom":
                raise Uncaptionable(f'it is unclear what has the colour in "{sentence}"')
            if wearer.is_several and "one" not in sentence.words(wearer.mention.end, start):
                raise Uncaptionable(f'"{sentence}" has several people in {old}')
            places.append((start, end))
    if len(places) > 1:
        raise Uncaptionable(f'"{sentence}" has more than one {old} garment')
    for start, end in colours.colour_spans(sentence):
        is_ours = any(first <= start < last for first, last in places)
        if old in colours.parts(sentence, start, end) and not is_ours:
            colours.require_of_another_thing(sentence, start, end)
            _require_not_worn(sentence, start, end)
    for start, end in places:
        colours.change(sentence, start, end, old, new)
    return bool(places)


def _is_unknown_garment(sentence: Sentence, start: int, end: int) -> bool:
    """Whether a run of colour words may describe something worn that the rules do not know."""
    noun = colours.noun_after(sentence, start, end) or ""
    lead = sentence.word(start - 1 - (sentence.word(start - 1) in words.ARTICLES))
    is_known = is_worn(noun) or words.kinds_named(noun) or words.family_of(noun)
    return lead in _WEARING and not (is_known or noun in words.LANDSCAPE)


def _require_not_worn(sentence: Sentence, start: int, end: int) -> None:
    """The paint may reach a belt."""
    noun = colours.noun_after(sentence, start, end)
    if noun in _ON_THE_CLOTHES or _is_unknown_garment(sentence, start, end):
        raise Uncaptionable(f'the {noun} in "{sentence}" might change its colour too')


def _require_only_its_own(sentence: Sentence, garment: Mention, slot: Slot | None) -> None:
    if not is_one_garment(garment.noun):
        raise Uncaptionable(f'"{sentence}" gives the colour to several {garment.noun}')
    if slot_of(garment.noun) == "whole" != slot:
        raise Uncaptionable(f'"{sentence}" gives the colour to the whole {garment.noun}')
    for other in garments(sentence):
        is_joined = other.start == garment.end + 1 and sentence.word(garment.end) in ("and", ",")
        has_its_own = other.noun in _OF_THEIR_OWN_COLOUR or colours.stated_colours(sentence, other)
        if (is_joined and not has_its_own) or "matching" in sentence.words():
            raise Uncaptionable(f'"{sentence}" gives the colour to the {other.noun} too')


def dress(
    sentence: Sentence, captions: Sequence[Sentence], wearer: str, garment: str, colour: str
) -> str | None:
    """Say that the wearer has the garment. Returns a further sentence, if it needs one."""
    worn = with_article(colour, garment)
    if person := people.find(wearer, sentence, captions):
        is_said = _dress_one(sentence, person, garment, colour)
        noun = wearer if people.is_several(person.noun) else person.noun
        return None if is_said else f"The {noun} is wearing {worn}"
    found = people.people_in(sentence)
    if _says_otherwise(sentence, garment, 0, len(sentence)):
        # What one of several wears leaves the others open.
        is_of_all = any(who.is_several for *_, who in stated(sentence))
        if is_of_all or people.count_in(sentence) < 2 or people.is_alone(captions):
            raise Uncaptionable(f'"{sentence}" already says what they wear')
        return f"One of the people is wearing {worn}"
    if people.is_alone(captions):
        if found:
            raise Uncaptionable(f'"{sentence}" does not clearly name the {wearer}')
        return f"The {wearer} is wearing {worn}"
    may_be_named = any(person.traits.allows(people.traits_of(wearer)) for person in found)
    if people.count_in(sentence) < 2 or not may_be_named:
        # It leaves open whether the wearer is anyone whom the sentence names.
        return f"One of the people is wearing {worn}"
    end = found[0].mention.end
    is_free = not sentence.word(end) or sentence.starts_predicate(end)
    # In "two musicians play for onlookers" the wearer is no onlooker.
    is_free &= not set(sentence.words(0, end)) & (words.PREPOSITIONS - {"of"})
    if len(found) > 1 or not found[0].is_several or not is_free or "one" in sentence.words():
        return f"One {wearer} is wearing {worn}"
    sentence.replace(end, end, [",", "one", "in", *worn.split(), *[","] * (end < len(sentence))])
    return None


def _says_otherwise(sentence: Sentence, garment: str, start: int, end: int) -> bool:
    places = [other.head for other in garments(sentence) if overlap(other.noun, garment)]
    places += [first for first, _ in _bare_colours(sentence)]
    for first, last in colours.colour_spans(sentence):
        is_next_to_wearer = people.is_person(sentence.word(first - 3))
        places += [first] * (is_next_to_wearer and _is_unknown_garment(sentence, first, last))
    places += [at for at, word in enumerate(sentence.words()) if word in _UNDRESSED]
    return any(start <= at < end for at in places)


def _dress_one(sentence: Sentence, person: Mention, garment: str, colour: str) -> bool:
    """False if there is no room beside their noun."""
    later = [p.mention.start for p in people.people_in(sentence) if p.mention.start >= person.end]
    end = later[0] if later else len(sentence)
    worn = [other for other in garments(sentence) if person.end <= other.start < end]
    rivals = [other for other in worn if overlap(other.noun, garment)]
    if len(rivals) == 1 and rivals[0].noun in _FAMILY.get(garment, "").split():
        (same,) = rivals
        if colours.stated_colours(sentence, same):
            raise Uncaptionable(f'"{sentence}" gives the {garment} another colour')
        _require_only_its_own(sentence, same, slot_of(garment))
        colours.insert(sentence, same, colour)
        return True
    if _says_otherwise(sentence, garment, person.start, end):
        raise Uncaptionable(f'"{sentence}" says that they wear something else')
    if sentence.word(person.end) == "of" or not people.stands_free(sentence, person):
        return False
    at, phrase = person.end, with_article(colour, garment).split()
    opening = at + 1 + (sentence.word(at + 1) in words.ARTICLES)
    if sentence.word(at) in _WEARING and worn and worn[0].start == opening:
        if opening == at + 1 and not colours.stated_colours(sentence, worn[0]):
            # "a red shirt and shorts" would make them red too.
            sentence.replace(at, at + 1, ["in", *phrase, ",", "wearing"])
            _close_aside(sentence, worn[0].end + len(phrase) + 2)
        else:
            sentence.replace(at + 1, at + 1, [*phrase, "and"])
    else:
        sentence.replace(at, at, ["in", *phrase])
    return True


def _close_aside(sentence: Sentence, end: int) -> None:
    if not sentence.starts_predicate(end) and sentence.word(end) not in ("", ","):
        raise Uncaptionable(f'"{sentence}" has no room for another garment')
    if sentence.word(end) not in ("", ","):
        sentence.replace(end, end, [","])
