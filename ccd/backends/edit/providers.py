"""Each provider's form of a request to edit an image, and where its reply has the result."""

import base64
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from PIL import Image

from ccd.backends.remote.clients import OpenAiClient
from ccd.backends.remote.refusals import found_in
from ccd.core.backend_settings import EditSettings
from ccd.images.codec import encode_png

_ALIBABA_PATH = "/api/v1/services/aigc/multimodal-generation/generation"


@dataclass(frozen=True)
class Order:
    image: Image.Image
    instruction: str
    size: tuple[int, int]
    seed: int

    def size_text(self, between: str = "x") -> str:
        return between.join(map(str, self.size))

    @property
    def data_url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(encode_png(self.image)).decode()}"


def options(settings: EditSettings, order: Order, provider: str) -> dict[str, Any]:
    """All but the model, the image and the instruction. Rewriting and watermarks are off."""
    seed = {"seed": order.seed}
    by_provider: dict[str, dict[str, Any]] = {
        "openai": {"size": order.size_text(), "n": 1},
        "openrouter": {"size": order.size_text(), **seed},
        "alibaba": {
            "size": order.size_text("*"),
            "n": 1,
            "prompt_extend": False,
            "watermark": False,
            **seed,
        },
        "fal-ai": {
            "target_size": dict(zip(("width", "height"), order.size, strict=True)),
            "enable_prompt_expansion": False,
            **seed,
        },
    }
    return settings.adjusted(by_provider.get(provider, seed))


def send(client: OpenAiClient, settings: EditSettings, order: Order) -> str:
    model, fields = {"model": settings.model}, options(settings, order, settings.api)
    if settings.api == "alibaba":
        content = [{"image": order.data_url}, {"text": order.instruction}]
        messages = {"messages": [{"role": "user", "content": content}]}
        address = urlsplit(client.url)._replace(path=_ALIBABA_PATH).geturl()
        return client.post(address, model | {"input": messages, "parameters": fields})
    if settings.api == "openrouter":
        references = [{"type": "image_url", "image_url": {"url": order.data_url}}]
        given = {"prompt": order.instruction, "input_references": references}
        return client.post("/images", model | given | fields)
    return client.edit_image(encode_png(order.image), order.instruction, model | fields)


def image_in(reply: dict[str, Any]) -> str:
    """A link, or base64. It is empty if the reply has neither."""
    alibabas = found_in(reply, "output", "choices", 0, "message", "content") or ()
    places = [found_in(reply, "data", 0, name) for name in ("b64_json", "url")]
    places += [found_in(part, "image") for part in alibabas]
    found = next((text for text in places if text and isinstance(text, str)), "")
    return found.partition(",")[2] if found.startswith("data:") else found
