"""Starts vLLM with the flags that ccd's requests rely on."""

import json
import os
import socket
from contextlib import suppress
from typing import NoReturn
from urllib.parse import urlsplit

from ccd.backends.devices import memory_of, require_driver, visible_cards
from ccd.backends.models.loading import ModelSource
from ccd.backends.models.weights import gigabytes
from ccd.core.backend_settings import VlmSettings
from ccd.core.environment import THIS_MACHINE
from ccd.core.errors import InputError, Unavailable
from ccd.core.progress import Progress
from ccd.core.records import MOST_TWINS
from ccd.core.secrets import secret
from ccd.core.settings import Settings
from ccd.servers.processes import installed, isolated

VERSION = "0.35.0"
QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
_CUDA = 13
# An anchor and its twins.
_MOST_IMAGES = 1 + MOST_TWINS
_PIXELS_PER_TOKEN = 32 * 32
_TEXT_TOKENS = 8192


def vllm_command(settings: Settings, host: str, gpus: int) -> list[str]:
    vlm = settings.vlm
    context = _MOST_IMAGES * vlm.max_pixels // _PIXELS_PER_TOKEN + _TEXT_TOKENS + vlm.max_tokens
    flags = {
        "host": host,
        "port": urlsplit(vlm.urls[0]).port or 8000,
        "tensor-parallel-size": gpus,
        "max-model-len": context,
        "max-num-seqs": vlm.concurrency,
        "limit-mm-per-prompt": json.dumps({"image": _MOST_IMAGES, "video": 0}),
        "mm-processor-kwargs": json.dumps({"max_pixels": vlm.max_pixels}),
        # Free whitespace lets a model pad its JSON until the token limit.
        "structured-outputs-config": json.dumps(
            {"backend": "xgrammar", "disable_any_whitespace": True}
        ),
    }
    if vlm.thinks:
        # Without the parser, the schema binds from the first token and the model cannot think.
        flags["reasoning-parser"] = "qwen3"
    words = (word for name, value in flags.items() for word in (f"--{name}", str(value)))
    return ["vllm", "serve", vlm.model, *words]


def is_for_here(vlm: VlmSettings) -> bool:
    is_vllm = vlm.engine == "server" and vlm.api == "vllm"
    return is_vllm and urlsplit(vlm.urls[0]).hostname in THIS_MACHINE


def is_listening(vlm: VlmSettings) -> bool:
    url = urlsplit(vlm.urls[0])
    with suppress(OSError), socket.create_connection((url.hostname, url.port or 80), timeout=5):
        return True
    return False


def require_gpu() -> None:
    if not visible_cards():
        raise InputError(
            "vLLM needs an NVIDIA GPU, and this machine has none, so nothing was installed. Run "
            "`ccd serve vllm` on a machine with one (--print shows the command), and put its "
            "address in vlm.urls. `ccd fetch` prepares one that has no internet."
        )
    require_driver(_CUDA, f"vLLM {VERSION}")


def card_numbers(device: str) -> list[int]:
    """From `--device`. They count among the visible cards, as `edit.device` does."""
    if device == "auto":
        return []
    words = [word.strip().removeprefix("cuda:") for word in device.split(",")]
    if not all(word.isdecimal() for word in words):
        raise InputError(f"--device cannot be '{device}'. Try auto, 1, or 0,1 for two cards.")
    return list(dict.fromkeys(map(int, words)))


def _choose_cards(numbers: list[int], gpus: int, model: str) -> list[str]:
    visible = visible_cards()
    if max([gpus - 1, *numbers]) >= len(visible):
        raise InputError(f"--device and --gpus go beyond the {len(visible)} GPU(s) that are here.")
    free = {card: memory.free for card in visible if (memory := memory_of(card))}
    freest = sorted(visible, key=lambda card: -free.get(card, 0))
    cards = [visible[number] for number in numbers] or freest[:gpus]
    share = sum(ModelSource(model).weights.parts()) / len(cards)
    for card in cards:
        if free.get(card, share) < share:
            raise Unavailable(
                f"{model} needs over {gigabytes(share)} on GPU {card}, which has "
                f"{gigabytes(free[card])} free, so nothing was downloaded. Let a build that is "
                "editing there finish, choose another --device, or share it among more --gpus."
            )
    return cards


def serve_vllm(command: list[str], numbers: list[int], gpus: int, progress: Progress) -> NoReturn:
    require_gpu()
    cards = ",".join(_choose_cards(numbers, gpus, model=command[2]))
    programs = installed("vllm", VERSION, progress)
    progress.say(f"Starting vLLM on GPU {cards}.")
    # In this order, CUDA numbers the cards as the driver does.
    placing = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": cards}
    environment = isolated(programs) | QUIET | placing
    if key := secret("CCD_VLM_API_KEY"):
        environment["VLLM_API_KEY"] = key
    os.execve(programs / "vllm", command, environment)
