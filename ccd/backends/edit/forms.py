"""Each server's form of a request to edit an image, and the getting of its reply's image."""

import base64
import json
import math
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from PIL import Image

from ccd.backends.edit.schedule import NEGATIVE_PROMPT, EditParams
from ccd.backends.remote.clients import OpenAiClient
from ccd.backends.remote.refusals import NoImage, found_in
from ccd.core.backend_settings import DownloadSettings, EditSettings
from ccd.core.errors import ItemFailure, Rejection
from ccd.core.retry import TransientError
from ccd.corpus.cells import is_url
from ccd.corpus.download.downloader import Downloader
from ccd.images.codec import encode_png

VLLM_OMNI = "vllm-omni"
_ALIBABA_PATH = "/api/v1/services/aigc/multimodal-generation/generation"
_FIXED_SIZES = ("1024x1024", "1536x1024", "1024x1536")
_TAKES_ANY_SIZE = re.compile(r"qwen|gpt-image-(?!1)", re.IGNORECASE)


@dataclass(frozen=True)
class Order:
    image: Image.Image
    instruction: str
    size: tuple[int, int]
    params: EditParams

    @property
    def data_url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(encode_png(self.image)).decode()}"


def fixed_size(settings: EditSettings, form: str, ratio: float) -> tuple[int, int] | None:
    """The nearest that the editor allows, unless it allows any."""
    is_fixed = form in ("openai", "openrouter") and not _TAKES_ANY_SIZE.search(settings.model)
    allowed = _FIXED_SIZES * is_fixed if settings.sizes is None else settings.sizes
    sizes = [(int(w), int(h)) for w, h in (text.split("x") for text in allowed)]
    return min(sizes, key=lambda size: abs(math.log(size[0] / size[1] / ratio)), default=None)


def options(settings: EditSettings, order: Order, form: str) -> dict[str, Any]:
    """All but the model, the image and the instruction. Rewriting and watermarks are off."""
    (width, height), params = order.size, order.params
    seed, size = {"seed": params.seed}, {"size": f"{width}x{height}"}
    lora = {"name": "lightning", "path": params.draft, "scale": 1}
    by_form: dict[str, dict[str, Any]] = {
        "openai": size | {"n": 1},
        # Most of its editors refuse a seed.
        "openrouter": size,
        "alibaba": {
            "size": f"{width}*{height}",
            "n": 1,
            "prompt_extend": False,
            "watermark": False,
            **seed,
        },
        "fal-ai": {
            "target_size": {"width": width, "height": height},
            "enable_prompt_expansion": False,
            **seed,
        },
        VLLM_OMNI: {
            **size,
            **seed,
            "response_format": "b64_json",
            "output_format": "png",
            "num_inference_steps": params.steps,
            "true_cfg_scale": params.guidance,
            "negative_prompt": NEGATIVE_PROMPT,
            **({"lora": json.dumps(lora)} if params.draft else {}),
        },
    }
    return settings.adjusted(by_form.get(form, seed))


def send(client: OpenAiClient, settings: EditSettings, order: Order, form: str) -> str:
    named, fields = {"model": settings.model}, options(settings, order, form)
    if form == "alibaba":
        content = [{"image": order.data_url}, {"text": order.instruction}]
        messages = {"messages": [{"role": "user", "content": content}]}
        address = urlsplit(client.url)._replace(path=_ALIBABA_PATH).geturl()
        return client.post(address, named | {"input": messages, "parameters": fields})
    if form == "openrouter":
        references = [{"type": "image_url", "image_url": {"url": order.data_url}}]
        given = {"prompt": order.instruction, "input_references": references}
        return client.post("/images", named | given | fields)
    return client.edit_image(encode_png(order.image), order.instruction, named | fields)


def image_in(reply: dict[str, Any], server_url: str, limits: DownloadSettings) -> bytes:
    """The reply holds it as base64, or links to it."""
    alibabas = found_in(reply, "output", "choices", 0, "message", "content") or ()
    places = [found_in(reply, "data", 0, name) for name in ("b64_json", "url")]
    places += [found_in(part, "image") for part in alibabas]
    text = next((text for text in places if text and isinstance(text, str)), "")
    try:
        if not is_url(text):
            return base64.b64decode(text.partition(",")[2] if text.startswith("data:") else text)
        # The link follows the proxy that the request itself did.
        limits = limits.model_copy(update={"proxy": limits.proxy or "environment"})
        return Downloader(limits, editors_host=urlsplit(server_url).hostname).body_of(text)
    except ValueError:
        raise NoImage("the reply held no whole image") from None
    except Rejection as refusal:
        kind = ItemFailure if refusal.reason == "address_not_allowed" else NoImage
        raise kind(f"the image's link cannot be used: {refusal}") from None
    except ItemFailure as failure:
        raise TransientError(f"the image's link failed: {failure}") from None
