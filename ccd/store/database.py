"""The ledger's SQLite file: its connection, as far as its file system allows, and its copies."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psutil

from ccd.core.errors import RESTORE_LEDGER, Accident, InputError, explained
from ccd.store.migrations import MIGRATIONS

SINGLE_HOST = "CCD_SINGLE_HOST"

# Other hosts can open the same file, and see this one's locks.
_SHARED = {
    *("nfs", "nfs4", "lustre", "gpfs", "ceph", "panfs", "wekafs", "cifs", "smb3", "smbfs"),
    *("gfs2", "ocfs2", "fuse.glusterfs", "fuse.ceph-fuse", "fuse.juicefs"),
}
# The same, but a lock stays on the host that took it, or does so unless the server is set up.
_SHARED_WITHOUT_LOCKS = {
    *("beegfs", "afs", "fuse.sshfs", "fuse.s3fs", "fuse.gcsfuse", "fuse.rclone"),
}
_LOCAL_LOCKS = {
    *("nolock", "local_lock=all", "local_lock=flock", "local_lock=posix"),
    *("localflock", "noflock", "nobrl"),
}


def shared_file_system(path: Path) -> str | None:
    """Its kind, if other hosts can open the path. Refuses one whose locks they would not see."""
    real = Path(os.path.realpath(path))
    above = [m for m in psutil.disk_partitions(all=True) if real.is_relative_to(m.mountpoint)]
    # Of two mounts at one place, the later hides the earlier.
    mount = max(reversed(above), key=lambda each: len(each.mountpoint), default=None)
    if mount is None or mount.fstype not in _SHARED | _SHARED_WITHOUT_LOCKS:
        return None
    options = set(mount.opts.split(","))
    if mount.fstype == "lustre" and not options & {"flock", "localflock"}:
        options.add("noflock")
    local = sorted(options & _LOCAL_LOCKS)
    if (local or mount.fstype in _SHARED_WITHOUT_LOCKS) and os.environ.get(SINGLE_HOST) != "1":
        how = f", mounted with {local[0]}" if local else ""
        raise InputError(
            f"{path.parent} is on {mount.fstype}{how}, where one host may not see another's "
            "locks, so two of them could corrupt the ledger. Move the workspace to a disk with "
            f"working locks, or set {SINGLE_HOST}=1 if only one host at a time ever opens it."
        )
    return str(mount.fstype)


def is_writable(path: Path) -> bool:
    return os.access(path.parent, os.W_OK) and (os.access(path, os.W_OK) or not path.exists())


def _has_log(path: Path) -> bool:
    return Path(f"{path}-wal").exists()


def _connect(path: Path, is_writer: bool) -> sqlite3.Connection:
    if not (kind := shared_file_system(path)):
        connection = sqlite3.connect(path, timeout=60, isolation_level=None)
        # WAL lets `status` and `why` read while a build writes.
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection
    # WAL keeps its index in shared memory, which two hosts do not share.
    if _has_log(path) and not is_writer:
        raise InputError(
            f"{path} is on {kind} here, and is open on a host that has it on a local disk, or was "
            "left so by a killed build. Opening it from here could corrupt it. Run this command "
            "on that host, or after the next build."
        )
    # With a rollback journal, readers and the writer take turns.
    connection = sqlite3.connect(path, timeout=600, isolation_level=None)
    connection.execute("PRAGMA journal_mode = DELETE")
    return connection


def _open_to_copy(path: Path) -> sqlite3.Connection:
    if is_writable(path):
        return sqlite3.connect(path, timeout=60)
    # SQLite would have to make a WAL file's index even to read it.
    is_in_use = _has_log(path) or Path(f"{path}-journal").exists()
    return sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable={int(not is_in_use)}", uri=True)


class Database:
    def __init__(self, path: Path, *, is_writer: bool = True) -> None:
        try:
            if is_writable(path):
                self._connection = _connect(path, is_writer)
            else:
                self._connection = _open_to_copy(path) if path.exists() else sqlite3.connect("")
                self.detach()
            self._migrate(path)
        except sqlite3.DatabaseError as error:
            raise explained(error) or InputError(
                f"Cannot open the ledger {path}: {error}. Check that its folder can be "
                "written, or restore the file from a backup."
            ) from error

    def _migrate(self, path: Path) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise InputError(
                f"{path} has format {version}, and this ccd reads up to {len(MIGRATIONS)}. "
                "Upgrade ccd to open this workspace."
            )
        for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
            self._connection.executescript(
                f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {number}; COMMIT;"
            )

    def detach(self) -> None:
        """Go on with a temporary copy, which can be written without touching the file."""
        with closing(self._connection) as source:
            self._connection = sqlite3.connect("", isolation_level=None)
            source.backup(self._connection)

    def close(self) -> None:
        self._connection.close()

    def copy_to(self, target: Path) -> None:
        with closing(sqlite3.connect(target)) as copy:
            self._connection.backup(copy)

    def require_sound(self) -> None:
        """Checks the file's own structure."""
        if (fault := self.value("PRAGMA integrity_check(1)").rpartition("\n")[2]) != "ok":
            raise Accident(f"The ledger is damaged: {fault}. {RESTORE_LEDGER}")

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(sql, values)

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(sql, rows)

    def value(self, sql: str, *values: object) -> Any:
        row = self.run(sql, *values).fetchone()
        return row[0] if row else None

    def column(self, sql: str, *values: object) -> list[Any]:
        return [value for (value,) in self.run(sql, *values)]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing for a writer; one consistent view for a reader."""
        if self._connection.in_transaction:
            yield
            return
        with self._connection:
            self.run("BEGIN")
            yield

    def undo(self) -> None:
        """End the open transaction, and drop what it has done."""
        self._connection.rollback()

    def flush(self) -> None:
        """Make all that is committed outlast a power cut, as well as a kill."""
        usual = self.value("PRAGMA synchronous")
        self.run("PRAGMA synchronous = FULL")
        self.set_meta("flushes", (self.get_meta("flushes") or 0) + 1)
        self.run(f"PRAGMA synchronous = {usual}")

    def get_meta(self, key: str) -> Any:
        return json.loads(self.value("SELECT value FROM meta WHERE key = ?", key) or "null")

    def set_meta(self, key: str, value: object) -> None:
        self.run("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, json.dumps(value))


class LedgerPart:
    """The queries on one part of the ledger."""

    def __init__(self, database: Database) -> None:
        self._db = database


def copy_database(source: Path, target: Path) -> None:
    """A consistent copy of any SQLite file, also while another process writes it."""
    with closing(_open_to_copy(source)) as live, closing(sqlite3.connect(target)) as copy:
        live.backup(copy)
