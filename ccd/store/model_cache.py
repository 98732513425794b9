"""Arrays from local models, kept outside the ledger. Losing them costs only time."""

import io
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

from ccd.core.errors import InputError
from ccd.core.files import write_atomically
from ccd.core.hashing import digest
from ccd.core.usage import count_model_call, current_salt


class ModelCache:
    """The small models' answers, kept as files so that any worker can share them."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def get(self, key: object, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        name = digest(key, current_salt())
        path = self.root / f"{name[:2]}/{name}.npy"
        with suppress(FileNotFoundError, EOFError, ValueError):
            return np.asarray(np.load(path))
        array = compute()
        count_model_call()
        buffer = io.BytesIO()
        np.save(buffer, array)
        write_atomically(path, buffer.getvalue(), durable=False)
        return array


class VectorCache:
    """By model and content, shared by every dataset."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        self._db.execute(
            "CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB, cut INTEGER)"
        )

    def get(self, key: str) -> tuple[NDArray[np.float32], bool] | None:
        row = self._db.execute("SELECT vector, cut FROM vectors WHERE key = ?", (key,)).fetchone()
        return (np.frombuffer(row[0], np.float32), bool(row[1])) if row else None

    def put(self, keys: Sequence[str], vectors: NDArray[np.float32], cut: Sequence[bool]) -> None:
        # A NaN is more often a passing fault of the device than the model's answer.
        rows = zip(keys, vectors, cut, strict=True)
        sound = [(key, v.tobytes(), flag) for key, v, flag in rows if not np.isnan(v[0])]
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", sound)


def cache_folder() -> Path:
    return Path(os.environ.get("CCD_CACHE") or platformdirs.user_cache_dir("ccd"))


@contextmanager
def open_cache() -> Iterator[VectorCache]:
    folder = cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "embeddings.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            yield VectorCache(connection)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"Cannot use the cache {path}: {error}. Delete it, or name another folder in CCD_CACHE."
        ) from error
