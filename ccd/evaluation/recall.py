"""Recall@K, rSum and median rank under each protocol."""

from functools import reduce
from operator import add

import numpy as np

from ccd.core.progress import Progress
from ccd.evaluation.bootstrap import Bootstrap, Estimate, mean_of
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.embeddings import DIRECTIONS, Direction, Embeddings
from ccd.evaluation.ranking import Flags, Indices, Space

# A figure's name is its path in the JSON, such as ("recall", "all", "i2t", "r1").
Figures = dict[tuple[str, ...], Estimate]
# The image that each query belongs to, the query's rank, and whether that rank is void.
_Ranked = tuple[Indices, Indices, Flags]

CUTOFFS = (1, 5, 10)
FIVE_FOLD = "five_fold_1k"
_FOLDS, _FOLD_SIZE = 5, 1000


def is_five_thousand(dataset: Dataset) -> bool:
    return len(dataset.items) == _FOLDS * _FOLD_SIZE and not len(dataset.twins)


def recall_figures(
    dataset: Dataset, embeddings: Embeddings, bootstrap: Bootstrap, progress: Progress
) -> Figures:
    spaces = {id(space): space for space in embeddings.spaces.values()}
    progress.start("Ranking", len(spaces) * len(dataset.items) * len(dataset.owners))
    ranked = {key: _protocols(dataset, space, progress) for key, space in spaces.items()}
    figures: Figures = {}
    for protocol in next(iter(ranked.values())):
        recalls = []
        for direction in DIRECTIONS:
            folds = ranked[id(embeddings.spaces[direction])][protocol]
            measured = [_measure(dataset, fold[direction], bootstrap) for fold in folds]
            for name in measured[0]:
                figures["recall", protocol, direction, name] = mean_of([f[name] for f in measured])
            recalls += [figures["recall", protocol, direction, f"r{k}"] for k in CUTOFFS]
        figures["recall", protocol, "rsum"] = reduce(add, recalls)
    return figures


def _protocols(
    dataset: Dataset, space: Space, progress: Progress
) -> dict[str, list[dict[Direction, _Ranked]]]:
    """All three protocols come from one pass, which counts anchors and twins apart."""
    kinds = [(images, dataset.captions_of(images)) for images in (dataset.anchors, dataset.twins)]
    of_images = np.zeros((2, len(dataset.items)), np.intp)
    of_texts = np.zeros((2, len(dataset.owners)), np.intp)
    for image_kind, (images, _) in enumerate(kinds):
        for text_kind, (_, texts) in enumerate(kinds):
            counted = space.rivals(images, texts, progress)
            of_images[text_kind, images], of_texts[image_kind, texts] = counted
    everything = np.arange(len(dataset.items))

    def among(queries: Indices, candidates: slice) -> dict[Direction, _Ranked]:
        image_rivals = of_images[candidates].sum(axis=0)[queries]
        text_rivals = of_texts[candidates].sum(axis=0)[dataset.captions_of(queries)]
        return _ranked(dataset, space, queries, image_rivals, text_rivals)

    protocols = {
        "all": [among(everything, slice(2))],
        "anchors_vs_all": [among(dataset.anchors, slice(2))],
        "anchors_only": [among(dataset.anchors, slice(1))],
    }
    if is_five_thousand(dataset):
        protocols[FIVE_FOLD] = [
            _ranked(dataset, space, fold, *space.rivals(fold, texts, Progress()))
            for fold in np.split(everything, _FOLDS)
            if len(texts := dataset.captions_of(fold))
        ]
    return protocols


def _ranked(
    dataset: Dataset, space: Space, images: Indices, image_rivals: Indices, text_rivals: Indices
) -> dict[Direction, _Ranked]:
    asks, texts = dataset.caption_counts[images] > 0, dataset.captions_of(images)
    void_images, void_texts = space.void
    return {
        "i2t": (images[asks], image_rivals[asks] + 1, void_images[images[asks]]),
        "t2i": (dataset.owners[texts], text_rivals + 1, void_texts[texts]),
    }


def _measure(dataset: Dataset, ranked: _Ranked, bootstrap: Bootstrap) -> dict[str, Estimate]:
    images, ranks, void = ranked
    groups, each = dataset.groups[images], np.ones(len(ranks))
    figures = {f"r{k}": bootstrap.percent(groups, (ranks <= k) & ~void, each) for k in CUTOFFS}
    return figures | {"median_rank": bootstrap.median(groups, ranks)}
