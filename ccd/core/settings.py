"""The settings in `ccd.toml` that the recipes share."""

import re
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from ccd.core.backend_settings import DownloadSettings, ModelSettings, SearchSettings, VlmSettings
from ccd.core.licences import Policy, read_licence_option
from ccd.core.plugins import is_plugin
from ccd.core.providers import HUGGING_FACE, provider_at
from ccd.core.records import MAIN_RECIPE, SettingsTable
from ccd.core.secrets import ServerUrl
from ccd.core.text_files import encoding_named

Licence = Annotated[str | None, AfterValidator(lambda text: text and read_licence_option(text))]
# One name will do for a list of them.
OR_ONE = BeforeValidator(lambda names: [names] if isinstance(names, str) else names)


class CorpusSettings(SettingsTable):
    PATHS: ClassVar[tuple[str, ...]] = ("path", "images", "split_list", "licences_from", "extends")

    path: str = Field(examples=["photos/metadata.jsonl"])
    """A captions file, a folder or a Hub id, in [any format that ccd reads](corpora.md)."""
    images: str | None = None
    """The images' folder, if it is not in or beside the captions' folder, or is a link."""
    split: str | None = None
    """The one split to take."""
    split_list: str | None = None
    """A file that names the images to take, one on each line."""
    licence: Licence = None
    """The SPDX id of the licence of images that state none."""
    licences_from: str | None = None
    """COCO's own captions file, or a folder of them, for a corpus that states no licences."""
    image_column: str | None = None
    """The column of images, as a name, a number or a JMESPath expression."""
    caption_column: str | None = None
    """The column of captions, in the same forms. Put commas between several."""
    encoding: Annotated[str, AfterValidator(encoding_named)] | None = None
    """The encoding of text that is not Unicode, such as gbk. Unset, it is Windows-1252."""
    extends: str | None = None
    """An earlier dataset whose groups are kept as they are. For twins only."""
    keep_columns: Annotated[tuple[str, ...], OR_ONE] = Field((), exclude_if=lambda kept: not kept)
    """Columns to carry into each released row's `extra`. For twins only."""


class Gate(StrEnum):
    STRATEGIES = "strategies"
    TWINS = "twins"
    CAPTIONS = "captions"


class GateSettings(SettingsTable):
    share: float = Field(1.0, ge=0, le=1)
    """The share that people see; 0 turns this review off."""
    people: int = Field(2, ge=1, le=9)
    """How many people must agree."""


class CaptionGateSettings(GateSettings):
    people: int = Field(1, ge=1, le=9)
    """How many people must agree."""


class ReviewSettings(SettingsTable):
    tool: Literal["none", "label-studio"] = "none"
    """With "label-studio", people [check the work](review.md)."""
    url: ServerUrl | None = None
    """Your team's own Label Studio. Its token is `LABEL_STUDIO_API_KEY`."""
    images: str | None = None
    """That server's folder for local files, as this machine sees it. Images are copied there."""
    server_images: str | None = None
    """The same folder as the server sees it, if that differs."""
    sync_minutes: float = Field(3, gt=0)
    """How often a running build exchanges tasks and answers with the server."""
    max_open_tasks: int | None = Field(None, ge=1)
    """The most unanswered tasks to keep on the server for each gate."""

    @property
    def planted(self) -> float:
        """The share of tasks that have a known answer."""
        return 0

    def gates_in_use(self) -> list[str]:
        return []

    def people_at(self, gate: str) -> int:
        return 1


