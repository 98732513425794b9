"""The audit of a release, in part or whole, and what to do about each finding."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ccd.core.backend_settings import ModelSettings
from ccd.core.directions import Balance, Tally
from ccd.core.progress import Progress
from ccd.core.records import Captions, Record
from ccd.core.release_records import Row
from ccd.core.releases import read_groups, read_manifest, read_rows
from ccd.core.settings import CorpusSettings
from ccd.core.taxonomy import Taxonomy
from ccd.corpus.entries import Corpus
from ccd.corpus.reader import open_corpus
from ccd.evaluation.audit.blind import BALANCED, MATCHING, Baseline, Verdict, blind_baselines
from ccd.evaluation.audit.clashes import Clashes, CopyFinder, false_negatives, shared_captions
from ccd.evaluation.audit.clues import noise_profile, read_pairs
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.models.checkpoint import Checkpoint
from ccd.evaluation.models.dual_encoder import DualEncoder, ImageEncoder
from ccd.evaluation.models.embedder import CachedEmbedder, Embedder
from ccd.evaluation.ranking import Vectors, nearest
from ccd.evaluation.sources import release_dataset

_NEIGHBOURS = 5
SAMPLED_GROUPS = 2000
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


class Measures(Record):
    images: int
    captions: int
    mean_caption_words: float
    nearest_five_similarity: float | None = None


class Statistics(Record):
    """The paper's, for the anchors as the corpus had them and for the whole release."""

    before: Measures
    after: Measures
    aspects: dict[str, int]
    balance: Balance

    @property
    def sides(self) -> dict[str, Measures]:
        return {"Corpus": self.before, "Release": self.after}


def read_statistics(release: Path, taxonomy: Taxonomy | None, looks: Vectors | None) -> Statistics:
    """`looks` has a vector for each image, in the release's order."""
    originals, anchors, aspects = [], [], Counter[str]()
    tally = Tally(taxonomy)

    def captions() -> Iterator[Captions]:
        for place, row in enumerate(read_rows(release)):
            if row.anchor_id is None:
                originals.append(row.original_captions)
                anchors.append(place)
            else:
                aspects[row.aspect or ""] += 1
                tally.add(row.strategy)
            yield row.captions

    after = measures_of(captions(), looks)
    before = measures_of(originals, None if looks is None else looks[anchors])
    mix = dict(aspects.most_common())
    return Statistics(before=before, after=after, aspects=mix, balance=tally.balance)


def measures_of(images: Iterable[Captions], looks: Vectors | None = None) -> Measures:
    totals, similarity = Counter[str](), None
    for captions in images:
        totals.update(images=1, captions=len(captions), words=len(" ".join(captions).split()))
    if looks is not None and len(looks) > _NEIGHBOURS:
        rows = np.arange(len(looks))
        similarity = round(float(nearest(looks, looks, _NEIGHBOURS, (rows, rows))[1].mean()), 4)
    mean = round(totals.pop("words", 0) / (totals["captions"] or 1), 2)
    return Measures(**totals, mean_caption_words=mean, nearest_five_similarity=similarity)


class Solvable(Record):
    # Of `blind_matching` on all twins. Null where there are too few groups.
    accuracy: float | None
    interval: tuple[float, float] | None
    verdict: Verdict
    is_above_chance: bool
    # The aspects that a blind guesser solves, each with its share of the twins, in percent.
    aspects: dict[str, float]
    summary: str


def solvable_blind(baselines: Sequence[Baseline], twins: Mapping[str, int]) -> Solvable:
    """How much can be solved blind, and which aspects are the cause. `twins` counts by aspect."""
    matching = {each.twins: each for each in baselines if each.check == MATCHING}
    overall, total = matching["overall"], sum(twins.values())
    # With one aspect, `overall` is that aspect's figure.
    by_aspect = dict.fromkeys(twins, overall) if len(twins) == 1 else matching
    solved = {name: own for name, own in by_aspect.items() if own.verdict in ("leak", "expected")}
    shares = {name: round(100 * twins[name] / total, 1) for name in solved if name in twins}
    is_above_chance = bool(solved)
    causes = " and ".join(
        f"{aspect} ({solved[aspect].accuracy:.1f}% blind, {share:.0f}% of the twins"
        f"{', expected for style' * (solved[aspect].verdict == 'expected')})"
        for aspect, share in shares.items()
    )
    if causes or is_above_chance:
        finding = f"The cause is {causes}." if causes else "No one aspect is clearly the cause."
    elif overall.verdict == "pass":
        finding = "A shortcut of ten points or more would have shown."
    else:
        finding = f"That rules out no shortcut; about {overall.groups_needed} groups would."
    summary = "Too few anchors have a twin to measure how much can be solved blind."
    if overall.interval:
        summary = (
            f"{overall.accuracy:.1f}% of the pairs' captions can be matched to their image blind "
            "(95% interval {:.1f} to {:.1f}; chance is 50).".format(*overall.interval)
        )
    return Solvable(
        **overall.model_dump(include={"accuracy", "interval", "verdict"}),
        is_above_chance=is_above_chance,
        aspects=shares,
        summary=f"{summary} {finding}",
    )


class CheapAudit(Record):
    """The checks that need no model and decode no image. Every release's card shows them."""

    baselines: tuple[Baseline, ...]
    shared_captions: Clashes
    statistics: Statistics

    @property
    def blind(self) -> Solvable:
        return solvable_blind(self.baselines, self.statistics.aspects)

    @property
    def shown(self) -> list[Baseline]:
        """In a card or a paper. Of the single aspects, only those that leak."""
        whole = ("overall", BALANCED, "all but style")
        measured = (each for each in self.baselines if each.interval)
        return [each for each in measured if each.verdict == "leak" or each.twins in whole]


def cheap_audit(
    release: Path,
    taxonomy: Taxonomy | None = None,
    progress: Progress | None = None,
    looks: Vectors | None = None,
    features: Callable[[Row], Vectors] | None = None,
) -> CheapAudit:
    """`ccd audit` adds what a model makes of the images, which changes none of the other rows."""
    pairs = read_pairs(release, taxonomy, SAMPLED_GROUPS, features)
    return CheapAudit(
        baselines=tuple(blind_baselines(pairs, progress or Progress())),
        shared_captions=Clashes.of(shared_captions(read_groups(release))),
        statistics=read_statistics(release, taxonomy, looks),
    )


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
    overlap = Clashes.of(copies.in_corpus(against, warnings)) if against else None
    looks = space = None
    if models:
        with models[0] as likeness:
            looks = CachedEmbedder(likeness, progress).images(dataset)
        with models[1] as matcher:
            space = CachedEmbedder(matcher, progress).dataset(dataset).spaces["t2i"]
    features = None if looks is None else _features(dataset, looks, progress)
    return Audit(
        **dict(cheap_audit(release, read_manifest(release).taxonomy, progress, looks, features)),
        duplicates=Clashes.of(copies.across_groups()),
        overlap=overlap,
        across_splits=Clashes.of(copies.across_splits()),
        false_negatives=Clashes.of(false_negatives(dataset, space)),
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
