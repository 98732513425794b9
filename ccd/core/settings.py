"""The settings in `ccd.toml` that recipes and backends share, and their reading."""

import difflib
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)

from ccd.core.errors import InputError
from ccd.core.files import CONFIG_FILE as CONFIG_FILE
from ccd.core.licences import Policy, read_licence_option
from ccd.core.plugins import is_plugin
from ccd.core.records import MAIN_RECIPE, Record
from ccd.core.secrets import ServerUrl, server_url
from ccd.core.text_files import encoding_named, read_toml


def _known_licence(text: str | None) -> str | None:
    try:
        return text and read_licence_option(text)
    except InputError as error:
        raise ValueError(str(error)) from error


Licence = Annotated[str | None, AfterValidator(_known_licence)]


class CorpusSettings(Record):
    PATHS: ClassVar[tuple[str, ...]] = ("path", "images", "split_list", "licences_from", "extends")

    path: str
    images: str | None = None
    split: str | None = None
    # A file that names the images to take, one on each line.
    split_list: str | None = None
    licence: Licence = None
    # COCO's own captions file, or a folder of them, for a corpus that states no licences.
    licences_from: str | None = None
    image_column: str | None = None
    # Several are separated by commas.
    caption_column: str | None = None
    encoding: Annotated[str, AfterValidator(encoding_named)] | None = None
    # An earlier dataset whose groups are kept as they are.
    extends: str | None = None


def split_settings(split: str | None) -> dict[str, str | None]:
    """What `--split` stands for: a split's name, or a file that lists its images."""
    file = Path(split or "")
    is_list = file.suffix.lower() == ".txt" or (file.suffix and file.is_file())
    return {"split": None, "split_list": split} if is_list else {"split": split}


def source_of(path: str, split: str | None = None, **options: str | None) -> CorpusSettings:
    """The corpus that a command's options describe."""
    try:
        return CorpusSettings.model_validate({"path": path, **options, **split_settings(split)})
    except ValidationError as error:
        problem = error.errors()[0]
        said = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"--{problem['loc'][0]}: {said}.") from error


def _proxy(text: str) -> str:
    return text if text == "environment" else server_url(text)


class DownloadSettings(Record):
    timeout_seconds: float = Field(30, gt=0)
    max_megabytes: float = Field(40, gt=0)
    max_redirects: int = Field(5, ge=0)
    allow_private_addresses: bool = False
    # An email address or URL for the User-Agent; Wikimedia throttles clients that give none.
    contact: str | None = None
    proxy: Annotated[str, AfterValidator(_proxy)] | None = None


class SearchSettings(Record):
    openverse_url: ServerUrl = "https://api.openverse.org/v1"
    wikimedia_url: ServerUrl = "https://commons.wikimedia.org/w/api.php"
    google_url: ServerUrl = "https://customsearch.googleapis.com"
    timeout_seconds: float = Field(30, gt=0)


Shape = Literal["none", "5:4", "square"]


def _known_engine(name: str) -> str:
    if name in ("server", "transformers") or is_plugin(name):
        return name
    raise ValueError('choose "server", "transformers" or your own "module:attribute"')


Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class RequestSettings(Record):
    """Changes to the fields of each request to a server."""

    extra: dict[str, JsonValue] = {}
    omit: tuple[str, ...] = ()

    @field_validator("extra", "omit")
    @classmethod
    def _leave_the_question_alone(cls, names: Any) -> Any:
        if fixed := {"model", "messages", "prompt", "image", "stream"}.intersection(names):
            raise ValueError(f"ccd itself sets {min(fixed)}")
        return names

    def adjusted(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in self.omit} | self.extra


