"""Shapes a release at no model cost: caps the share of aspects, and assigns groups to splits."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction
from itertools import accumulate

from ccd.core.errors import InputError, ItemFailure
from ccd.core.hashing import digest, draw_from
from ccd.core.records import Picture
from ccd.core.release_records import Description, FinishedGroup
from ccd.images.near_copies import near_copies
from ccd.store.groups import Group
from ccd.store.pictures import Pictures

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


def tied_anchors(groups: Iterable[Group], column: str, pictures: Pictures) -> list[list[str]]:
    """Sets of anchors' ids and of values in the column, held together by those and by copies."""
    from scipy.cluster.hierarchy import DisjointSet  # type: ignore[import-untyped, unused-ignore]

    tied = DisjointSet()
    # An edit goes where its anchor does, but a searched twin is a photo of its own.
    photos: dict[str, Picture] = {}
    for group in groups:
        tied.add(own := group.anchor.id)
        photos[own] = group.anchor.picture
        members = group.finished.members if group.finished else ()
        photos |= {m.description.id: m.picture for m in members if m.description.origin == "search"}
        for value in group.anchor.cells.get(column, ()):
            # The space sorts it first, so the value draws the split, whichever photos have it.
            tied.add(key := f" {value.casefold()}")
            tied.merge(own, key)
    hashes = {key: picture.phash for key, picture in photos.items()}
    try:
        for pair in near_copies(hashes, lambda key: pictures.for_comparing(photos[key])):
            tied.merge(*(key.partition("-")[0] for key in pair))
    except ItemFailure as error:
        raise InputError(f"Cannot look for near copies: {error}. Run `ccd build`.") from error
    return [sorted(each) for each in tied.subsets()]


def splits_of(
    tied: list[list[str]], placed: Mapping[str, str | None], shares: Mapping[str, float]
) -> dict[str, str | None]:
    """A set goes where the first of it that is `placed` lies, or else where the shares draw it.

    Ids are random, so the first is a fair choice. A majority would favour the largest split.
    """
    splits: dict[str, str | None] = {}
    for keys in tied:
        drawn = split_of(keys[0], shares) if shares else None
        splits |= dict.fromkeys(keys, next(filter(None, map(placed.get, keys)), drawn))
    return splits


def empty_splits_warning(shares: Mapping[str, float], photos: Mapping[str, int]) -> str | None:
    """`photos` counts those in each split of a release."""
    if not (empty := [name for name, share in shares.items() if share and not photos.get(name)]):
        return None
    return (
        f"This release has no photo in {' or '.join(empty)}. Each photo, or each set that must "
        "stay together, draws its split by chance. Add photos, or change release.splits."
    )
