"""The commands that need no workspace: `inspect`, `compare` and `init`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar
from urllib.parse import urlsplit

import typer

from ccd.cli.console import JsonOption, WorkspaceArgument, command, print_json, say, say_next
from ccd.cli.progress import TerminalProgress

if TYPE_CHECKING:
    from PIL import Image

    from ccd.corpus.entries import Corpus
    from ccd.corpus.inspect import Findings
    from ccd.store.workspace import Workspace

T = TypeVar("T")

ImagesOption = Annotated[
    str | None, typer.Option(metavar="DIR", help="The images' folder, if it is not found.")
]
SplitOption = Annotated[
    str | None,
    typer.Option(metavar="NAME|FILE", help="Take only this split, or the images in this list."),
]
ImageColumnOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The column with the images, or JMESPath."),
]
CaptionColumnOption = Annotated[
    str | None,
    typer.Option(metavar="NAME[,NAME]", help="The columns with captions, or JMESPath."),
]
EncodingOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of text that is not Unicode, such as gbk.")
]
LicencesFromOption = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="COCO's captions file or folder, to take licences from."),
]
_MOST_WARNINGS = 10
_BUILT_IN_SOURCES = ("pages", "wikidata")


def inspect(
    path: Annotated[str, typer.Argument(metavar="CORPUS", help="A captions file or a folder.")],
    images: ImagesOption = None,
    split: SplitOption = None,
    image_column: ImageColumnOption = None,
    caption_column: CaptionColumnOption = None,
    encoding: EncodingOption = None,
    licences_from: LicencesFromOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read a corpus and say what is in it. Nothing is written or downloaded."""
    from ccd.corpus.reader import open_corpus
    from ccd.engine.settings_file import source_of

    options = {
        "images": images,
        "split": split,
        "image_column": image_column,
        "caption_column": caption_column,
        "encoding": encoding,
        "licences_from": licences_from,
    }
    corpus = open_corpus(source_of(path, **options), Path.cwd())
    say(_detected(corpus), aside=as_json)
    _report(corpus, as_json=as_json)
    given = [(f"--{name.replace('_', '-')}", value) for name, value in options.items() if value]
    init = command("init", "DIR", "--corpus", path, *chain.from_iterable(given))
    say_next(f"make a workspace with {init}.", aside=as_json)


def _detected(corpus: "Corpus") -> str:
    has_folder = not next(corpus.entries()).location
    return f"Detected {corpus.format}{f', with images in {corpus.images}' if has_folder else ''}"


def _report(corpus: "Corpus", *, as_json: bool) -> None:
    from ccd.core.settings import ScreenSettings
    from ccd.corpus.inspect import Findings, inspect_corpus, nothing_usable, with_copies_noted
    from ccd.pipeline.language import language_warnings

    def counted(results: Iterable[T]) -> Iterator[T]:
        for result in results:
            progress.advance()
            yield result

    found = Findings()
    with TerminalProgress() as progress:
        progress.start("Reading images", corpus.size)
        results = counted(inspect_corpus(corpus, ScreenSettings().min_side))
        for entry, probe in with_copies_noted(results, corpus.warnings):
            found.add(entry, probe)
            if as_json:
                line = {"image": entry.name, "captions": entry.captions, "licence": entry.licence}
                size = dict(zip(("width", "height"), probe.size or (), strict=False))
                print_json(line | {"status": probe.reason or "ok"} | size)
    show_warnings([*corpus.warnings, *language_warnings(corpus)])
    if not found.licences:
        raise nothing_usable(corpus, found.examples[0])
    say(_summary(found, corpus), aside=as_json)
    if found.rejected:
        say(f"Unusable: {_tally(found.rejected)}.", "yellow", aside=as_json)
        say("\n".join(f"  {example}" for example in found.examples), aside=as_json)
        if (more := found.rejected.total() - len(found.examples)) and not as_json:
            say(f"  and {more} more, which --json lists")


