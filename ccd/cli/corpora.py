"""The commands that need no workspace: `inspect`, `compare` and `init`."""

from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer
from PIL import Image

from ccd.cli import options
from ccd.cli.console import command, print_json, progress, say, say_next
from ccd.cli.options import JsonOption, argument, option
from ccd.core.backend_settings import EditSettings
from ccd.core.errors import InputError, Rejection
from ccd.core.licences import may_edit
from ccd.core.messages import money
from ccd.core.providers import HUGGING_FACE, provider_at
from ccd.core.settings import CorpusSettings, ScreenSettings, credit_advice
from ccd.corpus.entries import Corpus, Location
from ccd.corpus.probe import NOT_DOWNLOADED, inspect_corpus, nothing_usable, with_copies_noted
from ccd.corpus.reader import open_corpus
from ccd.engine.settings_file import source_of, split_settings
from ccd.images.codec import decode
from ccd.images.compare import SAME_BELOW
from ccd.images.compare import compare as compare_images
from ccd.images.same_picture import is_same_picture, views_of
from ccd.pipeline.ingest.corpus import language_warnings
from ccd.pipeline.screen import drift_between, rejection_of
from ccd.recipes import create_workspace, settings_of
from ccd.store.workspace import Workspace

_CORPUS = "A captions file, a folder, or a dataset's id on Hugging Face."
_MOST_WARNINGS, _MOST_EXAMPLES = 10, 20
_BUILT_IN_SOURCES = ("pages", "wikidata")


def inspect(
    context: typer.Context,
    path: Annotated[str, argument("CORPUS", _CORPUS)],
    images: str | None = options.IMAGES,
    split: str | None = options.SPLIT,
    image_column: str | None = options.IMAGE_COLUMN,
    caption_column: str | None = options.CAPTION_COLUMN,
    encoding: str | None = options.ENCODING,
    licences_from: str | None = options.LICENCES_FROM,
    as_json: JsonOption = False,
) -> None:
    stated = _corpus_options(context)
    corpus = open_corpus(source_of(path, **stated), Path.cwd())
    say(_detected(corpus), aside=as_json)
    _report(corpus, as_json=as_json)
    given = [(f"--{name.replace('_', '-')}", value) for name, value in stated.items()]
    init = command("init", "DIR", "--corpus", path, *chain.from_iterable(given))
    say_next(f"make a workspace with {init}.", aside=as_json)


def _corpus_options(context: typer.Context) -> dict[str, str]:
    """Those that were given, of the options that are named after a key of `[corpus]`."""
    given = {name: context.params.get(name) for name in CorpusSettings.model_fields}
    return {name: value for name, value in given.items() if value and name != "path"}


def _detected(corpus: Corpus) -> str:
    has_folder = not next(corpus.entries()).location
    return f"Detected {corpus.format}{f', with images in {corpus.images}' if has_folder else ''}"


def _report(corpus: Corpus, *, as_json: bool) -> None:
    totals, counts, licences, rejected = (Counter[str]() for _ in range(4))
    examples: list[str] = []
    progress.start("Reading images", corpus.size)
    results = progress.counted(inspect_corpus(corpus, ScreenSettings().min_side))
    for entry, probe in with_copies_noted(results, corpus.warnings):
        if as_json:
            line = {"image": entry.name, "captions": entry.captions, "licence": entry.licence}
            size = dict(zip(("width", "height"), probe.size or (), strict=False))
            print_json(line | {"status": probe.reason or "ok"} | size)
        # A link counts as usable until it is tried.
        if probe.reason in (None, NOT_DOWNLOADED):
            licences[entry.licence] += 1
            totals["links, which a build downloads" if probe.reason else "usable images"] += 1
            counts.update(captions=len(entry.captions), twins=bool(entry.twin_of))
        else:
            rejected[probe.reason or ""] += 1
            if len(examples) < _MOST_EXAMPLES:
                examples.append(f"{entry.name}: {probe.detail} ({probe.reason})")
    progress.warn([*corpus.warnings, *language_warnings(corpus)])
    if not licences:
        raise nothing_usable(corpus, examples[0])
    captions = "for a model to caption" if corpus.is_bare else f"with {counts['captions']} captions"
    twins = f" {counts['twins']} of them are twins, which a build keeps." * bool(counts["twins"])
    editable = sum(count for licence, count in licences.items() if may_edit(licence))
    say(f"{_tally(totals)}, {captions}.{twins}", aside=as_json)
    say(f"Licences: {_tally(licences)}. {editable} images may be edited.", aside=as_json)
    if rejected:
        say(f"Unusable: {_tally(rejected)}.", "yellow", aside=as_json)
        say("\n".join(f"  {example}" for example in examples), aside=as_json)
        if (more := rejected.total() - len(examples)) and not as_json:
            say(f"  and {more} more, which --json lists")


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def compare(
    first: Annotated[Path, typer.Argument(metavar="IMAGE")],
    second: Annotated[Path, typer.Argument(metavar="IMAGE")],
    aspect: str | None = option("ID", "Also screen the second as an edit of this aspect."),
    as_json: JsonOption = False,
) -> None:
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


