"""Finds the people in a caption, and tells when two captions must mean the same one."""

from collections.abc import Sequence
from itertools import combinations
from statistics import mode
from typing import NamedTuple

from ccd.backends.rules.language import words
from ccd.backends.rules.language.sentence import Mention, Sentence


class Traits(NamedTuple):
    """None where the noun does not say."""

    is_male: bool | None = None
    is_child: bool | None = None

    def allows(self, other: "Traits") -> bool:
        return all(a is None or b is None or a == b for a, b in zip(self, other, strict=True))


_NOUNS = {
    Traits(True, False): "man guy gentleman father dad husband groom monk priest waiter cowboy "
    "grandfather grandpa dude fellow",
    Traits(False, False): "woman lady mother mom wife bride waitress grandmother grandma nun",
    Traits(True, True): "boy son lad",
    Traits(False, True): "girl daughter",
    Traits(True, None): "male brother",
    Traits(False, None): "female sister ballerina cheerleader",
    Traits(None, True): "child kid toddler baby infant youngster",
    Traits(None, False): "adult parent",
    Traits(): "person individual someone somebody teen teenager youth friend student player worker "
    "skateboarder skier snowboarder surfer pitcher batter catcher goalie rider astronaut chef cook "
    "photographer swimmer diver biker bicyclist cyclist motorcyclist hiker climber mountaineer "
    "backpacker runner jogger racer driver pilot golfer boxer wrestler gymnast athlete skater "
    "dancer singer musician guitarist drummer violinist pianist artist painter performer juggler "
    "clown vendor customer shopper tourist traveler passenger commuter pedestrian spectator "
    "onlooker officer soldier guard firefighter doctor nurse dentist scientist technician mechanic "
    "engineer farmer baker butcher barber teacher instructor coach referee umpire employee laborer "
    "kayaker boarder jockey teammate opponent competitor owner ranger sailor bowler",
}
_GROUPS = "group crowd couple family team band crew audience class others folks persons"
# Also adjectives, or the first half of a compound: "a baby carriage", "a male dog".
_ATTRIBUTIVE = words.listed(
    "baby cowboy child infant toddler male female teen adult youth student family team band group "
    "class clown tourist passenger pedestrian commuter bowler guard cook"
)
_NOT_PEOPLE = ("snowman", "ottoman", "german", "roman", "human", "doberman", "ramen", "abdomen")

_SINGULAR = {noun: traits for traits, nouns in _NOUNS.items() for noun in nouns.split()}
_PLURAL = {words.plural(noun): traits for noun, traits in _SINGULAR.items()}
_PLURAL |= dict.fromkeys(_GROUPS.split(), Traits())
_ENDINGS = {"woman": "woman", "women": "women", "man": "man", "men": "men", "person": "person"}


class Person(NamedTuple):
    mention: Mention
    traits: Traits
    is_several: bool


def _plain(noun: str) -> str:
    """A fisherman is a man."""
    if noun in _SINGULAR or noun in _PLURAL or noun in _NOT_PEOPLE:
        return noun
    return next((plain for end, plain in _ENDINGS.items() if noun.endswith(end)), noun)


def is_person(noun: str) -> bool:
    return _plain(noun) in _SINGULAR or is_several(noun)


def is_several(noun: str) -> bool:
    return _plain(noun) in _PLURAL


def traits_of(noun: str) -> Traits:
    return _SINGULAR.get(_plain(noun)) or _PLURAL.get(_plain(noun)) or Traits()


def kind_of(noun: str) -> str:
    """The plainest word for what the noun says of a person's looks."""
    return _NOUNS[traits_of(noun)].split()[0]


def stands_free(sentence: Sentence, mention: Mention) -> bool:
    """Whether words can follow it, as in "a woman sings" and not in "a woman ventriloquist"."""
    following, before = sentence.word(mention.end), sentence.word(mention.start - 1)
    is_shared = following == "and" and sentence.word(mention.end + 1) in ("male", "female")
    if is_shared or (words.is_plural(mention.noun) and before in words.ARTICLES):
        # "Male and female passengers", and "a boys baseball team".
        return False
    is_counted = not before or before in words.DETERMINERS
    is_verb = is_counted and words.is_plural(following) != is_several(mention.noun)
    # Two joined by "and" take a plural verb: "a bride and groom smile".
    is_verb |= "and" in sentence.words(max(0, mention.start - 2), mention.start) and not any(
        map(sentence.starts_predicate, (p.mention.end for p in people_in(sentence)[:1]))
    )
    return sentence.is_head(mention) or (is_verb and is_person(mention.noun))


