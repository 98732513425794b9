"""The part of a release that an export takes, and what the exports of all recipes share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from ccd.core.errors import InputError
from ccd.core.files import read_inside
from ccd.core.hashing import digest, sha256
from ccd.core.licences import may_edit, terms
from ccd.core.plugins import is_plugin, load_plugin
from ccd.core.progress import Progress
from ccd.core.release_records import BaseManifest, Counts, Manifest, Row
from ccd.core.releases import METADATA, DamagedRelease, read_groups, read_manifest, read_rows
from ccd.core.templating import render
from ccd.release.documents import content_mark, split_name
from ccd.release.loaded import Release
from ccd.release.retract import require_none_retracted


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
    # Those in which anything is taken.
    splits: Collection[str]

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

    @property
    def split_to_score(self) -> str:
        usual = (name for name in ("test", "validation") if name in self.splits)
        return next(usual, min(self.splits))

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

    def checked(self, name: str) -> bytes:
        if sha256(data := read_inside(self.release, name)) != self.manifest.checksums.get(name):
            raise self.damaged(f"{name} is missing or altered")
        return data

    def damaged(self, fault: str) -> DamagedRelease:
        return DamagedRelease(f"{self.release}: {fault}. `ccd verify` lists every fault.")

    def write_mteb_tasks(self, folder: Path, template: str, **values: object) -> None:
        """Gives each task's folder its card, and writes the module that defines the tasks."""
        manifest, splits, asked = self.manifest, sorted(self.splits), filter(None, [str(self.part)])
        for task in list(folder.iterdir()):
            card = render("mteb_card.md", task=task.name, splits=splits, mark=self.mark)
            (task / "README.md").write_text(card)
        tasks = render(
            template,
            # MTEB keeps results by task name, so the name must differ whenever the content does.
            revision=digest(manifest.checksums.get(METADATA), self.commercial, *asked),
            split=self.split_to_score,
            prefix=re.sub(r"[^A-Za-z0-9]", "", manifest.dataset.name or ""),
            dataset=manifest.dataset,
            **values,
        )
        (folder / "ccd_tasks.py").write_text(tasks, encoding="utf-8")

    def write_card(self, folder: Path, template: str, **values: object) -> None:
        """The user's format may have written its own."""
        if not (path := folder / "README.md").exists():
            path.write_text(render(template, selection=self, **values), encoding="utf-8")

    @abstractmethod
    def loaded(self) -> object:
        """As `ccd.load_release` gives it, once every image has been checked."""


class SelectedGroups(Selection):
    # Whether an anchor that has no twin is left out.
    needs_twins = False

    def __init__(self, release: Path, part: Part, progress: Progress) -> None:
        super().__init__(release, part, progress)
        self.manifest: Manifest = read_manifest(release)
        self._split_names = self.name_splits({row.split for row in read_rows(release)})

    @cached_property
    def splits(self) -> list[str]:  # type: ignore[override]
        return sorted({self._split_names[group[0].split] for group in self.groups()})

    @cached_property
    def _aspects(self) -> set[str]:
        taxonomy, found = self.manifest.taxonomy, set[str]()
        for name in self.part.aspects:
            of_dimension = [each for each in taxonomy.ids if each.startswith(f"{name}.")]
            if not (chosen := [aspect] if (aspect := taxonomy.id_of(name)) else of_dimension):
                known = ", ".join(taxonomy.ids)
                raise InputError(f"--aspect takes a dimension, or one of {known}; not '{name}'.")
            found.update(chosen)
        return found

    def groups(self, split: str | None = None) -> Iterator[list[Row]]:
        """A twin goes with its anchor: alone, it would be a twin of nothing."""
        for anchor, *twins in read_groups(self.release):
            if anchor.anchor_id is not None or not all(row.captions for row in (anchor, *twins)):
                raise self.damaged(f"{anchor.id} lacks its anchor or its captions")
            own = self._split_names[anchor.split]
            if not (self._allowed(anchor) and self.takes_split(own) and split in (None, own)):
                continue
            twins = [twin for twin in twins if self._allowed(twin)]
            if self._aspects:
                twins = [twin for twin in twins if twin.aspect in self._aspects]
            if twins or not (self._aspects or self.needs_twins):
                yield [anchor, *twins]

    def rows(self, split: str | None = None) -> Iterator[Row]:
        return (row for group in self.groups(split) for row in group)

    def counts(self) -> Counts:
        if self.splits:
            return Counts.of(self.groups(), {})
        needs = {
            "a licence that allows commercial use": self.commercial,
            "a twin": self.needs_twins,
            f"what `{self.part}` asks for": str(self.part),
        }
        raise InputError(
            f"No anchor in {self.release} has {' and '.join(filter(needs.get, needs))}. "
            "Its README.md lists the aspects, splits and licences."
        )

    def loaded(self) -> Release:
        rows = tuple(self.rows())
        for row in rows:
            self.image(row)
        return Release(self.release.resolve(), self.manifest.version, rows)

    def _allowed(self, row: Row) -> bool:
        may_exist = row.origin != "edit" or may_edit(row.licence)
        return self.allows(row.licence) and (may_exist or not self.commercial)

    def image(self, row: Row) -> bytes:
        # Ids become file names, so one that is not plain could write outside the export.
        is_plain = row.id.replace("-", "").isalnum()
        if not is_plain or row.sha256 != self.manifest.checksums.get(row.file_name):
            raise self.damaged(f"{row.file_name} is missing or altered")
        self.progress.advance()
        return self.checked(row.file_name)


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
