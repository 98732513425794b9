"""Names what differs between two releases, and why."""

import heapq
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby, repeat, zip_longest
from operator import ne
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

from ccd.core.records import Record
from ccd.core.release_records import BaseManifest, Changes, Manifest, Row
from ccd.core.releases import read_groups, read_manifest

MEANINGS = {
    "new_anchor": "an anchor that the earlier release lacks",
    "new_twin": "a twin that the earlier release lacks",
    "retracted": "taken down with `ccd retract`",
    "left_corpus": "the anchor left the corpus, changed its bytes or lies beyond the limit",
    "dropped": "dropped with `ccd drop`, or by people who checked its captions",
    "replaced": "the twin was planned or made again",
    "over_max_share": "left out by `release.max_share`; the workspace keeps it",
    "absent": "the later release does not say why",
    "corpus_captions": "the original captions changed",
    "captions_reviewed": "people checked the captions anew",
    "captions_fixed": "the builder replaced a caption with `ccd fix`",
    "captions_rewritten": "the captions were written again",
    "aspect": "the labelled aspect changed",
    "strategy": "the description of the difference changed",
    "credit": "the licence, creator or source changed",
    "source": "the name in the corpus, or the split, changed",
    "extra": "a column that is kept from the corpus changed",
    "verification": "it went from `machine` to `human`, or back",
    "provenance": "other models or people made or checked it",
    "file": "the image was encoded or scaled differently",
}
_FIELDS = {
    "aspect": ("aspect",),
    "credit": ("licence", "creator", "source_url"),
    "source": ("source_image", "split"),
    "extra": ("extra",),
    "verification": ("verification",),
    "file": ("sha256", "file_name"),
}
_KINDS = ("added", "removed", "changed")

T = TypeVar("T")


class Cause(Record):
    image: str
    reason: str


class GroupChange(Record):
    id: str
    source_image: str
    change: Literal["added", "removed", "changed"]
    why: tuple[Cause, ...]

    @classmethod
    def of(cls, row: Any, change: str, why: Iterable[tuple[str, str]]) -> Self:
        causes = tuple(Cause(image=image, reason=reason) for image, reason in why)
        return cls(id=row.id, source_image=row.source_image, change=change, why=causes)


class Diff(Record):
    old: str
    new: str
    added: tuple[GroupChange, ...]
    removed: tuple[GroupChange, ...]
    changed: tuple[GroupChange, ...]
    unchanged: int
    # The settings, models and prompts that differ, by name.
    setup: tuple[str, ...]

    # What the entries are, and what their reasons mean.
    unit: ClassVar[str]
    meanings: ClassVar[Mapping[str, str]]
    read_manifest: ClassVar[Callable[[Path], Any]]

    @staticmethod
    @abstractmethod
    def entries(old: Path, new: Path, after: Any) -> Iterator[GroupChange]:
        """Those that differ. `after` is the manifest of `new`."""

    @classmethod
    def explain(cls, reason: str) -> str:
        """Any other reason is the slug with which a check or a person rejected the image."""
        return cls.meanings.get(reason, "rejected for this reason")

    @classmethod
    def between(cls, old: Path, new: Path) -> Self:
        before, after = cls.read_manifest(old), cls.read_manifest(new)
        found = list(cls.entries(old, new, after))
        kinds = {kind: tuple(each for each in found if each.change == kind) for kind in _KINDS}
        unchanged = after.counts.entries - len(kinds["added"]) - len(kinds["changed"])
        setup = setup_changes(before, after)
        return cls(old=before.version, new=after.version, **kinds, unchanged=unchanged, setup=setup)

    @classmethod
    def summary(cls, old: Path, draft: Path, before: BaseManifest, after: BaseManifest) -> Changes:
        kinds, reasons = Counter[str](), Counter[str]()
        for entry in cls.entries(old, draft, after):
            kinds[entry.change] += 1
            reasons.update({cause.reason for cause in entry.why})
        return Changes(
            since=before.version,
            **{kind: kinds[kind] for kind in _KINDS},
            reasons=dict(sorted(reasons.items(), key=lambda item: (-item[1], item[0]))),
            setup=setup_changes(before, after),
        )


