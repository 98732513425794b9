"""Puts each group in a split, and photos that belong together in the same one."""

from collections.abc import Iterable, Mapping

from ccd.core.errors import InputError, ItemFailure
from ccd.core.records import Picture
from ccd.images.near_copies import near_copies
from ccd.pipeline.shaping import split_of
from ccd.store.groups import Group
from ccd.store.pictures import Pictures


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
