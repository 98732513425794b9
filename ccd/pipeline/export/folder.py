"""The folder of an export, which appears whole or not at all."""

import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ccd.pipeline.errors import InputError
from ccd.pipeline.evaluation.sources import require_outside_releases


@dataclass(frozen=True)
class Exported:
    # In words: what was written, and what a licence filter left out.
    contents: str
    left_out: str
    notes: list[str]


def check_options(format: str, formats: Collection[str], licence: str | None) -> bool:
    """Returns whether to keep only what may be used commercially."""
    if format not in formats:
        raise InputError(f"'{format}' is not a format. The formats are: {', '.join(formats)}.")
    if licence not in (None, "commercial"):
        raise InputError("--licence takes only 'commercial'. Leave it out to export every image.")
    return licence is not None


def require_empty(out: Path) -> Path:
    require_outside_releases(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Give --out a new one.")
    return out.resolve()


@contextmanager
def filling(out: Path) -> Iterator[Path]:
    # A folder that exists may be a mount point, or the shell's own, so it is filled in place.
    draft = (out if out.exists() else out.parent) / f".{uuid.uuid4().hex}.partial"
    draft.mkdir(parents=True)
    try:
        yield draft
        _move(draft, out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _move(draft: Path, out: Path) -> None:
    if not out.exists():
        draft.rename(out)
        return
    for path in list(draft.iterdir()):
        path.rename(out / path.name)
