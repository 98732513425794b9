"""What every corpus format is read into, and how an image's bytes are then found."""

import mmap
import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import LRUCache, cached
from pydantic import Field

from ccd.core.backend_settings import DownloadSettings
from ccd.core.errors import InputError, Rejection
from ccd.core.files import write_atomically
from ccd.core.hashing import sha256
from ccd.core.records import UNKNOWN_LICENCE, Credit, Record
from ccd.core.release_records import Row
from ccd.core.text_files import LFS_POINTER, NOT_PULLED
from ccd.corpus.image_folder import ImageFolder
from ccd.images.codec import MAX_FILE_BYTES

MAX_ROW_GROUP_BYTES = 2 * 2**30
_KEPT_BYTES = 256 * 2**20
MAX_CAPTION_CHARACTERS = 10_000


class Cell(NamedTuple):
    row_group: int
    row: int
    # For an image in a list, a null character and its place there follow.
    column: str


def arrow_batches(path: str) -> Iterator[Any]:
    """Each is a view of the file, and takes memory only as far as it is read."""
    import pyarrow  # type: ignore[import-untyped, unused-ignore]

    with open(path, "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    for batch in pyarrow.ipc.open_stream(pyarrow.py_buffer(mapped)):
        yield batch
        # Linux maps in far more than is touched, and would keep all of it until the end.
        mapped.madvise(mmap.MADV_DONTNEED)


def _read_cell(path: str, stamp: str, cell: Cell) -> bytes:
    column, _, place = cell.column.partition("\0")
    value = _read_column(path, stamp, cell.row_group, column)[cell.row].as_py()
    value = value[int(place)] if place else value
    data = value.get("bytes") if isinstance(value, dict) else value
    if not isinstance(data, bytes):
        raise Rejection("missing", f"its row in {path} holds no image")
    return data


# A file gives up only a whole row group at a time, and neighbouring rows are asked for next.
@cached(
    LRUCache(_KEPT_BYTES, lambda column: min(column.nbytes, _KEPT_BYTES // 2)),
    condition=threading.Condition(),
)
def _read_column(path: str, stamp: str, row_group: int, column: str) -> Any:
    from pyarrow import ArrowException, parquet

    try:
        if path.endswith(".arrow"):
            return next(islice(arrow_batches(path), row_group, None))[column]
        with parquet.ParquetFile(path) as file:
            if file.metadata.row_group(row_group).total_byte_size > MAX_ROW_GROUP_BYTES:
                most = MAX_ROW_GROUP_BYTES // 2**30
                raise Rejection("too_large", f"its row group in {path} is over {most} GiB")
            return file.read_row_group(row_group, columns=[column]).column(0)
    except (ArrowException, OSError, ValueError, StopIteration) as error:
        raise Rejection("unreadable", f"{path} is damaged: {error}") from error


class Location(Record):
    """Where an image's bytes are. Any worker can read them from this alone."""

    # For a URL, the file that keeps its bytes once they are fetched; empty to keep none.
    path: str = ""
    # The offset and size of a member of a tar file.
    span: tuple[int, int] | None = None
    cell: Cell | None = None
    url: str | None = Field(None, repr=False)
    download: DownloadSettings | None = None

    @property
    def key(self) -> str:
        if self.url:
            return f"url:{sha256(self.url.encode())}"
        part = self.span or self.cell
        return f"{self.path}#{tuple(part)}" if part else self.path

    def fetched_into(self, folder: Path, settings: DownloadSettings) -> "Location":
        """A URL that is fetched with these settings, and only once."""
        if not self.url:
            return self
        name = sha256(self.url.encode())
        return Location(path=f"{folder}/{name[:2]}/{name}", url=self.url, download=settings)

    def stamp(self) -> str:
        """Changes when the bytes may have, and costs no read."""
        if self.url:
            # Other limits may let a refused download through.
            limits = self.download and self.download.model_dump_json(exclude={"contact", "proxy"})
            return limits or ""
        try:
            status = os.stat(self.path)
        except OSError as error:
            raise Rejection("missing", f"there is no file at {self.path}") from error
        if not stat.S_ISREG(status.st_mode):
            raise Rejection("missing", f"{self.path} is not a file")
        if not self.cell:
            _require_within_limit(self.span[1] if self.span else status.st_size)
        return f"{status.st_size}:{status.st_mtime_ns}"

    def read(self) -> bytes:
        """Raises `Rejection`; for a URL also `ItemFailure`."""
        if self.url and not os.path.isfile(self.path):
            return self._fetch(self.url)
        stamp = self.stamp()
        try:
            if self.cell:
                data = _read_cell(self.path, stamp, self.cell)
            else:
                with open(self.path, "rb") as file:
                    offset, size = self.span or (0, -1)
                    file.seek(offset)
                    data = file.read(size)
        except OSError as error:
            raise Rejection("unreadable", f"{self.path}: {error.strerror}") from error
        _require_within_limit(len(data))
        if data.startswith(LFS_POINTER):
            raise Rejection("unreadable", f"it {NOT_PULLED}")
        return data

    def _fetch(self, url: str) -> bytes:
        from ccd.corpus.download.downloader import Downloader

        data = Downloader(self.download or DownloadSettings()).get(url)
        if self.path:
            write_atomically(Path(self.path), data)
        return data


def _require_within_limit(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Rejection("too_large", f"the file is over {MAX_FILE_BYTES // 2**20} MiB")


class KeptRow(NamedTuple):
    """One of an image's rows, with those columns that the reader was asked to keep."""

    captions: tuple[str, ...]
    cells: dict[str, str]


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
    # Set where the name is not a path under the corpus's folder of images.
    location: Location | None = None
    # For a twin in an earlier dataset: its aspect as written there, and its anchor's name.
    aspect: str | None = None
    twin_of: str | None = None
    origin: str | None = None
    verification: str | None = None
    # For an image in one of our releases.
    released: Row | None = None
    rows: tuple[KeptRow, ...] = field(default=(), repr=False)
    # How many rows were merged into it, and under how many names they stored its bytes.
    row_count: int = field(default=1, compare=False)
    name_count: int = field(default=1, compare=False)

    @property
    def credit(self) -> Credit:
        return Credit(
            licence=self.licence, creator=self.creator, title=self.title, source_url=self.source_url
        )

    def cells(self, column: str) -> tuple[str, ...]:
        """The different values that its rows have in a kept column."""
        return tuple(dict.fromkeys(filter(None, (row.cells.get(column) for row in self.rows))))

    def require_captions(self) -> None:
        if not self.captions:
            raise Rejection("no_captions", "the corpus gives it no caption")
        if max(map(len, self.captions)) > MAX_CAPTION_CHARACTERS:
            raise Rejection(
                "caption_too_long", f"a caption has over {MAX_CAPTION_CHARACTERS:,} characters"
            )


@dataclass(eq=False)
class Corpus:
    """A format's reader lists its entries, and `open_corpus` then finds its images."""

    format: str
    # A function reads them anew each time, where there may be too many to hold.
    listed: list[Entry] | Callable[[], Iterator[Entry]]
    # How many images it lists, where that is known without reading it through.
    size: int | None = None
    # A bare folder of photos, which a model captions first.
    is_bare: bool = False
    # An earlier dataset, whose entries include twins.
    has_groups: bool = False
    # Why no entry has captions, where that is known at once. A pool needs none.
    lacks_captions: str | None = None
    # A downloader wrote it, and may have stored a photo once for each caption.
    may_repeat: bool = False
    folder: ImageFolder = field(default_factory=lambda: ImageFolder(Path()))
    # It can grow while `entries` is read.
    warnings: list[str] = field(default_factory=list)
    # The earlier dataset that this corpus adds to.
    extends: "Corpus | None" = None

    def entries(self) -> Iterator[Entry]:
        return self.listed() if callable(self.listed) else iter(self.listed)

    @property
    def held(self) -> list[Entry]:
        """Empty where the entries are streamed."""
        return [] if callable(self.listed) else self.listed

    def through(self, step: Callable[[Iterable[Entry]], Iterator[Entry]]) -> None:
        """Pass the entries through a step: now if they are held, else each time they are read."""
        before = self.listed
        self.listed = (lambda: step(before())) if callable(before) else list(step(before))

    @property
    def images(self) -> Path:
        """The folder that image names are relative to."""
        return self.folder.root

    def locate(self, entry: Entry) -> Location:
        """Raises a `Rejection` for a name that cannot be followed."""
        return entry.location or Location(path=self.folder.find(entry.name))

    def require_captions(self) -> None:
        if self.lacks_captions:
            raise InputError(self.lacks_captions)
