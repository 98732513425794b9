"""Finds releases on disk by their numbers, and reads their manifests and tables."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ccd.core.errors import InputError, describe_invalid
from ccd.core.files import inside
from ccd.core.hashing import sha256_of_file
from ccd.core.records import MAIN_RECIPE, Record
from ccd.core.release_records import Counts, M, Manifest, Row

MANIFEST = "manifest.json"
METADATA = "metadata.jsonl"
# In an export without corpus images: every file of the release that is not an image.
PACKED = "release.zip"

Version = tuple[int, int, int]
_RESTORE = "Restore the release from a copy; `ccd verify` lists every fault."

R = TypeVar("R", bound=Record)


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
    return read_manifest_as(Manifest, release, checked=checked)


def read_manifest_as(kind: type[M], release: Path, *, checked: bool = True) -> M:
    """If `checked`, the release's tables must still match it."""
    manifest = _parse_manifest(kind, release)
    tables = {METADATA, *(name for name in manifest.checksums if name.endswith(".jsonl"))}
    for name in sorted(tables) if checked else ():
        path = inside(release, name)
        if not (path and path.is_file()):
            raise DamagedRelease(f"{release / name} is missing. {_RESTORE}")
        if sha256_of_file(path) != manifest.checksums.get(name):
            raise DamagedRelease(f"{path} was altered or cut off after the release. {_RESTORE}")
    return manifest


def checksums_of(release: Path) -> dict[str, str]:
    """By file name, for a release of any recipe."""
    try:
        return _Checksums.model_validate_json((release / MANIFEST).read_bytes()).checksums
    except (OSError, ValidationError) as error:
        raise DamagedRelease(f"{release / MANIFEST} is missing or damaged.") from error


def image_ids(checksums: dict[str, str]) -> dict[str, str]:
    """By file name. In every recipe, an image's file is named after its id."""
    return {name: Path(name).stem for name in checksums if name.endswith(".jpg")}


class _Checksums(BaseModel):
    checksums: dict[str, str]


def _parse_manifest(kind: type[M], release: Path) -> M:
    recipe, newest_format = kind.recipe_name, kind.model_fields["format_version"].default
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


def read_rows(release: Path) -> Iterator[Row]:
    return read_records(release / METADATA, Row)


def rows_of_group(release: Path, anchor_id: str) -> list[Row]:
    rows = read_records(release / METADATA, Row, anchor_id.encode(errors="replace"))
    return [row for row in rows if row.group_id == anchor_id]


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
    for _, rows in groupby(read_rows(release), key=lambda row: row.group_id):
        yield list(rows)
