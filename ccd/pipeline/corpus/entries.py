"""What every corpus format is read into."""

import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ccd.pipeline.errors import Rejection
from ccd.pipeline.images.codec import MAX_FILE_BYTES
from ccd.pipeline.records import UNKNOWN_LICENCE, Credit, Record


class Location(Record):
    """Where an image's bytes are. Any worker can read them from this alone."""

    path: str

    @property
    def key(self) -> str:
        return self.path

    def stamp(self) -> str:
        """Changes when the bytes may have, and costs no read."""
        try:
            status = Path(self.path).stat()
        except OSError as error:
            raise Rejection("missing", f"there is no file at {self.path}") from error
        if not stat.S_ISREG(status.st_mode):
            raise Rejection("missing", f"{self.path} is not a file")
        if status.st_size > MAX_FILE_BYTES:
            raise Rejection("too_large", f"the file is over {MAX_FILE_BYTES // 2**20} MiB")
        return f"{status.st_size}:{status.st_mtime_ns}"

    def read(self) -> bytes:
        self.stamp()
        try:
            return Path(self.path).read_bytes()
        except OSError as error:
            raise Rejection("unreadable", f"{self.path}: {error.strerror}") from error


@dataclass(slots=True)
class Entry:
    """One image as a corpus describes it. A plain class, since a corpus can hold millions."""

    name: str
    captions: list[str] = field(default_factory=list)
    split: str | None = None
    licence: str = UNKNOWN_LICENCE
    creator: str | None = None
    title: str | None = None
    source_url: str | None = None

    @property
    def credit(self) -> Credit:
        return Credit(
            licence=self.licence, creator=self.creator, title=self.title, source_url=self.source_url
        )


@dataclass
class Corpus:
    format: str
    # The folder that image names are relative to.
    images: Path
    entries: Callable[[], Iterator[Entry]]
    # Raises a `Rejection` for a name that cannot be followed.
    locate: Callable[[Entry], Location]
    warnings: list[str] = field(default_factory=list)
    # How many images it lists, where that is known without reading it through.
    size: int | None = None
