"""An image editor that a provider sells by the request."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image

from ccd.backends.deps import BackendDeps
from ccd.backends.edit import providers
from ccd.backends.edit.delivery import delivered
from ccd.backends.edit.padding import Padded
from ccd.backends.edit.providers import Order
from ccd.backends.edit.schedule import EditSchedule, working_size
from ccd.backends.protocols import Batching, Identity
from ccd.backends.remote.clients import OpenAiClient
from ccd.backends.remote.hugging_face import HuggingFaceClient
from ccd.backends.remote.refusals import CONTENT_REFUSED, NoImage, Refusal, parsed
from ccd.backends.remote.servers import Servers
from ccd.core.backend_settings import EditSettings
from ccd.core.errors import PROVIDER_REMEDY, FaultCause, InputError, Rejection
from ccd.core.files import write_atomically
from ccd.core.records import Candidate, EditRequest, Operation, Picture, Strategy
from ccd.core.secrets import redact
from ccd.core.usage import count_model_call, job_key
from ccd.images.codec import encode_jpeg, encode_png, resized, sample_image

_KEY = "CCD_EDIT_API_KEY"
_RETRIES = 3
_OPENAI_SIZES = ("1024x1024", "1536x1024", "1024x1536")

_Client = OpenAiClient | HuggingFaceClient


class HostedEditor:
    operations: tuple[Operation, ...] = ()
    follows_any_instruction = True

    def __init__(self, settings: EditSettings, deps: BackendDeps) -> None:
        self._settings = settings
        self._deps = deps
        self._schedule = EditSchedule(settings, on_server=True)
        client: _Client = HuggingFaceClient(_KEY, settings.timeout_seconds)
        if settings.api != "huggingface":
            if not settings.url:
                raise InputError(
                    f'edit.api is "{settings.api}", so [edit] in ccd.toml needs a url.'
                )
            client = OpenAiClient(settings.url, _KEY, settings.timeout_seconds)
        limits = (settings.concurrency, _RETRIES)
        self._servers = Servers(
            "image editor",
            [client],
            *limits,
            PROVIDER_REMEDY,
            deps.stopping,
            True,
            FaultCause.PROVIDER,
        )
        affecting = settings.model_dump(include={"preset", "pad_to", "sizes", "extra", "omit"})
        self.identity = Identity(
            name="hosted", table="edit", models={"editor": settings.model}, settings=affecting
        )
        self.batching = Batching(
            "editor", 1, 2 * settings.concurrency, is_paid=True, timeout=settings.timeout_seconds
        )

    def attempts(self, strategy: Strategy) -> int:
        return self._schedule.attempts

    def edit(self, request: EditRequest) -> Candidate:
        pictures, seed = self._deps.pictures, self._schedule.params(request).seed
        padded, order = self._order(pictures.open(request.anchor), request.prompt, seed)
        paid_reply = self.reply_file(job_key())
        edited, was_seeded = self._servers.call(partial(self._buy, order, paid_reply), self._probe)
        # A reply of another shape is left as it is, for the screen to judge.
        edited = padded.crop_back(edited) if padded.fits(edited) else edited
        blob = pictures.blobs.put(encode_png(edited))
        paid_reply.unlink(missing_ok=True)
        made_by = self._settings.model + padded.note
        return Candidate(blob=blob, made_by=made_by, seed=seed if was_seeded else None)

    def reply_file(self, key: str) -> Path:
        return self._deps.root / "receipts" / f"{key}.reply"

    def self_test(self, picture: Picture) -> str:
        ((url, seconds),) = self._servers.on_each(self._probe)
        return f"{url} drew an image in {seconds:.1f} s"

    def _probe(self, client: _Client) -> None:
        _, order = self._order(resized(sample_image(), (512, 512)), "Make the circle blue.", 0)
        self._buy(order, None, client)

    def _order(self, photo: Image.Image, instruction: str, seed: int) -> tuple[Padded, Order]:
        settings = self._settings
        padded = Padded.to_shape(photo, settings.pad_to)
        size = working_size(*padded.image.size)
        has_fixed_sizes = settings.api in ("openai", "openrouter")
        allowed = _OPENAI_SIZES * has_fixed_sizes if settings.sizes is None else settings.sizes
        if allowed:
            sizes = [(int(w), int(h)) for w, h in (text.split("x") for text in allowed)]
            wanted = size[0] / size[1]
            size = min(sizes, key=lambda each: abs(math.log(each[0] / each[1] / wanted)))
            padded = Padded(photo, size[0] / size[1], f"{size[0]}x{size[1]}")
        image = resized(padded.image, size) if padded.image.width > size[0] else padded.image
        return padded, Order(image, instruction.replace("<|", "< |"), size, seed)

    def _buy(self, order: Order, kept: Path | None, client: _Client) -> tuple[Image.Image, bool]:
        """The image, and whether the seed was sent. `kept` holds the paid reply meanwhile."""
        settings, pay = self._settings, partial(self._pay_once, kept)
        try:
            if isinstance(client, OpenAiClient):
                provider: str = settings.api
                reply = parsed(pay(partial(providers.send, client, settings, order)))
                image = delivered(
                    providers.image_in(reply), client.url, self._deps.settings.download
                )
            else:
                provider = client.editor_of(settings.model)
                fields = {"prompt": order.instruction} | providers.options(
                    settings, order, provider
                )
                jpeg = encode_jpeg(order.image, 95)
                image = client.edit_image(jpeg, settings.model, provider, fields, pay)
            # fal's safety checker sends a black picture in place of the edit.
            if image.convert("RGB").getbbox() is None:
                raise Rejection(CONTENT_REFUSED, "the provider sent a black picture in its place")
        except (NoImage, Refusal, Rejection) as fault:
            may_pass = isinstance(fault, Refusal) and fault.status not in (400, 422)
            if kept and not may_pass:
                kept.unlink(missing_ok=True)
            raise
        return image, "seed" in providers.options(settings, order, provider)

    def _pay_once(self, kept: Path | None, send: Callable[[], str]) -> str:
        if kept and kept.is_file():
            return kept.read_text(encoding="utf-8")
        with self._deps.budget.paying(self._settings.price) as bill:
            bill.take_stated_cost(parsed(reply := redact(send())))
            if kept:
                write_atomically(kept, reply.encode(), private=True)
        count_model_call()
        return reply
