"""An image editor on a server: a provider's, sold by the request, or your own vllm-omni."""

from collections.abc import Callable
from functools import partial

from PIL import Image

from ccd.backends.deps import BackendDeps
from ccd.backends.edit import forms
from ccd.backends.edit.forms import VLLM_OMNI, Order
from ccd.backends.edit.schedule import EditParams, EditSchedule, Padded, working_size
from ccd.backends.protocols import Batching, GenerativeEditor, Identity
from ccd.backends.remote.clients import HuggingFaceClient, ModelClient, OpenAiClient
from ccd.backends.remote.refusals import (
    CONTENT_REFUSED,
    DeadJob,
    Fruitless,
    NoImage,
    Refusal,
    parsed,
)
from ccd.backends.remote.servers import Servers
from ccd.core.backend_settings import EditSettings
from ccd.core.errors import PROVIDER_REMEDY, FaultCause, InputError, ItemFailure, LastTry, Rejection
from ccd.core.records import Candidate, EditRequest, Picture
from ccd.core.retry import TransientError
from ccd.core.secrets import redact
from ccd.core.usage import count_model_call, job_with
from ccd.images.codec import decode, encode_jpeg, encode_png, resized, sample_image

REPLY = "edit"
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


class RemoteEditor(GenerativeEditor):
    def __init__(self, settings: EditSettings, deps: BackendDeps, *, is_own_server: bool) -> None:
        self._settings, self._deps = settings, deps
        self.tries_once = settings.preset == "paper"
        self._form = form = VLLM_OMNI if is_own_server else settings.api
        self._schedule = schedule = EditSchedule(settings, on_server=True)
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
            self.identity = schedule.identity("url", settings.model)
            remedy = _REMEDY + _DRAFT_REMEDY * bool(schedule.lightning)
        limits = (settings.concurrency, _RETRIES)
        self._servers = Servers(
            "image editor", [client], *limits, remedy, deps.stopping, is_paid, cause
        )
        at_once, price = 2 * settings.concurrency, settings.price
        self.batching = Batching(
            "editor", 1, at_once, is_paid=is_paid, price=price, timeout=timeout
        )

    def edit(self, request: EditRequest) -> Candidate:
        pictures, params = self._deps.pictures, self._schedule.params(request)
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
        maker = params.describe(maker) if form == VLLM_OMNI else maker
        seed = params.seed if "seed" in forms.options(self._settings, order, form) else None
        blob = pictures.blobs.put(encode_png(edited))
        return Candidate(blob=blob, made_by=maker + padded.note, seed=seed)

    def self_test(self, picture: Picture) -> str:
        ((url, seconds),) = self._servers.on_each(self._probe)
        note = self._schedule.draft_note * (self._form == VLLM_OMNI)
        return f"{url} drew an image in {seconds:.1f} s{note}"

    def _probe(self, client: ModelClient) -> None:
        photo, params = resized(sample_image(), (512, 512)), self._schedule.quickest
        with job_with(key=""):
            self._buy(self._order(photo, "Make the circle blue.", params)[1], client)

    def _order(self, photo: Image.Image, prompt: str, params: EditParams) -> tuple[Padded, Order]:
        padded = Padded.to_shape(photo, self._settings.pad_to)
        size = working_size(*padded.image.size)
        if fixed := forms.fixed_size(self._settings, self._form, size[0] / size[1]):
            size, padded = fixed, Padded(photo, fixed[0] / fixed[1], f"{fixed[0]}x{fixed[1]}")
        image = resized(padded.image, size) if padded.image.width > size[0] else padded.image
        return padded, Order(image, prompt.replace("<|", "< |"), size, params)

    def _buy_for(self, lost: list[Fruitless], order: Order, client: ModelClient) -> _Bought:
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

    def _buy(self, order: Order, client: ModelClient) -> _Bought:
        settings, form = self._settings, self._form
        if isinstance(client, OpenAiClient):
            reply = parsed(self._pay_once(partial(forms.send, client, settings, order, form)))
            data = forms.image_in(reply, client.url, self._deps.settings.download)
        else:
            form = (helper := client.editor_of(settings.model)).provider
            fields = {"prompt": order.instruction} | forms.options(settings, order, form)
            jpeg = encode_jpeg(order.image, 95)
            data = client.edit_image(helper, jpeg, settings.model, fields, self._pay_once)
        try:
            image = decode(data, keeps_alpha=True)
        except Rejection:
            raise NoImage("the reply held no whole image") from None
        # fal's safety checker sends a black picture in place of the edit.
        if self._form != VLLM_OMNI and image.convert("RGB").getbbox() is None:
            raise Rejection(CONTENT_REFUSED, "the provider sent a black picture in its place")
        return image, form

    def _pay_once(self, send: Callable[[], str]) -> str:
        def buy() -> str:
            with self._deps.budget.paying(self._settings.price) as bill:
                bill.take_stated_cost(parsed(reply := redact(send())))
            count_model_call()
            return reply

        return self._deps.receipts.once(REPLY, buy) if self.batching.is_paid else buy()
