"""One split of a release, and the vectors of its photos and of each query, whole and in parts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from ccd.core.errors import InputError
from ccd.core.releases import DamagedRelease
from ccd.corpus.cells import usual_split
from ccd.evaluation.dataset import Dataset, DatasetImage
from ccd.evaluation.embeddings import read_arrays
from ccd.evaluation.models.embedder import CachedEmbedder, Parts
from ccd.evaluation.ranking import Indices, Space, Vectors, unit
from ccd.evaluation.sources import file_reader
from ccd.mmir.release.format import LeakRow, QueryRow, load_release
from ccd.mmir.text import MASK, without_masks

Form = Literal["mixed", "text_only", "image_only", "caption"]
FORMS: tuple[Form, ...] = ("mixed", "text_only", "image_only", "caption")


class Benchmark:
    def __init__(self, release: Path, split: str | None) -> None:
        # It has every row, in the order that an npz file keeps to.
        self.release = load_release(release)
        self.name, self.warnings = f"Release {self.release.version}", list[str]()
        self.split = self._choose(split, release)
        self.rows = np.flatnonzero([self._is_taken(row) for row in self.release.rows])
        self.queries = [self.release.rows[row] for row in self.rows]
        self.leaks = list(filter(self._is_taken, LeakRow.read(release)))
        self._same_as = {(row.entity_id, row.path): row.same_as for row in self.release.entities}
        both = [*self.queries, *self.leaks]
        for query in both:
            shown = {(mask.entity_id, mask.image) for mask in query.entities}
            if not (shown and shown <= self._same_as.keys()):
                raise DamagedRelease(f"{query.id} lacks an entity image. Run `ccd verify`.")
        # The gallery comes first; after it, the targets of queries that were rejected for a leak.
        self.photo_files = _numbered(query.file_name for query in both)
        self.entity_files = _numbered(mask.image for query in both for mask in query.entities)
        self.gallery_size = len({query.file_name for query in self.queries})
        self._photo_rows = {query.photo_id: self.photo_files[query.file_name] for query in both}
        self.photos = self._dataset(list(self.photo_files))
        self.entity_images = self._dataset(list(self.entity_files))

    def _choose(self, split: str | None, path: Path) -> str | None:
        splits = {usual_split(row.split): row.split for row in self.release.rows}
        named = ", ".join(sorted(filter(None, splits.values()))) or "none"
        if split is not None and usual_split(split) not in splits:
            raise InputError(f"{path} has no split '{split}'. Its splits are: {named}.")
        if split is None and len(splits) > 1:
            split = splits.get("test")
            taken = "Only test is scored" if split else "They are scored as one"
            self.warnings.append(f"The splits are {named}. {taken}; --split takes another.")
        return split

    def _is_taken(self, query: QueryRow) -> bool:
        return self.split is None or usual_split(query.split) == usual_split(self.split)

    def _dataset(self, files: list[str]) -> Dataset:
        items = [DatasetImage(name, ()) for name in files]
        return Dataset(self.name, "release", items, file_reader(self.release.path, files))

    def targets(self, queries: Sequence[QueryRow]) -> Indices:
        return np.array([self.photo_files[query.file_name] for query in queries], np.intp)

    def space(self, queries: Sequence[QueryRow], vectors: Vectors, photos: Vectors) -> Space:
        """A photo that is an entity image of a query counts as no answer to it, right or wrong."""
        pairs = [
            (row, number)
            for number, query in enumerate(queries)
            for mask in query.entities
            for photo in self._same_as[mask.entity_id, mask.image]
            if (row := self._photo_rows.get(photo, len(photos))) < len(photos)
        ]
        shown = np.array(pairs, np.intp).reshape(-1, 2)
        return Space(photos, vectors, self.targets(queries), (shown[:, 0], shown[:, 1]))


def _numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


@dataclass(frozen=True)
class DirectionVectors:
    """The vectors for one direction of retrieval."""

    photos: Vectors
    forms: dict[Form, Vectors]
    # The mixed form of the queries in `Benchmark.leaks`, if it is known.
    leaks: Vectors | None = None


@dataclass(frozen=True)
class Embedded:
    to_photos: DirectionVectors
    to_queries: DirectionVectors
    # None for a model that takes a query whole.
    text_weight: float | None
    truncated: int | None = None


def fuse(texts: Vectors, images: Vectors, text_weight: float) -> Vectors:
    return unit(text_weight * texts + (1 - text_weight) * images)


def _mean_images(queries: Sequence[QueryRow], vectors: Vectors, rows: dict[str, int]) -> Vectors:
    own = ([rows[mask.image] for mask in query.entities] for query in queries)
    return unit(np.stack([vectors[chosen].mean(axis=0) for chosen in own]))


def embed_queries(embedder: CachedEmbedder, benchmark: Benchmark, text_weight: float) -> Embedded:
    queries, rows, entities = benchmark.queries, benchmark.entity_files, benchmark.entity_images
    both, count = [*queries, *benchmark.leaks], len(queries)
    is_whole = embedder.model.takes_mixed_input

    @cache
    def side(of_photos: str | None, instruction: str | None) -> DirectionVectors:
        photos = embedder.images(benchmark.photos, of_photos)
        captions = embedder.texts([query.caption for query in queries], instruction)
        if is_whole:
            texts = embedder.texts([query.query for query in queries], instruction)
            mixed = embedder.mixed([_interleaved(q, rows) for q in both], entities, instruction)
            alone: list[Parts] = [[rows[mask.image] for mask in q.entities] for q in queries]
            images = embedder.mixed(alone, entities, instruction)
        else:
            # A dual encoder has never seen a mask, and would read it as words.
            texts = embedder.texts([without_masks(query.query) for query in both], instruction)
            images = _mean_images(both, embedder.images(entities, instruction), rows)
            mixed = fuse(texts, images, text_weight)
        forms = (mixed[:count], texts[:count], images[:count], captions)
        return DirectionVectors(photos, dict(zip(FORMS, forms, strict=True)), mixed[count:])

    sides = embedder.each_way(side)
    cut = embedder.count_cut((q.caption, q.query, without_masks(q.query)) for q in queries)
    return Embedded(*sides, None if is_whole else text_weight, cut)


def _interleaved(query: QueryRow, rows: dict[str, int]) -> Parts:
    """Each image follows the first use of its mask."""
    waiting = {mask.mask: rows[mask.image] for mask in query.entities}
    parts: Parts = []
    text = ""
    for piece in MASK.split(query.query):
        text += piece
        if piece in waiting:
            parts, text = [*parts, text, waiting.pop(piece)], ""
    return [*parts, text] if text else parts


def read_npz(path: Path, benchmark: Benchmark, text_weight: float) -> Embedded:
    """Its arrays follow the release's two tables row by row, whatever split is scored."""
    by_query = (len(benchmark.release.rows), "query row")
    by_entity = (len(benchmark.release.entities), "entity image")
    needed = {"image": by_query, "text": by_query, "caption": by_query, "entity": by_entity}
    arrays = read_arrays(path, benchmark.name, needed, {"query": by_query})
    files = {row.path: number for number, row in enumerate(benchmark.release.entities)}
    images = _mean_images(benchmark.queries, arrays.pop("entity"), files)
    taken = {name: array[benchmark.rows] for name, array in arrays.items()}
    mixed = taken["query"] if "query" in taken else fuse(taken["text"], images, text_weight)
    forms = dict(zip(FORMS, (mixed, taken["text"], images, taken["caption"]), strict=True))
    firsts = np.unique(benchmark.targets(benchmark.queries), return_index=True)[1]
    side = DirectionVectors(taken["image"][firsts], forms)
    return Embedded(side, side, None if "query" in taken else text_weight)
