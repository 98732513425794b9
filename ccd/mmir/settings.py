"""The settings in the `ccd.toml` of an mmir workspace."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ccd.core.records import Record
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


class _Confirming(Record):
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
    # Tables and folders.
    paths: tuple[str, ...] = ()
    images: str | None = None
    pages: bool = False
    wikidata: bool = False
    wikidata_url: ServerUrl = "https://www.wikidata.org/w/api.php"
    look_up_licences: bool = True
    licence: Licence = None
    max_candidates: Count = 20
    checker: Literal["siglip", "detector", "vlm"] = "siglip"
    # A model knows a dog when it sees one, but few named people and places.
    thresholds: dict[str, Share] = {"default": 0.9, "person": 0.7, "place": 0.7}


class QuerySettings(_Confirming):
    linker: Literal["names", "vlm"] = "names"
    # For captions whose corpus states none.
    language: str = Field(UNKNOWN_LANGUAGE, pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]+)*$")
    checker: Literal["siglip", "detector", "vlm"] = "detector"
    thresholds: dict[str, Share] = {"default": 0.5}


class RatingSettings(ReviewSettings):
    sample: Count = 200
    people: int = Field(3, ge=1, le=9)

    def gates_in_use(self) -> list[str]:
        return list(RATED)

    def people_at(self, gate: str) -> int:
        return self.people


class MmirBudgetSettings(BudgetSettings):
    """The most that one build asks for. None sets no limit."""

    requests: int | None = Field(None, ge=0)
    searches: int | None = Field(None, ge=0)


class MmirSettings(Settings):
    recipe: str = RECIPE
    # Further corpus files, such as the other splits.
    also: tuple[CorpusSettings, ...] = ()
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

    @field_validator("corpus")
    @classmethod
    def _extends_nothing(cls, corpus: CorpusSettings) -> CorpusSettings:
        if corpus.extends:
            raise ValueError("`extends` is for twins only. Remove it")
        return corpus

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

    def _private(self) -> dict[str, Any]:
        return {"also": True, "entities": {"paths", "images", "wikidata_url"}}
