"""Makes a workspace of the mmir recipe."""

from itertools import islice
from pathlib import Path
from typing import Any

from ccd.core.errors import InputError
from ccd.corpus.entries import Corpus
from ccd.corpus.listing import SAMPLE_ROWS
from ccd.engine.new_workspace import open_usable, path_from, require_free, seen_from, write_settings
from ccd.engine.settings_file import parse_settings
from ccd.mmir.entities import read_entities
from ccd.mmir.settings import MmirSettings
from ccd.mmir.wit import open_with_pages, placements
from ccd.store.workspace import Workspace


def create_workspace(root: Path, values: dict[str, Any]) -> tuple[Workspace, Corpus]:
    """`values` are settings as in ccd.toml, with paths relative to the current folder."""
    root, here = require_free(root), Path.cwd()
    settings = parse_settings(MmirSettings, values, "The options")
    least = settings.screen.min_side
    corpus, *others = (open_usable(each, least, needs_captions=True) for each in settings.sources)
    corpus.warnings.extend(warning for other in others for warning in other.warnings)
    entities = settings.entities
    if entities.pages:
        sample = islice(open_with_pages(settings.corpus, here).entries(), SAMPLE_ROWS)
        if not any(place.page for entry in sample for place in placements(entry, "")):
            raise InputError(
                f"{settings.corpus.path} has no page_title column, so its pages name no entities. "
                "Give --entities a table or a folder."
            )
    for path in entities.paths:
        read_entities(path, entities, here, corpus, corpus.warnings)
    own = {
        "paths": tuple(path_from(root, path) for path in entities.paths),
        "images": entities.images and path_from(root, entities.images),
    }
    places = {
        "corpus": seen_from(root, settings.corpus),
        "also": tuple(seen_from(root, source) for source in settings.also),
        "entities": entities.model_copy(update=own),
    }
    write_settings(root, settings.model_copy(update=places))
    return Workspace(root), corpus
