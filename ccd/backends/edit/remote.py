"""An image editor on a server: a provider's, sold by the request, or your own vllm-omni."""

import base64
import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from PIL import Image

from ccd.backends.deps import BackendDeps
from ccd.backends.edit.schedule import (
    NEGATIVE_PROMPT,
    EditParams,
    Padded,
    ScheduledEditor,
    working_size,
)
from ccd.backends.protocols import Batching, Identity
from ccd.backends.remote.clients import HuggingFaceClient, ModelClient, OpenAiClient
from ccd.backends.remote.refusals import (
    CONTENT_REFUSED,
    DeadJob,
    Fruitless,
    NoImage,
    Refusal,
    found_in,
    parsed,
)
from ccd.backends.remote.servers import Servers
from ccd.core.backend_settings import DownloadSettings, EditSettings
from ccd.core.errors import PROVIDER_REMEDY, FaultCause, InputError, ItemFailure, LastTry, Rejection
from ccd.core.records import Candidate, EditRequest, Picture
from ccd.core.retry import TransientError
from ccd.core.secrets import redact
from ccd.core.usage import count_model_call, job_with
from ccd.corpus.cells import is_url
from ccd.corpus.download.downloader import Downloader
from ccd.images.codec import data_url, decode, encode_jpeg, encode_png, resized, sample_image

REPLY = "edit"
_VLLM_OMNI = "vllm-omni"
_ALIBABA_PATH = "/api/v1/services/aigc/multimodal-generation/generation"
_FIXED_SIZES = ("1024x1024", "1536x1024", "1024x1536")
_TAKES_ANY_SIZE = re.compile(r"qwen|gpt-image-(?!1)", re.IGNORECASE)
_KEY, _RETRIES = "CCD_EDIT_API_KEY", 3
# One photo may cost so many edits in a row that give nothing. With a probe or two, that is eight.
_MOST_FRUITLESS = 6
_REMEDY = "Start vllm-omni there, or mend [edit] in ccd.toml."
_DRAFT_REMEDY = (
    " vllm-omni takes edit.lightning only as a PEFT folder on its own disk, not as the published "
    'file; "none" skips the draft.'
)

# The image, and the form in which it was ordered.
_Bought = tuple[Image.Image, str]


@dataclass(frozen=True)
class _Order:
    image: Image.Image
    instruction: str
    size: tuple[int, int]
    params: EditParams


