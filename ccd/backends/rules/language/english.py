"""Tells English captions, which are all that the rules can edit, from others."""

from collections.abc import Iterable

from ccd.backends.rules.language import people, words

_FOREIGN = words.listed(
    "ein eine einem einer einen der die das und auf mit un une una uno el la le les de des du en "
    "et con il um uma em een het op met sur y na se v w z og och med på ett di che del"
)
# How much likelier another language must be, in nats. A short title is unlike any prose.
_SURE, _SURE_WITH_A_FOREIGN_WORD = 13, 3


def is_english(captions: Iterable[str]) -> bool:
    import py3langid

    text = " ".join(captions).lower()
    odds = dict(py3langid.rank(text))
    sure = _SURE if _FOREIGN.isdisjoint(text.split()) else _SURE_WITH_A_FOREIGN_WORD
    return bool(max(odds.values()) - odds["en"] < sure)


def is_common_word(word: str) -> bool:
    """As far as the rules know it: at the start of a sentence, any other may be a name."""
    known = (words.FUNCTION_WORDS, words.COLOURS, words.BEFORE_COLOUR, words.NOT_THINGS, _FOREIGN)
    is_noun = people.is_person(word) or bool(words.kinds_named(word))
    is_known = is_noun or any(word in each for each in known)
    return is_known or word.endswith("ing") or word.startswith("some")
