"""What the exports of all recipes share. An export's folder appears whole or not at all."""

import glob
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil

from ccd.core.errors import InputError
from ccd.core.files import read_inside
from ccd.core.hashing import digest, sha256
from ccd.core.licences import terms
from ccd.core.plugins import is_plugin, load_plugin
from ccd.core.progress import Progress
from ccd.core.releases import METADATA, BaseManifest, DamagedRelease
from ccd.core.templating import render
from ccd.corpus.formats import is_release
from ccd.release.hub import content_mark, split_name
from ccd.release.withheld import require_none_retracted


@dataclass(frozen=True)
class Exported:
    # In words: what was written, and what a licence filter left out.
    contents: str
    left_out: str
    notes: list[str]


@dataclass(frozen=True)
class Part:
    """What `--split`, `--aspect` and `--licence` ask for. With none, it is the whole release."""

    splits: tuple[str, ...] = ()
    aspects: tuple[str, ...] = ()
    licence: str | None = None

    def __str__(self) -> str:
        named = {"split": self.splits, "aspect": self.aspects}
        return " ".join(f"--{option} {each}" for option, names in named.items() for each in names)


class Selection(ABC):
    """The part of a release that an export takes."""

    manifest: BaseManifest

    def __init__(self, release: Path, part: Part, progress: Progress) -> None:
        if part.licence not in (None, "commercial"):
            raise InputError(
                "--licence takes only 'commercial'. Leave it out to export every image."
            )
        require_none_retracted(release, "exported")
        self.release, self.part, self.progress = release, part, progress
        self.commercial = part.licence is not None
        self.notes: list[str] = []

    @property
    def mark(self) -> str:
        return content_mark(self.release, repr(self.part))

    def name_splits(self, splits: set[str | None]) -> dict[str | None, str]:
        """The name in the export of each split of the release."""
        names = {split: split_name(split, is_alone=not any(splits)) for split in splits}
        for asked in self.part.splits:
            if split_name(asked) not in names.values():
                known = ", ".join(sorted(set(names.values())))
                raise InputError(f"{self.release} has no split '{asked}'. Its splits are: {known}.")
        return names

    def takes_split(self, name: str) -> bool:
        return not self.part.splits or name in map(split_name, self.part.splits)

    def allows(self, licence: str) -> bool:
        return not self.commercial or terms(licence).commercial

    def checked(self, name: str, checksum: str | None) -> bytes:
        if sha256(data := read_inside(self.release, name)) != checksum:
            raise self.damaged(f"{name} is missing or altered")
        return data

    def damaged(self, fault: str) -> DamagedRelease:
        return DamagedRelease(f"{self.release}: {fault}. `ccd verify` lists every fault.")

    @abstractmethod
    def loaded(self) -> object:
        """As `ccd.load_release` gives it, once every image has been checked."""


S = TypeVar("S", bound=Selection)
Writer = Callable[[S, Path], object]


def writer_of(format: str, built_in: Mapping[str, Writer[S]]) -> Writer[S]:
    """A user's own is a function of a loaded release and a folder."""
    if format in built_in:
        return built_in[format]
    if not is_plugin(format):
        raise InputError(
            f"'{format}' is not a format. The formats are: {', '.join(built_in)}; or your own, "
            "as module:attribute."
        )
    writer: object = load_plugin(format, Path.cwd(), "--format")
    if not callable(writer):
        raise InputError(f"--format: {format} is not a function of a release and a folder.")
    return lambda selection, folder: writer(selection.loaded(), folder)


def split_to_score(splits: Sequence[str]) -> str:
    return next((name for name in ("test", "validation") if name in splits), splits[0])


def write_mteb_tasks(
    selection: Selection, folder: Path, splits: list[str], template: str, **values: object
) -> None:
    """Gives each task's folder its card, and writes the module that defines the tasks."""
    for task in list(folder.iterdir()):
        card = render("mteb_card.md", task=task.name, splits=splits, mark=selection.mark)
        (task / "README.md").write_text(card)
    manifest, asked = selection.manifest, filter(None, [str(selection.part)])
    tasks = render(
        template,
        # MTEB keeps results by task name, so the name must differ whenever the content does.
        revision=digest(manifest.checksums.get(METADATA), selection.commercial, *asked),
        split=split_to_score(splits),
        prefix=re.sub(r"[^A-Za-z0-9]", "", manifest.dataset.name or ""),
        dataset=manifest.dataset,
        **values,
    )
    (folder / "ccd_tasks.py").write_text(tasks, encoding="utf-8")


def write_card(folder: Path, card: str) -> None:
    """The user's format may have written its own."""
    if not (path := folder / "README.md").exists():
        path.write_text(card, encoding="utf-8")


@contextmanager
def whole_folder(out: Path) -> Iterator[Path]:
    require_outside_releases(out)
    _remove_abandoned_drafts(out.resolve())
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Give --out a new one.")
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
        raise InputError(f"{release} is a release, and must not change. Give --out another folder.")
