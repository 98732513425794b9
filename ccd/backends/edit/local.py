"""An editor in this process: any diffusers pipeline that edits an image by instruction."""

import json
import math
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ccd.backends.deps import BackendDeps
from ccd.backends.devices import (
    TWO_MODELS,
    choose_device,
    guarding_memory,
    needs_cuda,
    require_cuda,
)
from ccd.backends.edit.schedule import NEGATIVE_PROMPT, EditParams, Padded, ScheduledEditor
from ccd.backends.models.loading import ModelSource
from ccd.backends.models.weights import Weights
from ccd.backends.protocols import Batching
from ccd.core.backend_settings import EditSettings
from ccd.core.errors import InputError, Rejection, Unavailable
from ccd.core.files import DATA
from ccd.core.records import Candidate, EditRequest, Picture
from ccd.core.text_files import read_toml
from ccd.core.usage import count_model_call
from ccd.images.codec import encode_png

_ADVICE = f'{TWO_MODELS} On a card that is too small, set edit.offload to "model" or "sequential".'
# Qwen-Image-Edit is reported to peak a tenth above the size of its weights.
_WORKING_SHARE = 0.1
# The schedule that the Lightning weights were distilled with.
_LIGHTNING_SCHEDULE = {
    "use_dynamic_shifting": True,
    "time_shift_type": "exponential",
    "base_shift": math.log(3),
    "max_shift": math.log(3),
    "shift_terminal": None,
    "base_image_seq_len": 256,
    "max_image_seq_len": 8192,
}


class LocalEditor(ScheduledEditor):
    def __init__(self, settings: EditSettings, deps: BackendDeps) -> None:
        super().__init__(settings, deps, on_server=False)
        self._kind = cache(self._read_kind)
        self.batching = Batching("editor", 2, needs_gpu=True, device=settings.device)
        self._source = ModelSource(settings.model, deps.root)
        self.identity = self._identity("diffusers", self._source.identity)

    def edit(self, request: EditRequest) -> Candidate:
        if needs_cuda(self._settings.device):
            require_cuda("edit")
        params = self._params(request, (self._kind()["steps"], self._kind()["guidance"]))
        padded = Padded.to_shape(self._deps.pictures.open(request.anchor), self._settings.pad_to)
        edited = padded.crop_back(self._run(padded.image, request.prompt, params))
        blob = self._deps.pictures.blobs.put(encode_png(edited))
        made_by = params.describe(self._source.label) + padded.note
        return Candidate(blob=blob, made_by=made_by, seed=params.seed)

    def _read_kind(self) -> dict[str, Any]:
        """Refuses any other kind of model from one small file, before it is downloaded."""
        index = json.loads(self._source.weights.text_of("model_index.json") or "{}")
        kinds, name = read_toml(DATA / "editors.toml"), index.get("_class_name", "no pipeline")
        variant = name + ", distilled" * bool(index.get("is_distilled"))
        if not (kind := kinds.get(variant) or kinds.get(name)):
            raise InputError(
                f"edit.model is {name} to diffusers, and does not edit an image by instruction. "
                f"These do: {', '.join(each for each in kinds if ',' not in each)}."
            )
        return dict(kind)

    def weights(self) -> list[Weights]:
        """All that it may have to download. An unfit model is refused first."""
        self._kind()
        draft = self._lightning and self._lightning_source(self._lightning)
        return [self._source.weights, *([draft] if isinstance(draft, Weights) else [])]

    def choose_device(self) -> str:
        return choose_device(self._settings.device, "edit", self.memory_needed, _ADVICE)

    def memory_needed(self) -> int:
        parts = self.weights()[0].parts()
        held = {"none": sum(parts), "model": max(parts, default=0), "sequential": 0}
        # The published weights are bfloat16.
        widening = 2 if self._settings.dtype == "float32" else 1
        return int((held[self._settings.offload] + _WORKING_SHARE * sum(parts)) * widening)

    def self_test(self, picture: Picture) -> str:
        self._run(self._deps.pictures.open(picture), "Make the circle blue.", self._quickest)
        return f"{self._source.label} loaded and drew an image{self._draft_note}"

    def _run(self, image: Image.Image, instruction: str, params: EditParams) -> Image.Image:
        import torch

        name = self._kind().get("guided_by")
        guided: dict[str, Any] = {name: params.guidance} if name else {}
        if name == "true_cfg_scale" and params.guidance > 1:
            guided |= {"negative_prompt": NEGATIVE_PROMPT}
        with guarding_memory(_ADVICE, lambda: vars(self).pop("_loaded", None)):
            pipeline, schedulers = self._loaded
            pipeline.scheduler = schedulers[bool(params.draft)]
            if self._lightning:
                pipeline.enable_lora() if params.draft else pipeline.disable_lora()
            (pixels,) = pipeline(
                image=image,
                prompt=instruction.replace("<|", "< |"),
                **guided,
                num_inference_steps=params.steps,
                generator=torch.Generator("cpu").manual_seed(params.seed),
                output_type="np",
            ).images
        count_model_call()
        if not np.isfinite(pixels).all():
            detail = 'the editor overflowed; if this is common, try dtype = "float32"'
            raise Rejection("blank", detail)
        return Image.fromarray((pixels * 255).round().astype(np.uint8))

    @cached_property
    def _loaded(self) -> tuple[Any, dict[bool, Any]]:
        settings = self._settings
        device = self.choose_device()
        if settings.offload != "none" and device in ("balanced", "cpu"):
            raise InputError(f'edit.offload needs one GPU, so edit.device cannot be "{device}".')
        import diffusers
        import torch

        diffusers.utils.logging.set_verbosity_error()
        diffusers.utils.logging.disable_progress_bar()
        spread = {"device_map": "balanced"} if device == "balanced" else {}
        pipeline = self._source.load(
            diffusers.DiffusionPipeline, dtype=getattr(torch, settings.dtype), **spread
        )
        pipeline.set_progress_bar_config(disable=True)
        if self._lightning:
            self._load_lightning(pipeline, self._lightning)
        if settings.offload == "model":
            pipeline.enable_model_cpu_offload(device=device)
        elif settings.offload == "sequential":
            pipeline.enable_sequential_cpu_offload(device=device)
        elif not spread:
            pipeline.to(device)
        scheduler = pipeline.scheduler
        changes = _LIGHTNING_SCHEDULE if self._lightning else {}
        draft = type(scheduler).from_config(scheduler.config, **changes)
        return pipeline, {False: scheduler, True: draft}

    def _lightning_source(self, weights: str) -> Path | Weights:
        path = self._deps.root / Path(weights).expanduser()
        if path.is_file():
            return path
        if weights.count("/") < 2 or weights.startswith(("/", "~", ".")):
            raise Unavailable(
                f"edit.lightning names {weights}, which is neither a file nor "
                'OWNER/REPOSITORY/FILE. Mend it, or set it to "none" to skip the draft.'
            )
        owner, repository, name = weights.split("/", 2)
        return Weights(f"{owner}/{repository}", only=name)

    def _load_lightning(self, pipeline: Any, weights: str) -> None:
        from huggingface_hub import hf_hub_download

        try:
            path = self._lightning_source(weights)
            if isinstance(path, Weights):
                path = Path(hf_hub_download(path.location, str(path.only)))
            pipeline.load_lora_weights(str(path.parent), weight_name=path.name)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise Unavailable(
                f"Cannot load the Lightning weights {weights}: {cause}. Mend edit.lightning, or "
                'set it to "none" to skip the draft.'
            ) from error
