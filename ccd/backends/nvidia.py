"""Asks NVIDIA's driver about itself and its cards, without taking any of their memory."""

import os
from contextlib import suppress
from typing import Any

import pynvml as nvml

from ccd.core.errors import Unavailable

# From NVIDIA's "Minor Version Compatibility" table.
_DRIVER_FOR_CUDA = {12: 525, 13: 580}


def visible_cards() -> list[str]:
    """This process's cards, as CUDA_VISIBLE_DEVICES would name them. None without a driver."""
    with suppress(nvml.NVMLError):
        nvml.nvmlInit()
        every = ",".join(map(str, range(nvml.nvmlDeviceGetCount())))
        named = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", every).split(",")]
        return [name for name in named if name.startswith(("GPU-", "MIG-")) or name.isdigit()]
    return []


def memory_of(card: str) -> Any:
    """The `free` and `total` bytes of a card, by its number or UUID.

    None if the driver does not tell, as for memory shared with a CPU.
    """
    with suppress(nvml.NVMLError):
        nvml.nvmlInit()
        if card.isdigit():
            return nvml.nvmlDeviceGetMemoryInfo(nvml.nvmlDeviceGetHandleByIndex(int(card)))
        return nvml.nvmlDeviceGetMemoryInfo(nvml.nvmlDeviceGetHandleByUUID(card))
    return None


def require_driver(cuda: int, user: str) -> None:
    """Refuse a driver that is too old for that major version of CUDA. No card is no fault."""
    if not visible_cards():
        return
    with suppress(nvml.NVMLError):
        # This is libcuda's version, so a forward-compatibility package counts.
        if (offered := nvml.nvmlSystemGetCudaDriverVersion_v2() // 1000) < cuda:
            wanted = _DRIVER_FOR_CUDA.get(cuda)
            raise Unavailable(
                f"{user} is built for CUDA {cuda}, and NVIDIA driver "
                f"{nvml.nvmlSystemGetDriverVersion()} offers only CUDA {offered}. Install "
                f"{f'driver {wanted} or later' if wanted else 'a newer driver'}."
            )


def require_driver_for_torch() -> None:
    import torch

    if torch.version.cuda:
        require_driver(int(torch.version.cuda.partition(".")[0]), "PyTorch")
