"""The checks that need no model and decode no image. Every release's card shows them."""

from collections import Counter
from pathlib import Path

import numpy as np

from ccd.core.progress import Progress
from ccd.core.records import Record
from ccd.core.releases import read_groups, read_rows
from ccd.evaluation.audit.blind import Baseline, Solvable, blind_baselines, solvable_blind
from ccd.evaluation.audit.clashes import Clashes, collect, shared_captions
from ccd.evaluation.audit.clues import read_pairs
from ccd.evaluation.ranking import Vectors, nearest

_NEIGHBOURS = 5
SAMPLED_GROUPS = 1000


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


def read_statistics(release: Path, looks: Vectors | None = None) -> Statistics:
    """`looks` has a vector for each image, in the release's order."""
    before, after, aspects = Counter[str](), Counter[str](), Counter[str]()
    anchors = []
    for place, row in enumerate(read_rows(release)):
        _count(after, row.captions)
        if row.anchor_id is None:
            _count(before, row.original_captions)
            anchors.append(place)
        else:
            aspects[row.aspect or ""] += 1
    return Statistics(
        before=_measures(before, None if looks is None else looks[anchors]),
        after=_measures(after, looks),
        aspects=dict(aspects.most_common()),
    )


def _count(totals: Counter[str], captions: tuple[str, ...]) -> None:
    totals.update(images=1, captions=len(captions), words=sum(len(c.split()) for c in captions))


def _measures(totals: Counter[str], looks: Vectors | None) -> Measures:
    similarity = None
    if looks is not None and len(looks) > _NEIGHBOURS:
        rows = np.arange(len(looks))
        similarity = round(float(nearest(looks, looks, _NEIGHBOURS, (rows, rows))[1].mean()), 4)
    return Measures(
        images=totals["images"],
        captions=totals["captions"],
        mean_caption_words=round(totals["words"] / (totals["captions"] or 1), 2),
        nearest_five_similarity=similarity,
    )


class CheapAudit(Record):
    baselines: tuple[Baseline, ...]
    shared_captions: Clashes
    statistics: Statistics

    @property
    def blind(self) -> Solvable:
        return solvable_blind(self.baselines, self.statistics.aspects)


def cheap_audit(release: Path) -> CheapAudit:
    return CheapAudit(
        baselines=tuple(blind_baselines(read_pairs(release, SAMPLED_GROUPS), Progress())),
        shared_captions=collect(shared_captions(read_groups(release))),
        statistics=read_statistics(release),
    )
