"""The GPUs: where a large model runs, and what happens when it runs out of memory.

NVIDIA's driver is asked about itself and its cards, which takes none of their memory.
"""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pynvml as nvml

from ccd.backends.models.weights import gigabytes
from ccd.core.errors import InputError, Unavailable

TWO_MODELS = (
    "vLLM takes a whole card. With two GPUs, run `ccd serve vllm DIR --device 0` and set "
    'edit.device = "cuda:1"; with one, stop vLLM while the build edits.'
)

# From NVIDIA's "Minor Version Compatibility" table.
_DRIVER_FOR_CUDA = {12: 525, 13: 580}


class NoRoom(Unavailable):
    """The cards lack the free memory for a model."""


def choose_device(
    setting: str, table: str, needs: Callable[[], int] = lambda: 0, advice: str = ""
) -> str:
    """Checked before tens of gigabytes are downloaded. The CPU is used only when asked for."""
    import torch

    try:
        device = None if setting in ("auto", "balanced") else torch.device(setting)
    except RuntimeError as error:
        raise InputError(f"{table}.device cannot be '{setting}'. Try auto or cuda:0.") from error
    if device is not None and device.type != "cuda":
        return str(device)
    require_cuda(table)
    cards = range(torch.cuda.device_count())
    if device is not None and (device.index or 0) not in cards:
        raise Unavailable(
            f"{table}.device is {setting}, but the last GPU here is cuda:{cards[-1]}."
        )
    free = {card: _free_bytes(card) for card in (cards if device is None else [device.index or 0])}
    best = max(free, key=free.__getitem__)
    if (sum(free.values()) if setting == "balanced" else free[best]) < (needed := needs()):
        rooms = ", ".join(f"cuda:{card} has {gigabytes(room)}" for card, room in free.items())
        raise NoRoom(
            f"The model in [{table}] needs {gigabytes(needed)} of GPU memory, and {rooms} free, "
            f"so it was not downloaded or loaded. {advice}"
        )
    return setting if setting == "balanced" else f"cuda:{best}"


def needs_cuda(setting: str) -> bool:
    return setting in ("auto", "balanced") or setting.startswith("cuda")


def require_cuda(table: str) -> None:
    import torch

    if not torch.cuda.is_available():
        require_driver_for_torch()
        raise Unavailable(
            f"The model in [{table}] needs a CUDA GPU, and there is none here. Build on a "
            f'machine with one, or give a server\'s URL; device = "cpu" suits only tiny models.'
        )


def _free_bytes(card: int) -> int:
    import torch

    # torch's own figure costs a context on the card, out of what vLLM has left itself.
    memory = memory_of(f"GPU-{torch.cuda.get_device_properties(card).uuid}")
    free = memory.free if memory else torch.cuda.mem_get_info(card)[0]
    # What torch keeps from a model that it has let go of is free to this process.
    return int(free + torch.cuda.memory_reserved(card) - torch.cuda.memory_allocated(card))


@contextmanager
def guarding_memory(advice: str, unload: Callable[[], object]) -> Iterator[None]:
    import torch

    try:
        yield
        return
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
            raise
    unload()
    gc.collect()
    torch.cuda.empty_cache()
    raise Unavailable(f"The GPU ran out of memory; nothing is lost. {advice}")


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
