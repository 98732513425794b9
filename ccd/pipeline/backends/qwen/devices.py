"""Chooses where a large model runs, and copes with its running out of memory."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ccd.pipeline.errors import InputError, Unavailable


def choose_device(setting: str, table: str) -> str:
    """Checked before tens of gigabytes are downloaded. The CPU is used only when asked for."""
    import torch

    if setting in ("auto", "balanced") or setting.startswith("cuda"):
        if not torch.cuda.is_available():
            raise Unavailable(
                f"The model in [{table}] needs a CUDA GPU, and there is none here. Build on a "
                f'machine with one, or give a server\'s URL; device = "cpu" suits only tiny models.'
            )
        return "cuda" if setting == "auto" else setting
    try:
        return str(torch.device(setting))
    except RuntimeError as error:
        raise InputError(f"{table}.device cannot be '{setting}'. Try auto or cuda:0.") from error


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
