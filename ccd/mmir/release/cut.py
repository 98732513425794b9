"""Writes the finished queries and entities as a new release, with its cards and report."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ccd.core.errors import InputError
from ccd.core.hashing import digest
from ccd.core.records import Picture
from ccd.core.templating import render
from ccd.mmir.ratings import Rated, rated_items, summarise
from ccd.mmir.records import LEAKS, EntityImage, Leaked, Photo, Query, RankedEntity
from ccd.mmir.release.format import (
    ENTITY_FOLDER,
    RATINGS,
    TABLES,
    EntityRow,
    LeakCounts,
    LeakRow,
    MaskRow,
    MmirDiff,
    MmirManifest,
    QueryCounts,
    QueryRow,
    rows_by_file,
)
from ccd.mmir.status import CONSISTENT, count_of, read_status, results, stored
from ccd.mmir.steps import MmirSteps
from ccd.mmir.text import MASK
from ccd.release.cut import Cut, write_table
from ccd.release.documents import (
    ATTRIBUTION,
    LICENCE,
    content_mark,
    loader_config,
    write_attribution,
)
from ccd.store.scratch_map import ScratchMap

_QUERIES_PER_PAGE = 250
_MOST_LEAKS, _MOST_ENTITIES = 12, 120


def loaders(release: Path) -> list[dict[str, Any]]:
    mark = {"description": content_mark(release, content_mark(release / ENTITY_FOLDER))}
    return [
        loader_config("queries", "test", QueryRow) | mark | {"default": True},
        loader_config("entities", "train", EntityRow, f"{ENTITY_FOLDER}/") | mark,
    ]


class MmirCut(Cut[MmirManifest]):
    steps: MmirSteps
    tables = TABLES
    numbered_by = (QueryRow.table, EntityRow.table)
    diff = MmirDiff

    @cached_property
    def _rated(self) -> list[Rated]:
        return rated_items(self.ledger, self.steps.settings.review.people)

    def _stamp(self) -> str:
        if not self.ledger.db.get_meta(CONSISTENT):
            raise InputError(
                "No build has run to its end since the last change or retraction. Run `ccd build`."
            )
        if not count_of(self.ledger, Query):
            raise InputError(
                "No query is finished, so there is nothing to release. See `ccd status`."
            )
        quality = self.steps.settings.images.jpeg_quality
        found = hashlib.sha256(digest(self._rated, quality).encode())
        for result in chain(*(stored(self.ledger, kind) for kind in (Query, RankedEntity, Leaked))):
            found.update(result.encode())
        return found.hexdigest()

    def _write_tables(self, draft: Path) -> None:
        ledger = self.ledger
        asked = chain(results(ledger, Query), (each.query for each in results(ledger, Leaked)))
        images = ScratchMap(ledger.db, "released", Picture)
        images.update((query.photo.id, query.photo.picture) for query in asked)
        images.update((i.id, i.picture) for e in results(ledger, RankedEntity) for i in e.images)
        jpegs = dict(zip(images, self._jpegs(images.items(), len(images)), strict=True))
        leaks = (
            LeakRow(**_query_fields(e.query, jpegs), leak=e.leak, is_replaced=e.is_replaced)
            for e in results(ledger, Leaked)
        )
        entities = (
            row
            for entity in results(ledger, RankedEntity)
            for row in sorted(_entity_rows(entity, jpegs), key=lambda row: row.id)
        )
        queries = (QueryRow(**_query_fields(query, jpegs)) for query in results(ledger, Query))
        (draft / ENTITY_FOLDER / "images").mkdir(parents=True)
        write_table(draft / QueryRow.table, queries)
        write_table(draft / EntityRow.table, entities)
        write_table(draft / LeakRow.table, leaks)
        write_table(draft / RATINGS, self._rated)

    def _manifest(self, draft: Path, making_of: dict[str, Any]) -> MmirManifest:
        status, counts = read_status(self.workspace, self.ledger), count_contents(draft)
        leaks = Counter((row.leak, row.is_replaced) for row in LeakRow.read(draft))
        replaced = sum(count for (_, is_replaced), count in leaks.items() if is_replaced)
        return MmirManifest(
            **making_of,
            funnel=tuple(stage.model_dump() for stage in status.funnel),
            counts=counts,
            leaks=LeakCounts(
                queries_before=counts.queries + leaks.total() - replaced,
                kinds=Counter(kind for kind, _ in leaks.elements()),
                replaced=replaced,
                rejected=leaks.total() - replaced,
            ),
            ratings=summarise(self._rated),
            unfinished=status.unfinished_groups,
        )

    def _images(self, draft: Path) -> dict[str, str]:
        return {row.path: row.sha256 for row in rows_by_file(draft)}

    def _document(self, draft: Path, manifest: MmirManifest) -> list[str]:
        meanings = {"meanings": MmirDiff.meanings, "leak_meanings": LEAKS}
        cards = {"README.md": "card.md", f"{ENTITY_FOLDER}/README.md": "entity_card.md"}
        for name, template in cards.items():
            card = render(f"mmir/{template}", manifest=manifest, configs=loaders(draft), **meanings)
            (draft / name).write_text(card, encoding="utf-8")
        write_attribution(draft, [row.attribution for row in rows_by_file(draft)])
        return [*TABLES, *cards, ATTRIBUTION, LICENCE, *_write_report(draft, manifest)]


def count_contents(release: Path) -> QueryCounts:
    queries = QueryRow.read(release)
    facts = ((q.photo_id, len(q.entities), q.language, q.split or "none") for q in queries)
    photos, sizes, languages, splits = map(Counter[Any], zip(*facts, strict=True))
    images = Counter(row.entity_id for row in EntityRow.read(release))
    licences = Counter(row.licence for row in rows_by_file(release))
    return QueryCounts(
        queries=photos.total(),
        photos=len(photos),
        entities=len(images),
        entity_images=images.total(),
        by_entities={str(size): sizes[size] for size in sorted(sizes)},
        languages=dict(languages.most_common()),
        splits=dict(splits.most_common()),
        licences=dict(licences.most_common()),
    )


def _file_name(image_id: str) -> str:
    return f"images/{image_id}.jpg"


def _image_fields(image: Photo | EntityImage, jpegs: dict[str, str]) -> dict[str, Any]:
    file = {"file_name": _file_name(image.id), "sha256": jpegs[image.id]}
    return dict(image.credit) | file | {"source_image": image.name, "urls": image.urls}


def _query_fields(query: Query, jpegs: dict[str, str]) -> dict[str, Any]:
    return _image_fields(query.photo, jpegs) | {
        "id": query.id,
        "photo_id": query.photo.id,
        "query": query.text,
        "entities": tuple(
            MaskRow(**dict(mask), image=f"{ENTITY_FOLDER}/{_file_name(mask.image_id)}")
            for mask in query.masks
        ),
        "caption": query.caption,
        "language": query.language,
        "split": query.photo.split,
        "linked_by": query.linked_by,
    }


def _entity_rows(entity: RankedEntity, jpegs: dict[str, str]) -> Iterator[EntityRow]:
    for rank, image in enumerate(entity.images, start=1):
        yield EntityRow(
            id=f"{entity.id}-{image.id}",
            **_image_fields(image, jpegs),
            entity_id=entity.id,
            **entity.model_dump(include={"name", "aliases", "category", "wikidata"}),
            image_id=image.id,
            rank=rank,
            position=image.position,
            confidence=image.sighting.confidence,
            checked_by=image.sighting.made_by,
            source=image.source,
            same_as=tuple(image.same_as),
        )


def _write_report(release: Path, manifest: MmirManifest) -> list[str]:
    more = range(2, math.ceil(manifest.counts.queries / _QUERIES_PER_PAGE) + 1)
    pages = ["report.html", *(f"report-{number}.html" for number in more)]
    queries = QueryRow.read(release)
    canonical = (row for row in EntityRow.read(release) if row.rank == 1)
    overview = {
        "leaks": _one_for_each_photo(release),
        "entities": sorted(islice(canonical, _MOST_ENTITIES), key=lambda row: row.name),
        "leak_meanings": LEAKS,
    }
    page_of = partial(render, "mmir/report.html", manifest=manifest, pieces=MASK.split, **overview)
    for page in pages:
        html = page_of(page=page, pages=pages, queries=list(islice(queries, _QUERIES_PER_PAGE)))
        (release / page).write_text(html, encoding="utf-8")
    return pages


def _one_for_each_photo(release: Path) -> list[QueryRow]:
    """Some leaks to show, of as many kinds as there are."""
    by_kind: dict[str, dict[str, QueryRow]] = {kind: {} for kind in LEAKS}
    for row in LeakRow.read(release):
        by_kind[row.leak].setdefault(row.photo_id, row)
    found = [rows for rows in by_kind.values() if rows]
    return [row for rows in found for row in islice(rows.values(), _MOST_LEAKS // len(found))]
