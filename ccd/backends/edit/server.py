"""Qwen-Image-Edit behind vllm-omni's image-edit endpoint."""

import json
from functools import partial

from PIL import Image

from ccd.backends.deps import BackendDeps
from ccd.backends.edit.delivery import delivered
from ccd.backends.edit.padding import Padded
from ccd.backends.edit.providers import image_in
from ccd.backends.edit.schedule import (
    NEGATIVE_PROMPT,
    EditParams,
    EditSchedule,
    draft_note,
    working_size,
)
from ccd.backends.protocols import Batching
from ccd.backends.remote.clients import OpenAiClient
from ccd.backends.remote.refusals import parsed
from ccd.backends.remote.servers import Servers
from ccd.core.backend_settings import EditSettings
from ccd.core.errors import InputError
from ccd.core.records import Candidate, EditRequest, Operation, Picture, Strategy
from ccd.core.usage import count_model_call
from ccd.images.codec import encode_png, sample_image

_RETRIES = 3
_REMEDY = "Start vllm-omni there, or mend [edit] in ccd.toml."
_DRAFT_REMEDY = (
    " vllm-omni takes edit.lightning only as a PEFT folder on its own disk, not as the published "
    'file; "none" skips the draft.'
)


class ServerEditor:
    operations: tuple[Operation, ...] = ()
    follows_any_instruction = True

    def __init__(self, settings: EditSettings, deps: BackendDeps) -> None:
        if not settings.url:
            raise InputError('backends.editor is "url", so [edit] in ccd.toml needs a url.')
        self._settings = settings
        self._deps = deps
        self._pictures = deps.pictures
        self._schedule = EditSchedule(settings, on_server=True)
        self._servers = Servers(
            "image editor",
            [OpenAiClient(settings.url, "CCD_EDIT_API_KEY", settings.timeout_seconds)],
            settings.concurrency,
            _RETRIES,
            remedy=_REMEDY + (_DRAFT_REMEDY if self._schedule.lightning else ""),
            stopping=deps.stopping,
            is_paid=settings.price > 0,
        )
        self.identity = self._schedule.identity("url", settings.model)
        self.batching = Batching(
            "editor",
            batch_size=2,
            batches_at_once=settings.concurrency,
            is_paid=settings.price > 0,
            timeout=settings.timeout_seconds,
        )

    def attempts(self, strategy: Strategy) -> int:
        return self._schedule.attempts

    def edit(self, request: EditRequest) -> Candidate:
        params, anchor = self._schedule.params(request), self._pictures.open(request.anchor)
        padded = Padded.to_shape(anchor, self._settings.pad_to)
        size = working_size(*padded.image.size)
        send = partial(self._send, padded.image, request.prompt, params, size)
        edited = self._servers.call(send, self._probe)
        # A reply of another shape is left as it is, for the screen to judge.
        edited = padded.crop_back(edited) if edited.size == size else edited
        blob = self._pictures.blobs.put(encode_png(edited))
        made_by = params.describe(self._settings.model) + padded.note
        return Candidate(blob=blob, made_by=made_by, seed=params.seed)

    def self_test(self, picture: Picture) -> str:
        self._servers.call(self._probe, self._probe)
        return f"{self._settings.url} drew an image{draft_note(self._schedule)}"

    def _probe(self, client: OpenAiClient) -> Image.Image:
        params = EditParams(steps=2, guidance=1.0, seed=0, is_draft=bool(self._schedule.lightning))
        return self._send(sample_image(), "Make the circle blue.", params, (256, 256), client)

    def _send(
        self,
        image: Image.Image,
        instruction: str,
        params: EditParams,
        size: tuple[int, int],
        client: OpenAiClient,
    ) -> Image.Image:
        fields = {
            "model": self._settings.model,
            "size": f"{size[0]}x{size[1]}",
            "response_format": "b64_json",
            "output_format": "png",
            # Without a seed the server draws one, and the edit could not be repeated.
            "seed": params.seed,
            "num_inference_steps": params.steps,
            "true_cfg_scale": params.guidance,
            "negative_prompt": NEGATIVE_PROMPT,
        }
        if params.is_draft:
            fields["lora"] = json.dumps(
                {"name": "lightning", "path": self._schedule.lightning, "scale": 1}
            )
        prompt, fields = instruction.replace("<|", "< |"), self._settings.adjusted(fields)
        with self._deps.budget.paying(self._settings.price):
            reply = parsed(client.edit_image(encode_png(image), prompt, fields))
        count_model_call()
        return delivered(image_in(reply), client.url, self._deps.settings.download)
