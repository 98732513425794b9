"""Scores embeddings, and holds what came of it beside the figures that others report."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from ccd.core.directions import effective_size
from ccd.core.files import DATA
from ccd.core.progress import Progress
from ccd.core.text_files import read_toml
from ccd.evaluation import contrasts
from ccd.evaluation.audit.blind import Baseline, knowing_the_edit
from ccd.evaluation.audit.clues import caption_pairs
from ccd.evaluation.bootstrap import Bootstrap
from ccd.evaluation.contrasts import BALANCED, MACRO, Failure, Tallies
from ccd.evaluation.dataset import Dataset, count_shared
from ccd.evaluation.embeddings import Direction, Embeddings
from ccd.evaluation.ranking import Indices, Vectors
from ccd.evaluation.recall import Figures, is_five_thousand, recall_figures

# With fewer, a score of 80 is uncertain by more than 14 points either way.
MIN_PAIRS = 30
_FAILURES_EACH_WAY = 6
_NEAR_CHANCE, _FEWEST_TO_DOUBT = 0.85, 5
_BLIND_GROUPS = 1000
TIES = "They tie, and a tie counts as a miss."
_COCO_NAME = re.compile(r"(?<!\d)(\d{12})\.jpg$")
# Its 25,010 captions, or just the first five of each image.
_TEST_CAPTIONS = (25_010, 25_000)
_FIRST_TEST_IMAGE = 391895


@dataclass(frozen=True)
class ModelScores:
    """One model's result."""

    name: str
    figures: Figures
    failures: list[Failure]
    tallies: Tallies
    # What the JSON says of its embeddings.
    about: dict[str, Any]
    warnings: list[str]


def score(name: str, dataset: Dataset, embeddings: Embeddings, progress: Progress) -> ModelScores:
    bootstrap = Bootstrap(len(dataset.anchors))
    figures = recall_figures(dataset, embeddings, bootstrap, progress)
    compared = contrasts.compare_pairs(dataset, embeddings)
    tallies = contrasts.tally_pairs(dataset, compared)
    figures |= contrasts.contrast_figures(dataset, tallies, bootstrap)
    images, texts = embeddings.spaces["t2i"].images, embeddings.spaces["i2t"].texts
    about = {
        "truncated_captions": embeddings.truncated_captions,
        "invalid_embeddings": embeddings.invalid,
        "tied_images": _count_shared_vectors(images, np.arange(len(images))),
        "instructions": embeddings.instructions,
    }
    tied = _count_shared_vectors(texts, dataset.owners) - dataset.shared_captions
    counted = {
        f"images are identical to another, or embedded alike. {TIES}": about["tied_images"],
        f"captions that differ from another image's are embedded alike. {TIES}": max(tied, 0),
        f"of {len(texts)} captions were cut at its length limit.": about["truncated_captions"],
        "embeddings are NaN, infinite or zero. Every comparison with one of them counts as a "
        "miss.": about["invalid_embeddings"],
    }
    warnings = [f"{name}: {count} {what}" for what, count in counted.items() if count]
    if (share := _share_above_strangers(dataset, embeddings)) < _NEAR_CHANCE:
        warnings.append(
            f"{name} prefers a caption's own anchor to another only {share:.0%} of the time, "
            f"where chance is 50% and a sound model has over 95%. {embeddings.likely_fault}"
        )
    failures = contrasts.worst_failures(dataset, compared, _FAILURES_EACH_WAY)
    return ModelScores(name, figures, failures, tallies, about, warnings)


def _share_above_strangers(dataset: Dataset, embeddings: Embeddings) -> float:
    """Unlike recall, it is the same at any size, and falls when only some rows are mixed up."""
    space, anchors = embeddings.spaces["t2i"], dataset.anchors
    if len(anchors) < _FEWEST_TO_DOUBT or not len(texts := dataset.captions_of(anchors)):
        return 1.0
    draw = np.random.default_rng(0)
    texts = draw.choice(texts, 2000)
    steps = draw.integers(1, len(anchors), len(texts))
    others = anchors[(dataset.groups[dataset.owners[texts]] + steps) % len(anchors)]
    return float((space.own_scores[texts] > space.scores(others, texts)).mean())


