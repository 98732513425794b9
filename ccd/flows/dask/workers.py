"""How this machine's Dask workers are set up, and what any worker runs, with no secret of ours."""

import gc
import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT
from distributed import Nanny, Scheduler
from distributed.security import Security

from ccd.backends.devices import memory_of, visible_cards
from ccd.core.environment import turn_off_telemetry
from ccd.core.errors import InputError
from ccd.engine.jobs import BatchFunction, Item, Result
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
    memory = memory_of(card)
    return memory is None or memory.free >= _IDLE * memory.total


class UnfitWorker(InputError):
    """The message goes on from "The Dask worker at ADDRESS"."""


def fingerprints(context: Context) -> dict[str, str]:
    makers = steps_for(context).makers
    return {"ccd": version("ccd")} | {step: maker.id for step, maker in makers.items()}


def join_build(
    context: Context, token: Path, expected: dict[str, str], files: Sequence[str]
) -> None:
    """Checks that this worker shares the build's folder, and would give the build's results."""
    turn_off_telemetry()
    if not (token.exists() and os.access(context.root, os.W_OK)):
        raise UnfitWorker(
            f"cannot see or write the workspace {context.root}. "
            "Mount it at that path on every worker."
        )
    _require_readable(files)
    found = fingerprints(context)
    if different := [name for name in expected if found.get(name) != expected[name]]:
        raise UnfitWorker(
            f"differs from this machine in: {', '.join(different)}. Install the same version of "
            "ccd there, and give it the same model folders."
        )
    # The last build's models must leave the GPU before this one's are loaded.
    gc.collect()


def run_seeing(
    files: Sequence[str], work: BatchFunction[Item, Result], context: Context, batch: Sequence[Item]
) -> list[Result]:
    """A photo that only this worker cannot see must not be rejected as missing."""
    _require_readable(files)
    return work(context, batch)


def _require_readable(files: Sequence[str]) -> None:
    if unseen := next((path for path in files if not os.access(path, os.R_OK)), None):
        raise UnfitWorker(f"cannot read {unseen}. Mount the corpus at that path on every worker.")


def stop_after_current_item(context: Context) -> None:
    steps_for(context).stopping.set()
