"""The groups of a release that an export takes."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ccd.core.errors import InputError
from ccd.core.licences import may_edit
from ccd.core.progress import Progress
from ccd.core.releases import Manifest, Release, Row, read_groups, read_manifest, read_rows
from ccd.release.export.folder import Part, Selection


class SelectedGroups(Selection):
    # Whether an anchor that has no twin is left out.
    needs_twins = False

    def __init__(self, release: Path, part: Part, progress: Progress) -> None:
        super().__init__(release, part, progress)
        self.manifest: Manifest = read_manifest(release)
        self._split_names = self.name_splits({row.split for row in read_rows(release)})

    @cached_property
    def splits(self) -> list[str]:
        """Those in which anything is taken."""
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
        data = self.checked(row.file_name, row.sha256 if is_plain else None)
        self.progress.advance()
        return data
