"""Copies a workspace as it stood at one moment, also while a build writes it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ccd.core.errors import CcdError, InputError
from ccd.core.files import force_to_disk, link
from ccd.core.messages import command, first_few
from ccd.core.progress import Progress
from ccd.core.releases import all_releases
from ccd.maintenance.check import verify_workspace
from ccd.release.export.folder import whole_folder
from ccd.store.database import copy_database
from ccd.store.ledger import Ledger
from ccd.store.safeguards import Safeguards
from ccd.store.workspace import Workspace

_DATABASES = (".sqlite", ".sqlite3", ".db")
# These belong to a running process, or to a write that is under way.
_TEMPORARY = (
    ".lock",
    ".partial",
    *(f"{d}-{p}" for d in _DATABASES for p in ("wal", "shm", "journal")),
)


class UnsoundCopy(CcdError):
    exit_code = 1


@dataclass(frozen=True)
class Backup:
    path: Path
    files: int
    releases: int
    verdicts: int


def back_up(workspace: Workspace, target: Path, progress: Progress) -> Backup:
    """The copy appears whole or not at all."""
    target = target.expanduser().resolve()
    if target.is_relative_to(workspace.root):
        raise InputError(f"{target} lies inside the workspace. Name a folder elsewhere.")
    with workspace.holding_blobs(), whole_folder(target) as draft:
        # It holds the servers' credentials, and annotators' names.
        (target if target.exists() else draft).chmod(0o700)
        progress.start("Copying the workspace", None)
        # The ledger goes first: a blob is written before any record names it, and stays.
        releases, verdicts = _snapshot(workspace, draft / workspace.ledger_file.name)
        files, shared = 1, dict[tuple[int, int], Path]()
        for source in progress.counted(_files(workspace, releases)):
            _copy(source, draft / source.relative_to(workspace.root), shared)
            files += 1
        _require_sound(workspace, draft, progress)
        force_to_disk(draft)
    return Backup(target, files, len(releases), verdicts)


def _require_sound(workspace: Workspace, draft: Path, progress: Progress) -> None:
    """The copy is what is checked, which also shows up a bad disk under it."""
    if faults := verify_workspace(Workspace(draft), progress, every_release=False):
        named = first_few(faults).replace(str(draft), str(workspace.root))
        raise UnsoundCopy(
            f"No backup was made, since the copy had {len(faults)} fault(s): {named.rstrip('.')}. "
            f"Keep your earlier backups. {command('verify', workspace.root)} lists the workspace's "
            "faults, and a build mends what it can; if it finds none, the target's disk is bad."
        )


def _snapshot(workspace: Workspace, target: Path) -> tuple[list[Path], int]:
    """Copy the ledger. Returns the releases that go with the copy, and its count of verdicts."""
    with workspace.reading() as ledger:
        while True:
            releases = all_releases(workspace.releases)
            ledger.db.copy_to(target)
            if releases == all_releases(workspace.releases):
                break
    with Ledger(target) as copy:
        Safeguards.of(copy.db).write(target.with_name(workspace.safeguards.name))
        return releases, copy.verdicts.count()


def _files(workspace: Workspace, releases: list[Path]) -> Iterator[Path]:
    apart = {workspace.ledger_file, workspace.releases, workspace.scratch, workspace.observations}
    apart.add(workspace.safeguards)
    for path in [*releases, *sorted(set(workspace.root.iterdir()) - apart)]:
        # A top folder such as blobs/ may be a link to a larger disk.
        yield from _walk(path, path.is_dir())


def _walk(path: Path, is_folder: bool) -> Iterator[Path]:
    with suppress(FileNotFoundError):
        for inner in sorted(path.iterdir()) if is_folder else ():
            yield from _walk(inner, inner.is_dir() and not inner.is_symlink())
    is_file = not is_folder and (path.is_file() or path.is_symlink())
    if is_file and not path.name.endswith(_TEMPORARY):
        yield path


def _copy(source: Path, target: Path, shared: dict[tuple[int, int], Path]) -> None:
    """`shared` holds the first copy of each file that has several names, as releases' images do."""
    _make_like(source.parent, target.parent)
    try:
        if source.suffix in _DATABASES and _is_database(source):
            # Label Studio's changes as people work.
            copy_database(source, target)
            shutil.copymode(source, target)
        elif (status := source.lstat()).st_nlink == 1:
            shutil.copy2(source, target, follow_symlinks=False)
        else:
            first = shared.setdefault((status.st_dev, status.st_ino), target)
            if first == target or not link(first, target):
                shutil.copy2(source, target, follow_symlinks=False)
    except FileNotFoundError:
        # A server may remove a file of its own between the listing and the copy.
        if os.path.lexists(source):
            raise


def _make_like(source: Path, target: Path) -> None:
    """A folder that keeps a server's secrets must be as private in the copy."""
    if not target.exists():
        _make_like(source.parent, target.parent)
        target.mkdir(mode=source.stat().st_mode | 0o700)


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"
