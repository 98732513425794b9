"""A folder that a command writes. It appears whole or not at all, and never inside a release."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from ccd.core.errors import InputError
from ccd.core.releases import is_release


@contextmanager
def whole_folder(out: Path) -> Iterator[Path]:
    require_outside_releases(out)
    _remove_abandoned_drafts(out.resolve())
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists and is not an empty folder. Name a new one.")
    out = out.resolve()
    # A folder that exists may be a mount point, or the shell's own, so it is filled in place.
    draft = (out if out.exists() else out.parent) / f".{out.name}.{os.getpid()}.partial"
    draft.mkdir(parents=True)
    try:
        yield draft
        _move(draft, out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _remove_abandoned_drafts(out: Path) -> None:
    pattern = f".{glob.escape(out.name)}.*.partial"
    for draft in (*out.parent.glob(pattern), *out.glob(pattern)):
        owner = draft.name.removeprefix(f".{out.name}.").removesuffix(".partial")
        # In a container, each run may have the same process id.
        if owner.isdecimal() and (int(owner) == os.getpid() or not psutil.pid_exists(int(owner))):
            shutil.rmtree(draft, ignore_errors=True)


def _move(draft: Path, out: Path) -> None:
    if not out.exists():
        draft.rename(out)
        return
    # Folders first, so that no table or card is there before its images.
    for path in sorted(draft.iterdir(), key=Path.is_file):
        path.rename(out / path.name)


def require_outside_releases(folder: Path) -> None:
    path = folder.resolve()
    if release := next(filter(is_release, (path, *path.parents)), None):
        raise InputError(f"{release} is a release, and must not change. Name another folder.")
