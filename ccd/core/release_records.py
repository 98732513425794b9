"""The records of a release: its rows, its groups and its manifest."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar

from pydantic import Field

from ccd.core.checker_scores import CheckerScore
from ccd.core.records import MAIN_RECIPE, UNCHECKED, Alignment, Captions, Picture, Record, Strategy
from ccd.core.review_tasks import ErrorRate
from ccd.core.settings import DatasetSettings
from ccd.core.taxonomy import Taxonomy

FORMAT_VERSION = 3
# In `provenance.captioned_by`, before the numbers of the captions that `ccd fix` replaced.
FIXED = "; the builder fixed caption "
# There too, where some of an image's captions are in people's own words.
WITH_PEOPLE = "; partly by people"
_TALLIED = {
    "aspects": "aspect",
    "origins": "origin",
    "licences": "licence",
    "verification": "verification",
}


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

    def fixed_places(self) -> set[int]:
        """The captions that `ccd fix` replaced, counted from 0."""
        listed = (self.captioned_by or "").partition(FIXED)[2]
        return {int(number) - 1 for number in re.findall(r"\d+", listed)}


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

    @property
    def group_id(self) -> str:
        """Its anchor's id, or an anchor's own."""
        return self.anchor_id or self.id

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

    @classmethod
    def of(cls, groups: Iterable[list[Row]], left_out: dict[str, int]) -> Self:
        totals, tallies = Counter[str](), defaultdict[str, Counter[str]](Counter)
        for group in groups:
            totals.update(anchors=1, anchors_with_twins=len(group) > 1, twins=len(group) - 1)
            tallies["splits"].update(filter(None, [group[0].split]))
            for row in group:
                totals["captions"] += len(row.captions)
                totals["unchecked"] += row.provenance.checked_by == UNCHECKED
                for name, field in _TALLIED.items():
                    tallies[name].update(filter(None, [getattr(row, field)]))
        most_first = {name: dict(tallies[name].most_common()) for name in _TALLIED}
        splits = dict(sorted(tallies["splits"].items()))
        return cls(**totals, **most_first, splits=splits, over_max_share=left_out)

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

    # Only a recipe other than the main one writes its name.
    recipe_name: ClassVar[str] = MAIN_RECIPE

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
