"""Writes an evaluation as JSON, CSV, LaTeX, a figure and a web page."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from ccd.core.errors import InputError
from ccd.core.releases import read_manifest
from ccd.core.templating import render
from ccd.core.text_files import write_csv
from ccd.core.wording import marked_words
from ccd.evaluation import tables
from ccd.evaluation.audit.run import cheap_audit, measures_of
from ccd.evaluation.contrasts import BALANCED, MACRO, ONE_WAY, PLAIN, Failure, aspects_in
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.results import Evaluation
from ccd.evaluation.tables import Table, slices_of
from ccd.release.export.folder import require_outside_releases
from ccd.release.loaded import as_data_url

REPORT = "report.html"
# Those that not every evaluation has. An earlier run's would be taken for this one's.
_OPTIONAL = ("pairs.csv", "details.tex", "dataset.tex", "aspects.pdf", "aspects.png")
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
_THUMBNAIL_SIDE = 320
_TITLES = {"i2t": "Image to text", "t2i": "Text to image"}
_MARKERS = "osD^vP"
# Publishers refuse Type 3 fonts, and a model's name is not mathematics.
_STYLE: Any = {"pdf.fonttype": 42, "text.parse_math": False, "font.size": 8}


def prepare_folder(folder: Path) -> None:
    """Called before the long work, so that a bad folder does not waste it."""
    require_outside_releases(folder)
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder.")
    folder.mkdir(parents=True, exist_ok=True)


@dataclass(frozen=True)
class Outputs:
    """An evaluation of any kind of dataset, ready to be shown or written."""

    figures: dict[str, Any]
    tables: list[Table]
    latex_tables: list[Table]
    # The header first.
    csv_rows: list[Sequence[Any]]
    render_report: Callable[[], str]
    write_more: Callable[[Path], None] = lambda folder: None

    @property
    def warnings(self) -> list[str]:
        return list(self.figures["warnings"])

    def write(self, folder: Path) -> list[str]:
        """Returns the names of the tables and figures written."""
        for name in _OPTIONAL:
            (folder / name).unlink(missing_ok=True)
        (folder / "results.json").write_text(json.dumps(self.figures, indent=1) + "\n")
        (folder / REPORT).write_text(self.render_report(), encoding="utf-8", errors="replace")
        _write_latex(folder / "results.tex", self.latex_tables)
        write_csv(folder / "results.csv", self.csv_rows[0], self.csv_rows[1:])
        self.write_more(folder)
        more = [name for name in _OPTIONAL if (folder / name).exists()]
        return ["results.json", "results.csv", "results.tex", *more]


def outputs_of(evaluation: Evaluation, release: Path | None = None) -> Outputs:
    header = ("model", "minus", "figure", "value", "low", "high", "count")
    recall, others = tables.recall_tables(evaluation), tables.model_tables(evaluation)
    main = [tables.main_table(evaluation)] if evaluation.pairs else []
    others += recall + tables.difference_tables(evaluation)
    return Outputs(
        evaluation.as_json(),
        main + others,
        main or recall,
        [header, *_csv_rows(evaluation)],
        partial(_report, evaluation),
        partial(_write_for_pairs, evaluation, release),
    )


def _write_latex(path: Path, written: list[Table]) -> None:
    def latex(text: str) -> str:
        return re.sub(r"[\s\x00-\x1f]+", " ", text).translate(str.maketrans(_LATEX))

    shown = [table for table in written if table.rows]
    text = render("results.tex", tables=shown, latex=latex)
    path.write_text(text, encoding="utf-8", errors="replace")


def _write_for_pairs(evaluation: Evaluation, release: Path | None, folder: Path) -> None:
    if not evaluation.pairs:
        return
    write_csv(folder / "pairs.csv", next(rows := _pair_rows(evaluation)), rows)
    details = tables.aspect_tables(evaluation) + tables.recall_tables(evaluation)
    _write_latex(folder / "details.tex", details)
    _draw_aspects(evaluation, folder)
    images = (item.captions for item in evaluation.dataset.items)
    sides, baselines = {"All images": measures_of(images)}, list(evaluation.blind.values())
    # An npz needs no image files, and the audit does.
    with suppress(InputError):
        if audit := release and cheap_audit(release, read_manifest(release).taxonomy):
            sides, baselines = audit.statistics.sides, audit.shown
    described = [tables.statistics_table(sides), tables.mix_table(evaluation)]
    _write_latex(folder / "dataset.tex", [*described, tables.baselines_table(baselines)])


def _pair_rows(evaluation: Evaluation) -> Iterator[Sequence[Any]]:
    dataset = evaluation.dataset
    measures = ("i2t", "i2t_matched", "t2i", "group_score", "weight")
    yield ("model", "anchor", "twin", "aspect", "origin", "split", *measures)
    for model in evaluation.models:
        shares = [(100 * won / tried).round(4).tolist() for won, tried in model.tallies.values()]
        for row, *scores in zip(dataset.twins, *shares, dataset.weights.round(6), strict=True):
            anchor, twin = dataset.items[dataset.anchor_of[row]], dataset.items[row]
            labels = (anchor.name, twin.name, twin.aspect, twin.origin, twin.split)
            yield (model.name, *labels, *scores)


def _csv_rows(evaluation: Evaluation) -> Iterator[tuple[object, ...]]:
    measured = {(model.name, ""): model.figures for model in evaluation.models}
    for names, figures in (measured | evaluation.differences).items():
        for path, figure in figures.items():
            numbers = (round(number, 4) for number in (figure.value, *figure.interval))
            yield (*names, "/".join(path), *numbers, _count(evaluation, path))


def _count(evaluation: Evaluation, path: tuple[str, ...]) -> float:
    """The queries, pairs or effective pairs behind a figure."""
    if path[0] == "recall":
        return sum(n for way, n in evaluation.queries[path[1]].items() if path[2] in (way, "rsum"))
    measure, name = (path[1], "overall") if path[0] == MACRO else (path[0], path[-1])
    if measure == ONE_WAY:
        return int((evaluation.dataset.weights[evaluation.dataset.slices[name]] == 0).sum())
    return (evaluation.effective if "balanced" in measure else evaluation.pairs)[name]


def _report(evaluation: Evaluation) -> str:
    """A page that needs no other file."""
    return render(
        "evaluation.html",
        evaluation=evaluation,
        tables=tables,
        shown=partial(_shown, evaluation.dataset),
        thumbnail=cache(partial(thumbnail, evaluation.dataset)),
    )


def _shown(dataset: Dataset, failure: Failure) -> tuple[list[int], list[list[tuple[str, bool]]]]:
    """A failure's images and captions. Where there are two, the right answer is first."""

    def marked(text: int, other_image: int) -> list[tuple[str, bool]]:
        """Marks what differs from the other's closest caption, unless that is most of it."""
        caption, others = dataset.captions[text], dataset.items[other_image].captions
        each = [marked_words(caption, [other]) for other in others]
        length, runs = min((sum(len(t) for t, differs in runs if differs), runs) for runs in each)
        return runs if length < len(caption) / 3 else [(caption, False)]

    query, right, wrong = failure.query, failure.right, failure.wrong
    if failure.direction == "i2t":
        return [query], [marked(right, dataset.owners[wrong]), marked(wrong, query)]
    return [right, wrong], [marked(query, wrong)]