@dataclass(frozen=True)
class Evaluation:
    dataset: Dataset
    models: list[ModelScores]

    @cached_property
    def pairs(self) -> dict[str, int]:
        return {name: len(rows) for name, rows in self.dataset.slices.items()}

    @cached_property
    def effective(self) -> dict[str, float]:
        weights, slices = self.dataset.weights, self.dataset.slices
        return {name: effective_size(weights[rows].tolist()) for name, rows in slices.items()}

    @cached_property
    def blind(self) -> dict[str, Baseline]:
        return knowing_the_edit(caption_pairs(self.dataset, _BLIND_GROUPS)) if self.pairs else {}

    @cached_property
    def queries(self) -> dict[str, dict[Direction, int]]:
        counts = self.dataset.caption_counts
        queries: dict[str, dict[Direction, int]] = {}
        for path in self.models[0].figures:
            if path[0] == "recall":
                asking = counts[self.dataset.anchors] if path[1].startswith("anchors") else counts
                queries[path[1]] = {"i2t": int((asking > 0).sum()), "t2i": int(asking.sum())}
        return queries

    @cached_property
    def differences(self) -> dict[tuple[str, str], Figures]:
        """The first model's figures less the second's, on the same resamples."""
        return {
            (first.name, second.name): {
                path: figure - second.figures[path] for path, figure in first.figures.items()
            }
            for first, second in combinations(self.models, 2)
        }

    @property
    def warnings(self) -> list[str]:
        shared = self.dataset.shared_captions
        found = [f"{shared} captions are identical to another image's. {TIES}"] * bool(shared)
        return self.dataset.warnings + found + [text for m in self.models for text in m.warnings]

    @property
    def published(self) -> list[dict[str, Any]]:
        if not _is_coco_5k_test(self.dataset):
            return []
        figures = read_toml(DATA / "published.toml")["coco_5k_test"]
        return [{"note": "reported by others"} | figure for figure in figures]

    def as_json(self) -> dict[str, Any]:
        models = [{"model": m.name, **_figures_json(m.figures), **m.about} for m in self.models]
        return {
            # With one model, its figures also stand at the top.
            **(models[0] if len(models) == 1 else {}),
            "dataset": {
                "name": self.dataset.name,
                "format": self.dataset.format,
                "anchors": len(self.dataset.anchors),
                "twins": len(self.dataset.twins),
                "captions": len(self.dataset.owners),
            },
            "queries": self.queries,
            "pairs": self.pairs,
            "effective_pairs": self.effective,
            "blind": {name: each.model_dump(mode="json") for name, each in self.blind.items()},
            "too_few_pairs": [name for name, pairs in self.pairs.items() if pairs < MIN_PAIRS],
            "macro_aspects": contrasts.aspects_in(self.pairs),
            "shared_captions": self.dataset.shared_captions,
            "models": models,
            "differences": [
                {"model": first, "minus": second, **_figures_json(figures)}
                for (first, second), figures in self.differences.items()
            ],
            "published": self.published,
            "warnings": self.warnings,
        }


def _figures_json(figures: Figures) -> dict[str, Any]:
    values = {path: round(figure.value, 4) for path, figure in figures.items()}
    intervals = {path: [round(end, 4) for end in f.interval] for path, f in figures.items()}
    return _nested(values) | {"intervals": _nested(intervals)}


def _nested(flat: dict[tuple[str, ...], Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {"recall": {}, "fg_cda": {"i2t": {}, "t2i": {}}, "group_score": {}}
    tree |= {BALANCED: {"i2t": {}, "t2i": {}}, "fg_cda_matched": {"i2t": {}}, MACRO: {}}
    for (*branches, leaf), value in flat.items():
        node = tree
        for branch in branches:
            node = node.setdefault(branch, {})
        node[leaf] = value
    return tree


def _is_coco_5k_test(dataset: Dataset) -> bool:
    """Karpathy's validation split and val2017 have 5,000 images too, so size is not enough."""
    if not is_five_thousand(dataset) or len(dataset.owners) not in _TEST_CAPTIONS:
        return False
    ids = [int(found[1]) for item in dataset.items if (found := _COCO_NAME.search(item.name))]
    is_test = _FIRST_TEST_IMAGE in ids or all(item.split == "test" for item in dataset.items)
    return len(ids) == len(dataset.items) and is_test


def _count_shared_vectors(vectors: Vectors, owners: Indices) -> int:
    valid = np.flatnonzero(~np.isnan(vectors[:, 0]))
    return count_shared((hash(vectors[row].tobytes()) for row in valid), owners[valid])
