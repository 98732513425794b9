"""The settings of a workspace that makes twins."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ccd.core.backend_settings import EditSettings
from ccd.core.licences import may_edit
from ccd.core.providers import provider_at
from ccd.core.records import UNCHECKED, Operation, SettingsTable
from ccd.core.settings import (
    BudgetSettings,
    CorpusSettings,
    Count,
    Gate,
    GatesSettings,
    LicenceSettings,
    ReleaseSettings,
    ScreenSettings,
    Settings,
    Share,
    is_set,
    wants_vlm,
)


def _accept_unquoted_ids(shares: Any) -> Any:
    """TOML reads `entity.emotion = 0.2` as a table inside a table."""
    if not isinstance(shares, dict):
        return shares
    flat: dict[str, Any] = {}
    for key, value in shares.items():
        inner = value if isinstance(value, dict) else {"": value}
        flat |= {f"{key}.{name}".rstrip("."): share for name, share in inner.items()}
    return flat


AspectShares = Annotated[dict[str, Share], BeforeValidator(_accept_unquoted_ids)]


class BackendSettings(SettingsTable):
    describer: str = "small-models"
    """Captions photos that have none: "small-models" or "vlm"."""
    proposer: str = "grounded"
    """Plans the differences: "grounded" or "vlm"."""
    editor: str = "pixel"
    """Makes edited twins: "pixel", "diffusers", "url", "hosted", "none", or your own
    "module:function". [A name of that form](extending.md#an-editor) runs code."""
    checker: str = "small-models"
    """Confirms that a twin shows its change: "small-models" or "vlm". With "none", no model checks
    twins or captions, and the release says so."""
    captioner: str = "rules"
    """Writes the captions of a group: "rules" or "vlm"."""
    search: tuple[str, ...] = ("pool",)
    """Tried in order: "pool" (once [pool] is set), "openverse", "wikimedia", "google",
    "module:function". [A name of that form](extending.md#a-search-provider) runs code."""


class StrategySettings(SettingsTable):
    per_anchor: int = Field(4, ge=1, le=4)
    """The most twins planned for one photo, from 1 to 4."""
    edit_attempts: Count = 3
    """The most edits tried for one strategy."""
    search_attempts: Count = 3
    """The most hits tried for one strategy, from each provider."""
    pixel_edits: tuple[Operation, ...] = ("mirror",)
    """The pixel editor's edits; with review, use `["recolour", "scenery", "mirror"]`. Those two
    paint clothes and skies, and "restyle" draws sketches, cartoons and monochrome."""
    restyles_per_twin: float = Field(0.5, ge=0)
    """With "restyle", the odds of a style twin for each other twin of a photo. `inf` gives every
    photo one."""
    aspect_targets: AspectShares = Field({}, examples=[{"entity.emotion": 0.2}])
    """The share of twins wanted for an aspect; the others divide the rest evenly. A scarce aspect
    is taken wherever a photo allows it, unless you give it less than an even share."""


class TwinReleaseSettings(ReleaseSettings):
    max_share: AspectShares = {}
    """The largest share of the released twins that an aspect may have. The rest [stay in the
    workspace](releases.md#caps-and-splits)."""
    splits: dict[str, Share] = Field({}, examples=[{"train": 0.8, "test": 0.2}])
    """The shares of new splits, such as `{ train = 0.8, test = 0.2 }`, in place of the corpus's."""
    split_by: str | None = None
    """A column, such as a patient's id. Photos with one value [stay in one
    split](corpora.md#your-own-columns-and-splits), and the value is not released."""

    @field_validator("splits")
    @classmethod
    def _whole(cls, splits: dict[str, float]) -> dict[str, float]:
        for name in splits:
            # It becomes the name of files, and Hugging Face keeps "all" for itself.
            if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name == "all":
                raise ValueError(f"'{name}' cannot name a split. Use one such as train or test")
        if splits and abs((total := sum(splits.values())) - 1) > 0.011:
            raise ValueError(f"the shares must add up to 1, and these add up to {total:g}")
        return splits


class TwinBudgetSettings(BudgetSettings):
    edits: int | None = Field(None, ge=0, examples=[500])
    """The most edits that one build asks for; the rest wait for the next."""
    searches: int | None = Field(None, ge=0)
    """The most searches of web services that one build asks for."""


class TwinLicenceSettings(LicenceSettings):
    edit_no_derivatives: bool = False
    """Edit photos whose licence forbids derivatives. Turn it on only with the creators'
    permission."""


class TwinScreenSettings(ScreenSettings):
    max_enlargement: float = Field(2.0, ge=1)
    """How far a twin may be scaled up to match its anchor."""
    max_local_change: Share | None = None
    """The share of the picture that an edit of a local aspect may change. Unset, the check
    decides."""
    max_drift: Share = 0.15
    """How far an edit may move or zoom the picture, as a share of its side."""
    min_likeness: Share | None = None
    """The DINOv2 similarity to its anchor that a twin from the pool needs. Unset: 0.6, or 0.15 if a
    vision-language model is the checker."""
    checks: tuple[str, ...] = ()
    """Your own checks of each twin, as "module:function". [Such a
    name](extending.md#a-screen-check) runs code."""


class TwinSettings(Settings):
    SHOWN = (
        "pool.path",
        "backends.editor",
        "backends.search",
        "strategies.per_anchor",
        "strategies.pixel_edits",
        "strategies.aspect_targets",
        *Settings.SHOWN,
        "budget.edits",
        "release.splits",
    )

    pool: CorpusSettings | None = None
    """Licensed images to search for twins, as a corpus in any format. It takes the keys of
    `[corpus]`."""
    backends: BackendSettings = BackendSettings()
    strategies: StrategySettings = StrategySettings()
    licences: TwinLicenceSettings = TwinLicenceSettings()
    screen: TwinScreenSettings = TwinScreenSettings()
    edit: EditSettings = EditSettings()
    review: GatesSettings = GatesSettings()
    budget: TwinBudgetSettings = TwinBudgetSettings()
    release: TwinReleaseSettings = TwinReleaseSettings()

    @classmethod
    def implied_by(cls, values: dict[str, Any]) -> dict[str, dict[str, Any]]:
        backends: dict[str, Any] = {}
        if values.get("profile") == "gpu":
            backends |= {"editor": "diffusers", "search": ["pool", "openverse"]}
        if wants_vlm(values):
            backends |= dict.fromkeys(("describer", "proposer", "checker", "captioner"), "vlm")
        if is_set(values, "edit", "url"):
            backends["editor"] = "url"
        url = str(values["edit"]["url"]) if is_set(values, "edit", "url") else ""
        own = provider_at(url).edit
        edit: dict[str, Any] = {"api": own.get("api", "openai")} if url else {}
        if values.get("profile") == "hosted":
            backends |= {"editor": "hosted", "search": ["pool", "openverse"]}
            edit |= {"price": 0.03, "concurrency": 4, "timeout_seconds": 300} | own
        return super().implied_by(values) | {"backends": backends, "edit": edit}

    @model_validator(mode="after")
    def _google_needs_reviewers(self) -> Self:
        if "google" in self.backends.search and self.review.share(Gate.TWINS) == 0:
            raise ValueError(
                "Google reports no licence, so a reviewer must enter each one. Turn on the review "
                "of twins, or take google out of backends.search"
            )
        return self

    @property
    def source(self) -> CorpusSettings:
        """The corpus, with every column that a release needs."""
        columns = (*self.corpus.keep_columns, *filter(None, [self.release.split_by]))
        return self.corpus.model_copy(update={"keep_columns": columns})

    @property
    def min_likeness(self) -> float:
        """Real look-alikes have a median of 0.26, and random photos 0.07."""
        if self.screen.min_likeness is not None:
            return self.screen.min_likeness
        return 0.6 if self.backends.checker in ("small-models", UNCHECKED) else 0.15

    def may_edit(self, licence: str) -> bool:
        return self.licences.edit_no_derivatives or may_edit(licence)

    def _private(self) -> dict[str, Any]:
        return {
            "pool": set(CorpusSettings.PATHS),
            "edit": {"url", "model", "lightning", "api"},
        }
