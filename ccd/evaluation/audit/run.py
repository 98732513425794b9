"""The whole audit of a release, and its figures as tables."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ccd.core.backend_settings import ModelSettings
from ccd.core.progress import Progress
from ccd.core.releases import Row, read_groups
from ccd.corpus.entries import Corpus
from ccd.evaluation.audit.blind import CHANCE, blind_baselines
from ccd.evaluation.audit.cheap import CheapAudit, read_statistics
from ccd.evaluation.audit.clashes import (
    Clashes,
    CopyFinder,
    collect,
    false_negatives,
    shared_captions,
)
from ccd.evaluation.audit.clues import noise_profile, read_pairs
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.models.checkpoint import Checkpoint
from ccd.evaluation.models.dual_encoder import DualEncoder, ImageEncoder
from ccd.evaluation.models.embedder import Embedder, embed_dataset, embed_images
from ccd.evaluation.outputs import Table
from ccd.evaluation.ranking import Vectors
from ccd.evaluation.sources import release_dataset

# As many as MSCOCO-CCD has, and enough for an interval of about one point.
_MOST_GROUPS = 5000
_MEASURES = {
    "images": "Images",
    "captions": "Captions",
    "mean_caption_words": "Mean words in a caption",
    "nearest_five_similarity": "Similarity of the five nearest images",
}


class Audit(CheapAudit):
    duplicates: Clashes
    # Null unless another corpus was given.
    overlap: Clashes | None
    false_negatives: Clashes
    models: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def faults(self) -> list[str]:
        """Likely false negatives are not among them: a person has to judge those."""
        leaks = [f"{b.check} ({b.twins})" for b in self.baselines if b.verdict == "leak"]
        names = ("duplicates", "overlap", "shared_captions")
        return leaks + [name for name in names if (found := getattr(self, name)) and found.count]


def default_models() -> tuple[Embedder, Embedder]:
    """One for what an image looks like, and one for what it shows."""
    named = ModelSettings()
    return ImageEncoder(Checkpoint(named.likeness)), DualEncoder(Checkpoint(named.text_matcher))


def run_audit(
    release: Path,
    against: Corpus | None,
    models: tuple[Embedder, Embedder] | None,
    progress: Progress,
) -> Audit:
    dataset, warnings = release_dataset(release), against.warnings if against else []
    copies = CopyFinder(dataset, progress)
    overlap = collect(copies.in_corpus(against, warnings)) if against else None
    duplicates = collect(copies.across_groups())
    looks = space = None
    if models:
        with models[0] as likeness:
            looks = embed_images(likeness, dataset, progress)
        with models[1] as matcher:
            space = embed_dataset(matcher, dataset, {}, progress).spaces["t2i"]
    features = None if looks is None else _features(dataset, looks, progress)
    return Audit(
        baselines=tuple(blind_baselines(read_pairs(release, _MOST_GROUPS, features), progress)),
        shared_captions=collect(shared_captions(read_groups(release))),
        statistics=read_statistics(release, looks),
        duplicates=duplicates,
        overlap=overlap,
        false_negatives=collect(false_negatives(dataset, space)),
        models=tuple(model.label for model in models or ()),
        warnings=tuple(warnings),
    )


def _features(dataset: Dataset, looks: Vectors, progress: Progress) -> Callable[[Row], Vectors]:
    places = {item.name: place for place, item in enumerate(dataset.items)}
    progress.start("Measuring noise", None)

    def features(row: Row) -> Vectors:
        progress.advance()
        return np.concatenate([looks[places[row.id]], noise_profile(dataset.image(places[row.id]))])

    return features


def audit_tables(audit: Audit) -> list[Table]:
    return [table for make in (_statistics, _aspects, _baselines) if (table := make(audit)).rows]


def _statistics(audit: Audit) -> Table:
    before, after = dict(audit.statistics.before), dict(audit.statistics.after)
    rows = [
        [label, *("-" if side[name] is None else str(side[name]) for side in (before, after))]
        for name, label in _MEASURES.items()
        if after[name] is not None
    ]
    return Table("Before and after twins", ["Measure", "Corpus", "Release"], rows)


def _aspects(audit: Audit) -> Table:
    aspects = audit.statistics.aspects
    total = sum(aspects.values())
    rows = [[name, str(count), f"{count / total:.0%}"] for name, count in aspects.items()]
    return Table("Aspect mix", ["Aspect", "Twins", "Share"], rows)


def _baselines(audit: Audit) -> Table:
    rows = [
        [
            baseline.check,
            baseline.twins,
            str(baseline.pairs),
            "{:.1f} [{:.1f},{:.1f}]".format(baseline.accuracy, *baseline.interval),
            baseline.verdict,
        ]
        for baseline in audit.baselines
        if baseline.accuracy is not None and baseline.interval
    ]
    title = f"Blind baselines, with 95% intervals (chance is {CHANCE:g})"
    return Table(title, ["Check", "Twins", "Pairs", "Accuracy", "Verdict"], rows)
