"""A release as Python programs and notebooks get it."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Generic

from PIL import Image

from ccd.core.files import inside
from ccd.core.release_records import Row
from ccd.core.releases import DamagedRelease, R, read_manifest, read_rows
from ccd.core.templating import render
from ccd.images.codec import encode_jpeg

if TYPE_CHECKING:
    import pandas

_SHOWN_GROUPS = 3


@dataclass(frozen=True, repr=False)
class LoadedRelease(Generic[R]):
    """It can be passed wherever its path can."""

    path: Path
    version: str
    rows: tuple[R, ...]

    def __fspath__(self) -> str:
        return str(self.path)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[R]:
        return iter(self.rows)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.version}: {len(self)} rows, in {self.path}>"

    def to_pandas(self) -> "pandas.DataFrame":
        """Returns a DataFrame of the rows, with a column for each field."""
        import pandas

        return pandas.DataFrame(row.model_dump(mode="json") for row in self.rows)

    def _file(self, name: str) -> Path:
        if path := inside(self.path, name):
            return path
        raise DamagedRelease(f"{self.path} names a file outside itself: {name}")


class Release(LoadedRelease[Row]):
    """Has `path`, `version`, `rows` and a length. Jupyter shows its first groups."""

    def image_path(self, row: Row) -> Path:
        """Returns the path of the row's JPEG."""
        return self._file(row.file_name)

    def groups(self) -> list["TwinGroup"]:
        """Returns a `TwinGroup` for each anchor."""
        together = groupby(self.rows, key=lambda row: row.group_id)
        return [TwinGroup(self, anchor, tuple(twins)) for _, (anchor, *twins) in together]

    def pairs(self) -> list[tuple[Row, Row]]:
        """Returns the anchor's row and the twin's, for each twin."""
        return [(group.anchor, twin) for group in self.groups() for twin in group.twins]

    def _repr_html_(self) -> str:
        shown = sorted(self.groups(), key=lambda group: not group.twins)
        title = f"Release {self.version}: {len(shown)} anchors and {len(self) - len(shown)} twins"
        return _as_html(title, shown[:_SHOWN_GROUPS])


@dataclass(frozen=True, repr=False)
class TwinGroup:
    """Has the rows of an `anchor` and its `twins`. Jupyter shows their pictures and captions."""

    release: Release
    anchor: Row
    twins: tuple[Row, ...]

    def __repr__(self) -> str:
        return (
            f"<TwinGroup {self.anchor.id}: {len(self.twins)} twins of {self.anchor.source_image}>"
        )

    def _repr_html_(self) -> str:
        return _as_html("", [self])


def _as_html(title: str, groups: list[TwinGroup]) -> str:
    return render("groups.html", title=title, groups=groups, preview=_preview)


def _preview(path: Path) -> str:
    """Inside the page, since a notebook's server gives out no other files."""
    with Image.open(path, formats=["JPEG"]) as image:
        return as_data_url(image, 480)


def as_data_url(image: Image.Image, side: int) -> str:
    """A small copy, for a page that needs no other file."""
    image.thumbnail((side, side))
    return f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(image, 80)).decode()}"


def load_release(folder: Path) -> Release:
    return Release(folder, read_manifest(folder).version, tuple(read_rows(folder)))
