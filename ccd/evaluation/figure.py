"""Draws each model's FG-CDA by aspect, at the width of a paper's page."""

from pathlib import Path
from typing import Any

from ccd.evaluation.contrasts import BALANCED, PLAIN, aspects_in
from ccd.evaluation.results import Evaluation
from ccd.evaluation.tables import slices_of

_TITLES = {"i2t": "Image to text", "t2i": "Text to image"}
_MARKERS = "osD^vP"
# Publishers refuse Type 3 fonts, and a model's name is not mathematics.
_STYLE: Any = {"pdf.fonttype": 42, "text.parse_math": False, "font.size": 8}


def draw_aspects(evaluation: Evaluation, paths: list[Path]) -> None:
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
        for path in paths:
            page.savefig(path, dpi=300)
