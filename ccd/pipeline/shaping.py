"""Shapes a release at no model cost: caps the share of aspects, and assigns groups to splits."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction
from itertools import accumulate
from pathlib import Path

from ccd.core.errors import InputError, ItemFailure
from ccd.core.hashing import digest, draw_from
from ccd.core.progress import Progress
from ccd.core.records import Picture
from ccd.core.release_records import Description, FinishedGroup
from ccd.core.releases import is_release, newest_release, read_manifest, read_rows
from ccd.images.near_copies import near_copies
from ccd.pipeline.backends import TwinBackends
from ccd.store.groups import Group
from ccd.store.ledger import Ledger
from ccd.store.pictures import Pictures
from ccd.store.workspace import Workspace

OVER_MAX_SHARE = "over_max_share"
_STRADDLING = (
    "have a near copy in another of the corpus's own splits. `ccd audit` names the pairs, and "
    "release.splits draws new splits that keep them together."
)
_MOVED = (
    "change their split, to follow new shares, a near copy or release.split_by. Do not test on "
    "this release a model that was trained on the earlier splits."
)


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
    workspace: Workspace, ledger: Ledger, steps: TwinBackends, progress: Progress
) -> dict[str, str | None]:
    """By anchor, where they are not simply the corpus's own."""
    wanted, groups = steps.settings.release, ledger.groups.in_corpus_order
    stated = {} if wanted.splits else {g.anchor.id: g.anchor.split for g in groups()}
    if not (wanted.splits or len(set(stated.values())) > 1):
        return {}
    extended = workspace.root / (steps.settings.corpus.extends or "")
    released, shares = _released_splits(newest_release(workspace.releases) or extended)
    # Other shares ask for a new draw.
    placed = stated or (released if shares == wanted.splits else {})
    splits: dict[str, str | None] = {}
    for keys in tied_anchors(groups(), wanted.split_by or "", steps.pictures):
        drawn = split_of(keys[0], wanted.splits) if wanted.splits else None
        # Ids are random, so the first is a fair choice. A majority would favour the largest split.
        splits |= dict.fromkeys(keys, next(filter(None, map(placed.get, keys)), drawn))
    is_left_alone = stated and not wanted.split_by
    was, anchors = stated if is_left_alone else stated | released, (g.anchor for g in groups())
    if moved := [each for each in anchors if was.get(each.id) not in (None, splits[each.id])]:
        news = _STRADDLING if is_left_alone else _MOVED
        progress.say(f"{len(moved)} photos, such as {moved[0].source_image}, {news}")
    return {} if is_left_alone else splits


def _released_splits(release: Path) -> tuple[dict[str, str | None], object]:
    """By anchor, and the shares that they were drawn with."""
    if not is_release(release):
        return {}, None
    shares = read_manifest(release).settings.get("release", {}).get("splits")
    return {row.id: row.split for row in read_rows(release) if not row.anchor_id}, shares


def empty_splits_warning(shares: Mapping[str, float], photos: Mapping[str, int]) -> str | None:
    """`photos` counts those in each split of a release."""
    if not (empty := [name for name, share in shares.items() if share and not photos.get(name)]):
        return None
    return (
        f"This release has no photo in {' or '.join(empty)}. Each photo, or each set that must "
        "stay together, draws its split by chance. Add photos, or change release.splits."
    )
