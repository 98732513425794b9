"""Shapes a release at no model cost: caps the share of aspects, and assigns groups to splits."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction
from itertools import accumulate

from ccd.core.hashing import digest, draw_from
from ccd.core.release_records import Description, FinishedGroup

OVER_MAX_SHARE = "over_max_share"


def allowances(counts: Mapping[str, int], caps: Mapping[str, float]) -> dict[str, int]:
    """The most twins of each aspect that can be released with no aspect above its cap."""
    # As typed: in floating point, 0.29 of 100 would be 28.
    shares = {aspect: Fraction(str(share)) for aspect, share in caps.items()}
    kept = dict(counts)
    while True:
        total = sum(kept.values())
        # Capping one aspect raises the share of the others, so this is repeated.
        fewer = {aspect: min(n, int(shares.get(aspect, 1) * total)) for aspect, n in kept.items()}
        if fewer == kept:
            return kept
        kept = fewer


def over_the_cap(
    groups: Iterable[FinishedGroup], caps: Mapping[str, float], released: Collection[str]
) -> dict[str, str]:
    """The id and aspect of each twin to leave out."""
    ranked: dict[str, list[tuple[bool, bool, str, str]]] = defaultdict(list)
    for group in groups:
        for twin in (member.description for member in group.members[1:]):
            rank = (not _is_verified(twin), twin.id not in released, digest(twin.id, "max_share"))
            ranked[twin.aspect or ""].append((*rank, twin.id))
    kept = allowances(Counter({aspect: len(twins) for aspect, twins in ranked.items()}), caps)
    return {
        twin: aspect
        for aspect, twins in sorted(ranked.items())
        for *_, twin in sorted(twins)[kept[aspect] :]
    }


def _is_verified(twin: Description) -> bool:
    return twin.verification == "human" or "twins" in twin.provenance.gates_passed


def split_of(anchor_id: str, shares: Mapping[str, float]) -> str:
    """It depends on no other group, nor on the order in which the splits are written."""
    names = sorted(shares)
    ends = list(accumulate(shares[name] for name in names))
    point = draw_from(anchor_id, "split").random() * ends[-1]
    return next(name for name, end in zip(names, ends, strict=True) if point < end)
