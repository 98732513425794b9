"""The aspects in which a twin may differ from its anchor."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError, model_validator

from ccd.core.errors import InputError, describe_invalid
from ccd.core.files import DATA
from ccd.core.records import Record
from ccd.core.text_files import read_text, read_toml

TAXONOMY_FILE = "taxonomy.toml"
# In an export of a release that has two-way changes of its own.
EXPORTED_TAXONOMY = "taxonomy.json"
# In a backend's identity, the key of whatever it takes from the taxonomy.
ASPECTS = "aspects"


class TwoWayChange(Record):
    """States of which a photo may show any, so that its twin may go either way."""

    name: str = Field(min_length=1)
    # What it applies to, for the proposer.
    of: str = ""
    # Other spellings of a state follow it after a slash.
    states: tuple[Annotated[str, Field(pattern=r"\w")], ...] = Field(min_length=2)
    # The subjects (or all) that may reverse each other's twins. Any other needs its own reverse.
    alike: bool | tuple[str, ...] = False


class Aspect(Record):
    id: str = Field(pattern=r"^[a-z][a-z0-9_-]*\.[a-z][a-z0-9_-]*$")
    label: str
    definition: str
    # A local change leaves most of the picture as it was, which the screen can check.
    local: bool = False
    # Few photos allow it, so it is taken wherever one does.
    scarce: bool = Field(False, exclude_if=lambda scarce: not scarce)
    aliases: tuple[str, ...] = ()
    changes: tuple[TwoWayChange, ...] = Field((), exclude_if=lambda changes: not changes)

    @property
    def dimension(self) -> str:
        return self.id.partition(".")[0]


class Taxonomy(Record):
    aspects: tuple[Aspect, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _ids_are_unique(self) -> "Taxonomy":
        if repeated := {id for id in self.ids if self.ids.count(id) > 1}:
            raise ValueError(f"aspect {min(repeated)} is defined twice")
        return self

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(aspect.id for aspect in self.aspects)

    def id_of(self, name: str) -> str | None:
        """The aspect with this id, label or alias, whatever its case and punctuation."""
        for aspect in self.aspects:
            if words_of(name) in map(words_of, (aspect.id, aspect.label, *aspect.aliases)):
                return aspect.id
        return None

    def get(self, aspect_id: str) -> Aspect | None:
        return next((aspect for aspect in self.aspects if aspect.id == aspect_id), None)

    def changes_of(self, aspect_id: str) -> tuple[TwoWayChange, ...]:
        return aspect.changes if (aspect := self.get(aspect_id)) else ()


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def load_taxonomy(folder: Path | None = None, name: str = TAXONOMY_FILE) -> Taxonomy:
    """The folder's own taxonomy if it has one, else the paper's."""
    path = folder / name if folder and (folder / name).exists() else DATA / TAXONOMY_FILE
    try:
        if path.name == EXPORTED_TAXONOMY:
            return Taxonomy.model_validate_json(read_text(path))
        return Taxonomy.model_validate(read_toml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {describe_invalid(error)}.") from error
