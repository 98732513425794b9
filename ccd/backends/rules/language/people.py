"""Finds the people in a caption, and tells whether a photo has one or several."""

from collections.abc import Sequence
from typing import NamedTuple

from ccd.backends.rules.language import words
from ccd.backends.rules.language.sentence import Mention, Sentence

_SINGULAR = words.listed(
    "man guy gentleman father dad husband groom monk priest waiter cowboy grandfather grandpa dude "
    "fellow woman lady mother mom wife bride waitress grandmother grandma nun boy son lad girl "
    "daughter male brother female sister ballerina cheerleader child kid toddler baby infant "
    "youngster adult parent person individual someone somebody teen teenager youth friend student "
    "player worker skateboarder skier snowboarder surfer pitcher batter catcher goalie rider "
    "astronaut chef cook photographer swimmer diver biker bicyclist cyclist motorcyclist hiker "
    "climber mountaineer backpacker runner jogger racer driver pilot golfer boxer wrestler gymnast "
    "athlete skater dancer singer musician guitarist drummer violinist pianist artist painter "
    "performer juggler clown vendor customer shopper tourist traveler passenger commuter "
    "pedestrian spectator onlooker officer soldier guard firefighter doctor nurse dentist "
    "scientist technician mechanic engineer farmer baker butcher barber teacher instructor coach "
    "referee umpire employee laborer kayaker boarder jockey teammate opponent competitor owner "
    "ranger sailor bowler"
)
_GROUPS = "group crowd couple family team band crew audience class others folks persons"
# Also adjectives, or the first half of a compound: "a baby carriage", "a male dog".
_ATTRIBUTIVE = words.listed(
    "baby cowboy child infant toddler male female teen adult youth student family team band group "
    "class clown tourist passenger pedestrian commuter bowler guard cook"
)
_NOT_PEOPLE = ("snowman", "ottoman", "german", "roman", "human", "doberman", "ramen", "abdomen")
_PLURAL = {*map(words.plural, _SINGULAR), *_GROUPS.split()}


class Person(NamedTuple):
    mention: Mention
    is_several: bool


def is_person(noun: str) -> bool:
    """A fisherman is one too."""
    is_compound = noun.endswith(("man", "person")) and noun not in _NOT_PEOPLE
    return noun in _SINGULAR or is_compound or is_several(noun)


def is_several(noun: str) -> bool:
    return noun in _PLURAL or (noun.endswith("men") and noun not in _NOT_PEOPLE)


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
            found.append(Person(mention, _means_several(sentence, mention)))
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


def the_one(sentence: Sentence, captions: Sequence[Sentence]) -> Mention | None:
    """Where the sentence names the photo's one person. Among several, no name is sure."""
    singles = [person.mention for person in people_in(sentence) if not person.is_several]
    return singles[0] if len(singles) == 1 and is_alone(captions) else None
