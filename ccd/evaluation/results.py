"""Scores embeddings, and holds what came of it beside the figures that others report."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from ccd.core.files import DATA
from ccd.core.progress import Progress
from ccd.core.records import Record
from ccd.core.text_files import read_toml
from ccd.evaluation.bootstrap import Bootstrap
from ccd.evaluation.contrasts import (
    MACRO,
    Failure,
    Tallies,
    aspects_in,
    compare_pairs,
    contrast_figures,
    slices,
    tally_pairs,
    worst_failures,
)
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.embeddings import Direction, Embeddings
from ccd.evaluation.ranking import Indices, Vectors
from ccd.evaluation.recall import Figures, is_five_thousand, recall_figures

# With fewer, a score of 80 is uncertain by more than 14 points either way.
MIN_PAIRS = 30
_FAILURES_EACH_WAY = 6
_TIES = "They tie, and a tie counts as a miss."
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
    truncated_captions: int | None
    invalid_embeddings: int
    instructions: dict[str, str]
    tallies: Tallies
    # Those whose vector is exactly that of another image, or of another image's caption.
    tied_images: int
    tied_captions: int


def score(name: str, dataset: Dataset, embeddings: Embeddings, progress: Progress) -> ModelScores:
    bootstrap = Bootstrap(len(dataset.anchors))
    figures = recall_figures(dataset, embeddings, bootstrap, progress)
    compared = compare_pairs(dataset, embeddings)
    tallies = tally_pairs(dataset, compared)
    return ModelScores(
        name,
        figures | contrast_figures(dataset, tallies, bootstrap),
        worst_failures(dataset, compared, _FAILURES_EACH_WAY),
        embeddings.truncated_captions,
        embeddings.invalid,
        embeddings.instructions,
        tallies,
        _count_shared_vectors(embeddings.spaces["t2i"].images, np.arange(len(dataset.items))),
        _count_shared_vectors(embeddings.spaces["i2t"].texts, dataset.owners),
    )


@dataclass(frozen=True)
class Evaluation:
    dataset: Dataset
    models: list[ModelScores]

    @cached_property
    def pairs(self) -> dict[str, int]:
        return {name: len(rows) for name, rows in slices(self.dataset).items()}

    @cached_property
    def too_few_pairs(self) -> list[str]:
        return [name for name, pairs in self.pairs.items() if pairs < MIN_PAIRS]

    @cached_property
    def shared_captions(self) -> int:
        return count_shared(self.dataset.captions, self.dataset.owners)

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
        found = list(self.dataset.warnings)
        if self.shared_captions:
            found.append(
                f"{self.shared_captions} captions are identical to another image's. {_TIES}"
            )
        for model in self.models:
            if model.tied_images:
                tied = f"{model.tied_images} images are identical to another, or embedded alike"
                found.append(f"{model.name}: {tied}. {_TIES}")
            if (more := model.tied_captions - self.shared_captions) > 0:
                tied = f"{more} captions that differ from another image's are embedded alike"
                found.append(f"{model.name}: {tied}. {_TIES}")
            if model.truncated_captions:
                cut = f"{model.truncated_captions} of {len(self.dataset.owners)} captions"
                found.append(f"{model.name}: {cut} were cut at its length limit.")
            if model.invalid_embeddings:
                found.append(
                    f"{model.name}: {model.invalid_embeddings} embeddings are NaN, infinite or "
                    "zero. Every comparison with one of them counts as a miss."
                )
        return found

    def as_json(self) -> dict[str, Any]:
        models = [_model_json(model) for model in self.models]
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
            "too_few_pairs": self.too_few_pairs,
            "macro_aspects": aspects_in(self.pairs),
            "shared_captions": self.shared_captions,
            "models": models,
            "differences": [
                {"model": first, "minus": second, **_figures_json(figures)}
                for (first, second), figures in self.differences.items()
            ],
            "published": [figure.model_dump() for figure in published_figures(self.dataset)],
            "warnings": self.warnings,
        }


def _model_json(model: ModelScores) -> dict[str, Any]:
    return {
        "model": model.name,
        **_figures_json(model.figures),
        "truncated_captions": model.truncated_captions,
        "invalid_embeddings": model.invalid_embeddings,
        "tied_images": model.tied_images,
        "instructions": model.instructions,
    }


def _figures_json(figures: Figures) -> dict[str, Any]:
    values = {path: round(figure.value, 4) for path, figure in figures.items()}
    intervals = {path: [round(end, 4) for end in f.interval] for path, f in figures.items()}
    return _nested(values) | {"intervals": _nested(intervals)}


def _nested(flat: dict[tuple[str, ...], Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {"recall": {}, "fg_cda": {"i2t": {}, "t2i": {}}, "group_score": {}}
    tree |= {"fg_cda_matched": {"i2t": {}}, MACRO: {}}
    for (*branches, leaf), value in flat.items():
        node = tree
        for branch in branches:
            node = node.setdefault(branch, {})
        node[leaf] = value
    return tree


class Published(Record):
    model: str
    i2t_r1: float
    note: str = "reported by others"


def published_figures(dataset: Dataset) -> list[Published]:
    if not _is_coco_5k_test(dataset):
        return []
    return [Published(**figure) for figure in read_toml(DATA / "published.toml")["coco_5k_test"]]


def _is_coco_5k_test(dataset: Dataset) -> bool:
    """Karpathy's validation split and val2017 have 5,000 images too, so size is not enough."""
    if not is_five_thousand(dataset) or len(dataset.owners) not in _TEST_CAPTIONS:
        return False
    ids = [int(found[1]) for item in dataset.items if (found := _COCO_NAME.search(item.name))]
    is_test = _FIRST_TEST_IMAGE in ids or all(item.split == "test" for item in dataset.items)
    return len(ids) == len(dataset.items) and is_test


def count_shared(contents: Iterable[Hashable], owners: Indices) -> int:
    """How many of the contents some other owner has too. They tie, and cannot be ranked first."""
    held = Counter(zip(contents, owners.tolist(), strict=True))
    holders = Counter(content for content, _ in held)
    return sum(count for (content, _), count in held.items() if holders[content] > 1)


def _count_shared_vectors(vectors: Vectors, owners: Indices) -> int:
    valid = np.flatnonzero(~np.isnan(vectors[:, 0]))
    return count_shared((hash(vectors[row].tobytes()) for row in valid), owners[valid])
