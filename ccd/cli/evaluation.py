"""The commands that measure a dataset: `evaluate` and `audit`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from ccd.cli import options
from ccd.cli.console import command, print_json, progress, say, say_next, show_table
from ccd.cli.options import JsonOption, ReleaseArgument, argument, flag, option
from ccd.core.errors import InputError
from ccd.core.records import MAIN_RECIPE
from ccd.core.releases import recipe_of_release
from ccd.core.settings import CorpusSettings
from ccd.engine.settings_file import source_of
from ccd.evaluation.audit.run import CLASHES, Audit, audit_release
from ccd.evaluation.embeddings import INPUTS, write_inputs
from ccd.evaluation.outputs import REPORT, prepare_folder
from ccd.evaluation.run import EvaluationRequest, given_instructions
from ccd.evaluation.sources import folder_of, open_dataset
from ccd.evaluation.tables import audit_tables
from ccd.recipes import of_release

_MOST_EXAMPLES = 5


def _instruction(kind: str) -> Any:
    return option("TEXT", f"Goes with each {kind}.")


def evaluate(
    dataset: Annotated[str, argument("DATASET", "A release, the authors' JSONL or a corpus.")],
    model: list[str] | None = option(
        "NAME",
        "A Hugging Face name, a folder, a vLLM URL or module:attribute. Repeat for more. "
        "FAMILY=NAME chooses a multimodal LLM's prompt.",
    ),
    embeddings: list[Path] | None = option(
        "FILE.npz", "Vectors that you computed. Repeat for several."
    ),
    images: str | None = options.IMAGES,
    split: str | None = options.SPLIT,
    image_column: str | None = options.IMAGE_COLUMN,
    caption_column: str | None = options.CAPTION_COLUMN,
    encoding: str | None = options.ENCODING,
    i2t_instruction: str | None = _instruction("image that is a query"),
    t2i_instruction: str | None = _instruction("caption that is a query"),
    i2t_candidate_instruction: str | None = _instruction("caption that is a candidate"),
    t2i_candidate_instruction: str | None = _instruction("image that is a candidate"),
    trust_remote_code: bool = flag("--trust-remote-code", "Let a model run its own Python code."),
    text_weight: float | None = option(
        "0..1", "For mmir: the text's share in a fused query; else 0.5."
    ),
    out: Path | None = option("DIR", "Write tables, a figure and a report here."),
    write_inputs: Path | None = option("DIR", "Only write out what an npz embeds."),
    as_json: JsonOption = False,
) -> None:
    if out:
        prepare_folder(out)
    columns = {"image_column": image_column, "caption_column": caption_column}
    source = source_of(dataset, split, images=images, encoding=encoding, **columns)
    if write_inputs:
        return _write_inputs(source, write_inputs)
    instructions = given_instructions(
        i2t_instruction, t2i_instruction, i2t_candidate_instruction, t2i_candidate_instruction
    )
    request = EvaluationRequest(
        source, model or [], embeddings or [], instructions, trust_remote_code, text_weight
    )
    # A model's own code may print, and standard output is for the results.
    with redirect_stdout(sys.stderr):
        outputs = of_release(request.folder).evaluate(request, progress)
    # Before any output, which a closed pipe would end.
    written = outputs.write(out) if out else []
    if as_json:
        print_json(outputs.figures)
    else:
        for table in outputs.tables:
            show_table(table.title, table.header, table.rows, table.note)
    progress.warn(outputs.warnings)
    if out:
        say(f"Wrote {', '.join(written)} in {out}", aside=as_json)
        say_next(f"open {out / REPORT}", aside=as_json)
    else:
        say_next("add --out DIR for tables and a report.", aside=as_json)


def _write_inputs(source: CorpusSettings, folder: Path) -> None:
    if recipe_of_release(folder_of(source)) != MAIN_RECIPE:
        raise InputError("An npz for an mmir release follows its two tables row by row.")
    prepare_folder(folder)
    write_inputs(open_dataset(source), folder, progress)
    say_next(
        f"embed the `images` and `texts` of {folder / INPUTS} in their order, save them with "
        "numpy.savez(FILE, image=..., text=...), and give --embeddings FILE."
    )


def audit(
    release: ReleaseArgument,
    against: str | None = option("CORPUS", "Look for the same pictures in this corpus."),
    images: str | None = option("DIR", "That corpus's images, if they are not found."),
    split: str | None = option("NAME|FILE", "Take only this split of that corpus."),
    encoding: str | None = options.ENCODING,
    quick: bool = flag("--quick", "Leave out the checks that need a model."),
    as_json: JsonOption = False,
) -> None:
    if not against and (images or split or encoding):
        raise InputError(
            "--images, --split and --encoding describe --against CORPUS. Name that too."
        )
    corpus = source_of(against, split, images=images, encoding=encoding) if against else None
    found = audit_release(release, progress, quick=quick, against=corpus)
    if as_json:
        print_json(found.figures)
    else:
        _show_audit(found)
    progress.warn(list(found.warnings))
    blind, verdicts = found.blind, {each.verdict for each in found.baselines}
    advice = f"score a model with {command('evaluate', release, '--model', 'NAME')}."
    if found.faults:
        say(f"Faults: {', '.join(found.faults)}.", "red", aside=as_json)
        advice = "mend these and build again, or publish them with your scores."
    elif verdicts & {"leak", "expected"}:
        say("There is no fault to mend, but there is a shortcut.", "yellow", aside=as_json)
        advice = "state it with your scores."
    elif verdicts != {"pass"}:
        say("No fault was found, but there are too few groups to be sure.", "yellow", aside=as_json)
    else:
        say("The checks that ran found no fault.", "green", aside=as_json)
    say_next(f"{advice} {blind.summary}", aside=as_json)
    raise typer.Exit(1 if found.faults else 0)


def _show_audit(found: Audit) -> None:
    for table in audit_tables(found):
        show_table(table.title, table.header, table.rows, table.note)
    if unmeasured := dict.fromkeys(b.twins for b in found.baselines if b.verdict == "too_few"):
        say(f"Too few groups for blind baselines: {', '.join(unmeasured)}.", "yellow")
    for advice in dict.fromkeys(each.advice for each in found.baselines if each.advice):
        own = [each for each in found.baselines if each.advice == advice]
        named = "unsure" if own[0].groups_needed else ", ".join(each.finding for each in own)
        say(f"{named}: {advice}")
    if not found.models:
        say("Not checked with --quick: image features, nearest images, and fit to other images.")
    for name, clashes in found.clashes.items():
        (title, remedy), more = CLASHES[name], clashes.count > _MOST_EXAMPLES
        say(f"{title}: {clashes.count}{' (--json lists more)' * more}", "bold")
        for clash in clashes.examples[:_MOST_EXAMPLES]:
            say(f"  {clash.image} and {clash.other}" + f": {clash.caption}" * bool(clash.caption))
        if clashes.count:
            say(f"  {remedy}")
