"""A release on disk: its rows, its manifest and its number, and the reading of them."""

import base64
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from ccd.core.checker_scores import CheckerScore
from ccd.core.errors import InputError, describe_invalid
from ccd.core.files import inside
from ccd.core.hashing import sha256_of_file
from ccd.core.records import (
    MAIN_RECIPE,
    Alignment,
    Captions,
    Picture,
    Record,
    Strategy,
)
from ccd.core.review_tasks import ErrorRate
from ccd.core.settings import DatasetSettings
from ccd.core.taxonomy import Taxonomy

if TYPE_CHECKING:
    import pandas

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
METADATA = "metadata.jsonl"
# In an export without corpus images: every file of the release that is not an image.
PACKED = "release.zip"

Version = tuple[int, int, int]
_FILE_FIELDS = ("file_name", "sha256")
_SHOWN_GROUPS = 3
_RESTORE = "Restore the release from a copy; `ccd verify` lists every fault."

R = TypeVar("R", bound=Record)


def omitted_at_default(default: Any = None) -> Any:
    """A field that is written only where it says something, so that other rows keep their bytes."""
    return Field(default, exclude_if=lambda value: value == default)


# A field has one type in every row, so that Arrow can infer one schema.


class Provenance(Record):
    title: str | None = None
    found_as: str | None = None
    described_by: str | None = None
    proposed_by: str | None = None
    made_by: str | None = None
    attempt: int | None = None
    seed: int | None = None
    checked_by: str | None = None
    captioned_by: str | None = None
    gates_passed: tuple[str, ...] = ()
    # Pseudonyms, never names or emails.
    reviewers: tuple[str, ...] = ()
    alignment: Alignment | None = omitted_at_default()


class Description(Record):
    """All that a release says of an image, apart from its file."""

    id: str
    anchor_id: str | None
    origin: Literal["corpus", "edit", "search"]
    aspect: str | None
    strategy: Strategy | None
    captions: Captions
    original_captions: Captions
    source_image: str
    split: str | None
    licence: str
    creator: str | None
    source_url: str | None
    verification: Literal["machine", "human"]
    provenance: Provenance
    # The anchor's values in the corpus's `keep_columns`, as text.
    extra: dict[str, str] = omitted_at_default({})

    def __hash__(self) -> int:
        return hash(self.id)


class Row(Description):
    """One image. Its attributes are the [fields of `metadata.jsonl`](releases.md#rows)."""

    file_name: str
    sha256: str


class Member(Record):
    picture: Picture
    description: Description


class FinishedGroup(Record):
    """An anchor, then its twins in order of id."""

    members: tuple[Member, ...]


def less_rejected(
    group: FinishedGroup, is_rejected: Callable[[Description], bool]
) -> FinishedGroup:
    """The last finished form of a reopened group, without the twins that may no longer appear."""
    first, *twins = group.members
    kept = [twin for twin in twins if not is_rejected(twin.description)]
    if twins and not kept:
        was = first.description
        provenance = Provenance(
            title=was.provenance.title, described_by=was.provenance.described_by
        )
        plain = {
            "captions": was.original_captions,
            "verification": "machine",
            "provenance": provenance,
        }
        first = Member(picture=first.picture, description=was.model_copy(update=plain))
    return FinishedGroup(members=(first, *kept))


class Counts(Record):
    anchors: int
    anchors_with_twins: int
    twins: int
    captions: int
    aspects: dict[str, int]
    origins: dict[str, int]
    licences: dict[str, int]
    verification: dict[str, int]
    # The groups of each split, where any has one.
    splits: dict[str, int] = omitted_at_default({})
    # The twins of each aspect that `release.max_share` left out.
    over_max_share: dict[str, int] = omitted_at_default({})
    # The twins that no model has checked.
    unchecked: int = omitted_at_default(0)

    @property
    def entries(self) -> int:
        """Of a diff."""
        return self.anchors


class AspectYield(Record):
    """What became of an aspect's strategies. docs/releases.md defines the fields."""

    aspect: str
    proposed: int
    lost: dict[str, int]
    in_progress: int
    relabelled: int
    twins: int
    over_max_share: int
    released: int


class Changes(Record):
    """How many groups differ from the release before, and for which reasons."""

    since: str
    added: int
    removed: int
    changed: int
    reasons: dict[str, int]
    # The settings, models and prompts that differ, by name.
    setup: tuple[str, ...]


