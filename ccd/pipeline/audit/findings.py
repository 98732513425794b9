"""What a check of the items found: a full count, and enough examples to act on."""

from collections.abc import Iterable
from itertools import islice

from ccd.pipeline.records import Record

_MOST_EXAMPLES = 1000


class Clash(Record):
    """`image` is of the release. `other` is too, unless it is of the corpus audited against."""

    image: str
    other: str
    caption: str | None = None
    # By how much a model prefers `other` to the caption's own group; null if both have the caption.
    margin: float | None = None


class Findings(Record):
    count: int
    examples: tuple[Clash, ...]


def collect(clashes: Iterable[Clash]) -> Findings:
    rest = iter(clashes)
    examples = tuple(islice(rest, _MOST_EXAMPLES))
    return Findings(count=len(examples) + sum(1 for _ in rest), examples=examples)