def _summary(found: "Findings", corpus: "Corpus") -> str:
    from ccd.core.licences import may_edit

    files = found.licences.total() - found.links
    counts = [
        *([f"{files} usable images"] if files else []),
        *([f"{found.links} links, which a build downloads"] if found.links else []),
    ]
    twins = f" {found.twins} of them are twins, which a build keeps." if found.twins else ""
    captions = "for a model to caption" if corpus.is_bare else f"with {found.captions} captions"
    editable = sum(count for licence, count in found.licences.items() if may_edit(licence))
    return (
        f"{' and '.join(counts)}, {captions}.{twins}\n"
        f"Licences: {_tally(found.licences)}. {editable} images may be edited."
    )


def show_warnings(warnings: list[str]) -> None:
    from ccd.core.messages import summed_up

    for warning in summed_up(warnings):
        say(f"Warning: {warning}", "yellow", aside=True)


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def compare(
    first: Annotated[Path, typer.Argument(metavar="IMAGE")],
    second: Annotated[Path, typer.Argument(metavar="IMAGE")],
    aspect: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Also screen the second as such an edit of the first."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Say whether two files show the same picture, and how far the second has moved."""
    from ccd.images.compare import SAME_BELOW
    from ccd.images.compare import compare as compare_images
    from ccd.images.same_picture import is_same_picture, views_of
    from ccd.pipeline.screen import drift_between, rejection_of

    images = _open_image(first), _open_image(second)
    found, drift = compare_images(*images), drift_between(*images)
    same = is_same_picture(*map(views_of, images))
    rejection = rejection_of(images[0], _open_image(second, True), aspect) if aspect else None
    if as_json:
        figures = {"same": same, "phash_distance": found.phash_distance}
        screen = {"screen": rejection.reason if rejection else "ok"} if aspect else {}
        print_json(figures | {"change": found.change, "drift": drift} | screen)
        return
    verdict = "The same picture" if same else "Different pictures"
    if same != found.same:
        verdict += ", but for a border or colour profile" if same else ", in their fine detail"
    say(
        f"{verdict}: change {found.change} "
        f"(copies score under {SAME_BELOW:g}), pHash distance {found.phash_distance}, "
        + ("and they cannot be aligned." if drift is None else f"drift {drift:.1%}.")
    )
    if rejection:
        say(f"The screen rejects the edit as {rejection.reason}: {rejection.detail}.", "yellow")
    elif aspect:
        say("The edit passes the screen. Whether it is good is for the check.")
    else:
        advice = "keep one; a build would reject the other."
        say_next(advice if same else "both can be in one dataset.")


def _open_image(path: Path, keeps_alpha: bool = False) -> "Image.Image":
    from ccd.core.errors import InputError, Rejection
    from ccd.corpus.entries import Location
    from ccd.images.codec import decode

    try:
        return decode(Location(path=str(path)).read(), keeps_alpha=keeps_alpha)
    except Rejection as error:
        raise InputError(f"Cannot compare {path}: {error.detail}.") from error


def init(
    folder: WorkspaceArgument,
    corpus: Annotated[str, typer.Option(metavar="CORPUS", help="A captions file or a folder.")],
    images: ImagesOption = None,
    split: SplitOption = None,
    licence: Annotated[
        str | None,
        typer.Option(metavar="SPDX", help="The licence of corpus images that state none."),
    ] = None,
    image_column: ImageColumnOption = None,
    caption_column: CaptionColumnOption = None,
    encoding: EncodingOption = None,
    licences_from: LicencesFromOption = None,
    extend: Annotated[
        str | None,
        typer.Option(metavar="DATASET", help="An earlier dataset whose groups are kept."),
    ] = None,
    pool: Annotated[
        str | None, typer.Option(metavar="CORPUS", help="Licensed images to search for twins.")
    ] = None,
    profile: Annotated[
        str, typer.Option(metavar="cpu|hosted|gpu", help="The set of default backends.")
    ] = "cpu",
    vlm_url: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="An OpenAI-compatible server. Repeat it for several."),
    ] = None,
    edit_url: Annotated[
        str | None, typer.Option(metavar="URL", help="An image-edit server.")
    ] = None,
    vlm_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The vision-language model's name there.")
    ] = None,
    edit_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The image editor's name there.")
    ] = None,
    review: Annotated[
        str | None, typer.Option(metavar="none|label-studio", help="Who verifies the twins.")
    ] = None,
    review_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Your team's Label Studio.")
    ] = None,
    recipe: Annotated[
        str,
        typer.Option(metavar="twins|mmir", help="mmir makes masked captions with entity images."),
    ] = "twins",
    entities: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH|pages|wikidata",
            help="For mmir: a source of entity images. Repeat for more.",
        ),
    ] = None,
    entity_licence: Annotated[
        str | None,
        typer.Option(
            metavar="SPDX", help="For mmir: the licence of entity images that state none."
        ),
    ] = None,
    language: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="For mmir: the language of captions that state none."),
    ] = None,
    also: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CORPUS", help="For mmir: a further corpus file, such as another split."
        ),
    ] = None,
) -> None:
    """Make a workspace for a corpus."""
    from ccd.core.errors import InputError
    from ccd.engine.settings_file import backend_options, split_settings
    from ccd.recipes import named

    source = {
        "images": images,
        **split_settings(split),
        "licence": licence,
        "image_column": image_column,
        "caption_column": caption_column,
        "encoding": encoding,
        "licences_from": licences_from,
        "extends": extend,
    }
    values = {
        **backend_options(profile, vlm_url, edit_url, review, review_url, vlm_model, edit_model),
        "corpus": {"path": corpus} | source,
        **({"pool": {"path": pool, "encoding": encoding}} if pool else {}),
    }
    chosen = named(recipe, "--recipe")
    if recipe == "mmir":
        values["also"] = [{"path": path} | source for path in also or ()]
        values["entities"] = _entity_sources(entities or ["pages"]) | {"licence": entity_licence}
        values["queries"] = {"language": language} if language else {}
    elif entities or entity_licence or language or also:
        raise InputError("--entities, --entity-licence, --language and --also need --recipe mmir.")
    workspace, opened = chosen.create_workspace(folder, values)
    say(_detected(opened))
    if opened.extends:
        say(f"It extends {opened.extends.format}, with images in {opened.extends.images}")
    show_warnings(opened.warnings[:_MOST_WARNINGS])
    if len(opened.warnings) > _MOST_WARNINGS:
        say("`ccd inspect` lists the other warnings.", aside=True)
    say(f"Settings: {workspace.config}")
    if profile == "hosted":
        _show_providers(workspace)
        estimate = command("build", folder, "--dry-run")
        say_next(
            f"see the cost with {estimate}, and try {command('build', folder, '--limit', 20)}."
        )
        return
    pilot, full = command("build", folder, "--limit", 10), command("build", folder)
    say_next(f"try a pilot with {pilot}, or build it all with {full}.")


