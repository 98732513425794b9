"""The whole audit of a release, and what to do about each finding."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ccd.core.backend_settings import ModelSettings
from ccd.core.progress import Progress
from ccd.core.release_records import Row
from ccd.core.releases import read_manifest
from ccd.core.settings import CorpusSettings
from ccd.corpus.entries import Corpus
from ccd.corpus.reader import open_corpus
from ccd.evaluation.audit.blind import MATCHING
from ccd.evaluation.audit.cheap import CheapAudit, cheap_audit
from ccd.evaluation.audit.clashes import Clashes, CopyFinder, collect, false_negatives
from ccd.evaluation.audit.clues import noise_profile
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.models.checkpoint import Checkpoint
from ccd.evaluation.models.dual_encoder import DualEncoder, ImageEncoder
from ccd.evaluation.models.embedder import CachedEmbedder, Embedder
from ccd.evaluation.ranking import Vectors
from ccd.evaluation.sources import release_dataset

# One for what an image looks like, and one for what it shows.
_Models = tuple[Embedder, Embedder] | None
# For each kind of clash: its title, and its remedy.
CLASHES = {
    "duplicates": ("Duplicates across groups", "Take one of each two out with `ccd retract`."),
    "overlap": (
        "Pictures that the other corpus has too",
        "Take them out of one of the two, or do not train on that corpus.",
    ),
    "across_splits": (
        "Near copies in two splits",
        "Give both one split in the corpus, or set `splits` under [release], and build again.",
    ),
    "shared_captions": (
        "Captions shared within a group",
        "Reword one with `ccd fix`, or remove the twin with `ccd drop`.",
    ),
    "false_negatives": (
        "Captions that may fit an image in another group",
        "Look at the first few. Where one does fit, make it more exact with `ccd fix`.",
    ),
}


class Audit(CheapAudit):
    duplicates: Clashes
    # Null unless another corpus was given.
    overlap: Clashes | None
    across_splits: Clashes
    false_negatives: Clashes
    models: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def clashes(self) -> dict[str, Clashes]:
        return {name: found for name in CLASHES if (found := getattr(self, name))}

    @property
    def faults(self) -> list[str]:
        """A tell on one side wins no pair, and a person has to judge a likely false negative."""
        leaks = [b for b in self.baselines if b.verdict == "leak" and b.check.startswith(MATCHING)]
        found = [name for name in self.clashes if name != "false_negatives"]
        return [b.finding for b in leaks] + [name for name in found if self.clashes[name].count]

    @property
    def figures(self) -> dict[str, Any]:
        """What `--json` prints."""
        remedies = {name: CLASHES[name][1] for name, found in self.clashes.items() if found.count}
        return self.model_dump(mode="json") | {
            "faults": self.faults,
            "blind": self.blind.model_dump(mode="json"),
            "advice": {b.finding: b.advice for b in self.baselines if b.advice} | remedies,
        }


def audit_release(
    release: Path, progress: Progress, *, quick: bool = False, against: CorpusSettings | None = None
) -> Audit:
    read_manifest(release)
    named, models = ModelSettings(), None
    if not quick:
        likeness, matcher = Checkpoint(named.likeness), Checkpoint(named.text_matcher)
        models = ImageEncoder(likeness), DualEncoder(matcher)
    corpus = open_corpus(against, Path.cwd()) if against else None
    return run_audit(release, corpus, models, progress)


def run_audit(release: Path, against: Corpus | None, models: _Models, progress: Progress) -> Audit:
    dataset, warnings = release_dataset(release), against.warnings if against else []
    copies = CopyFinder(dataset, progress)
    overlap = collect(copies.in_corpus(against, warnings)) if against else None
    looks = space = None
    if models:
        with models[0] as likeness:
            looks = CachedEmbedder(likeness, progress).images(dataset)
        with models[1] as matcher:
            space = CachedEmbedder(matcher, progress).dataset(dataset).spaces["t2i"]
    features = None if looks is None else _features(dataset, looks, progress)
    return Audit(
        **dict(cheap_audit(release, read_manifest(release).taxonomy, progress, looks, features)),
        duplicates=collect(copies.across_groups()),
        overlap=overlap,
        across_splits=collect(copies.across_splits()),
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
