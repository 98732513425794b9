"""The tables of `ccd.toml` for models, search and downloads."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue, field_validator

from ccd.core.plugins import is_plugin
from ccd.core.records import SettingsTable
from ccd.core.secrets import ServerUrl, server_url


def _proxy(text: str) -> str:
    return text if text == "environment" else server_url(text)


class DownloadSettings(SettingsTable):
    timeout_seconds: float = Field(30, gt=0)
    """For one image, with its redirects and up to three tries."""
    max_megabytes: float = Field(40, gt=0)
    """Larger files are refused, also after unpacking a compressed reply."""
    max_redirects: int = Field(5, ge=0)
    """Longer chains of redirects are refused. The address is checked at each one."""
    allow_private_addresses: bool = False
    """Allow loopback and private networks. Leave it off for URLs that others wrote."""
    contact: str | None = Field(None, examples=["you@example.org"])
    """An email address or URL that services can reach you at; Wikimedia is 20 times faster with
    one."""
    proxy: Annotated[str, AfterValidator(_proxy)] | None = None
    """A proxy for downloads: its address, or "environment" for `https_proxy` and `http_proxy`.
    [Loopback never uses one](faults.md#proxies)."""


class SearchSettings(SettingsTable):
    openverse_url: ServerUrl = "https://api.openverse.org/v1"
    """The address of Openverse's API."""
    wikimedia_url: ServerUrl = "https://commons.wikimedia.org/w/api.php"
    """The address of Wikimedia Commons' API."""
    google_url: ServerUrl = "https://customsearch.googleapis.com"
    """The address of Google's Custom Search API."""
    timeout_seconds: float = Field(30, gt=0)
    """How long to wait for a reply."""


Shape = Literal["none", "5:4", "square"]


def _known_engine(name: str) -> str:
    if name in ("server", "transformers") or is_plugin(name):
        return name
    raise ValueError('choose "server", "transformers" or your own "module:attribute"')


Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class RequestSettings(SettingsTable):
    """Changes to the fields of each request to a server."""

    extra: dict[str, JsonValue] = {}
    """Fields to add to each request, or to replace in it. They are published with a release, so put
    no key here."""
    omit: tuple[str, ...] = ()
    """The names of fields to leave out of each request."""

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
    """What runs the model: "server", "transformers" (in this process), or [your own
    "module:function"](extending.md#a-vision-language-model), which runs code in any profile."""
    model: str = "Qwen/Qwen3-VL-32B-Thinking-FP8"
    """The vision-language model's name on its server, or on Hugging Face. It may be a folder."""
    urls: tuple[ServerUrl, ...] = Field(("http://127.0.0.1:8000/v1",), min_length=1)
    """OpenAI-compatible servers; setting this has them used, in any profile. Their key is
    `CCD_VLM_API_KEY`."""
    thinking: bool | Literal["auto"] = "auto"
    """Whether the model thinks before it answers. "auto" goes by its name."""
    temperature: float | None = Field(None, ge=0, le=2)
    """Unset, it is 0.6 for a model that thinks, and otherwise 0, as in the paper."""
    max_tokens: int = Field(12288, ge=64)
    """The longest reply, thought included."""
    max_pixels: int = Field(1024 * 1024, ge=64 * 64)
    """Larger images are scaled down to this area before the model sees them."""
    concurrency: int = Field(32, ge=1, le=1024)
    """Requests in flight on each server."""
    timeout_seconds: float = Field(900, gt=0)
    """How long to wait for one reply."""
    retries: int = Field(3, ge=0, le=10)
    """Further tries after a passing fault, or a reply that breaks its schema."""
    device: str = "auto"
    """For "transformers": "auto" (the freest card), "cuda:N", "balanced" or "cpu"."""
    api: Literal["vllm", "openai", "huggingface"] = "vllm"
    """The form of a request: "vllm" has vLLM's own fields too, "openai" only OpenAI's, and
    "huggingface" goes to Inference Providers and ignores `urls`. A hosted workspace with `urls` has
    "openai"."""
    schema_in_prompt: bool = False
    """Also put each reply's schema in the prompt, for a server that does not enforce it."""
    input_price: Price = 0.0
    """Dollars for a million tokens sent, at your provider."""
    output_price: Price = 0.0
    """Dollars for a million tokens received."""

    def dollars(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6

    @property
    def thinks(self) -> bool:
        return "thinking" in self.model.lower() if self.thinking == "auto" else self.thinking


Size = Annotated[str, Field(pattern=r"^[1-9]\d{1,3}x[1-9]\d{1,3}$")]


class EditSettings(RequestSettings):
    model: str = "Qwen/Qwen-Image-Edit"
    """The image editor's name on its server, or on Hugging Face. It may be a folder."""
    preset: Literal["ladder", "paper"] = "ladder"
    """With "ladder", a 4-step draft, then full attempts with new seeds. With "paper", the
    authors' one attempt."""
    steps: int | None = Field(None, ge=1, le=200)
    """Denoising steps in a full attempt. Unset: the model's own, as 28 for Qwen-Image-Edit."""
    guidance: float | None = Field(None, ge=1)
    """The guidance scale of a full attempt. Unset: the model's own, as 4 for Qwen-Image-Edit."""
    lightning: str = "auto"
    """The draft's weights: "auto", "none", a file, or OWNER/REPOSITORY/FILE. With `url`, a PEFT
    folder on the server."""
    pad_to: Shape = "none"
    """Either "5:4" or "square" pads a photo before the edit, and crops it back."""
    attempts_ahead: int = Field(1, ge=1)
    """Attempts made in one go, for when the two models take turns on one GPU."""
    url: ServerUrl | None = None
    """An image-edit server; setting this has it used, in any profile. Its key is
    `CCD_EDIT_API_KEY`."""
    concurrency: int = Field(2, ge=1, le=256)
    """Requests in flight on that server."""
    timeout_seconds: float = Field(600, gt=0)
    """How long to wait for one edit."""
    device: str = "auto"
    """For "diffusers": "auto" (the freest card), "cuda:N", "balanced" or "cpu"."""
    offload: Literal["none", "model", "sequential"] = "none"
    """For "diffusers", what waits in main memory: "none", "model" or "sequential"."""
    dtype: Literal["bfloat16", "float32"] = "bfloat16"
    """For "diffusers": "bfloat16" or "float32"."""
    api: Literal["openai", "openrouter", "alibaba", "huggingface"] = "huggingface"
    """For "hosted": "huggingface", "openai", "openrouter" or "alibaba". With `url`, it follows from
    the address."""
    sizes: tuple[Size, ...] | None = None
    """For "hosted": the sizes allowed, such as "1024x1024"; a photo is padded to the nearest. `[]`
    allows any. Unset, editors at "openai" or "openrouter" get 1024x1024, 1536x1024 or 1024x1536,
    except Qwen's and GPT Image 2."""
    price: Price = 0.0
    """Dollars for one edit, at your provider."""


class ModelSettings(SettingsTable):
    detector: str = "facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
    """Finds objects. Each of these is a Hugging Face name with `@revision`, or a folder."""
    segmenter: str = "facebook/sam2.1-hiera-tiny@de431c4043854a71d8101e17995dfe596bf101a5"
    """Outlines what is to be recoloured."""
    regions: str = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
    """Maps lettering, scenery and clothes, and reads which way someone faces. It must be a copy of
    DINOv2 small, to which its heads were fitted."""
    questioner: str = "HuggingFaceTB/SmolVLM-500M-Instruct@753c1752602b5e739af7a7fa6947a635051897a3"
    """Answers short questions about a photo."""
    text_matcher: str = "google/siglip2-base-patch16-224@75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
    """Scores an image against a text."""
    likeness: str = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
    """Scores how alike two images are."""