def _entity_sources(given: list[str]) -> dict[str, object]:
    paths = [source for source in given if source not in _BUILT_IN_SOURCES]
    return {source: True for source in _BUILT_IN_SOURCES if source in given} | {"paths": paths}


def _show_providers(workspace: "Workspace") -> None:
    """Who will get a hosted workspace's photos, and what may be spent."""
    from ccd.core.backend_settings import EditSettings
    from ccd.core.messages import money
    from ccd.core.providers import HUGGING_FACE, provider_at
    from ccd.core.settings import credit_advice
    from ccd.recipes import settings_of

    settings = settings_of(workspace)
    vlm, edit = settings.vlm, getattr(settings, "edit", None)
    say("A build sends your photos and captions to the provider, under its terms:", "yellow")
    urls = [HUGGING_FACE] if vlm.api == "huggingface" else vlm.urls
    roles = [(vlm.model, url, "CCD_VLM_API_KEY", provider_at(url).passes_chat_to) for url in urls]
    prices = f"{money(vlm.input_price)} and {money(vlm.output_price)} a million tokens in and out"
    if isinstance(edit, EditSettings):
        url = edit.url or HUGGING_FACE
        roles.append((edit.model, url, "CCD_EDIT_API_KEY", provider_at(url).passes_edits_to))
        prices += f", and {money(edit.price)} an edit"
    for model, url, key, others in roles:
        place = provider_at(url).name or urlsplit(url).netloc
        key = "HF_TOKEN" if url == HUGGING_FACE else key
        say(
            f"  {model} at {place} (key: {key})" + f", which passes them to {others}" * bool(others)
        )
    if advice := credit_advice(settings):
        say(advice, "yellow")
    say(
        f"It spends at most {money(settings.budget.dollars or 0)} in all, counted at {prices}. "
        "Those prices are assumed: put your provider's, and your budget, in ccd.toml."
    )