class GatesSettings(ReviewSettings):
    planted_share: float = Field(0.03, ge=0, le=1)
    """The share of twin tasks with a known answer, which measure attention."""
    strategies: GateSettings = GateSettings()
    twins: GateSettings = GateSettings()
    captions: CaptionGateSettings = CaptionGateSettings()

    @property
    def planted(self) -> float:
        return self.planted_share

    def of(self, gate: Gate) -> GateSettings:
        settings: GateSettings = getattr(self, gate)
        return settings

    def gates_in_use(self) -> list[str]:
        return [gate for gate in Gate if self.of(gate).share]

    def people_at(self, gate: str) -> int:
        return self.of(Gate(gate)).people

    def share(self, gate: Gate) -> float:
        return 0 if self.tool == "none" else self.of(gate).share


Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Profile = Literal["cpu", "gpu", "hosted"]


class LicenceSettings(SettingsTable):
    policy: Policy = "non-commercial"
    """The use that found images must allow: "commercial" or "non-commercial"."""


class ScreenSettings(SettingsTable):
    min_side: Count = 100
    """The shortest side, in pixels, that an image may have."""
    duplicate_radius: int = Field(14, ge=0, le=24)
    """Images within this pHash distance are compared as possible duplicates."""


class ImageSettings(SettingsTable):
    max_side: int = Field(2048, ge=64)
    """Larger photos are scaled down to this long side."""
    jpeg_quality: int = Field(95, ge=50, le=100)
    """The quality of every released image."""


Line = Annotated[str, AfterValidator(lambda text: " ".join(text.split()))]


def _web_address(text: str | None) -> str | None:
    if text and not re.fullmatch(r"https?://[^\s<>\"@/]+(/[^\s<>\"]*)?", text.strip()):
        raise ValueError("give a public address that starts with https://")
    return text and text.strip()


class ReleaseSettings(SettingsTable):
    partial: bool = False
    """Have each build release what is finished, while the rest still waits."""
    max_loss: Share = 0.05
    """The share of a source's images that may go missing before [a build
    stops](faults.md#a-source-shrinks); 1 allows any loss."""


class DatasetSettings(SettingsTable):
    """How cards and exports name and credit the dataset."""

    name: Line | None = None
    """The dataset's name, for its card, Croissant and the MTEB tasks."""
    authors: Annotated[tuple[Annotated[Line, Field(min_length=1)], ...], OR_ONE] = ()
    """A list of the people or organisations that made it."""
    url: Annotated[str | None, AfterValidator(_web_address)] = None
    """Its public address."""
    citation: str | None = None
    """How to cite it, best as BibTeX between `'''` and `'''`."""

    @field_validator("citation")
    @classmethod
    def _refuse_lost_backslashes(cls, text: str | None) -> str | None:
        if text and re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", text):
            raise ValueError("TOML took a backslash for an escape. Write it between ''' and '''")
        return text and text.strip()


class BudgetSettings(SettingsTable):
    dollars: float | None = Field(None, ge=0)
    """The most that this workspace may spend in its whole life, at the prices set here. Work beyond
    it waits."""
    bill_to: str | None = None
    """The Hugging Face organisation whose credit pays, in place of your own."""