class BaseManifest(Record):
    """What the manifests of all recipes hold."""

    format_version: int
    version: str
    created: str
    ccd_version: str
    funnel: tuple[dict[str, Any], ...]
    changes: Changes | None = None
    settings: dict[str, Any]
    models: dict[str, dict[str, Any]]
    prompts: dict[str, str]
    # By the workspace, up to this release.
    dollars_spent: float = omitted_at_default(0.0)
    if TYPE_CHECKING:
        # Each recipe declares it last, so that this long list ends the file.
        checksums: dict[str, str]

    @property
    def dataset(self) -> DatasetSettings:
        return DatasetSettings.model_validate(self.settings.get("dataset", {}))

    def as_text(self) -> str:
        return self.model_dump_json(indent=1)


class Manifest(BaseManifest):
    format_version: int = FORMAT_VERSION
    counts: Counts
    yields: tuple[AspectYield, ...] = omitted_at_default(())
    error_rates: tuple[ErrorRate, ...] = omitted_at_default(())
    checker: tuple[CheckerScore, ...] = omitted_at_default(())
    # Groups that were left out, or appear in an earlier form, because they were not finished.
    unfinished_groups: int
    per_twin: dict[str, float] | None = None
    # For each stage, how many results come from older code or prompts than those listed here.
    older_results: dict[str, int] = {}
    # For each image of an earlier release that this one lacks, the reason.
    withdrawn: dict[str, str] = {}
    taxonomy: Taxonomy
    # The SHA-256 of every other file in the release.
    checksums: dict[str, str]


M = TypeVar("M", bound=BaseManifest)


class DamagedRelease(InputError):
    """A release's own files cannot be understood."""


def _head_of(release: Path) -> bytes:
    """The start of its manifest. Other tools write a manifest.json too."""
    with suppress(OSError), (release / MANIFEST).open("rb") as file:
        return head if b'"ccd_version"' in (head := file.read(4096)) else b""
    return b""


def is_release(folder: Path) -> bool:
    return (folder / METADATA).is_file() and bool(_head_of(folder))


def recipe_of_release(release: Path) -> str:
    """A manifest that names none, or cannot be read, is left to the main recipe's reader."""
    named = re.search(rb'"recipe":\s*"([\w-]+)"', _head_of(release))
    return named[1].decode() if named else MAIN_RECIPE


def read_counts(release: Path) -> Counts | None:
    """For a summary, which a damaged release must not stop."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return Counts.model_validate(json.loads((release / MANIFEST).read_bytes())["counts"])
    return None


def require_restored(folder: Path) -> None:
    # A corpus can have a release.zip of its own.
    is_export = all((folder / name).is_file() for name in (PACKED, METADATA, "report.html"))
    if is_export and not (folder / MANIFEST).exists():
        raise InputError(
            f"{folder} lacks the corpus's photos. Make the release from it with "
            f"`ccd restore {folder} --images DIR --out DIR`."
        )


def read_manifest(release: Path, *, checked: bool = True) -> Manifest:
    return read_manifest_as(Manifest, release, MAIN_RECIPE, FORMAT_VERSION, checked=checked)


def read_manifest_as(
    kind: type[M], release: Path, recipe: str, newest_format: int, *, checked: bool = True
) -> M:
    """If `checked`, the release's tables must still match it."""
    manifest = _parse_manifest(kind, release, recipe, newest_format)
    tables = {METADATA, *(name for name in manifest.checksums if name.endswith(".jsonl"))}
    for name in sorted(tables) if checked else ():
        path = inside(release, name)
        if not (path and path.is_file()):
            raise DamagedRelease(f"{release / name} is missing. {_RESTORE}")
        if sha256_of_file(path) != manifest.checksums.get(name):
            raise DamagedRelease(
                f"{release / name} was altered or cut off after the release. {_RESTORE}"
            )
    return manifest


def checksums_of(release: Path) -> dict[str, str]:
    """By file name, for a release of any recipe."""
    try:
        return _Checksums.model_validate_json((release / MANIFEST).read_bytes()).checksums
    except (OSError, ValidationError) as error:
        raise DamagedRelease(f"{release / MANIFEST} is missing or damaged.") from error


class _Checksums(BaseModel):
    checksums: dict[str, str]


def _parse_manifest(kind: type[M], release: Path, recipe: str, newest_format: int) -> M:
    require_restored(release)
    path = release / MANIFEST
    if not path.is_file() and not (release / METADATA).is_file():
        raise InputError(
            f"{release} is not a release: it has no {MANIFEST}. "
            "Releases are the numbered folders in a workspace's releases/."
        )
    try:
        values = json.loads(path.read_bytes())
        found = values["format_version"]
        if (its := values.get("recipe", MAIN_RECIPE)) != recipe:
            raise InputError(
                f"{release} is a release of the {its} recipe; this takes one of {recipe}."
            )
        if found > newest_format:
            raise InputError(
                f"{release} has format {found}, and this ccd reads up to {newest_format}. "
                "Upgrade ccd to open it."
            )
        return kind.model_validate(values)
    except ValidationError as error:
        raise DamagedRelease(f"{path} is damaged: {describe_invalid(error)}.") from error
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedRelease(f"{path} is missing or damaged: {error!r}.") from error


