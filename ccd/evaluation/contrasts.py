"""FG-CDA and the group score: each anchor against each of its twins."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np

from ccd.evaluation.bootstrap import Bootstrap, Estimate, mean_of
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.embeddings import Direction, Embeddings
from ccd.evaluation.ranking import TIE, Flags, Indices, Scores, Space
from ccd.evaluation.recall import Figures

MACRO = "macro"
PLAIN, BALANCED, ONE_WAY = "fg_cda", "fg_cda_balanced", "fg_cda_one_way"
# Each measure's path in the figures.
_MEASURES = ((PLAIN, "i2t"), ("fg_cda_matched", "i2t"), (PLAIN, "t2i"), ("group_score",))
# For each measure, how many comparisons each pair has won, and of how many.
Tallies = dict[tuple[str, ...], tuple[Scores, Indices]]


@dataclass(frozen=True)
class Comparisons:
    """One entry for each comparison, in which `query` should score `right` above `wrong`."""

    pair: Indices
    query: Indices
    right: Indices
    wrong: Indices
    margin: Scores


@dataclass(frozen=True)
class Failure:
    """A pair's worst comparison. Positions are of images or captions, as the direction says."""

    twin: int
    direction: Direction
    query: int
    right: int
    wrong: int
    margin: float


def compare_pairs(dataset: Dataset, embeddings: Embeddings) -> dict[Direction, Comparisons]:
    # Each pair is taken both ways round: first from its anchor, then from its twin.
    anchors = dataset.anchor_of[dataset.twins]
    own, other = np.concatenate([anchors, dataset.twins]), np.concatenate([dataset.twins, anchors])
    pairs = np.tile(np.arange(len(anchors)), 2)
    return {
        "i2t": _image_queries(dataset, embeddings.spaces["i2t"], pairs, own, other),
        "t2i": _text_queries(dataset, embeddings.spaces["t2i"], pairs, own, other),
    }


def _text_queries(
    dataset: Dataset, space: Space, pairs: Indices, own: Indices, other: Indices
) -> Comparisons:
    counts, texts = dataset.caption_counts[own], dataset.captions_of(own)
    wrong = np.repeat(other, counts)
    margin = space.own_scores[texts] - space.scores(wrong, texts)
    return Comparisons(np.repeat(pairs, counts), texts, dataset.owners[texts], wrong, margin)


def _image_queries(
    dataset: Dataset, space: Space, pairs: Indices, own: Indices, other: Indices
) -> Comparisons:
    counts, wrong = dataset.caption_counts[other], dataset.captions_of(other)
    images = np.repeat(own, counts)
    wrong_scores = space.scores(images, wrong)
    # Each wrong caption meets each of the image's own.
    right, meetings = dataset.captions_of(images), dataset.caption_counts[images]
    return Comparisons(
        np.repeat(np.repeat(pairs, counts), meetings),
        np.repeat(images, meetings),
        right,
        np.repeat(wrong, meetings),
        space.own_scores[right] - np.repeat(wrong_scores, meetings),
    )


def aspects_in(sliced: Iterable[str]) -> list[str]:
    return [name for name in sliced if "." in name]


def tally_pairs(dataset: Dataset, compared: dict[Direction, Comparisons]) -> Tallies:
    def tally(found: Comparisons, chosen: Flags | slice = slice(None)) -> tuple[Scores, Indices]:
        pairs, count = found.pair[chosen], len(dataset.twins)
        won = np.bincount(pairs, found.margin[chosen] > TIE, count)
        return won.astype(np.float64), np.bincount(pairs, minlength=count)

    i2t, t2i = tally(compared["i2t"]), tally(compared["t2i"])
    # Caption k of a twin and caption k of its anchor differ by the change, and not by wording.
    k = dataset.caption_numbers
    matched = tally(compared["i2t"], k[compared["i2t"].right] == k[compared["i2t"].wrong])
    flawless = ((i2t[0] == i2t[1]) & (t2i[0] == t2i[1])).astype(np.float64)
    tallies = (i2t, matched, t2i, (flawless, np.ones(len(flawless), np.intp)))
    return dict(zip(_MEASURES, tallies, strict=True))


def contrast_figures(dataset: Dataset, tallies: Tallies, bootstrap: Bootstrap) -> Figures:
    groups, counts = dataset.groups[dataset.twins], dataset.weights > 0
    trees: dict[tuple[str, ...], dict[str, Estimate]] = defaultdict(dict)
    measured = product(dataset.slices.items(), tallies.items())
    for (name, rows), ((kind, *way), (won, tried)) in measured:
        trees[kind, *way][name] = bootstrap.percent(groups[rows], won[rows], tried[rows])
        # A blind scorer can win all of one direction, so no weights protect the group score.
        if way and len(own := rows[counts[rows]]):
            found = bootstrap.balanced(groups[own], dataset.ways[own], won[own] / tried[own])
            trees[f"{kind}_balanced", *way][name] = found
        if kind == PLAIN and counts.any() and len(own := rows[~counts[rows]]):
            trees[ONE_WAY, *way][name] = bootstrap.percent(groups[own], won[own], tried[own])
    figures = {(*path, name): each for path, tree in trees.items() for name, each in tree.items()}
    for path, tree in trees.items():
        figures[MACRO, *path] = mean_of([tree[aspect] for aspect in aspects_in(tree)])
    return figures


def worst_failures(
    dataset: Dataset, compared: dict[Direction, Comparisons], count: int
) -> list[Failure]:
    """In each direction, the lost comparisons with the widest margins; one from each group."""
    failures = []
    for direction, found in compared.items():
        lost = np.flatnonzero(found.margin <= TIE)
        lost = lost[np.argsort(found.margin[lost], kind="stable")]
        twins = dataset.twins[found.pair[lost]]
        _, firsts = np.unique(dataset.groups[twins], return_index=True)
        for first in np.sort(firsts)[:count]:
            at = lost[first]
            query, right, wrong = int(found.query[at]), int(found.right[at]), int(found.wrong[at])
            margin = float(found.margin[at])
            failures.append(Failure(int(twins[first]), direction, query, right, wrong, margin))
    return failures
