"""The functions that a Dask worker runs. They need neither Prefect nor any secret of the build."""

import gc
import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from ccd.core.environment import turn_off_telemetry
from ccd.core.errors import InputError
from ccd.engine.jobs import BatchFunction, Item, Result
from ccd.engine.steps import Context, steps_for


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
