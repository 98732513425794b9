"""Writes an mmir release in the formats of other tools."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from PIL import Image

from ccd.core.errors import InputError
from ccd.core.progress import Progress
from ccd.images.codec import decode, encode_jpeg, resized
from ccd.mmir.release.format import EntityRow, MmirManifest, MmirRelease, QueryRow, read_manifest
from ccd.release.documents import write_attribution
from ccd.release.export.folder import whole_folder
from ccd.release.export.parquet import Cells, write_mteb_split, write_shards
from ccd.release.export.selection import Exported, Part, Selection, writer_of

_CREDIT = ("licence", "creator", "source_url")
_QUERY_COLUMNS = (
    *("id", "query", "entity_images", "image", "entity_ids", "entity_names"),
    *("caption", "language", "photo_id", *_CREDIT),
)
_ENTITY_COLUMNS = (
    *("id", "entity_id", "name", "category", "wikidata", "aliases"),
    *("image", "rank", "confidence", "same_as", *_CREDIT),
)
_STRIP_HEIGHT = 448


class SelectedQueries(Selection):
    def __init__(self, release: Path, part: Part, progress: Progress) -> None:
        super().__init__(release, part, progress)
        if part.aspects:
            raise InputError("--aspect is for twins, and this release has queries. Leave it out.")
        self.manifest: MmirManifest = read_manifest(release)
        self.entities = [row for row in EntityRow.read(release) if self.allows(row.licence)]
        usable = {(row.entity_id, row.path) for row in self.entities}
        self.splits: dict[str, list[QueryRow]] = defaultdict(list)
        queries = list(QueryRow.read(release))
        names = self.name_splits({query.split or "test" for query in queries})
        for query in queries:
            if not self.takes_split(split := names[query.split or "test"]):
                continue
            shown = {(mask.entity_id, mask.image) for mask in query.entities}
            if self.allows(query.licence) and (shown <= usable or not self.commercial):
                self.splits[split].append(query)
        if not self.splits:
            raise InputError(
                f"No query in {release} has a photo and entity images that all allow commercial "
                "use. Its README.md lists the licences."
            )
        self.queries = [query for queries in self.splits.values() for query in queries]
        self.files = {row.path: row for row in (*self.queries, *self.entities)}

    def loaded(self) -> MmirRelease:
        for name in self.files:
            self.checked(name)
        rows = tuple(self.queries), tuple(self.entities)
        return MmirRelease(self.release.resolve(), self.manifest.version, *rows)

    def image(self, name: str) -> Cells:
        """As a Parquet cell holds it."""
        return {"bytes": self.checked(name), "path": name}


def write_parquet(selection: SelectedQueries, folder: Path) -> None:
    """Tables with the images inside: the queries of each split, and the entity images."""

    def cells(row: QueryRow | EntityRow, columns: tuple[str, ...]) -> Cells:
        found = dict(row) | {"image": selection.image(row.path)}
        if isinstance(row, QueryRow):
            found["entity_images"] = [selection.image(mask.image) for mask in row.entities]
            found["entity_ids"] = [mask.entity_id for mask in row.entities]
            found["entity_names"] = [mask.name for mask in row.entities]
        return {name: found[name] for name in columns}

    for split, queries in selection.splits.items():
        rows = (cells(row, _QUERY_COLUMNS) for row in selection.progress.counted(queries))
        write_shards(folder / "queries", split, rows)
    entities = (cells(row, _ENTITY_COLUMNS) for row in selection.entities)
    write_shards(folder / "entities", "train", entities)


def write_mteb(selection: SelectedQueries, folder: Path) -> None:
    """Two MTEB retrieval tasks: from image and text to image, and the reverse."""

    @lru_cache(maxsize=256)
    def one_image(names: tuple[str, ...]) -> Cells:
        if len(names) == 1:
            return selection.image(names[0])
        strip = _side_by_side([decode(selection.checked(name)) for name in names])
        return {"bytes": encode_jpeg(strip, 95), "path": None}

    def mixed(queries: list[QueryRow]) -> Iterator[Cells]:
        for query in queries:
            image = one_image(tuple(mask.image for mask in query.entities))
            yield {"id": query.id, "text": query.query, "image": image}

    def photos(queries: list[QueryRow]) -> Iterator[Cells]:
        for own, name in {query.photo_id: query.file_name for query in queries}.items():
            yield {"id": own, "image": selection.image(name)}

    for split, queries in selection.splits.items():
        right = [(query.id, query.photo_id) for query in queries]
        write_mteb_split(folder / "it2i", split, mixed(queries), photos(queries), right)
        right = [(photo, query) for query, photo in right]
        write_mteb_split(folder / "i2it", split, photos(queries), mixed(queries), right)
        selection.progress.advance(len(queries))
    is_english = all(query.language == "en" for query in selection.queries)
    selection.write_mteb_tasks(folder, "mmir/mteb_tasks.py", is_english=is_english)


def _side_by_side(images: list[Image.Image]) -> Image.Image:
    """MTEB gives a query one image, so several stand in the order of their masks."""
    widths = [max(1, round(image.width * _STRIP_HEIGHT / image.height)) for image in images]
    strip = Image.new("RGB", (sum(widths), _STRIP_HEIGHT))
    for number, image in enumerate(images):
        strip.paste(resized(image, (widths[number], _STRIP_HEIGHT)), (sum(widths[:number]), 0))
    return strip


_WRITERS = {"parquet": write_parquet, "mteb": write_mteb}


def export_mmir(release: Path, format: str, out: Path, part: Part, progress: Progress) -> Exported:
    write, selection = writer_of(format, _WRITERS), SelectedQueries(release, part, progress)
    progress.start("Writing queries", len(selection.queries))
    with whole_folder(out) as draft:
        write(selection, draft)
        write_attribution(draft, [row.attribution for row in selection.files.values()])
        selection.write_card(draft, "mmir/export_card.md", format=format)
    splits = ", ".join(f"{len(rows)} {split}" for split, rows in sorted(selection.splits.items()))
    left_out = selection.manifest.counts.queries - len(selection.queries)
    dropped = f"{left_out} queries for the licence of their photo or of an entity image"
    dropped += ", or as not asked for" * bool(part.splits)
    return Exported(f"{len(selection.queries)} queries ({splits})", dropped, selection.notes)
