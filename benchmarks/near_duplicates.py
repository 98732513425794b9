"""Times the near-duplicate search against faiss's flat binary index, each on one thread.

python -m benchmarks.near_duplicates [--hashes N] [--queries N] [--imagededup SIZE]
"""

import argparse
import time
from collections.abc import Callable
from typing import TypeVar

import faiss
import numpy as np

from ccd.core.settings import ScreenSettings
from ccd.images.compare import HashIndex

T = TypeVar("T")
RADIUS = ScreenSettings().duplicate_radius
Neighbours = list[list[int]]


def hashes_like_phash(count: int) -> np.ndarray:
    """Half the bits are set, the first always. A tenth are copies with up to 8 bits swapped."""
    draw = np.random.default_rng(0)
    bits = draw.permuted(np.tile(np.arange(63) < 31, (count, 1)), axis=1)
    for row in range(0, count, 10):
        bits[row] = bits[draw.integers(count)]
        places = draw.choice(63, 2 * draw.integers(9), replace=False)
        bits[row, places] = bits[row, places[::-1]]
    return np.packbits(np.insert(bits, 0, True, axis=1), axis=1).view(">u8").ravel().astype("u8")


def ours(hashes: np.ndarray, queries: int) -> Neighbours:
    texts = [f"{value:016x}" for value in hashes.tolist()]
    index = HashIndex()
    for row, text in enumerate(texts):
        index.add(str(row), text)
    return [list(map(int, index.near_any([text], RADIUS))) for text in texts[:queries]]


def by_faiss(hashes: np.ndarray, queries: int) -> Neighbours:
    codes = hashes.view(np.uint8).reshape(-1, 8)
    index = faiss.IndexBinaryFlat(64)
    index.add(codes)
    # Its radius is exclusive.
    limits, _, rows = index.range_search(codes[:queries], RADIUS + 1)
    return [sorted(found.tolist()) for found in np.split(rows, limits[1:-1].astype(int))]


def by_brute_force(hashes: np.ndarray, queries: int) -> Neighbours:
    distances = (np.bitwise_count(hashes ^ wanted) for wanted in hashes[:queries])
    return [np.flatnonzero(each <= RADIUS).tolist() for each in distances]


def timed(search: Callable[[], T]) -> tuple[T, float]:
    began = time.process_time()
    return search(), time.process_time() - began


def against_faiss(size: int, queries: int) -> None:
    faiss.omp_set_num_threads(1)
    hashes = hashes_like_phash(size)
    found, seconds = timed(lambda: ours(hashes, queries))
    print(f"{size} hashes, {queries} queries, {sum(map(len, found))} found: {seconds:.2f} s CPU")
    for other in (by_faiss, by_brute_force):
        theirs, their_seconds = timed(lambda other=other: other(hashes, queries))
        assert theirs == found, f"{other.__name__} finds other neighbours"
        ratio = seconds / their_seconds
        print(f"  {other.__name__}: the same in {their_seconds:.2f} s; ours takes {ratio:.3f}x")


def against_imagededup(size: int) -> None:
    """Its default search, called directly so that no worker process hides its cost."""
    from imagededup.handlers.search.brute_force_cython import BruteForceCython

    hashes = hashes_like_phash(size)
    texts = {str(row): f"{value:016x}" for row, value in enumerate(hashes.tolist())}

    def search() -> Neighbours:
        index = BruteForceCython(texts, None)
        found = (index.search(text, tol=RADIUS) for text in texts.values())
        return [sorted(int(key) for key, _ in each) for each in found]

    found, seconds = timed(lambda: ours(hashes, size))
    theirs, their_seconds = timed(search)
    assert theirs == found, "imagededup finds other neighbours"
    print(f"{size} hashes, all pairs: {seconds:.3f} s CPU; imagededup {their_seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hashes", type=int, default=200_000)
    parser.add_argument("--queries", type=int, default=20_000)
    parser.add_argument("--imagededup", type=int, metavar="SIZE")
    options = parser.parse_args()
    if options.imagededup:
        against_imagededup(options.imagededup)
    else:
        against_faiss(options.hashes, options.queries)