class TwinDiff(Diff):
    unit = "Groups"
    meanings = MEANINGS
    read_manifest = read_manifest

    @staticmethod
    def entries(old: Path, new: Path, after: Manifest) -> Iterator[GroupChange]:
        for was, now in paired_groups(old, new):
            anchor = (now or was)[0]
            if not was:
                yield GroupChange.of(anchor, "added", [(anchor.id, "new_anchor")])
            elif not now:
                reason = after.withdrawn.get(anchor.id, "absent")
                yield GroupChange.of(anchor, "removed", [(anchor.id, reason)])
            elif was != now:
                yield GroupChange.of(anchor, "changed", _causes(was, now, after.withdrawn))


def paired(
    old: Iterable[T], new: Iterable[T], id_of: Callable[[T], str]
) -> Iterator[tuple[T | None, T | None]]:
    """Each entry as both releases have it. They are sorted by id, so one pass is enough."""
    sided = heapq.merge(zip(repeat(0), old), zip(repeat(1), new), key=lambda each: id_of(each[1]))
    for _, forms in groupby(sided, key=lambda each: id_of(each[1])):
        sides = dict(forms)
        yield sides.get(0), sides.get(1)


def paired_groups(old: Path, new: Path) -> Iterator[tuple[list[Row], list[Row]]]:
    pairs = paired(read_groups(old), read_groups(new), lambda rows: rows[0].group_id)
    return ((was or [], now or []) for was, now in pairs)


def _causes(
    before: list[Row], after: list[Row], withdrawn: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    old, new = ({row.id: row for row in rows} for rows in (before, after))
    for image in sorted(old.keys() | new.keys()):
        if image not in new:
            yield image, withdrawn.get(image, "absent")
        elif image not in old:
            yield image, "new_twin"
        elif old[image] != new[image]:
            # Provenance follows most other changes, so it is named only when it stands alone.
            reasons = list(_differences(old[image], new[image])) or ["provenance"]
            yield from ((image, reason) for reason in reasons)


def _differences(old: Row, new: Row) -> Iterator[str]:
    if old.original_captions != new.original_captions:
        yield "corpus_captions"
    elif old.captions != new.captions:
        changed = {k for k, pair in enumerate(zip_longest(old.captions, new.captions)) if ne(*pair)}
        if fixed := changed & new.provenance.fixed_places():
            yield "captions_fixed"
        if changed - fixed:
            is_reviewed = "captions" in new.provenance.gates_passed
            yield "captions_reviewed" if is_reviewed else "captions_rewritten"
    if old.strategy != new.strategy and old.aspect == new.aspect:
        yield "strategy"
    for reason, fields in _FIELDS.items():
        if any(getattr(old, field) != getattr(new, field) for field in fields):
            yield reason


def setup_changes(before: BaseManifest, after: BaseManifest) -> tuple[str, ...]:
    old, new = dict(_setup(before)), dict(_setup(after))
    # A setting that one of them lacks was off.
    names = (name for name in old.keys() | new.keys() if old.get(name) or new.get(name))
    return tuple(sorted(name for name in names if old.get(name) != new.get(name)))


def _setup(manifest: BaseManifest) -> Iterable[tuple[str, Any]]:
    for table, values in manifest.settings.items():
        if isinstance(values, dict):
            yield from ((f"setting {table}.{key}", value) for key, value in values.items())
        else:
            yield f"setting {table}", values
    yield from ((f"backend {step}", identity) for step, identity in manifest.models.items())
    yield from ((f"prompt {name}", text) for name, text in manifest.prompts.items())
    if isinstance(manifest, Manifest):
        yield "taxonomy", manifest.taxonomy
