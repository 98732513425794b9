"""How messages name commands, sums of money, and warnings that come many times."""

import re
import shlex
from collections.abc import Iterable

_SHOWN_OF_A_KIND, _MOST_NAMED = 3, 5
# What differs from row to row: quoted text, and any word with a digit.
_PARTICULARS = re.compile(r"'[^']*'|\S*\d\S*")


def command(*words: object) -> str:
    return f"`ccd {shlex.join(map(str, words))}`"


def money(dollars: float) -> str:
    """A small sum keeps two digits that are not zero."""
    return f"${dollars:.2g}" if 0.0001 <= dollars < 0.0995 else f"${dollars:,.2f}"


def first_few(items: list[str]) -> str:
    more = len(items) - _MOST_NAMED
    return "; ".join(items[:_MOST_NAMED]) + f"; and {more} more" * (more > 0)


def summed_up(warnings: Iterable[str]) -> list[str]:
    """The first few of each kind, and how many more there are."""
    kinds: dict[str, list[str]] = {}
    for warning in warnings:
        kinds.setdefault(_PARTICULARS.sub("", warning), []).append(warning)
    lines = []
    for alike in kinds.values():
        *first, last = shown = list(dict.fromkeys(alike))[:_SHOWN_OF_A_KIND]
        more = len(alike) - len(shown)
        lines += [*first, f"{last} ({more:,} more like this)" if more else last]
    return lines