def thumbnail(dataset: Dataset, row: int) -> str | None:
    """An npz needs no image files; the page then gives the image's name."""
    with suppress(InputError):
        return as_data_url(dataset.image(row), _THUMBNAIL_SIDE)
    return None


def _draw_aspects(evaluation: Evaluation, folder: Path) -> None:
    """Each model's FG-CDA by aspect, at the width of a paper's page."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    models, count = evaluation.models, len(evaluation.models)
    rows = [row for row in slices_of(evaluation) if row.name == "overall" or aspects_in([row.name])]
    with rc_context(_STYLE):
        height = 1.2 + len(rows) * (0.16 + 0.07 * count)
        page = Figure(figsize=(6.5, height), layout="constrained")
        marks: list[Any] = [{"color": f"C{n}", "marker": _MARKERS[n % 6]} for n in range(count)]
        for axes, way in zip(page.subplots(1, 2, sharex=True, sharey=True), _TITLES, strict=True):
            for number, (model, mark) in enumerate(zip(models, marks, strict=True)):
                for place, row in enumerate(rows):
                    measure = (BALANCED if row.effective else PLAIN, way, row.name)
                    figure, y = model.figures[measure], place + (number + 1) / (count + 1)
                    axes.hlines(y, *figure.interval, mark["color"], linewidth=1)
                    face = mark["color"] if row.effective else "white"
                    axes.plot(figure.value, y, **mark, markersize=3.5, markerfacecolor=face)
            axes.axvline(50, color="grey", linestyle="--", linewidth=0.8)
            axes.set_yticks([place + 0.5 for place in range(len(rows))], [r.label for r in rows])
            axes.set_yticks(range(len(rows)), minor=True)
            axes.tick_params(axis="y", which="both", length=0)
            axes.grid(axis="y", which="minor", color="0.9")
            axes.set(title=_TITLES[way], ylim=(len(rows), 0))
        key = "FG-CDA (%) with 95% intervals. Filled: balanced. Hollow: plain. * Too few pairs."
        page.supxlabel(key, fontsize=8)
        handles = [Line2D([], [], **mark) for mark in marks]
        names = ["".join(filter(str.isprintable, model.name)) for model in models]
        page.legend(handles, names, loc="outside upper center", ncols=3, frameon=False)
        for name in ("aspects.pdf", "aspects.png"):
            page.savefig(folder / name, dpi=300)
