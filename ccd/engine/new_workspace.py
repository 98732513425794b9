"""Makes a workspace for a corpus."""

import os
from pathlib import Path

from ccd.backends.plugins import require_importable
from ccd.core.errors import InputError
from ccd.core.files import CONFIG_FILE, write_atomically
from ccd.core.settings import CorpusSettings, Settings
from ccd.corpus.entries import Corpus
from ccd.corpus.hub import hub_address
from ccd.corpus.probe import NOT_DOWNLOADED, inspect_corpus, nothing_usable
from ccd.corpus.reader import open_corpus
from ccd.engine.settings_file import settings_text


def require_free(root: Path) -> Path:
    root = root.expanduser().resolve()
    if (root / CONFIG_FILE).exists():
        raise InputError(
            f"{root} is already a workspace. Change its {CONFIG_FILE}, or choose another folder."
        )
    if root.is_file():
        raise InputError(f"{root} is a file. Name a folder for the workspace.")
    return root


def write_settings(root: Path, settings: Settings) -> None:
    require_importable(settings, root)
    write_atomically(root / CONFIG_FILE, settings_text(settings).encode())


def open_usable(source: CorpusSettings, min_side: int, *, needs_captions: bool) -> Corpus:
    corpus = open_corpus(source, Path.cwd())
    for part in filter(None, (corpus, corpus.extends)):
        example = ""
        for entry, probe in inspect_corpus(part, min_side, needs_captions=needs_captions):
            if probe.reason in (None, NOT_DOWNLOADED):
                break
            example = example or f"{entry.name}: {probe.detail}"
        else:
            raise nothing_usable(part, example or "it lists none")
    return corpus


def seen_from(root: Path, source: CorpusSettings) -> CorpusSettings:
    paths = {name: text for name in CorpusSettings.PATHS if (text := getattr(source, name))}
    seen = {name: path_from(root, text) for name, text in paths.items()}
    if address := hub_address(source.path, Path.cwd()):
        seen["path"] = address[0]
    return source.model_copy(update=seen)


def path_from(root: Path, text: str) -> str:
    """A path inside the workspace becomes relative, so that it moves with it."""
    path = Path(os.path.abspath(Path(text).expanduser()))
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)