def people_in(sentence: Sentence) -> list[Person]:
    found = []
    for at, noun in enumerate(sentence.words()):
        following = sentence.word(at + 1)
        # "A baby girl" is one person, but in "two men cook" the second word is a verb.
        is_verb = is_several(sentence.word(at - 1)) and sentence.word(at - 1) not in _ATTRIBUTIVE
        is_first_half = is_person(following) and (not is_several(noun) or noun in _ATTRIBUTIVE)
        if (
            not is_person(noun)
            or is_verb
            or is_first_half
            or (following == "of" and is_several(noun))
        ):
            continue
        mention = sentence.mention(noun, at, at + 1)
        if noun not in _ATTRIBUTIVE or sentence.is_head(mention):
            found.append(Person(mention, traits_of(noun), _means_several(sentence, mention)))
    return found


def _means_several(sentence: Sentence, mention: Mention) -> bool:
    """Crowd workers often write "a women"."""
    counted = set(sentence.words(mention.start, mention.end)) & {*_GROUPS.split(), "dozen"}
    is_slip = sentence.word(mention.start - 1) in words.ARTICLES and sentence.is_head(mention)
    return is_several(mention.noun) and (bool(counted) or not is_slip)


def count_in(sentence: Sentence) -> int:
    """None, one, or 2 for any more."""
    found = people_in(sentence)
    owners = [word for word in sentence.words() if word.endswith("'s") and is_person(word[:-2])]
    others = bool(found) and "another" in sentence.words()
    return min(2, sum(1 + p.is_several for p in _distinct(sentence)) + len(owners) + others)


def _distinct(sentence: Sentence) -> list[Person]:
    """In "a cook or butcher" there is one person."""
    return [person for person in people_in(sentence) if sentence.word(person.mention.end) != "or"]


def is_alone(captions: Sequence[Sentence]) -> bool:
    """Whether they speak of one person. A crowd that most leave out is a backdrop."""
    found = [_distinct(caption) for caption in captions]
    if any(sum(not person.is_several for person in people) > 1 for people in found):
        return False
    crowded = [people for people, c in zip(found, captions, strict=True) if count_in(c) > 1]
    is_backdrop = all(people and not people[0].is_several for people in crowded)
    return is_backdrop and 2 * len(crowded) < len(captions)


def _is_unmistakable(traits: Traits, captions: Sequence[Sentence]) -> bool:
    """Whether no caption speaks of two people who could both be called so."""
    for caption in captions:
        alike = [p for p in people_in(caption) if p.traits != Traits() and p.traits.allows(traits)]
        if sum(1 + p.is_several for p in alike) + _has_another(caption, traits) > 1:
            return False
    return traits != Traits()


def _has_another(sentence: Sentence, traits: Traits) -> bool:
    """Beside a woman, "another child" is no second woman."""
    return any(
        all(
            traits_of(word.removesuffix("'s")).allows(traits) for word in sentence.words(at, at + 3)
        )
        for at, word in enumerate(sentence.words())
        if word == "another"
    )


def protagonist(captions: Sequence[Sentence]) -> str | None:
    """One person with whom most captions begin, though they speak of others too."""
    firsts = [found[0] for found in map(people_in, captions) if found and not found[0].is_several]
    fitting = [one for one in firsts if _is_unmistakable(one.traits, captions)]
    if 2 * len(fitting) <= len(captions) or is_alone(captions):
        return None
    is_one = all(one.traits.allows(other.traits) for one, other in combinations(fitting, 2))
    return mode(one.mention.noun for one in fitting) if is_one else None


def two_unlike(captions: Sequence[Sentence]) -> tuple[str, str] | None:
    """Two people whom no caption could confuse, such as a man and a girl."""
    for caption in captions:
        found = people_in(caption)
        if len(found) == 2 and not found[0].traits.allows(found[1].traits):
            first, second = (person.mention.noun for person in found)
            if all(not p.is_several and _is_unmistakable(p.traits, captions) for p in found):
                return first, second
    return None


def find(noun: str, sentence: Sentence, captions: Sequence[Sentence]) -> Mention | None:
    """Where the sentence speaks of the person whom another of the captions calls `noun`."""
    singles = [person for person in people_in(sentence) if not person.is_several]
    if not is_alone(captions):
        wanted = traits_of(noun)
        singles = [
            person
            for person in singles
            if person.traits.allows(wanted)
            and all(_is_unmistakable(traits, captions) for traits in (wanted, person.traits))
        ]
    return singles[0].mention if len(singles) == 1 else None
