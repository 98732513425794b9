"""Names the queries and entity images that differ between two releases, and why."""

from collections.abc import Iterator
from itertools import chain
from operator import attrgetter
from pathlib import Path

from ccd.mmir.release.format import (
    EntityRow,
    ImageRow,
    LeakRow,
    MmirManifest,
    QueryRow,
    read_manifest,
)
from ccd.release.diff import Diff, GroupChange, paired

MEANINGS = {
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
    meanings = MEANINGS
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
