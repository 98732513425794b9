"""Describes a Dask cluster of worker processes on this machine."""

import os
from typing import Any

from dask.system import CPU_COUNT
from distributed import Nanny, Scheduler
from distributed.security import Security

from ccd.backends import nvidia
from ccd.engine.steps import Context, steps_for

GPU = "GPU"
# One for each resource that a worker may serve at once: small models, pixels twice, and the GPU.
_THREADS = 4
# A card with less of its memory free is taken to be someone else's, such as vLLM's.
_IDLE = 0.75


def cluster_spec(context: Context, count: int, scratch: str) -> dict[str, Any]:
    # Other users of the machine can reach loopback too, and Dask runs whatever it is sent.
    security = Security.temporary()  # type: ignore[no-untyped-call]
    # Without a host, Dask probes for an outward address.
    private = {
        "host": "127.0.0.1",
        "protocol": "tls://",
        "security": security,
        "dashboard": False,
        "dashboard_address": "127.0.0.1:0",
    }
    cards = _cards_by_worker(context)
    cores = os.environ.get("OMP_NUM_THREADS", str(max(1, CPU_COUNT // count)))
    workers = {}
    for number in range(count):
        environment = {"OMP_NUM_THREADS": cores, "MKL_NUM_THREADS": cores}
        options = {
            "nthreads": _THREADS,
            # Dask would take a loaded model for a leak, and pause its worker for good.
            "memory_limit": 0,
            "local_directory": scratch,
            "env": environment,
            "silence_logs": 100,
        }
        if number < len(cards):
            environment["CUDA_VISIBLE_DEVICES"] = cards[number]
            options["resources"] = {GPU: 1}
        workers[number] = {"cls": Nanny, "options": private | options}
    scheduler = {"cls": Scheduler, "options": private | {"port": 0}}
    return {"scheduler": scheduler, "workers": workers, "security": security}


def _cards_by_worker(context: Context) -> list[str]:
    """An idle card for each worker; or all for one, which then places the models itself."""
    steps = steps_for(context).by_name.values()
    models = {step.batching.resource for step in steps if step.batching.needs_gpu}
    cards = visible_cards() if models else []
    if not cards:
        return []
    devices = {step.batching.device for step in steps}
    idle = [card for card in cards if _is_idle(card)]
    return idle if idle and len(models) == 1 and devices <= {"auto", "cuda"} else [",".join(cards)]


def _is_idle(card: str) -> bool:
    memory = nvidia.memory_of(card)
    return memory is None or memory.free >= _IDLE * memory.total


def visible_cards() -> list[str]:
    import torch

    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(number) for number in range(count)]
