"""Lays out an evaluation and an audit as tables, for the terminal, the report and LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ccd.core.taxonomy import load_taxonomy
from ccd.evaluation.audit.blind import BALANCED as BALANCED_PAIRS
from ccd.evaluation.audit.blind import Baseline
from ccd.evaluation.audit.run import CheapAudit, Measures
from ccd.evaluation.bootstrap import Estimate
from ccd.evaluation.contrasts import BALANCED, MACRO, ONE_WAY, PLAIN, aspects_in
from ccd.evaluation.embeddings import DIRECTIONS
from ccd.evaluation.recall import CUTOFFS, FIVE_FOLD, Figures
from ccd.evaluation.results import MIN_PAIRS, Evaluation

_Path = tuple[str, ...]
_PROTOCOLS = {
    "all": "all images and captions",
    "anchors_vs_all": "anchors against anchors and twins",
    "anchors_only": "anchors only",
    FIVE_FOLD: "mean of five folds of 1,000 images",
}
_DETECTOR = "A model that merely detects edits can raise these figures."
SLICES_NOTE = (
    f"A star marks under {MIN_PAIRS} pairs or effective pairs (for the mean, in one aspect), where "
    "intervals are too narrow. A dash marks twins that have no reverse."
)
_NAMES = {"overall": "All twins", MACRO: "Mean of aspects", "other.unlabelled": "No aspect"}
_NAMES |= {"origin:edit": "Edited twins", "origin:search": "Searched twins"}
_NAMES |= {aspect.id: aspect.label for aspect in load_taxonomy().aspects}
# Each measure of pairs, under its column's name.
MEASURES: dict[str, _Path] = {
    **{f"Balanced {way}": (BALANCED, way) for way in DIRECTIONS},
    **{f"Plain {way}": (PLAIN, way) for way in DIRECTIONS},
    "Matched i2t": ("fg_cda_matched", "i2t"),
    "Group score": ("group_score",),
}
_R1: dict[str, _Path] = {f"R@1 {way}": ("recall", "all", way, "r1") for way in DIRECTIONS}
_STATISTICS = {
    "images": "Images",
    "captions": "Captions",
    "mean_caption_words": "Mean words in a caption",
    "nearest_five_similarity": "Similarity of the five nearest images",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    # The first cell of a row names it; the rest are figures.
    rows: list[list[str]]
    note: str = ""
    # For LaTeX to refer to it by.
    label: str = ""


def readable(name: str) -> str:
    return _NAMES.get(name) or name.replace("_", " ").replace(".", ": ").capitalize()


def _cell(figure: Estimate | None, form: str = ".1f", *, interval: bool = False) -> str:
    if figure is None:
        return "-"
    ends = ",".join(format(end, form) for end in figure.interval) if interval else ""
    return format(figure.value, form) + f" [{ends}]" * interval


class Slice(NamedTuple):
    """Some of the pairs, or the mean over aspects, as a row or a column of a table."""

    name: str
    label: str
    pairs: int
    effective: float

    def figure(self, figures: Figures, measure: _Path) -> Estimate | None:
        return figures.get((MACRO, *measure) if self.name == MACRO else (*measure, self.name))


def slices_of(evaluation: Evaluation) -> list[Slice]:
    """Of several that hold the same pairs, only the one that says most."""
    sliced, effective = evaluation.dataset.slices, evaluation.effective
    few = [name for name in sliced if (effective[name] or len(sliced[name])) < MIN_PAIRS]
    first = ["overall"] * (len(aspects_in(sliced)) > 1) + aspects_in(sliced)
    named = {sliced[name].tobytes(): name for name in reversed([*first, *sliced])}
    found = [
        Slice(name, readable(name) + "*" * (name in few), len(rows), effective[name])
        for name, rows in sliced.items()
        if name in named.values()
    ]
    if len(aspects_in(sliced)) > 1:
        label = readable(MACRO) + "*" * bool(aspects_in(few))
        found.insert(1, found[0]._replace(name=MACRO, label=label))
    return found


def main_table(evaluation: Evaluation) -> Table:
    pairs, effective = evaluation.pairs["overall"], evaluation.effective["overall"]
    kinds = {"Balanced": BALANCED, "Plain": PLAIN, "One-way": ONE_WAY}
    if not effective:
        kinds = {"Plain": PLAIN}
    columns: dict[str, _Path] = {
        f"{name} {w}": (kind, w, "overall") for name, kind in kinds.items() for w in DIRECTIONS
    }
    columns |= _R1
    columns = {name: path for name, path in columns.items() if path in evaluation.models[0].figures}
    rows = [
        [model.name, *(_cell(model.figures[path]) for path in columns.values())]
        for model in evaluation.models
    ]
    blind = {BALANCED: evaluation.blind[BALANCED_PAIRS], PLAIN: evaluation.blind["overall"]}
    guessed = {kind: f"{b.accuracy:.1f}" for kind, b in blind.items() if b.accuracy is not None}
    rows += [["Blind", *(guessed.get(path[0], "-") for path in columns.values())]] * bool(guessed)
    by_luck = f"{100 / len(evaluation.dataset.items):.1f}"
    rows += [["Chance", *(by_luck if path[0] == "recall" else "50.0" for path in columns.values())]]
    note = (
        f"Balanced weighs each change as much as its reverse: {effective:.0f} effective pairs of "
        f"{pairs}. Plain is the paper's figure, on all pairs. One-way is the same on the "
        f"{(evaluation.dataset.weights == 0).sum()} pairs with no reverse."
        if effective
        else f"None of the {pairs} pairs has a known reverse, so there is no balanced figure."
    )
    note += " R@1 is over all images and captions."
    if ends := blind[BALANCED].interval or blind[PLAIN].interval:
        note += " Blind is told which image is the twin, and guesses its caption"
        note += " (its first figure's 95% interval is {:.0f} to {:.0f}).".format(*ends)
    return Table("FG-CDA and recall, in percent", ["Model", *columns], rows, note, "main")


def recall_tables(evaluation: Evaluation) -> list[Table]:
    # Without twins, the three protocols are one and the same.
    taken = [p for p in _PROTOCOLS if evaluation.pairs or not p.startswith("anchors")]
    tables = [_recall_table(evaluation, p) for p in taken if p in evaluation.queries]
    if published := evaluation.published:
        path = _R1["R@1 i2t"]
        ours = [(f"{m.name} (measured here)", m.figures[path].value) for m in evaluation.models]
        theirs = [(f"{each['model']} ({each['note']})", each["i2t_r1"]) for each in published]
        ranked = sorted(ours + theirs, key=lambda row: -row[1])
        rows = [[name, f"{value:.1f}"] for name, value in ranked]
        title = "MS-COCO 5K test: image-to-text R@1"
        tables.append(Table(title, ["Model", "R@1"], rows, label="published"))
    return tables


def _recall_table(evaluation: Evaluation, protocol: str) -> Table:
    columns: dict[str, tuple[_Path, str]] = {}
    for way in DIRECTIONS:
        columns |= {f"{way} R@{k}": ((way, f"r{k}"), ".1f") for k in CUTOFFS}
        columns[f"{way} MedR"] = (way, "median_rank"), "g"
    columns["rSum"] = ("rsum",), ".1f"
    rows = [
        [m.name, *(_cell(m.figures["recall", protocol, *p], form) for p, form in columns.values())]
        for m in evaluation.models
    ]
    counts = "{i2t} images, {t2i} captions".format(**evaluation.queries[protocol])
    title, note = f"Recall: {_PROTOCOLS[protocol]} ({counts})", _DETECTOR * ("_vs_" in protocol)
    return Table(title, ["Model", *columns], rows, note, f"recall-{protocol}")


def _measures(evaluation: Evaluation) -> dict[str, _Path]:
    figures = evaluation.models[0].figures
    return {name: path for name, path in MEASURES.items() if (*path, "overall") in figures}


def model_tables(evaluation: Evaluation) -> list[Table]:
    """One for each model, with all its figures on pairs."""
    measures, tables = _measures(evaluation), []
    # More intervals would not fit a terminal. The other outputs have them all.
    leading = [path for path in measures.values() if path[0] == BALANCED] or measures.values()

    def cells(row: Slice, figures: Figures) -> list[str]:
        found = (_cell(row.figure(figures, p), interval=p in leading) for p in measures.values())
        return [row.label, f"{row.pairs} ({row.effective:.0f})", *found]

    for number, model in enumerate(evaluation.models if evaluation.pairs else (), start=1):
        rows = [cells(row, model.figures) for row in slices_of(evaluation)]
        title = f"FG-CDA and group score of {model.name}, with 95% intervals"
        header = ["Twins", "Pairs (eff.)", *measures]
        tables.append(Table(title, header, rows, SLICES_NOTE, f"model-{number}"))
    return tables


def aspect_tables(evaluation: Evaluation) -> list[Table]:
    """One for each measure, with the models side by side."""
    models, tables = evaluation.models, []
    for name, path in _measures(evaluation).items():
        rows = [
            [row.label, *(_cell(row.figure(model.figures, path)) for model in models)]
            for row in slices_of(evaluation)
        ]
        title = name if "score" in name else name.replace(" ", " FG-CDA, ")
        tables.append(Table(title, ["Twins", *(m.name for m in models)], rows, SLICES_NOTE, name))
    return tables


def difference_tables(evaluation: Evaluation) -> list[Table]:
    shown = {name: (*path, "overall") for name, path in _measures(evaluation).items()}
    shown |= _R1 | {"rSum": ("recall", "all", "rsum")}

    def row(name: str, figure: Estimate) -> list[str]:
        low, high = figure.interval
        return [name, _cell(figure, "+.1f", interval=True), "yes" if low * high > 0 else "no"]

    return [
        Table(
            f"{first} minus {second}, paired by anchor",
            ["Figure", "Difference, 95% interval", "Clear of zero"],
            [row(name, figures[path]) for name, path in shown.items()],
        )
        for (first, second), figures in evaluation.differences.items()
    ]


def statistics_table(sides: dict[str, Measures]) -> Table:
    rows = [
        [label, *(str(getattr(side, name) or "-") for side in sides.values())]
        for name, label in _STATISTICS.items()
        if any(getattr(side, name) for side in sides.values())
    ]
    return Table("The dataset", ["Measure", *sides], rows, label="statistics")


def mix_table(evaluation: Evaluation) -> Table:
    slices = (each for each in slices_of(evaluation) if each.name != MACRO)
    rows = [[readable(each.name), str(each.pairs), f"{each.effective:.0f}"] for each in slices]
    return Table("Twins of each kind", ["Twins", "Pairs", "Effective pairs"], rows, label="twins")


def audit_tables(audit: CheapAudit) -> list[Table]:
    aspects = audit.statistics.aspects
    rows = [[name, str(n), f"{n / sum(aspects.values()):.0%}"] for name, n in aspects.items()]
    mix = Table("Aspect mix", ["Aspect", "Twins", "Share"], rows, str(audit.statistics.balance))
    return [statistics_table(audit.statistics.sides), mix, baselines_table(audit.baselines)]


def baselines_table(baselines: Sequence[Baseline]) -> Table:
    rows = []
    for each in baselines:
        if each.interval:
            named = [readable(each.check), readable(each.twins), str(each.pairs)]
            accuracy = f"{each.accuracy:.1f} [{each.interval[0]:.1f},{each.interval[1]:.1f}]"
            rows.append([*named, accuracy, each.verdict, str(each.groups_needed or "-")])
    header = ["Check", "Twins", "Pairs", "Accuracy", "Verdict", "Groups needed"]
    return Table("Blind guessers, with 95% intervals (chance is 50)", header, rows, label="audit")
