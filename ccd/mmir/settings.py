"""The settings in the `ccd.toml` of an mmir workspace."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ccd.core.records import SettingsTable
from ccd.core.secrets import ServerUrl
from ccd.core.settings import (
    BudgetSettings,
    CorpusSettings,
    Count,
    Licence,
    ReviewSettings,
    Settings,
    Share,
    wants_vlm,
)
from ccd.mmir import RECIPE

UNKNOWN_LANGUAGE = "und"
RATED = ("entity_images", "queries")


class _Confirming(SettingsTable):
    checker: Literal["siglip", "detector", "vlm"]
    # The confidence needed, by category.
    thresholds: dict[str, Share]

    @field_validator("thresholds")
    @classmethod
    def _complete(cls, given: dict[str, float]) -> dict[str, float]:
        default = cls.model_fields["thresholds"].default["default"]
        return {"default": default} | {name.casefold(): value for name, value in given.items()}

    def threshold(self, category: str | None) -> float:
        return self.thresholds.get(category or "", self.thresholds["default"])


class EntitySettings(_Confirming):
    paths: tuple[str, ...] = ()
    """Tables and folders of candidate images for entities."""
    images: str | None = None
    """The folder of the tables' images, if they lie neither beside the table nor with the
    corpus's."""
    pages: bool = False
    """Take candidates from the corpus's own pages."""
    wikidata: bool = False
    """Take candidates from Wikidata and Commons."""
    wikidata_url: ServerUrl = "https://www.wikidata.org/w/api.php"
    """The address of Wikidata's API."""
    look_up_licences: bool = True
    """Ask Commons for the licence of a candidate from there that states none."""
    licence: Licence = None
    """The SPDX id of the licence of candidates that state none."""
    max_candidates: Count = 20
    """The most images considered for one entity."""
    checker: Literal["siglip", "detector", "vlm"] = "siglip"
    """What confirms that an image shows its entity: "siglip", "detector" or "vlm"."""
    # A model knows a dog when it sees one, but few named people and places.
    thresholds: dict[str, Share] = {"default": 0.9, "person": 0.7, "place": 0.7}
    """The confidence that it needs, by the entity's category."""


class QuerySettings(_Confirming):
    linker: Literal["names", "vlm"] = "names"
    """What finds entities in a caption: "names" matches the known ones; "vlm" is the model in
    [vlm]."""
    language: str = Field(UNKNOWN_LANGUAGE, pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]+)*$")
    """The language of captions whose corpus states none."""
    checker: Literal["siglip", "detector", "vlm"] = "detector"
    """What finds them in the photo: "detector", "siglip" or "vlm". "detector" asks SigLIP 2 about
    names that it has no class for."""
    thresholds: dict[str, Share] = {"default": 0.5}
    """The confidence that it needs, by the entity's category."""


class RatingSettings(ReviewSettings):
    sample: Count = 200
    """How many entity images, and how many queries, are rated."""
    people: int = Field(3, ge=1, le=9)
    """How many people rate each."""

    def gates_in_use(self) -> list[str]:
        return list(RATED)

    def people_at(self, gate: str) -> int:
        return self.people


class MmirBudgetSettings(BudgetSettings):
    requests: int | None = Field(None, ge=0)
    """The most questions to a model that one build asks; the rest wait for the next."""
    searches: int | None = Field(None, ge=0)
    """The most searches of web services that one build asks for."""


class MmirSettings(Settings):
    SHOWN = (
        *(f"entities.{key}" for key in ("paths", "pages", "wikidata", "checker")),
        *(f"queries.{key}" for key in ("language", "linker", "checker")),
        *Settings.SHOWN,
    )

    recipe: str = RECIPE
    also: tuple[CorpusSettings, ...] = ()
    """Further corpus files, such as the other splits: an `[[also]]` for each, with the keys of
    `[corpus]`."""
    entities: EntitySettings = EntitySettings()
    queries: QuerySettings = QuerySettings()
    review: RatingSettings = RatingSettings()
    budget: MmirBudgetSettings = MmirBudgetSettings()

    @classmethod
    def implied_by(cls, values: dict[str, Any]) -> dict[str, dict[str, Any]]:
        if not wants_vlm(values):
            return {}
        roles = {"entities": {"checker": "vlm"}, "queries": {"linker": "vlm", "checker": "vlm"}}
        return super().implied_by(values) | roles

    @model_validator(mode="after")
    def _has_entities(self) -> Self:
        entities = self.entities
        if entities.paths or entities.pages or (entities.wikidata and self.queries.linker == "vlm"):
            return self
        raise ValueError(
            "there are no entities to look for. Give --entities a table, a folder or `pages` "
            "(entities.paths or entities.pages in ccd.toml). `wikidata` alone needs a "
            "vision-language model to find the names"
        )

    @property
    def sources(self) -> tuple[CorpusSettings, ...]:
        return self.corpus, *self.also

    def _private(self) -> dict[str, Any]:
        return {"also": True, "entities": {"paths", "images", "wikidata_url"}}
