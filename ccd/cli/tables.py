"""Shows a table of figures in the terminal."""

from rich import box, table

from ccd.cli.console import out, printable, say
from ccd.pipeline.evaluation.tables import Table


def show_table(figures: Table) -> None:
    first, *rest = map(printable, figures.header)
    # A long name folds, and a header breaks at its spaces, so that no figure is ever cut short.
    columns = [table.Column(first, overflow="fold")] + [
        table.Column(
            name,
            justify="right",
            width=max(map(len, [*name.split(), *(row[place] for row in figures.rows)])),
            no_wrap=False,
        )
        for place, name in enumerate(rest, start=1)
    ]
    shown = table.Table(
        *columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True
    )
    for row in figures.rows:
        shown.add_row(*map(printable, row))
    say(figures.title, "bold")
    out.print(shown)
    say("")