class RemoteEditor(ScheduledEditor):
    def __init__(self, settings: EditSettings, deps: BackendDeps, *, is_own_server: bool) -> None:
        super().__init__(settings, deps, on_server=True)
        self._form = form = _VLLM_OMNI if is_own_server else settings.api
        # By photo: what its paid orders have met since its last image.
        self._lost: dict[str, list[Fruitless]] = {}
        timeout, is_paid = settings.timeout_seconds, settings.price > 0 or not is_own_server
        client: ModelClient = HuggingFaceClient(_KEY, timeout, deps.settings.budget.bill_to)
        if form != "huggingface":
            if not settings.url:
                raise InputError(f"[edit] in ccd.toml needs a url, to send edits to {form}.")
            client = OpenAiClient(settings.url, _KEY, timeout)
        affecting = settings.model_dump(include={"preset", "pad_to", "sizes", "extra", "omit"})
        models = {"editor": settings.model}
        self.identity = Identity(name="hosted", table="edit", models=models, settings=affecting)
        remedy, cause = PROVIDER_REMEDY, None if is_own_server else FaultCause.PROVIDER
        if is_own_server:
            self.identity = self._identity("url", settings.model)
            remedy = _REMEDY + _DRAFT_REMEDY * bool(self._lightning)
        limits = (settings.concurrency, _RETRIES)
        self._servers = Servers(
            "image editor", [client], *limits, remedy, deps.stopping, is_paid, cause
        )
        at_once, price = 2 * settings.concurrency, settings.price
        self.batching = Batching(
            "editor", 1, at_once, is_paid=is_paid, price=price, timeout=timeout
        )

    def edit(self, request: EditRequest) -> Candidate:
        pictures, params = self._deps.pictures, self._params(request)
        padded, order = self._order(pictures.open(request.anchor), request.prompt, params)
        lost = self._lost.setdefault(request.anchor.blob, [])
        try:
            edited, form = self._servers.call(partial(self._buy_for, lost, order), self._probe)
        except ItemFailure as failure:
            if (met := lost[-1:]) and not self._deps.receipts.part(REPLY).exists():
                raise LastTry(str(met[0]), met[0].cause, met[0].limit) from failure
            raise
        # A reply of another shape is left as it is, for the screen to judge.
        edited = padded.crop_back(edited) if padded.fits(edited) else edited
        maker = self._settings.model + f" at {form}" * (form != self._form)
        maker = params.describe(maker) if form == _VLLM_OMNI else maker
        seed = params.seed if "seed" in _options(self._settings, order, form) else None
        blob = pictures.blobs.put(encode_png(edited))
        return Candidate(blob=blob, made_by=maker + padded.note, seed=seed)

    def self_test(self, picture: Picture) -> str:
        ((url, seconds),) = self._servers.on_each(self._probe)
        note = self._draft_note * (self._form == _VLLM_OMNI)
        return f"{url} drew an image in {seconds:.1f} s{note}"

    def _probe(self, client: ModelClient) -> None:
        photo, params = resized(sample_image(), (512, 512)), self._quickest
        with job_with(key=""):
            self._buy(self._order(photo, "Make the circle blue.", params)[1], client)

    def _order(self, photo: Image.Image, prompt: str, params: EditParams) -> tuple[Padded, _Order]:
        padded = Padded.to_shape(photo, self._settings.pad_to)
        size = working_size(*padded.image.size)
        if fixed := _fixed_size(self._settings, self._form, size[0] / size[1]):
            size, padded = fixed, Padded(photo, fixed[0] / fixed[1], f"{fixed[0]}x{fixed[1]}")
        image = resized(padded.image, size) if padded.image.width > size[0] else padded.image
        return padded, _Order(image, prompt.replace("<|", "< |"), size, params)

    def _buy_for(self, lost: list[Fruitless], order: _Order, client: ModelClient) -> _Bought:
        kept = self._deps.receipts.part(REPLY)
        if len(lost) >= _MOST_FRUITLESS and not kept.exists():
            raise ItemFailure("it has cost enough")
        try:
            bought = self._buy(order, client)
        except (Refusal, TransientError) as fault:
            # A reply that may still give its image is kept, and then nothing has been lost.
            is_refused = isinstance(fault, Refusal) and fault.is_final
            if is_refused or isinstance(fault, NoImage | DeadJob):
                kept.unlink(missing_ok=True)
            if isinstance(fault, DeadJob):
                self._deps.budget.refund(self._settings.price)
            meant = fault.meaning(_KEY, "") if isinstance(fault, Refusal) else fault
            if isinstance(meant, Fruitless) and self.batching.is_paid and not kept.exists():
                lost.append(meant)
            raise
        lost.clear()
        return bought

    def _buy(self, order: _Order, client: ModelClient) -> _Bought:
        settings, form = self._settings, self._form
        if isinstance(client, OpenAiClient):
            reply = parsed(self._pay_once(partial(_send, client, settings, order, form)))
            data = _image_in(reply, client.url, self._deps.settings.download)
        else:
            form = (helper := client.editor_of(settings.model)).provider
            fields = {"prompt": order.instruction} | _options(settings, order, form)
            jpeg = encode_jpeg(order.image, 95)
            data = client.edit_image(helper, jpeg, settings.model, fields, self._pay_once)
        try:
            image = decode(data, keeps_alpha=True)
        except Rejection:
            raise NoImage("the reply held no whole image") from None
        # fal's safety checker sends a black picture in place of the edit.
        if self._form != _VLLM_OMNI and image.convert("RGB").getbbox() is None:
            raise Rejection(CONTENT_REFUSED, "the provider sent a black picture in its place")
        return image, form

    def _pay_once(self, send: Callable[[], str]) -> str:
        def buy() -> str:
            with self._deps.budget.paying(self._settings.price) as bill:
                bill.take_stated_cost(parsed(reply := redact(send())))
            count_model_call()
            return reply

        return self._deps.receipts.once(REPLY, buy) if self.batching.is_paid else buy()


def _fixed_size(settings: EditSettings, form: str, ratio: float) -> tuple[int, int] | None:
    """The nearest that the editor allows, unless it allows any."""
    is_fixed = form in ("openai", "openrouter") and not _TAKES_ANY_SIZE.search(settings.model)
    allowed = _FIXED_SIZES * is_fixed if settings.sizes is None else settings.sizes
    sizes = [(int(w), int(h)) for w, h in (text.split("x") for text in allowed)]
    return min(sizes, key=lambda size: abs(math.log(size[0] / size[1] / ratio)), default=None)


def _options(settings: EditSettings, order: _Order, form: str) -> dict[str, Any]:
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
        _VLLM_OMNI: {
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


def _send(client: OpenAiClient, settings: EditSettings, order: _Order, form: str) -> str:
    named, fields = {"model": settings.model}, _options(settings, order, form)
    png = encode_png(order.image)
    if form == "alibaba":
        content = [{"image": data_url(png, "png")}, {"text": order.instruction}]
        messages = {"messages": [{"role": "user", "content": content}]}
        address = urlsplit(client.url)._replace(path=_ALIBABA_PATH).geturl()
        return client.post(address, named | {"input": messages, "parameters": fields})
    if form == "openrouter":
        references = [{"type": "image_url", "image_url": {"url": data_url(png, "png")}}]
        given = {"prompt": order.instruction, "input_references": references}
        return client.post("/images", named | given | fields)
    return client.edit_image(png, order.instruction, named | fields)


def _image_in(reply: dict[str, Any], server_url: str, limits: DownloadSettings) -> bytes:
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
