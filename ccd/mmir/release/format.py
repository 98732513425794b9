"""The files of an mmir release, their records, and the ways in which two releases differ."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field

from ccd.core.records import Record
from ccd.core.release_records import BaseManifest
from ccd.core.releases import METADATA, read_manifest_as, read_records
from ccd.mmir import RECIPE
from ccd.mmir.ratings import RatingSummary
from ccd.mmir.records import Leak, Source, Span
from ccd.release.diff import Diff, GroupChange, paired
from ccd.release.documents import Attribution
from ccd.release.loaded import LoadedRelease

# It starts above the main recipe's, so that a ccd without this recipe asks to be upgraded.
FORMAT_VERSION = 2
ENTITY_FOLDER = "entities"
RATINGS = "ratings.jsonl"


class ImageRow(Record):
    table: ClassVar[str]
    id: str
    # From the folder that the row's table is in.
    file_name: str
    sha256: str
    source_image: str
    urls: tuple[str, ...]
    licence: str
    creator: str | None
    title: str | None
    source_url: str | None

    @property
    def path(self) -> str:
        """From the release's folder."""
        return self.file_name

    @property
    def attribution(self) -> Attribution:
        source = self.source_url or self.source_image
        return Attribution(self.path, self.title, self.creator, source, self.licence)

    @classmethod
    def read(cls, release: Path) -> Iterator[Self]:
        return read_records(release / cls.table, cls)


class MaskRow(Record):
    mask: str
    entity_id: str
    name: str
    spans: tuple[Span, ...]
    image_id: str
    # From the release's folder.
    image: str
    is_canonical: bool
    confidence: float
    checked_by: str


class QueryRow(ImageRow):
    """The image is the photo that the query has to retrieve."""

    table = METADATA
    photo_id: str
    query: str
    entities: tuple[MaskRow, ...]
    caption: str
    language: str
    split: str | None
    linked_by: str
    verification: Literal["machine"] = "machine"


class LeakRow(QueryRow):
    """A query as it was before the leak check. It is no part of the benchmark."""

    table = "leaks.jsonl"
    leak: Leak
    is_replaced: bool


class EntityRow(ImageRow):
    """One image of one entity. Rank 1 is its canonical image."""

    table = f"{ENTITY_FOLDER}/{METADATA}"
    entity_id: str
    name: str
    aliases: tuple[str, ...]
    category: str | None
    wikidata: str | None
    image_id: str
    rank: int
    position: int
    confidence: float
    checked_by: str
    source: Source
    # The corpus's photos that it is.
    same_as: tuple[str, ...]

    @property
    def path(self) -> str:
        return f"{ENTITY_FOLDER}/{self.file_name}"


TABLES = (QueryRow.table, EntityRow.table, LeakRow.table, RATINGS)


class QueryCounts(Record):
    queries: int
    photos: int
    entities: int
    entity_images: int
    # Queries, by their number of entities, their language and their split.
    by_entities: dict[str, int]
    languages: dict[str, int]
    splits: dict[str, int]
    # Image files.
    licences: dict[str, int]

    @property
    def entries(self) -> int:
        """Of a diff."""
        return self.queries + self.entity_images


class LeakCounts(Record):
    queries_before: int
    kinds: dict[Leak, int]
    replaced: int
    rejected: int

    @property
    def of_own_target(self) -> int:
        return sum(count for kind, count in self.kinds.items() if kind != "other_split")


class MmirManifest(BaseManifest):
    format_version: int = FORMAT_VERSION
    recipe_name = RECIPE
    recipe: str = RECIPE
    counts: QueryCounts
    leaks: LeakCounts
    ratings: dict[str, RatingSummary]
    # Captions and entities that were left out, because they were not finished.
    unfinished: int
    # Some stored manifests have it. Every release is held to the same test of leaks.
    finds_altered_copies: bool = Field(True, exclude=True)
    checksums: dict[str, str]

    def as_text(self) -> str:
        # The recipe comes first, where it is found without reading the whole file.
        values = {"recipe": self.recipe} | self.model_dump(mode="json")
        return json.dumps(values, indent=1, ensure_ascii=False)


@dataclass(frozen=True, repr=False)
class MmirRelease(LoadedRelease[QueryRow]):
    """A release of [mmir](mmir.md#releases): its `rows` are queries, beside its `entities`."""

    entities: tuple[EntityRow, ...]

    def image_path(self, row: QueryRow | MaskRow | EntityRow) -> Path:
        return self._file(row.image if isinstance(row, MaskRow) else row.path)


def load_release(folder: Path) -> MmirRelease:
    version = read_manifest(folder).version
    return MmirRelease(folder, version, tuple(QueryRow.read(folder)), tuple(EntityRow.read(folder)))


def read_manifest(release: Path) -> MmirManifest:
    return read_manifest_as(MmirManifest, release)


def rows_by_file(release: Path) -> Iterator[ImageRow]:
    """The first row of each image file."""
    seen: set[str] = set()
    for row in chain(QueryRow.read(release), LeakRow.read(release), EntityRow.read(release)):
        if row.path not in seen:
            seen.add(row.path)
            yield row


_MEANINGS = {
    "new_query": "a query that the earlier release lacks",
    "new_entity_image": "an entity image that the earlier release lacks",
    "leak": "its entity images now leak, and none can take their place",
    "absent": "it left its source, was retracted, or no longer passes; `ccd why` says which",
    "masks": "other names are masked",
    "entities": "a mask has another image, or another confidence",
    "rank": "its rank, position or confidence changed",
    "names": "the entity's names or category changed",
    "same_as": "it is a copy of other photos of the corpus",
    "credit": "the licence, creator or source changed",
    "source": "the name, address or split in its source changed",
    "provenance": "another model found or checked it",
    "file": "the image was encoded or scaled differently",
}
_FIELDS = {
    "masks": ("query",),
    "entities": ("entities",),
    "rank": ("rank", "position", "confidence"),
    "names": ("name", "aliases", "category", "wikidata"),
    "same_as": ("same_as",),
    "credit": ("licence", "creator", "title", "source_url"),
    "source": ("source_image", "source", "urls", "split"),
    "provenance": ("linked_by", "checked_by"),
    "file": ("sha256", "file_name"),
}


class MmirDiff(Diff):
    unit = "Queries and entity images"
    meanings = _MEANINGS
    read_manifest = read_manifest

    @staticmethod
    def entries(old: Path, new: Path, after: MmirManifest) -> Iterator[GroupChange]:
        removed = []
        kinds: list[type[ImageRow]] = [QueryRow, EntityRow]
        tables = (paired(kind.read(old), kind.read(new), attrgetter("id")) for kind in kinds)
        for was, row in chain.from_iterable(tables):
            if row is None:
                removed.append(was)
            elif was is None:
                reason = "new_query" if isinstance(row, QueryRow) else "new_entity_image"
                yield GroupChange.of(row, "added", [(row.id, reason)])
            elif differing := {name for name, value in row if value != getattr(was, name)}:
                why = [(row.id, reason) for reason in _FIELDS if differing & set(_FIELDS[reason])]
                yield GroupChange.of(row, "changed", why)
        leaking = {row.id for row in LeakRow.read(new)}
        for was in filter(None, removed):
            reason = "leak" if was.id in leaking else "absent"
            yield GroupChange.of(was, "removed", [(was.id, reason)])
