"""Lays out an evaluation as tables, and writes it as JSON, CSV, LaTeX and a web page."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from ccd.core.errors import InputError
from ccd.core.templating import render
from ccd.core.text_files import write_csv
from ccd.core.wording import marked_words
from ccd.evaluation.bootstrap import Estimate
from ccd.evaluation.contrasts import MACRO, MEASURES, Failure, aspects_in
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.embeddings import DIRECTIONS
from ccd.evaluation.recall import CUTOFFS, FIVE_FOLD
from ccd.evaluation.results import MIN_PAIRS, Evaluation, ModelScores, published_figures
from ccd.images.codec import encode_jpeg
from ccd.release.export.folder import require_outside_releases

PROTOCOLS = {
    "anchors_only": "anchors only",
    "anchors_vs_all": "anchors against anchors and twins",
    "all": "all against all",
}
_PLAIN_PROTOCOLS = {"all": "all images", FIVE_FOLD: "mean of five folds of 1,000 images"}
REPORT = "report.html"
PAIRS = "pairs.csv"
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a row's `\\`, a bracket or a star would be read as its argument.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_TITLES = ("FG-CDA, i2t", "FG-CDA, i2t, between matched captions", "FG-CDA, t2i", "Group score")
_THUMBNAIL = (320, 320)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    # The first cell of a row names it; the rest are figures.
    rows: list[list[str]]
    note: str = ""


def _with_interval(figure: Estimate, sign: str = "") -> str:
    low, high = figure.interval
    return f"{figure.value:{sign}.1f} [{low:{sign}.1f},{high:{sign}.1f}]"


def _recall_tables(evaluation: Evaluation) -> list[Table]:
    # Without twins, the three protocols are one and the same.
    protocols = PROTOCOLS if evaluation.pairs else _PLAIN_PROTOCOLS
    tables = [
        _recall_table(evaluation, protocol, title)
        for protocol, title in protocols.items()
        if protocol in evaluation.queries
    ]
    if published := published_figures(evaluation.dataset):
        path = ("recall", "all", "i2t", "r1")
        ours = [(f"{m.name} (measured here)", m.figures[path].value) for m in evaluation.models]
        theirs = [(f"{figure.model} ({figure.note})", figure.i2t_r1) for figure in published]
        ranked = sorted(ours + theirs, key=lambda row: -row[1])
        rows = [[name, f"{value:.1f}"] for name, value in ranked]
        tables.append(Table("MS-COCO 5K test: image-to-text R@1", ["Model", "R@1"], rows))
    return tables


def _recall_table(evaluation: Evaluation, protocol: str, title: str) -> Table:
    columns: dict[str, tuple[str, ...]] = {}
    for direction in DIRECTIONS:
        columns |= {f"{direction} R@{k}": (direction, f"r{k}") for k in CUTOFFS}
        columns[f"{direction} MedR"] = (direction, "median_rank")
    columns["rSum"] = ("rsum",)
    rows = [
        [model.name, *(_cell(model.figures["recall", protocol, *p], p) for p in columns.values())]
        for model in evaluation.models
    ]
    queries = evaluation.queries[protocol]
    counts = f"{queries['i2t']} images, {queries['t2i']} captions"
    return Table(f"Recall: {title} ({counts})", ["Model", *columns], rows)


def _cell(figure: Estimate, path: tuple[str, ...]) -> str:
    return f"{figure.value:g}" if path[-1] == "median_rank" else f"{figure.value:.1f}"


@dataclass(frozen=True)
class Slice:
    """Some of the pairs, or the mean over aspects, as a row or a column of a table."""

    name: str
    pairs: int
    has_too_few: bool

    @property
    def label(self) -> str:
        return self.name + "*" * self.has_too_few

    def figure(self, model: ModelScores, measure: tuple[str, ...]) -> Estimate:
        return model.figures[(MACRO, *measure) if self.name == MACRO else (*measure, self.name)]


def _slices_of(evaluation: Evaluation) -> list[Slice]:
    few = evaluation.too_few_pairs
    found = [Slice(name, pairs, name in few) for name, pairs in evaluation.pairs.items()]
    if found:
        found.insert(1, Slice(MACRO, found[0].pairs, bool(aspects_in(few))))
    return found


def _slices_note(evaluation: Evaluation) -> str:
    aspects = len(aspects_in(evaluation.pairs))
    note = f"overall pools all pairs; macro is the mean over aspects ({aspects})."
    few = f" * Too few pairs (under {MIN_PAIRS}), or for macro, in one of its aspects."
    return note + few * bool(evaluation.too_few_pairs)


def _contrast_tables(evaluation: Evaluation) -> list[Table]:
    return [
        Table(
            f"FG-CDA and group score of {model.name}, with 95% intervals",
            ["Twins", "Pairs", *MEASURES.values()],
            [
                [
                    row.label,
                    str(row.pairs),
                    *(_with_interval(row.figure(model, m)) for m in MEASURES),
                ]
                for row in _slices_of(evaluation)
            ],
            _slices_note(evaluation),
        )
        for model in evaluation.models
        if evaluation.pairs
    ]


def _difference_tables(evaluation: Evaluation) -> list[Table]:
    headline: dict[str, tuple[str, ...]] = {
        f"{direction} R@1": ("recall", "anchors_vs_all", direction, "r1")
        for direction in DIRECTIONS
    }
    headline["rSum"] = ("recall", "anchors_vs_all", "rsum")
    if evaluation.pairs:
        headline |= {f"{way} FG-CDA": ("fg_cda", way, "overall") for way in DIRECTIONS}
        headline["i2t FG-CDA, matched"] = ("fg_cda_matched", "i2t", "overall")
        headline |= {f"{way} FG-CDA, macro": (MACRO, "fg_cda", way) for way in DIRECTIONS}
        headline["Group score"] = ("group_score", "overall")
    return [
        Table(
            f"{first} minus {second}, paired by anchor",
            ["Figure", "Difference, 95% interval", "Clear of zero"],
            [_difference(name, figures[path]) for name, path in headline.items()],
        )
        for (first, second), figures in evaluation.differences.items()
    ]


def _difference(name: str, figure: Estimate) -> list[str]:
    low, high = figure.interval
    return [name, _with_interval(figure, "+"), "yes" if low > 0 or high < 0 else "no"]


def prepare_folder(folder: Path) -> None:
    """Called before the long work, so that a bad folder does not waste it."""
    require_outside_releases(folder)
    if folder.is_file():
        raise InputError(f"{folder} is a file. --out takes a folder.")
    folder.mkdir(parents=True, exist_ok=True)


@dataclass(frozen=True)
class Outputs:
    """An evaluation of any kind of dataset, ready to be shown or written."""

    figures: dict[str, Any]
    warnings: list[str]
    tables: list[Table]
    latex_tables: list[Table]
    # The header first.
    csv_rows: list[Sequence[Any]]
    render_report: Callable[[], str]
    # The header, then a row for each model and pair. None where there are no pairs.
    pair_rows: Callable[[], Iterator[Sequence[Any]]] | None = None

    def write(self, folder: Path) -> list[str]:
        """Returns the names of the tables written."""
        texts = {
            "results.json": json.dumps(self.figures, indent=1) + "\n",
            "results.tex": render("results.tex", tables=self.latex_tables, latex=latex),
            REPORT: self.render_report(),
        }
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8", errors="replace")
        write_csv(folder / "results.csv", self.csv_rows[0], self.csv_rows[1:])
        if self.pair_rows:
            write_csv(folder / PAIRS, next(rows := self.pair_rows()), rows)
        else:
            # An earlier run's would be taken for this one's.
            (folder / PAIRS).unlink(missing_ok=True)
        return ["results.json", "results.csv", "results.tex", *[PAIRS] * bool(self.pair_rows)]


def outputs_of(evaluation: Evaluation) -> Outputs:
    header = ("model", "minus", "figure", "value", "low", "high", "count")
    recall, contrasts = _recall_tables(evaluation), _contrast_tables(evaluation)
    return Outputs(
        evaluation.as_json(),
        evaluation.warnings,
        recall + contrasts + _difference_tables(evaluation),
        recall + _models_by_aspect(evaluation) + contrasts,
        [header, *_csv_rows(evaluation)],
        partial(_report, evaluation),
        partial(_pair_rows, evaluation) if evaluation.pairs else None,
    )


def latex(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f]+", " ", text).translate(str.maketrans(_LATEX))


def _models_by_aspect(evaluation: Evaluation) -> list[Table]:
    return [
        Table(
            title,
            ["Twins", "Pairs", *(model.name for model in evaluation.models)],
            [
                [row.label, str(row.pairs)]
                + [f"{row.figure(model, measure).value:.1f}" for model in evaluation.models]
                for row in _slices_of(evaluation)
            ],
            _slices_note(evaluation),
        )
        for measure, title in zip(MEASURES, _TITLES, strict=True)
        if evaluation.pairs
    ]


def _pair_rows(evaluation: Evaluation) -> Iterator[tuple[object, ...]]:
    items, twins = evaluation.dataset.items, evaluation.dataset.twins
    measures = ("i2t", "i2t_matched", "t2i", "group_score")
    yield ("model", "anchor", "twin", "aspect", "origin", "split", *measures)
    for model in evaluation.models:
        shares = [(100 * won / tried).round(4).tolist() for won, tried in model.tallies.values()]
        for row, *scores in zip(twins, *shares, strict=True):
            anchor, twin = items[evaluation.dataset.anchor_of[row]], items[row]
            labels = (twin.aspect, twin.origin, twin.split)
            yield (model.name, anchor.name, twin.name, *labels, *scores)


def _csv_rows(evaluation: Evaluation) -> Iterator[tuple[object, ...]]:
    measured = {(model.name, ""): model.figures for model in evaluation.models}
    for names, figures in (measured | evaluation.differences).items():
        for path, figure in figures.items():
            numbers = (round(number, 4) for number in (figure.value, *figure.interval))
            yield (*names, "/".join(path), *numbers, _count(evaluation, path))


def _count(evaluation: Evaluation, path: tuple[str, ...]) -> int:
    """The pairs or queries behind a figure."""
    if path[0] != "recall":
        return evaluation.pairs["overall" if path[0] == MACRO else path[-1]]
    queries = evaluation.queries[path[1]]
    return sum(count for direction, count in queries.items() if path[2] in (direction, "rsum"))


@dataclass(frozen=True)
class _Shown:
    """A failure's images and captions. Where there are two, the right answer is first."""

    aspect: str | None
    margin: float
    images: list[int]
    captions: list[list[tuple[str, bool]]]