class WorkerSettings(SettingsTable):
    dask: int | str = 0
    """A [Dask scheduler's](clusters.md) address, or a number of local worker processes."""

    @field_validator("dask")
    @classmethod
    def _count_or_address(cls, dask: int | str) -> int | str:
        found = re.fullmatch(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", str(dask))
        if not (dask >= 0 if isinstance(dask, int) else found and 0 < int(found[4]) < 2**16):
            raise ValueError('give a number, such as 2, or an address, such as "tcp://HOST:8786"')
        return dask


class Settings(SettingsTable):
    """The tables that every recipe has."""

    # The settings that a new ccd.toml shows, each with the first sentence of its description.
    SHOWN: ClassVar[tuple[str, ...]] = (
        "licences.policy",
        "vlm.urls",
        "vlm.model",
        "review.tool",
        "download.contact",
        "workers.dask",
    )

    recipe: str = MAIN_RECIPE
    """What the workspace builds: "twins", or "mmir" for [mixed-modal queries](mmir.md)."""
    profile: Profile = "cpu"
    """The set of default backends: "cpu", "gpu" or "hosted". Any backend mixes with any other."""
    corpus: CorpusSettings
    licences: LicenceSettings = LicenceSettings()
    screen: ScreenSettings = ScreenSettings()
    images: ImageSettings = ImageSettings()
    models: ModelSettings = ModelSettings()
    vlm: VlmSettings = VlmSettings()
    search: SearchSettings = SearchSettings()
    download: DownloadSettings = DownloadSettings()
    review: ReviewSettings = ReviewSettings()
    release: ReleaseSettings = ReleaseSettings()
    dataset: DatasetSettings = DatasetSettings()
    workers: WorkerSettings = WorkerSettings()
    budget: BudgetSettings = BudgetSettings()

    @model_validator(mode="before")
    @classmethod
    def _apply_profile(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return values | {
            table: defaults | values.get(table, {})
            for table, defaults in cls.implied_by(values).items()
            if isinstance(values.get(table, {}), dict)
        }

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> Self:
        if self.recipe != MAIN_RECIPE and (self.corpus.extends or self.corpus.keep_columns):
            raise ValueError("`extends` and `keep_columns` are for twins only. Remove them")
        return self

    @classmethod
    def implied_by(cls, values: dict[str, Any]) -> dict[str, dict[str, Any]]:
        if values.get("profile") != "hosted":
            return {}
        vlm = {
            "model": "Qwen/Qwen3-VL-235B-A22B-Instruct",
            "api": "openai" if is_set(values, "vlm", "urls") else "huggingface",
            "schema_in_prompt": True,
            "max_tokens": 8192,
            "concurrency": 8,
            "timeout_seconds": 300,
            "input_price": 0.3,
            "output_price": 1.5,
        }
        if is_set(values, "vlm", "urls"):
            vlm |= provider_at(values["vlm"]["urls"]).vlm
        return {"vlm": vlm, "budget": {"dollars": 5.0}}

    def publishable(self) -> dict[str, Any]:
        """The settings for a release's manifest: no path and no server address."""
        private: dict[str, Any] = {
            "corpus": set(CorpusSettings.PATHS),
            "vlm": {"urls", "model", "api"},
            "review": {"url", "images", "server_images"},
        }
        # Models may be local folders, so the manifest lists them by their identities instead.
        private |= dict.fromkeys(("recipe", "models", "search", "download", "workers"), True)
        # These change no result. `packaging` has the parts that change a release.
        private |= dict.fromkeys(("budget", "release", "dataset"), True)
        return self.model_dump(mode="json", exclude=private | self._private()) | self.packaging()

    def packaging(self) -> dict[str, Any]:
        """The tables that change a release and no result, less what they leave unset."""
        tables = {
            "release": self.release.model_dump(mode="json", exclude={"partial", "max_loss"}),
            "dataset": self.dataset.model_dump(mode="json"),
        }
        chosen = {name: {k: v for k, v in table.items() if v} for name, table in tables.items()}
        return {name: table for name, table in chosen.items() if table}

    def _private(self) -> dict[str, Any]:
        return {}


def is_set(values: dict[str, Any], table: str, key: str) -> bool:
    return isinstance(values.get(table), dict) and bool(values[table].get(key))


def wants_vlm(values: dict[str, Any]) -> bool:
    """Naming a server or a plug-in is enough to have it used, in any profile."""
    if is_set(values, "vlm", "engine") and is_plugin(str(values["vlm"]["engine"])):
        return True
    return values.get("profile") in ("gpu", "hosted") or is_set(values, "vlm", "urls")


def credit_advice(settings: Settings) -> str:
    """What to know before money is spent through Hugging Face."""
    editor = getattr(getattr(settings, "backends", None), "editor", None)
    apis = [settings.vlm.api, editor == "hosted" and vars(settings)["edit"].api]
    return provider_at(HUGGING_FACE).credit * (
        "huggingface" in apis and not settings.budget.bill_to
    )