def _open_image(path: Path, keeps_alpha: bool = False) -> Image.Image:
    try:
        return decode(Location(path=str(path)).read(), keeps_alpha=keeps_alpha)
    except Rejection as error:
        raise InputError(f"Cannot compare {path}: {error.detail}.") from error


def init(
    context: typer.Context,
    folder: Annotated[Path, argument("DIR", "The workspace folder.")],
    corpus: str = option("CORPUS", _CORPUS, ...),
    images: str | None = options.IMAGES,
    split: str | None = options.SPLIT,
    licence: str | None = option("SPDX", "The licence of corpus images that state none."),
    image_column: str | None = options.IMAGE_COLUMN,
    caption_column: str | None = options.CAPTION_COLUMN,
    encoding: str | None = options.ENCODING,
    licences_from: str | None = options.LICENCES_FROM,
    extend: str | None = option("DATASET", "An earlier dataset whose groups are kept."),
    pool: str | None = option("CORPUS", "Licensed images to search for twins."),
    profile: str = option("cpu|hosted|gpu", "The set of default backends.", "cpu"),
    vlm_url: list[str] = option("URL", "An OpenAI-compatible server. Repeat it for several.", []),
    edit_url: str | None = option("URL", "An image-edit server."),
    vlm_model: str | None = option("NAME", "The vision-language model's name there."),
    edit_model: str | None = option("NAME", "The image editor's name there."),
    review: str | None = option("none|label-studio", "Who verifies the twins."),
    review_url: str | None = option("URL", "Your team's Label Studio."),
    recipe: str = option("twins|mmir", "mmir makes masked captions with entity images.", "twins"),
    entities: list[str] = option("PATH|pages|wikidata", "For mmir: entity images. Repeatable.", []),
    entity_licence: str | None = option("SPDX", "For mmir: --licence for entity images."),
    language: str | None = option("CODE", "For mmir: that of captions that state none."),
    also: list[str] = option("CORPUS", "For mmir: a further file, such as another split.", []),
) -> None:
    source = _corpus_options(context) | split_settings(split) | {"extends": extend}
    tables: dict[str, dict[str, Any]] = {
        "corpus": source,
        "pool": {"path": pool, "encoding": pool and encoding},
        "vlm": {"urls": vlm_url, "model": vlm_model},
        "edit": {"url": edit_url, "model": edit_model},
        "review": {"tool": review or (review_url and "label-studio"), "url": review_url},
    }
    values: dict[str, Any] = {"profile": profile, "recipe": recipe}
    if recipe == "mmir":
        named = {name: name in (entities or ["pages"]) for name in _BUILT_IN_SOURCES}
        paths = [path for path in entities if path not in named]
        tables["entities"] = named | {"paths": paths, "licence": entity_licence}
        tables["queries"] = {"language": language}
        values["also"] = [{"path": path} | source for path in also]
    elif entities or entity_licence or language or also:
        raise InputError("--entities, --entity-licence, --language and --also need --recipe mmir.")
    for name, table in tables.items():
        if given := {key: value for key, value in table.items() if value}:
            values[name] = given
    workspace, opened = create_workspace(folder, corpus, values)
    say(_detected(opened))
    if opened.extends:
        say(f"It extends {opened.extends.format}, with images in {opened.extends.images}")
    progress.warn(opened.warnings[:_MOST_WARNINGS])
    if len(opened.warnings) > _MOST_WARNINGS:
        say("`ccd inspect` lists the other warnings.", aside=True)
    say(f"Settings: {workspace.config}")
    pilot = command("build", folder, "--limit", 20 if profile == "hosted" else 10)
    if profile == "hosted":
        _show_providers(workspace)
        say_next(f"see the cost with {command('build', folder, '--dry-run')}, and try {pilot}.")
    else:
        say_next(f"try a pilot with {pilot}, or build it all with {command('build', folder)}.")


def _show_providers(workspace: Workspace) -> None:
    """Who will get a hosted workspace's photos, and what may be spent."""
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
        onward = f", which passes them to {others}" if others else ""
        say(f"  {model} at {place} (key: {key}){onward}")
    if advice := credit_advice(settings):
        say(advice, "yellow")
    say(
        f"It spends at most {money(settings.budget.dollars or 0)} in all, counted at {prices}. "
        "Those prices are assumed: put your provider's, and your budget, in ccd.toml."
    )