def _report(evaluation: Evaluation) -> str:
    """A page that needs no other file."""
    dataset = evaluation.dataset
    return render(
        "evaluation.html",
        evaluation=evaluation,
        recall=_recall_tables(evaluation),
        slices=_slices_of(evaluation),
        slices_note=_slices_note(evaluation),
        differences=_difference_tables(evaluation),
        shown=partial(_shown, dataset),
        thumbnail=cache(partial(thumbnail, dataset)),
        shade=_shade,
    )


def _shown(dataset: Dataset, failure: Failure) -> _Shown:
    aspect = dataset.items[failure.twin].aspect
    if failure.direction == "i2t":
        other = dataset.items[dataset.owners[failure.wrong]]
        captions = [
            _marked(dataset.captions[failure.right], other.captions),
            _marked(dataset.captions[failure.wrong], dataset.items[failure.query].captions),
        ]
        return _Shown(aspect, failure.margin, [failure.query], captions)
    caption = _marked(dataset.captions[failure.query], dataset.items[failure.wrong].captions)
    return _Shown(aspect, failure.margin, [failure.right, failure.wrong], [caption])


def _marked(caption: str, others: tuple[str, ...]) -> list[tuple[str, bool]]:
    """Marks what differs from the closest of the others, unless that is most of the caption."""

    def marked_length(runs: list[tuple[str, bool]]) -> int:
        return sum(len(text) for text, differs in runs if differs)

    runs = min((marked_words(caption, [other]) for other in others), key=marked_length)
    return runs if marked_length(runs) < len(caption) / 3 else [(caption, False)]


def thumbnail(dataset: Dataset, row: int) -> str | None:
    try:
        image = dataset.image(row)
    except InputError:
        # An npz needs no image files; the page then gives the image's name.
        return None
    image.thumbnail(_THUMBNAIL)
    return f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(image, 80)).decode()}"


def _shade(value: float, chance: float) -> str:
    """White at chance, blue above it and orange below."""
    if value >= chance:
        return f"hsl(215 75% {100 - 36 * (value - chance) / (100 - chance):.0f}%)"
    return f"hsl(25 90% {100 - 36 * (chance - value) / chance:.0f}%)"