class VlmSettings(RequestSettings):
    engine: Annotated[str, AfterValidator(_known_engine)] = "server"
    model: str = "Qwen/Qwen3-VL-32B-Thinking-FP8"
    urls: tuple[ServerUrl, ...] = Field(("http://127.0.0.1:8000/v1",), min_length=1)
    thinking: bool | Literal["auto"] = "auto"
    # None chooses by the model: its makers' 0.6 if it thinks, else 0.
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int = Field(12288, ge=64)
    max_pixels: int = Field(1024 * 1024, ge=64 * 64)
    concurrency: int = Field(32, ge=1, le=1024)
    timeout_seconds: float = Field(900, gt=0)
    retries: int = Field(3, ge=0, le=10)
    device: str = "auto"
    api: Literal["vllm", "openai", "huggingface"] = "vllm"
    schema_in_prompt: bool = False
    # Dollars for a million tokens.
    input_price: Price = 0.0
    output_price: Price = 0.0

    def dollars(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6

    @property
    def thinks(self) -> bool:
        return "thinking" in self.model.lower() if self.thinking == "auto" else self.thinking


Size = Annotated[str, Field(pattern=r"^[1-9]\d{1,3}x[1-9]\d{1,3}$")]


class EditSettings(RequestSettings):
    model: str = "Qwen/Qwen-Image-Edit"
    preset: Literal["ladder", "paper"] = "ladder"
    steps: int = Field(28, ge=1, le=200)
    guidance: float = Field(4.0, ge=1)
    # The 4-step Lightning weights: "auto", "none", a file, or OWNER/REPOSITORY/FILE.
    lightning: str = "auto"
    pad_to: Shape = "none"
    attempts_ahead: int = Field(1, ge=1)
    url: ServerUrl | None = None
    concurrency: int = Field(2, ge=1, le=256)
    timeout_seconds: float = Field(600, gt=0)
    device: str = "auto"
    offload: Literal["none", "model", "sequential"] = "none"
    dtype: Literal["bfloat16", "float32"] = "bfloat16"
    api: Literal["openai", "openrouter", "alibaba", "huggingface"] = "huggingface"
    # None chooses by the api, and an empty list allows any.
    sizes: tuple[Size, ...] | None = None
    # Dollars for one edit.
    price: Price = 0.0


class Gate(StrEnum):
    STRATEGIES = "strategies"
    TWINS = "twins"
    CAPTIONS = "captions"


class GateSettings(Record):
    # The seeded share of items that people see; 0 turns the gate off.
    share: float = Field(1.0, ge=0, le=1)
    people: int = Field(2, ge=1, le=9)


class CaptionGateSettings(GateSettings):
    people: int = Field(1, ge=1, le=9)


class ReviewSettings(Record):
    tool: Literal["none", "label-studio"] = "none"
    url: ServerUrl | None = None
    # For a team's server: its document root for local files, as this machine sees it.
    images: str | None = None
    # The same folder as the server sees it, if that differs.
    server_images: str | None = None
    sync_minutes: float = Field(3, gt=0)
    max_open_tasks: int | None = Field(None, ge=1)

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


class LicenceSettings(Record):
    policy: Policy = "non-commercial"


class ScreenSettings(Record):
    min_side: Count = 100
    duplicate_radius: int = Field(14, ge=0, le=24)


class ImageSettings(Record):
    max_side: int = Field(2048, ge=64)
    jpeg_quality: int = Field(95, ge=50, le=100)


def _one_line(text: str | None) -> str | None:
    return text and " ".join(text.split())


def _web_address(text: str | None) -> str | None:
    if text and not re.fullmatch(r"https?://[^\s<>\"@/]+(/[^\s<>\"]*)?", text.strip()):
        raise ValueError("give a public address that starts with https://")
    return text and text.strip()


class ReleaseSettings(Record):
    # Whether a build releases the finished groups while others still wait.
    partial: bool = False
    # The share of a source that may go missing before a build stops.
    max_loss: Share = 0.05


class DatasetSettings(Record):
    """How cards and exports name and credit the dataset."""

    name: Annotated[str | None, AfterValidator(_one_line)] = None
    authors: tuple[Annotated[str, AfterValidator(_one_line), Field(min_length=1)], ...] = ()
    url: Annotated[str | None, AfterValidator(_web_address)] = None
    citation: str | None = None

    @field_validator("authors", mode="before")
    @classmethod
    def _accept_one_author(cls, authors: Any) -> Any:
        return [authors] if isinstance(authors, str) else authors

    @field_validator("citation")
    @classmethod
    def _refuse_lost_backslashes(cls, text: str | None) -> str | None:
        if text and re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", text):
            raise ValueError("TOML took a backslash for an escape. Write it between ''' and '''")
        return text and text.strip()


class BudgetSettings(Record):
    # For the workspace's whole life. None sets no limit.
    dollars: float | None = Field(None, ge=0)


class WorkerSettings(Record):
    # A Dask scheduler's address, or a number of local worker processes; 0 uses threads.
    dask: int | str = 0


class ModelSettings(Record):
    detector: str = "facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
    segmenter: str = "facebook/sam2.1-hiera-tiny@de431c4043854a71d8101e17995dfe596bf101a5"
    regions: str = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
    questioner: str = "HuggingFaceTB/SmolVLM-500M-Instruct@753c1752602b5e739af7a7fa6947a635051897a3"
    text_matcher: str = "google/siglip2-base-patch16-224@75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
    likeness: str = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"


class Settings(Record):
    """The tables that every recipe has."""

    recipe: str = MAIN_RECIPE
    profile: Profile = "cpu"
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
        private["budget"] = True
        # It decides when work is released, not what comes of it.
        private["release"] = True
        found = self.model_dump(mode="json", exclude=private | {"dataset": True} | self._private())
        return found | self.packaging()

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


S = TypeVar("S", bound=Settings)


def is_set(values: dict[str, Any], table: str, key: str) -> bool:
    return isinstance(values.get(table), dict) and bool(values[table].get(key))


def wants_vlm(values: dict[str, Any]) -> bool:
    """Naming a server or a plug-in is enough to have it used, in any profile."""
    if is_set(values, "vlm", "engine") and is_plugin(str(values["vlm"]["engine"])):
        return True
    return values.get("profile") in ("gpu", "hosted") or is_set(values, "vlm", "urls")


def backend_options(
    profile: str,
    vlm_urls: list[str] | None,
    edit_url: str | None,
    review: str | None,
    review_url: str | None,
    vlm_model: str | None = None,
    edit_model: str | None = None,
) -> dict[str, Any]:
    """The settings that `ccd init`'s options stand for."""
    values: dict[str, Any] = {"profile": profile}
    tables: dict[str, dict[str, Any]] = {
        "vlm": {"urls": vlm_urls, "model": vlm_model},
        "edit": {"url": edit_url, "model": edit_model},
    }
    for table, options in tables.items():
        if given := {key: value for key, value in options.items() if value}:
            values[table] = given
    if review_url or review not in (None, "none"):
        values["review"] = {"tool": review or "label-studio", "url": review_url}
    return values


def load_settings(kind: type[S], path: Path) -> S:
    return parse_settings(kind, read_toml(path), str(path))


def parse_settings(kind: type[S], values: dict[str, Any], origin: str) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = (_explain(kind, e["loc"], e["type"], e["msg"]) for e in error.errors())
        raise InputError(f"{origin}: {' '.join(problems)}") from error


def _explain(root: type[Settings], location: tuple[int | str, ...], kind: str, message: str) -> str:
    name = ".".join(map(str, location))
    if kind != "extra_forbidden":
        return f"{name}: {message.removeprefix('Value error, ').rstrip('.')}.".removeprefix(": ")
    recipe = root.model_fields["recipe"].default
    whose = f" of the {recipe} recipe" * (recipe != MAIN_RECIPE)
    known = list(_table_at(root, location[:-1]).model_fields)
    if close := difflib.get_close_matches(str(location[-1]).lower(), known, n=1):
        return f"{name} is not a setting. Did you mean {close[0]}?"
    return f"{name} is not a setting{whose}. The settings here are: {', '.join(known)}."


def _table_at(root: type[Settings], location: tuple[int | str, ...]) -> type[BaseModel]:
    table: Any = root
    for key in location:
        if isinstance(key, str):
            annotation = table.model_fields[key].annotation
            table = getattr(annotation, "__args__", [annotation])[0]
    return table  # type: ignore[no-any-return]
