"""A release's `manifest.json`."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ccd.pipeline.errors import InputError, describe_invalid
from ccd.pipeline.records import Record
from ccd.pipeline.taxonomy import Taxonomy

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
METADATA = "metadata.jsonl"


class Counts(Record):
    anchors: int
    anchors_with_twins: int
    twins: int
    captions: int
    aspects: dict[str, int]
    origins: dict[str, int]
    licences: dict[str, int]
    verification: dict[str, int]


class Changes(Record):
    """How many groups differ from the release before, and for which reasons."""

    since: str
    added: int
    removed: int
    changed: int
    reasons: dict[str, int]
    # The settings, models and prompts that differ, by name.
    setup: tuple[str, ...]


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    version: str
    created: str
    ccd_version: str
    counts: Counts
    funnel: tuple[dict[str, Any], ...]
    # Groups that were left out, or appear in an earlier form, because they were not finished.
    unfinished_groups: int
    per_twin: dict[str, float] | None = None
    changes: Changes | None = None
    # For each image of an earlier release that this one lacks, the reason.
    withdrawn: dict[str, str] = {}
    settings: dict[str, Any]
    taxonomy: Taxonomy
    models: dict[str, dict[str, Any]]
    prompts: dict[str, str]
    # The SHA-256 of every other file in the release.
    checksums: dict[str, str]


class DamagedRelease(InputError):
    """A release's own files cannot be understood."""


def read_manifest(release: Path) -> Manifest:
    path = release / MANIFEST
    if not path.is_file() and not (release / METADATA).is_file():
        raise InputError(
            f"{release} is not a release: it has no {MANIFEST}. "
            "Releases are the numbered folders in a workspace's releases/."
        )
    try:
        values = json.loads(path.read_bytes())
        if (found := values["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{release} has format {found}, and this ccd reads up to {FORMAT_VERSION}. "
                "Upgrade ccd to open it."
            )
        return Manifest.model_validate(values)
    except ValidationError as error:
        raise DamagedRelease(f"{path} is damaged: {describe_invalid(error)}.") from error
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedRelease(f"{path} is missing or damaged: {error!r}.") from error
