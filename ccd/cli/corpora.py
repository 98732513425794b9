"""The commands for use before a build: `inspect`, `init` and `compare`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ccd.cli.console import JsonOption, WorkspaceArgument, command, print_json, say, say_next

if TYPE_CHECKING:
    from PIL import Image

ImagesOption = Annotated[
    str | None, typer.Option(metavar="DIR", help="The images' folder, if it is not found.")
]
SplitOption = Annotated[str | None, typer.Option(metavar="NAME", help="Take only this split.")]
_MOST_EXAMPLES = 20


def inspect(
    path: Annotated[str, typer.Argument(metavar="CORPUS", help="A captions file or a folder.")],
    images: ImagesOption = None,
    split: SplitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read a corpus and say what is in it. Nothing is written."""
    from ccd.cli.progress import TerminalProgress
    from ccd.pipeline.config import ScreenSettings
    from ccd.pipeline.corpus.reader import open_corpus
    from ccd.pipeline.corpus.settings import CorpusSettings
    from ccd.pipeline.engine.ingest import nothing_usable
    from ccd.pipeline.engine.inspect import inspect_corpus
    from ccd.pipeline.licences import may_edit

    corpus = open_corpus(CorpusSettings(path=path, images=images, split=split), Path.cwd())
    say(f"Detected {corpus.format}, with images in {corpus.images}", aside=as_json)
    licences, rejected, captions = Counter[str](), Counter[str](), 0
    examples: list[str] = []
    with TerminalProgress() as progress:
        progress.start("Reading images", corpus.size)
        for entry, probe in inspect_corpus(corpus, ScreenSettings().min_side):
            progress.advance()
            if probe.reason:
                rejected[probe.reason] += 1
                if len(examples) < _MOST_EXAMPLES:
                    examples.append(f"{entry.name}: {probe.detail} ({probe.reason})")
            else:
                licences[entry.licence] += 1
                captions += len(entry.captions)
            if as_json:
                line = {"image": entry.name, "captions": entry.captions, "licence": entry.licence}
                size = dict(zip(("width", "height"), probe.size or (), strict=False))
                print_json(line | {"status": probe.reason or "ok"} | size)
    for warning in corpus.warnings:
        say(f"Warning: {warning}", "yellow", aside=True)
    if not licences:
        raise nothing_usable(corpus, examples[0] if examples else "it lists none")
    editable = sum(count for licence, count in licences.items() if may_edit(licence))
    say(f"{licences.total()} usable images, with {captions} captions.", aside=as_json)
    say(f"Licences: {_tally(licences)}. {editable} images may be edited.", aside=as_json)
    if rejected:
        say(f"Unusable: {_tally(rejected)}.", "yellow", aside=as_json)
        say("\n".join(f"  {example}" for example in examples), aside=as_json)
    options = [*(["--images", images] if images else []), *(["--split", split] if split else [])]
    say_next(
        f"make a workspace with {command('init', 'DIR', '--corpus', path, *options)}.",
        aside=as_json,
    )


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def init(
    folder: WorkspaceArgument,
    corpus: Annotated[str, typer.Option(metavar="CORPUS", help="A captions file or a folder.")],
    images: ImagesOption = None,
    split: SplitOption = None,
    licence: Annotated[
        str | None,
        typer.Option(metavar="SPDX", help="The licence of corpus images that state none."),
    ] = None,
    pool: Annotated[
        str | None, typer.Option(metavar="CORPUS", help="Licensed images to search for twins.")
    ] = None,
    profile: Annotated[
        str, typer.Option(metavar="cpu|gpu", help="The set of default backends.")
    ] = "cpu",
    vlm_url: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="An OpenAI-compatible server. Repeat it for several."),
    ] = None,
    edit_url: Annotated[
        str | None, typer.Option(metavar="URL", help="An image-edit server.")
    ] = None,
    review: Annotated[
        str | None, typer.Option(metavar="none|label-studio", help="Who verifies the twins.")
    ] = None,
    review_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Your team's Label Studio.")
    ] = None,
) -> None:
    """Make a workspace for a corpus."""
    from ccd.pipeline.config import backend_options
    from ccd.pipeline.new_workspace import create_workspace

    values = {
        **backend_options(profile, vlm_url, edit_url, review, review_url),
        "corpus": {"path": corpus, "images": images, "split": split, "licence": licence},
        "pool": {"path": pool} if pool else None,
    }
    workspace, opened = create_workspace(folder, values)
    say(f"Detected {opened.format}, with images in {opened.images}")
    say(f"Settings: {workspace.config}")
    pilot, full = command("build", folder, "--limit", 10), command("build", folder)
    say_next(f"try a pilot with {pilot}, or build it all with {full}.")


def compare(
    first: Annotated[Path, typer.Argument(metavar="IMAGE")],
    second: Annotated[Path, typer.Argument(metavar="IMAGE")],
    as_json: JsonOption = False,
) -> None:
    """Say whether two files show the same picture."""
    from ccd.pipeline.images.compare import SAME_BELOW
    from ccd.pipeline.images.compare import compare as compare_images

    found = compare_images(_open_image(first), _open_image(second))
    if as_json:
        print_json(
            {"same": found.same, "phash_distance": found.phash_distance, "change": found.change}
        )
        return
    say(
        f"{'The same picture' if found.same else 'Different pictures'}: change {found.change} "
        f"(copies score under {SAME_BELOW:g}), pHash distance {found.phash_distance}."
    )
    say_next(
        "keep one; a build would reject the other." if found.same else "both can be in one dataset."
    )


def _open_image(path: Path) -> "Image.Image":
    from ccd.pipeline.corpus.entries import Location
    from ccd.pipeline.errors import InputError, Rejection
    from ccd.pipeline.images.codec import decode

    try:
        return decode(Location(path=str(path)).read())
    except Rejection as error:
        raise InputError(f"Cannot compare {path}: {error.detail}.") from error
