"""Starts vLLM with the flags that ccd's requests rely on."""

import json
import os
import shutil
import subprocess
from typing import NoReturn
from urllib.parse import urlsplit

from ccd.pipeline.config import Settings
from ccd.pipeline.errors import InputError
from ccd.pipeline.progress import Progress
from ccd.pipeline.secrets import secret
from ccd.servers.environments import installed, isolated

VERSION = "0.35.0"
QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
# An anchor and four twins.
_MOST_IMAGES = 5
_PIXELS_PER_TOKEN = 32 * 32
_TEXT_TOKENS = 6144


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


def _has_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    listing = tool and subprocess.run([tool, "-L"], capture_output=True, text=True).stdout
    return bool(listing and "GPU" in listing)


def serve_vllm(command: list[str], progress: Progress) -> NoReturn:
    if not _has_gpu():
        raise InputError(
            "vLLM needs an NVIDIA GPU, and this machine has none, so nothing was installed. Run "
            "this on a machine with one (--print shows the command), and put its address in "
            "vlm.urls."
        )
    programs = installed("vllm", VERSION, progress)
    environment = isolated(programs) | QUIET
    if key := secret("CCD_VLM_API_KEY"):
        environment["VLLM_API_KEY"] = key
    os.execve(programs / "vllm", command, environment)
