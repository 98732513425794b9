"""An audit's figures as tables."""

from ccd.pipeline.audit.blind import CHANCE
from ccd.pipeline.audit.run import Audit
from ccd.pipeline.evaluation.tables import Table

_MEASURES = {
    "images": "Images",
    "captions": "Captions",
    "mean_caption_words": "Mean words in a caption",
    "nearest_five_similarity": "Similarity of the five nearest images",
}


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
