"""The whole audit of a release."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ccd.pipeline.audit.blind import blind_baselines
from ccd.pipeline.audit.captions import false_negatives, shared_captions
from ccd.pipeline.audit.cheap import CheapAudit
from ccd.pipeline.audit.clues import noise_profile
from ccd.pipeline.audit.copies import CopyFinder
from ccd.pipeline.audit.findings import Findings, collect
from ccd.pipeline.audit.pairs import read_pairs
from ccd.pipeline.audit.statistics import read_statistics
from ccd.pipeline.config import ModelSettings
from ccd.pipeline.corpus.entries import Corpus
from ccd.pipeline.evaluation.dataset import Dataset
from ccd.pipeline.evaluation.models.checkpoint import Checkpoint
from ccd.pipeline.evaluation.models.dual_encoder import DualEncoder, ImageEncoder
from ccd.pipeline.evaluation.models.embed import embed_dataset, embed_images
from ccd.pipeline.evaluation.models.embedder import Embedder
from ccd.pipeline.evaluation.ranking import Vectors
from ccd.pipeline.evaluation.sources import release_dataset
from ccd.pipeline.progress import Progress
from ccd.pipeline.release.load import read_groups
from ccd.pipeline.release.rows import Row

# As many as MSCOCO-CCD has, and enough for an interval of about one point.
_MOST_GROUPS = 5000


class Audit(CheapAudit):
    duplicates: Findings
    # Null unless another corpus was given.
    overlap: Findings | None
    false_negatives: Findings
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
