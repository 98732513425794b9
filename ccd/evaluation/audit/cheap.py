"""The checks that need no model and decode no image. Every release's card shows them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from ccd.core.directions import Balance, Tally
from ccd.core.progress import Progress
from ccd.core.records import Captions, Record
from ccd.core.release_records import Row
from ccd.core.releases import read_groups, read_rows
from ccd.core.taxonomy import Taxonomy
from ccd.evaluation.audit.blind import BALANCED, Baseline, Solvable, blind_baselines, solvable_blind
from ccd.evaluation.audit.clashes import Clashes, collect, shared_captions
from ccd.evaluation.audit.clues import read_pairs
from ccd.evaluation.ranking import Vectors, nearest

_NEIGHBOURS = 5
SAMPLED_GROUPS = 2000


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


class CheapAudit(Record):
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
        shared_captions=collect(shared_captions(read_groups(release))),
        statistics=read_statistics(release, taxonomy, looks),
    )
