"""Finds the 64-bit hashes near a given one."""

import numpy as np


class HashIndex:
    """An exact Hamming search over a growing set of keyed hashes."""

    def __init__(self) -> None:
        self._hashes = np.zeros(1024, np.uint64)
        self._keys: list[str | None] = []
        self._rows: dict[str, int] = {}

    def add(self, key: str, phash: str) -> None:
        if key not in self._rows:
            if len(self._keys) == len(self._hashes):
                self._hashes = np.concatenate([self._hashes, np.zeros_like(self._hashes)])
            self._rows[key] = len(self._keys)
            self._keys.append(key)
        self._hashes[self._rows[key]] = int(phash, 16)

    def remove(self, key: str) -> None:
        if key in self._rows:
            self._keys[self._rows.pop(key)] = None

    def near(self, phash: str, radius: int) -> list[str]:
        distances = np.bitwise_count(self._hashes[: len(self._keys)] ^ np.uint64(int(phash, 16)))
        rows = np.flatnonzero(distances <= radius)
        return [key for row in rows if (key := self._keys[row]) is not None]
