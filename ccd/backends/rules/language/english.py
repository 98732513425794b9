"""Tells English captions, which are all that the rules can edit, from others."""

from collections.abc import Iterable

from ccd.backends.rules.language import people, words
from ccd.backends.rules.language.sentence import Sentence

# These are common words in other languages too.
_SHARED = words.listed("a an in as do so was her will of on to at by is set go are be has may men")
_TELLING = (words.FUNCTION_WORDS | words.COLOURS | words.BEFORE_COLOUR) - _SHARED - {"orange"}
_FOREIGN = words.listed(
    "ein eine einem einer einen der die das und auf mit un une una uno el la le les de des du en "
    "et con il um uma em een het op met sur y na se v w z og och med på ett di che del"
)


def is_english(captions: Iterable[str]) -> bool:
    tokens = [w for caption in captions for w in Sentence(caption).words() if w[:1].isalpha()]
    known = sum(word in _TELLING for word in tokens) + sum(map(_may_be_english, tokens)) / 2
    is_plain = sum(word.isascii() for word in tokens) > 0.8 * len(tokens)
    return is_plain and known > max(sum(word in _FOREIGN for word in tokens), len(tokens) / 12)


def is_common_word(word: str) -> bool:
    """As far as the rules know it: at the start of a sentence, any other may be a name."""
    known = (words.FUNCTION_WORDS, words.COLOURS, words.BEFORE_COLOUR, words.NOT_THINGS, _FOREIGN)
    return _may_be_english(word) or word.startswith("some") or any(word in each for each in known)


def _may_be_english(word: str) -> bool:
    is_noun = people.is_person(word) or bool(words.kinds_named(word))
    return is_noun or word.endswith("ing") or word in ("a", "of", "on")
