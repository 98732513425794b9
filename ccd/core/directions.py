"""Which way a twin changes its anchor, and the weights under which that tells nothing.

A direction is read from a strategy's words alone, so it follows a reviewer's correction, and
twins that were added, or released long ago, have one too.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import takewhile

from ccd.core.records import Direction, Leads, ProposeRequest, Strategy
from ccd.core.taxonomy import Taxonomy, TwoWayChange, load_taxonomy, words_of

_ARTICLES = {"a", "an", "the"}
_AFTER_A_NOUN = {"in", "on", "with", "at", "of", "by", "near", "behind", "beside", "under"}
_built_in = cache(load_taxonomy)


def direction_of(strategy: Strategy | None, taxonomy: Taxonomy | None = None) -> Direction | None:
    """None for a twin that does not say what it changes, from what and to what."""
    if not (strategy and strategy.has_states):
        return None
    before, after, subject = map(_plain, (strategy.before, strategy.after, strategy.subject))
    # The exact edits are made only to things that could have been either way.
    is_neutral = strategy.operation in ("recolour", "mirror")
    noun = "" if is_neutral else _head_noun(subject)
    own = taxonomy.changes_of(strategy.aspect) if taxonomy and not strategy.operation else ()
    for change in (*own, *_built_in().changes_of(strategy.aspect)):
        was, now = _readings(before, change.states), _readings(after, change.states)
        for rest, old in was.items():
            if (new := now.get(rest, old)) != old:
                about = _subject_in(change, noun, following=rest[1])
                about = "" if about in (old, new) else about
                return Direction(strategy.aspect, change.name, about, old, new)
    old, new = _changed_words(before.split(), after.split())
    noun = "" if noun in f"{old} {new}".split() else noun
    return Direction(strategy.aspect, "", noun, old, new) if old != new else None


def _plain(text: str) -> str:
    return " ".join(word for word in words_of(text) if word not in _ARTICLES)


def _head_noun(phrase: str) -> str:
    first, *rest = phrase.split(" ")
    return [first, *takewhile(lambda word: word not in _AFTER_A_NOUN, rest)][-1]


@lru_cache(maxsize=4096)
def _readings(text: str, states: tuple[str, ...]) -> dict[tuple[str, str], str]:
    """Each state that the text names, under the words that stand before and after it."""
    found = {}
    for state in states:
        for spelling in state.split("/"):
            start, named, end = f" {text} ".rpartition(f" {_plain(spelling)} ")
            if named:
                found[start.strip(), end.strip()] = state.partition("/")[0]
    return found


def _subject_in(change: TwoWayChange, noun: str, following: str) -> str:
    """Unless it is neutral: bananas are yellow, and umbrellas in photos are open."""
    if change.alike is True or not noun:
        return ""
    # "A man with a hat" is about the hat, and "two dogs" about the dog, whatever the subject.
    noun = noun if following.partition(" ")[0] in {"", *_AFTER_A_NOUN} else _head_noun(following)
    is_alike = change.alike and {noun, noun.removesuffix("s")} & set(change.alike)
    return "" if is_alike else noun


def _changed_words(old: list[str], new: list[str]) -> tuple[str, str]:
    for end in (0, -1):
        while old and new and old[end] == new[end]:
            del old[end], new[end]
    return " ".join(old), " ".join(new)


def leads_of(counts: Counter[Direction]) -> Leads:
    """The directions that are ahead of their reverse, the furthest first."""
    found = ((way, count - counts[way.reverse]) for way, count in counts.items())
    return tuple(sorted((each for each in found if each[1] > 0), key=lambda e: (-e[1], e[0])))


def lead(request: ProposeRequest, strategy: Strategy, taxonomy: Taxonomy | None = None) -> int:
    """How far earlier plans have gone this strategy's way. Below 0, it is wanted."""
    way, leads = direction_of(strategy, taxonomy), dict(request.leads)
    return leads.get(way, 0) - leads.get(way.reverse, 0) if way else 0


def two_way_weights(
    directions: Sequence[Direction | None], strata: Iterable[Hashable] | None = None
) -> list[float]:
    """Within each stratum, a change then weighs as much as its reverse."""
    twins = list(zip(directions, strata or [None] * len(directions), strict=True))
    counts = Counter(twins)
    return [
        min(1, counts[way.reverse, stratum] / counts[way, stratum]) if way else 0.0
        for way, stratum in twins
    ]


def effective_pairs(
    directions: Sequence[Direction | None], strata: Iterable[Hashable] | None = None
) -> float:
    """How many pairs of equal weight would give as exact a score."""
    weights = two_way_weights(directions, strata)
    return sum(weights) ** 2 / sum(w * w for w in weights) if any(weights) else 0.0
