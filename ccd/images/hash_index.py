"""Finds the 64-bit hashes near a given one, by reading them all."""

from collections.abc import Sequence

import numpy as np


class HashIndex:
    """An exact Hamming search over a growing set of keyed hashes. Threads may search at once."""

    def __init__(self) -> None:
        self._hashes = np.zeros(1024, np.uint64)
        self._keys: list[str | None] = []
        self._rows: dict[str, int] = {}

    def add(self, key: str, *phashes: str) -> None:
        self.remove(key)
        self._rows[key] = len(self._keys)
        for phash in phashes:
            if len(self._keys) == len(self._hashes):
                self._hashes = np.concatenate([self._hashes, np.zeros_like(self._hashes)])
            self._hashes[len(self._keys)] = int(phash, 16)
            self._keys.append(key)

    def remove(self, key: str) -> None:
        row = self._rows.pop(key, len(self._keys))
        while self._keys[row : row + 1] == [key]:
            self._keys[row], row = None, row + 1

    def near_any(self, phashes: Sequence[str], radius: int) -> list[str]:
        """In the order in which they were added."""
        hashes = self._hashes[: len(self._keys)]
        distances = (np.bitwise_count(hashes ^ np.uint64(int(phash, 16))) for phash in phashes)
        rows = sorted(row for each in distances for row in np.flatnonzero(each <= radius).tolist())
        return list(dict.fromkeys(key for row in rows if (key := self._keys[row]) is not None))
