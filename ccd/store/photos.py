"""What has been read of the sources' images, and the id that each photo goes by."""

from typing import NamedTuple, cast

from ccd.core.records import Picture
from ccd.store.database import LedgerPart

# Raise it when a corpus is read, decoded or compared otherwise. Every workspace then reads again.
READER_VERSION = 2


class KnownPhoto(NamedTuple):
    id: str
    picture: Picture


class Photos(LedgerPart):
    def probe(self, key: str, stamp: str) -> str | None:
        """What reading a file gave, as JSON, unless the file has changed since."""
        query = "SELECT probe FROM files WHERE key = ? AND stamp = ?"
        return cast(str | None, self._db.value(query, key, stamp))

    def put_probe(self, key: str, stamp: str, probe: str) -> None:
        self._db.run("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", key, stamp, probe)

    def forget_reading(self) -> None:
        """Has every image read again, and every two that are near compared again."""
        with self._db.transaction():
            self._db.set_meta("listing", None)
            self._db.run("DELETE FROM files WHERE json_extract(probe, '$.reason') IS NOT 'gave_up'")
            # No other result is a bare truth value.
            self._db.run(
                "DELETE FROM cache WHERE json_extract(answer, '$.result') IN ('true', 'false')"
            )
            self._db.run("UPDATE groups SET basis = NULL")

    def follow_reader(self) -> None:
        """Call it before the sources are read."""
        if self._db.get_meta("reader") != READER_VERSION:
            with self._db.transaction():
                self.forget_reading()
                self._db.set_meta("reader", READER_VERSION)
                self._db.set_meta("rereading", True)

    def are_reread(self) -> bool:
        """Whether a newer reader's first listing is still to come."""
        return bool(self._db.get_meta("rereading"))

    def note_listed(self) -> None:
        self._db.set_meta("rereading", None)

    def from_bytes(self, source: str) -> KnownPhoto | None:
        """`source` is the id that a file's bytes would give."""
        return next(iter(self._where("source", source)), None)

    def named(self, name: str) -> list[KnownPhoto]:
        """The latest first."""
        return self._where("name", name)

    def _where(self, column: str, value: str) -> list[KnownPhoto]:
        query = f"SELECT id, picture FROM photos WHERE {column} = ? ORDER BY rowid DESC"
        rows = self._db.run(query, value)
        return [KnownPhoto(own, Picture.model_validate_json(picture)) for own, picture in rows]

    def put(self, source: str, name: str, photo: KnownPhoto) -> None:
        row = (source, name, photo.id, photo.picture.model_dump_json())
        self._db.run("INSERT OR REPLACE INTO photos VALUES (?, ?, ?, ?)", *row)
