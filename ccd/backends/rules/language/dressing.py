"""Sets a garment's colour in a caption, or adds the garment."""

from collections.abc import Sequence

from ccd.backends.rules.language import clothing, colours, people, words
from ccd.backends.rules.language.clothing import Slot, garments, is_worn, overlap, slot_of
from ccd.backends.rules.language.sentence import Mention, Sentence, Uncaptionable

# "A red shirt and jeans" does not make the jeans red, as it would a hat.
_OF_THEIR_OWN_COLOUR = words.listed("jeans glasses sunglasses goggles khakis sandals headphones")
_ON_THE_CLOTHES = words.listed("watch belt tie scarf bag backpack purse hood gloves suspenders")
_UNDRESSED = words.listed("shirtless topless naked nude bare-chested dressed clad")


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
    for start, end in clothing.bare_colours(sentence):
        if old in sentence.words(start, end):
            wearer = clothing.wearer_at(sentence, start)
            if clothing.runs_on(sentence, end) or not wearer or slot == "bottom":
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
    is_known = is_worn(noun) or words.kinds_named(noun)
    return lead in clothing.WEARING and not (is_known or noun in words.LANDSCAPE)


def _require_not_worn(sentence: Sentence, start: int, end: int) -> None:
    """The paint may reach a belt."""
    noun = colours.noun_after(sentence, start, end)
    if noun in _ON_THE_CLOTHES or _is_unknown_garment(sentence, start, end):
        raise Uncaptionable(f'the {noun} in "{sentence}" might change its colour too')


def _require_only_its_own(sentence: Sentence, garment: Mention, slot: Slot | None) -> None:
    if not clothing.is_one_garment(garment.noun):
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
    worn = clothing.with_article(colour, garment)
    if person := people.the_one(sentence, captions):
        is_said = _dress_one(sentence, person, garment, colour)
        noun = wearer if people.is_several(person.noun) else person.noun
        return None if is_said else f"The {noun} is wearing {worn}"
    is_alone = people.is_alone(captions)
    # What one of several wears leaves the others open.
    is_of_all = any(who.is_several for *_, who in clothing.stated(sentence))
    is_open = people.count_in(sentence) > 1 and not is_of_all
    if _says_otherwise(sentence, garment, 0, len(sentence)) and (is_alone or not is_open):
        raise Uncaptionable(f'"{sentence}" already says what they wear')
    if is_alone and people.people_in(sentence):
        raise Uncaptionable(f'"{sentence}" does not clearly name the {wearer}')
    return f"{f'The {wearer}' if is_alone else 'One of the people'} is wearing {worn}"


def _says_otherwise(sentence: Sentence, garment: str, start: int, end: int) -> bool:
    places = [other.head for other in garments(sentence) if overlap(other.noun, garment)]
    places += [first for first, _ in clothing.bare_colours(sentence)]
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
    if len(rivals) == 1 and clothing.is_same_garment(rivals[0].noun, garment):
        (same,) = rivals
        if colours.stated_colours(sentence, same):
            raise Uncaptionable(f'"{sentence}" gives the {garment} another colour')
        _require_only_its_own(sentence, same, slot_of(garment))
        colours.insert(sentence, same, colour)
        return True
    if _says_otherwise(sentence, garment, person.start, end):
        raise Uncaptionable(f'"{sentence}" says that they wear something else')
    at, phrase = person.end, clothing.with_article(colour, garment).split()
    if sentence.word(at) == "of" or not people.stands_free(sentence, person):
        return False
    if sentence.word(at) not in clothing.WEARING or not worn:
        # "A boy in a red shirt in a pool" and "in a red shirt and a girl" trip the reader.
        is_clear = sentence.word(at) not in ("in", "and", "wearing", "wears")
        sentence.replace(at, at, ["in", *phrase] * is_clear)
        return is_clear
    # "A red shirt and shorts" would make them red too.
    if has_article := sentence.word(at + 1) in words.ARTICLES and worn[0].start == at + 2:
        sentence.replace(at + 1, at + 1, [*phrase, "and"])
    return has_article
