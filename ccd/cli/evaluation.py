"""The commands that measure a dataset: `evaluate` and `audit`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import rich.table
import typer
from rich import box
from rich.console import Console

from ccd.cli import console
from ccd.cli.console import JsonOption, command, print_json, printable, say, say_next
from ccd.cli.corpora import (
    CaptionColumnOption,
    EncodingOption,
    ImageColumnOption,
    ImagesOption,
    SplitOption,
    show_warnings,
)
from ccd.cli.progress import TerminalProgress
from ccd.cli.releases import ReleaseArgument

if TYPE_CHECKING:
    from ccd.evaluation.audit.clashes import Clashes
    from ccd.evaluation.audit.run import Audit
    from ccd.evaluation.outputs import Table

_MOST_EXAMPLES = 5
# In a file or a pipe, a row stays on one line.
_UNFOLDED = Console(markup=False, highlight=False, emoji=False, width=1000)


def evaluate(
    dataset: Annotated[
        str, typer.Argument(metavar="DATASET", help="A release, the authors' JSONL or a corpus.")
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A Hugging Face name, a folder, a vLLM URL or module:attribute. Repeat for more. "
            "FAMILY=NAME chooses a multimodal LLM's prompt.",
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
    encoding: EncodingOption = None,
    i2t_instruction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Goes with each image that is a query.")
    ] = None,
    t2i_instruction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Goes with each caption that is a query.")
    ] = None,
    i2t_candidate_instruction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Goes with each caption that is a candidate.")
    ] = None,
    t2i_candidate_instruction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Goes with each image that is a candidate.")
    ] = None,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Let a model run its own Python code.")
    ] = False,
    text_weight: Annotated[
        float | None,
        typer.Option(metavar="0..1", help="For mmir: the text's share in a fused query; else 0.5."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write JSON, CSV, LaTeX and a report here.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score retrieval models on a dataset."""
    from ccd.engine.settings_file import source_of
    from ccd.evaluation.outputs import REPORT, prepare_folder
    from ccd.evaluation.run import EvaluationRequest, given_instructions
    from ccd.recipes import of_release

    if out:
        prepare_folder(out)
    source = source_of(
        dataset,
        split,
        images=images,
        image_column=image_column,
        caption_column=caption_column,
        encoding=encoding,
    )
    instructions = given_instructions(
        i2t_instruction, t2i_instruction, i2t_candidate_instruction, t2i_candidate_instruction
    )
    request = EvaluationRequest(
        source, model or [], embeddings or [], instructions, trust_remote_code, text_weight
    )
    # A model's own code may print, and standard output is for the results.
    with redirect_stdout(sys.stderr), TerminalProgress() as progress:
        outputs = of_release(request.folder).evaluate(request, progress)
    if as_json:
        print_json(outputs.figures)
    else:
        for table in outputs.tables:
            _show_table(table)
    show_warnings(outputs.warnings)
    if out:
        say(f"Wrote {', '.join(outputs.write(out))} in {out}", aside=as_json)
        say_next(f"open {out / REPORT}", aside=as_json)
    else:
        say_next("add --out DIR for tables and a report.", aside=as_json)


def audit(
    release: ReleaseArgument,
    against: Annotated[
        str | None,
        typer.Option(metavar="CORPUS", help="Look for the same pictures in this corpus."),
    ] = None,
    images: Annotated[
        str | None, typer.Option(metavar="DIR", help="That corpus's images, if they are not found.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="Take only this split of that corpus.")
    ] = None,
    encoding: EncodingOption = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Leave out the checks that need a model.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check whether a release can be gamed, and look for duplicates and false negatives."""
    from ccd.core.errors import InputError
    from ccd.core.releases import read_manifest
    from ccd.corpus.reader import open_corpus
    from ccd.engine.settings_file import source_of
    from ccd.evaluation.audit.run import default_models, run_audit

    read_manifest(release)
    corpus = None
    if against:
        corpus = open_corpus(
            source_of(against, split, images=images, encoding=encoding), Path.cwd()
        )
    elif images or split or encoding:
        raise InputError(
            "--images, --split and --encoding describe --against CORPUS. Name that too."
        )
    with TerminalProgress() as progress:
        found = run_audit(release, corpus, None if quick else default_models(), progress)
    blind = found.blind
    if as_json:
        verdicts = {"faults": found.faults, "blind": blind.model_dump(mode="json")}
        print_json(found.model_dump(mode="json") | verdicts)
    else:
        _show_audit(found)
    for warning in found.warnings:
        say(f"Warning: {warning}", "yellow", aside=True)
    if found.faults:
        say(f"Faults: {', '.join(found.faults)}.", "red", aside=as_json)
        advice = "mend these and build again, or publish them with your scores."
    elif blind.is_above_chance:
        say("There is no fault to mend, but there is a shortcut.", "yellow", aside=as_json)
        advice = "cap its aspect with `max_share` under [release], or state this with your scores:"
    else:
        say("The checks that ran found no fault.", "green", aside=as_json)
        advice = f"score a model with {command('evaluate', release, '--model', 'NAME')}."
    say_next(f"{advice} {blind.summary}", aside=as_json)
    raise typer.Exit(1 if found.faults else 0)


def _show_audit(found: "Audit") -> None:
    from ccd.evaluation.audit.run import audit_tables

    for table in audit_tables(found):
        _show_table(table)
    if unmeasured := dict.fromkeys(b.twins for b in found.baselines if b.verdict == "too_few"):
        say(f"Too few groups for blind baselines: {', '.join(unmeasured)}.", "yellow")
    if not found.models:
        say("Not checked with --quick: image features, nearest images, and fit to other images.")
    _show_clashes("Duplicates across groups", found.duplicates)
    if found.overlap:
        _show_clashes("Pictures that the other corpus has too", found.overlap)
    _show_clashes("Captions shared within a group", found.shared_captions)
    _show_clashes("Captions that may fit an image in another group", found.false_negatives)


def _show_clashes(title: str, findings: "Clashes") -> None:
    more = " (--json lists more)" if findings.count > _MOST_EXAMPLES else ""
    say(f"{title}: {findings.count}{more}", "bold")
    for clash in findings.examples[:_MOST_EXAMPLES]:
        say(f"  {clash.image} and {clash.other}{f': {clash.caption}' if clash.caption else ''}")


def _show_table(figures: "Table") -> None:
    first, *rest = map(printable, figures.header)
    # A long name folds, and a header breaks at its spaces, so that no figure is ever cut short.
    columns = [rich.table.Column(first, overflow="fold")] + [
        rich.table.Column(
            name,
            justify="right",
            width=max(map(len, [*name.split(), *(row[place] for row in figures.rows)])),
        )
        for place, name in enumerate(rest, start=1)
    ]
    shown = rich.table.Table(
        *columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True
    )
    for row in figures.rows:
        shown.add_row(*map(printable, row))
    say(figures.title, "bold")
    (console.out if console.out.is_terminal else _UNFOLDED).print(shown)
    say(f"{figures.note}\n" if figures.note else "")
