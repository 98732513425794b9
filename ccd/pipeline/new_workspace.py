"""Makes a workspace for twins."""

from pathlib import Path
from typing import Any

from ccd.corpus.entries import Corpus
from ccd.engine.new_workspace import open_usable, require_free, seen_from, write_settings
from ccd.engine.settings_file import parse_settings
from ccd.pipeline.ingest.corpus import language_warnings
from ccd.pipeline.settings import TwinSettings
from ccd.store.workspace import Workspace


def create_workspace(root: Path, values: dict[str, Any]) -> tuple[Workspace, Corpus]:
    """`values` are settings as in ccd.toml, with paths relative to the current folder."""
    root = require_free(root)
    settings = parse_settings(TwinSettings, values, "The options")
    corpus = open_usable(settings.source, settings.screen.min_side, needs_captions=True)
    corpus.warnings[:0] = language_warnings(corpus, settings)
    places = {"corpus": seen_from(root, settings.corpus)}
    if settings.pool:
        pool = open_usable(settings.pool, settings.screen.min_side, needs_captions=False)
        corpus.warnings.extend(pool.warnings)
        places["pool"] = seen_from(root, settings.pool)
    write_settings(root, settings.model_copy(update=places))
    return Workspace(root), corpus
