"""The `evaluate` command."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from ccd.cli.console import JsonOption, print_json, say, say_next
from ccd.cli.corpora import CaptionColumnOption, ImageColumnOption, ImagesOption, SplitOption


def evaluate(
    dataset: Annotated[
        str, typer.Argument(metavar="DATASET", help="A release, the authors' JSONL or a corpus.")
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A Hugging Face name, a folder or a vLLM URL. Repeat for several."
        ),
    ] = None,
    embeddings: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.npz", help="Vectors that you computed. Repeat for several."),
    ] = None,
    images: ImagesOption = None,
    split: SplitOption = None,
    image_column: ImageColumnOption = None,
    caption_column: CaptionColumnOption = None,
    i2t_instruction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Goes with each image that is a query.")
    ] = None,
    t2i_instruction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Goes with each caption that is a query.")
    ] = None,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Let a model run its own Python code.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write JSON, CSV, LaTeX and a report here.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score retrieval models on a dataset."""
    from ccd.cli.progress import TerminalProgress
    from ccd.cli.tables import show_table
    from ccd.pipeline.evaluation.outputs import REPORT, prepare_folder, write_outputs
    from ccd.pipeline.evaluation.run import run_evaluation
    from ccd.pipeline.evaluation.sources import source_of
    from ccd.pipeline.evaluation.tables import all_tables

    if out:
        prepare_folder(out)
    # A model's own code may print, and standard output is for the results.
    with redirect_stdout(sys.stderr), TerminalProgress() as progress:
        evaluation = run_evaluation(
            source_of(
                dataset,
                split,
                images=images,
                image_column=image_column,
                caption_column=caption_column,
            ),
            model or [],
            embeddings or [],
            {"i2t": i2t_instruction, "t2i": t2i_instruction},
            progress,
            trust_remote_code=trust_remote_code,
        )
    if as_json:
        print_json(evaluation.as_json())
    else:
        for table in all_tables(evaluation):
            show_table(table)
    for warning in evaluation.warnings:
        say(f"Warning: {warning}", "yellow", aside=True)
    if out:
        write_outputs(evaluation, out)
        say(f"Wrote results.json, results.csv and results.tex in {out}", aside=as_json)
        say_next(f"open {out / REPORT}", aside=as_json)
    else:
        say_next("add --out DIR for tables and a report.", aside=as_json)
