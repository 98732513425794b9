"""The one ranking function. It counts rivals a tile at a time, and sorts nothing.

A rival is a wrong answer that the right one does not beat. Put that way, a tie and a NaN are both
misses, and the order of the rows cannot earn credit.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ccd.core.progress import Progress

Vectors = NDArray[np.float32]
Scores = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

# Float32 vectors cannot tell closer cosines apart.
TIE = 3e-7
TILE = 1024


def blocks(length: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))


def unit(vectors: NDArray[Any], out: Vectors | None = None) -> Vectors:
    """Rows of length 1. A row with no direction (zero, infinite or NaN) becomes NaN."""
    scaled = np.empty(vectors.shape, np.float32) if out is None else out
    for rows in blocks(len(vectors), 256):
        block = vectors[rows].astype(np.float64)
        lengths = np.sqrt(np.einsum("ij,ij->i", block, block))
        lengths[~np.isfinite(lengths) | (lengths == 0)] = np.nan
        scaled[rows] = block / lengths[:, None]
    return scaled


@dataclass(frozen=True)
class Space:
    """Unit vectors, in which text j has exactly one right answer: image `owners[j]`."""

    images: Vectors
    texts: Vectors
    owners: Indices
    # Images, and beside each a text, that are neither right nor wrong for one another.
    ignored: tuple[Indices, Indices] | None = None

    def scores(self, images: Indices, texts: Indices) -> Scores:
        """The cosine of each image with the text beside it."""
        found = np.empty(len(images))
        for rows in blocks(len(images), 256):
            left, right = self.images[images[rows]], self.texts[texts[rows]]
            found[rows] = np.einsum("ij,ij->i", left, right, dtype=np.float64)
        return found

    @cached_property
    def own_scores(self) -> Scores:
        return self.scores(self.owners, np.arange(len(self.texts)))

    def rivals(
        self, images: Indices, texts: Indices, progress: Progress
    ) -> tuple[Indices, Indices]:
        """For each of these images its rivals among these texts, and the other way round.

        A query's rank is one more than its rivals. Counts over separate candidates add up.
        """
        image_bars, text_bars = self._bars
        of_images, of_texts = np.zeros(len(images), np.intp), np.zeros(len(texts), np.intp)
        gallery = self.images[images]
        places = np.full(len(self.images), -1)
        places[images] = np.arange(len(images))
        for columns in blocks(len(texts), TILE):
            chosen = texts[columns]
            block, bars = self.texts[chosen], text_bars[chosen]
            partners, partnered = self.no_rivals(chosen)
            partners = places[partners]
            for rows in blocks(len(images), TILE):
                tile = gallery[rows] @ block.T
                here = (partners >= rows.start) & (partners < rows.stop)
                right = (partners[here] - rows.start, partnered[here])
                of_images[rows] += _unbeaten(tile < image_bars[images[rows], None], right, axis=1)
                of_texts[columns] += _unbeaten(tile < bars, right, axis=0)
                progress.advance(tile.size)
        return of_images, of_texts

    def no_rivals(self, texts: Indices) -> tuple[Indices, Indices]:
        """The right pairs, then the ignored: each one's image, and its text's place in `texts`."""
        images, places = self.owners[texts], np.arange(len(texts))
        if self.ignored is None:
            return images, places
        where = np.full(len(self.texts), -1)
        where[texts] = places
        found = where[self.ignored[1]]
        return np.r_[images, self.ignored[0][found >= 0]], np.r_[places, found[found >= 0]]

    @cached_property
    def void(self) -> tuple[Flags, Flags]:
        """The images and texts that rank nothing: they score NaN, or all candidates are one.

        They come last, which among K candidates or fewer would still be in the top K.
        """
        image_bars, text_bars = self._bars
        return (
            np.isnan(image_bars) | _is_constant(self.texts),
            np.isnan(text_bars) | _is_constant(self.images),
        )

    @cached_property
    def _bars(self) -> tuple[Vectors, Vectors]:
        """The score that a wrong answer must stay under, for each image and each text."""
        # A float32 product can give two equal vectors scores this far apart, which would let a
        # constant embedding win its ties. Only an answer that has a copy needs that much room.
        rounding = max(TIE, self.images.shape[1] * 2.0**-24)
        text_bars = self.own_scores - np.where(_has_copy(self.images)[self.owners], rounding, TIE)
        image_bars = np.full(len(self.images), np.nan)
        slack = np.where(_has_copy(self.texts), rounding, TIE)
        np.fmax.at(image_bars, self.owners, self.own_scores - slack)
        return image_bars.astype(np.float32), text_bars.astype(np.float32)


def _unbeaten(beaten: Flags, right: tuple[Indices, Indices], axis: int) -> Indices:
    beaten[right] = True
    # Adding bytes into 16 bits is several times faster than `count_nonzero` along an axis.
    counts = beaten.view(np.uint8).sum(axis=axis, dtype=np.uint16)
    return np.asarray(beaten.shape[axis] - counts, np.intp)


def _is_constant(vectors: Vectors) -> bool:
    alike = (np.abs(vectors[rows] - vectors[0]).max() < TIE for rows in blocks(len(vectors), TILE))
    return len(vectors) > 1 and all(alike)


def _has_copy(vectors: Vectors) -> Flags:
    """Copies have the same random projections, so sorting by those puts them side by side."""
    directions = unit(np.random.default_rng(0).standard_normal((8, vectors.shape[1])))
    prints = vectors @ directions.T
    order = np.argsort(prints[:, 0])
    found = np.zeros(len(vectors), np.bool_)
    # Rounding can let a stranger sort between two copies.
    for step in (1, 2, 3):
        same = np.abs(prints[order[step:]] - prints[order[:-step]]).max(axis=1, initial=0) < 1e-5
        found[order[step:][same]] = found[order[:-step][same]] = True
    return found


def nearest(
    queries: Vectors, candidates: Vectors, count: int, apart: tuple[Indices, Indices]
) -> tuple[Indices, Scores]:
    """Each query's best candidates, in no order, and their scores.

    `apart` labels the queries and the candidates. A candidate with the query's label scores -inf.
    """
    places = np.empty((len(queries), count), np.intp)
    scores = np.empty((len(queries), count), np.float32)
    for rows in blocks(len(queries), 256):
        tile = queries[rows] @ candidates.T
        tile[apart[0][rows, None] == apart[1]] = -np.inf
        places[rows] = np.argpartition(tile, -count, axis=1)[:, -count:]
        scores[rows] = np.take_along_axis(tile, places[rows], axis=1)
    return places, scores
