"""Makes a workspace for a corpus."""

import json
import os
from pathlib import Path
from typing import Any

from ccd.pipeline.config import CONFIG_FILE, parse_settings
from ccd.pipeline.corpus.entries import Corpus
from ccd.pipeline.corpus.reader import open_corpus
from ccd.pipeline.corpus.settings import CorpusSettings
from ccd.pipeline.engine.inspect import NOT_DOWNLOADED, inspect_corpus, nothing_usable
from ccd.pipeline.errors import InputError
from ccd.pipeline.files import write_atomically
from ccd.pipeline.templating import render
from ccd.pipeline.workspace import Workspace


def create_workspace(root: Path, values: dict[str, Any]) -> tuple[Workspace, Corpus]:
    """`values` are settings as in ccd.toml, with paths relative to the current folder."""
    root = root.expanduser().resolve()
    if (root / CONFIG_FILE).exists():
        raise InputError(
            f"{root} is already a workspace. Change its {CONFIG_FILE}, or choose another folder."
        )
    if root.is_file():
        raise InputError(f"{root} is a file. Name a folder for the workspace.")
    settings = parse_settings(values, "The options")
    corpus = _open_usable(settings.corpus, settings.screen.min_side, needs_captions=True)
    places = {"corpus": _seen_from(root, settings.corpus)}
    if settings.pool:
        pool = _open_usable(settings.pool, settings.screen.min_side, needs_captions=False)
        corpus.warnings.extend(pool.warnings)
        places["pool"] = _seen_from(root, settings.pool)
    text = render("ccd.toml", settings=settings.model_copy(update=places), toml=_toml)
    write_atomically(root / CONFIG_FILE, text.encode())
    return Workspace(root), corpus


def _open_usable(source: CorpusSettings, min_side: int, *, needs_captions: bool) -> Corpus:
    corpus = open_corpus(source, Path.cwd())
    for part in filter(None, (corpus, corpus.extends)):
        _require_usable(part, min_side, needs_captions=needs_captions)
    return corpus


def _require_usable(corpus: Corpus, min_side: int, *, needs_captions: bool) -> None:
    example = ""
    for entry, probe in inspect_corpus(corpus, min_side, needs_captions=needs_captions):
        if probe.reason in (None, NOT_DOWNLOADED):
            return
        example = example or f"{entry.name}: {probe.detail}"
    raise nothing_usable(corpus, example or "it lists none")


def _seen_from(root: Path, source: CorpusSettings) -> CorpusSettings:
    """Paths inside the workspace become relative, so that they move with it."""

    def rewritten(text: str) -> str:
        path = Path(os.path.abspath(Path(text).expanduser()))
        return path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)

    paths = {name: getattr(source, name) for name in CorpusSettings.PATHS}
    return source.model_copy(update={name: rewritten(text) for name, text in paths.items() if text})


def _toml(value: object) -> str:
    # JSON's strings, numbers, booleans and arrays are TOML's too, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