def version_of(name: str) -> Version | None:
    found = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)", name)
    return (int(found[1]), int(found[2]), int(found[3])) if found else None


def all_releases(releases: Path) -> list[Path]:
    """Oldest first."""
    folders = {version: path for path in releases.glob("*") if (version := version_of(path.name))}
    return [folders[version] for version in sorted(folders)]


def newest_release(releases: Path) -> Path | None:
    return next(reversed(all_releases(releases)), None)


def _records(metadata: Path) -> Iterator[dict[str, Any]]:
    with metadata.open(encoding="utf-8") as lines:
        for line in lines:
            yield {key: value for key, value in json.loads(line).items() if key not in _FILE_FIELDS}


def next_name(newest: Path | None, draft: Path, tables: Sequence[str]) -> str:
    """The draft's number: the largest step that any of these JSONL files calls for."""
    if newest is None or (previous := version_of(newest.name)) is None:
        return "1.0.0"
    steps = (next_version(previous, newest / table, draft / table) for table in tables)
    return ".".join(map(str, max(steps)))


def next_version(previous: Version, old_metadata: Path, new_metadata: Path) -> Version:
    """Both files are sorted by id, so one pass compares them."""
    major, minor, patch = previous
    new_records, added = _records(new_metadata), False
    for old in _records(old_metadata):
        new = next(new_records, None)
        while new and new["id"] < old["id"]:
            new, added = next(new_records, None), True
        if new != old:
            return major + 1, 0, 0
    if added or next(new_records, None):
        return major, minor + 1, 0
    return major, minor, patch + 1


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


class Release(LoadedRelease[Row]):
    """Has `path`, `version`, `rows` and a length. Jupyter shows its first groups."""

    def image_path(self, row: Row) -> Path:
        """Returns the path of the row's JPEG."""
        if path := inside(self.path, row.file_name):
            return path
        raise DamagedRelease(f"{row.id} names a file outside {self.path}: {row.file_name}")

    def groups(self) -> list["TwinGroup"]:
        """Returns a `TwinGroup` for each anchor."""
        together = groupby(self.rows, key=lambda row: row.anchor_id or row.id)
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
    from PIL import Image

    from ccd.core.templating import render

    def preview(path: Path) -> str:
        """Inside the page, since a notebook's server gives out no other files."""
        with Image.open(path, formats=["JPEG"]) as image:
            image.thumbnail((480, 480))
            image.save(small := io.BytesIO(), "JPEG", quality=85)
        return f"data:image/jpeg;base64,{base64.b64encode(small.getvalue()).decode()}"

    return render("groups.html", title=title, groups=groups, preview=preview)


def load_release(path: str | os.PathLike[str]) -> Release:
    folder = Path(path).expanduser().resolve()
    return Release(folder, read_manifest(folder).version, tuple(read_rows(folder)))


def read_rows(release: Path) -> Iterator[Row]:
    return read_records(release / METADATA, Row)


def rows_of_group(release: Path, anchor_id: str) -> list[Row]:
    rows = read_records(release / METADATA, Row, anchor_id.encode(errors="replace"))
    return [row for row in rows if anchor_id in (row.id, row.anchor_id)]


def read_records(path: Path, kind: type[R], text: bytes = b"") -> Iterator[R]:
    """The lines of a JSONL file that hold `text`."""
    if not path.is_file():
        raise DamagedRelease(f"{path} is missing.")
    with path.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            if text not in line:
                continue
            try:
                yield kind.model_validate_json(line)
            except ValidationError as error:
                problem = describe_invalid(error)
                raise DamagedRelease(f"{path}, line {number}, is damaged: {problem}.") from error


def read_groups(release: Path) -> Iterator[list[Row]]:
    """Each anchor followed by its twins, which the order of ids keeps together."""
    for _, rows in groupby(read_rows(release), key=lambda row: row.anchor_id or row.id):
        yield list(rows)


def released_images(release: Path) -> Iterator[tuple[str, str]]:
    """The anchor's id and the blob of every image."""
    # A newer format may name its images in ways that this version would miss.
    read_manifest(release)
    yield from ((row.anchor_id or row.id, row.sha256) for row in read_rows(release))
