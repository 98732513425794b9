"""Which way a twin changes its anchor, and the weights under which that tells nothing.

A direction is read from a strategy's words alone, so it follows a reviewer's correction, and
twins that were added, or released long ago, have one too.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import takewhile

from ccd.core.records import Direction, Leads, ProposeRequest, Record, Strategy
from ccd.core.taxonomy import Taxonomy, TwoWayChange, load_taxonomy, words_of

_ARTICLES = {"a", "an", "the"}
_AFTER_A_NOUN = {"in", "on", "with", "at", "of", "by", "near", "behind", "beside", "under"}
_MOST_WANTED = 5
_built_in = cache(load_taxonomy)


def direction_of(strategy: Strategy | None, taxonomy: Taxonomy | None = None) -> Direction | None:
    """None for a twin that does not say what it changes, from what and to what."""
    if not (strategy and strategy.has_states):
        return None
    before, after, subject = map(_plain, (strategy.before, strategy.after, strategy.subject))
    # The exact edits are made only to things that could have been either way.
    is_neutral = strategy.operation in ("recolour", "mirror")
    noun = "" if is_neutral else _head_noun(_singular(subject))
    own = taxonomy.changes_of(strategy.aspect) if taxonomy and not strategy.operation else ()
    for change in (*own, *_built_in().changes_of(strategy.aspect)):
        for rest, old in _readings(before, change.states).items():
            if (new := _readings(after, change.states).get(rest, old)) != old:
                about = _subject_in(change, noun, following=rest[1])
                about = "" if about in (old, new) else about
                return Direction(strategy.aspect, change.name, about, old, new)
    old, new = _changed_words(before.split(), after.split())
    noun = "" if noun in _singular(f"{old} {new}").split() else noun
    return Direction(strategy.aspect, "", noun, old, new) if old != new else None


@lru_cache(maxsize=4096)
def _plain(text: str) -> str:
    return " ".join(word for word in words_of(text) if word not in _ARTICLES)


def _singular(text: str) -> str:
    return re.sub(r"(?<=[^s ])(?<!se)(?<!u)s\b", "", text)


def _head_noun(phrase: str) -> str:
    first, *rest = phrase.split(" ")
    return [first, *takewhile(lambda word: word not in _AFTER_A_NOUN, rest)][-1]


def _readings(text: str, states: tuple[str, ...]) -> dict[tuple[str, str], str]:
    """Each state that the text names, under the words that stand before and after it."""
    found = {}
    for state in states:
        for spelling in state.split("/"):
            start, named, end = f" {text} ".rpartition(f" {_plain(spelling)} ")
            if named:
                # "In a park" stands against "on a beach", and "one dog" against "two dogs".
                start = re.sub(r" (in|on|at)$", "", start)
                found[start.strip(), _singular(end).strip()] = state.partition("/")[0]
    return found


def _subject_in(change: TwoWayChange, noun: str, following: str) -> str:
    """Unless it is neutral: bananas are yellow, and umbrellas in photos are open."""
    if change.alike is True or not noun:
        return ""
    # "A man with a hat" is about the hat, and "two dogs" about the dog, whatever the subject.
    noun = noun if following.partition(" ")[0] in {"", *_AFTER_A_NOUN} else _head_noun(following)
    return "" if noun in map(_singular, change.alike or ()) else noun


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
    way = direction_of(strategy, taxonomy)
    # By subject and states alone, since a workspace may rename the rules' aspects.
    leads = {other[2:]: count for other, count in request.leads}
    return leads.get(way[2:], 0) - leads.get(way.reverse[2:], 0) if way else 0


def two_way_weights(ways: Sequence[Direction | None], strata: Iterable[Hashable]) -> list[float]:
    """Within each stratum, a change then weighs as much as its reverse."""
    twins = list(zip(ways, strata, strict=True))
    counts = Counter(twins)
    return [
        min(1, counts[way.reverse, stratum] / counts[way, stratum]) if way else 0.0
        for way, stratum in twins
    ]


def effective_size(weights: Sequence[float]) -> float:
    """How many pairs of equal weight would give as exact a score."""
    return round(sum(weights) ** 2 / sum(w * w for w in weights), 2) if any(weights) else 0.0


class Wanted(Record):
    aspect: str
    change: str
    twins: int


class Balance(Record):
    effective_pairs: float
    # The reverses that are furthest behind.
    wanted: tuple[Wanted, ...]

    def __str__(self) -> str:
        wanted = "; ".join(f"{each.twins} of {each.change}" for each in self.wanted)
        reverses = f" The reverses most wanted are {wanted}." * bool(wanted)
        return f"The twins make {self.effective_pairs:.0f} effective pairs.{reverses}"


class Tally:
    """Counts twins by their direction."""

    def __init__(self, taxonomy: Taxonomy | None) -> None:
        self._taxonomy = taxonomy
        self._ways: list[Direction | None] = []
        self._methods: list[str] = []

    def add(self, strategy: Strategy | None) -> None:
        if strategy:
            self._ways.append(direction_of(strategy, self._taxonomy))
            self._methods.append(strategy.method)

    @property
    def balance(self) -> Balance:
        # Few photos are sketches, so nobody could supply a style's reverse.
        counts = Counter(way for way in self._ways if way and not way.aspect.startswith("style."))
        ahead = leads_of(counts)[:_MOST_WANTED]
        return Balance(
            effective_pairs=effective_size(two_way_weights(self._ways, self._methods)),
            wanted=[
                Wanted(aspect=way.aspect, change=str(way.reverse), twins=n) for way, n in ahead
            ],
        )
