"""Images whose captions lie in files of the same name, in a folder or in WebDataset tars."""

import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ccd.pipeline.corpus.cells import IMAGE_SUFFIXES, caption_of, text_of
from ccd.pipeline.corpus.columns import Columns, caption_family, plain_name
from ccd.pipeline.corpus.entries import Entry, Location
from ccd.pipeline.corpus.json_files import parse_json
from ccd.pipeline.corpus.listing import Listing, Reading, Stream
from ccd.pipeline.corpus.rows import RowReader
from ccd.pipeline.corpus.splits import split_in_name
from ccd.pipeline.errors import InputError, Rejection
from ccd.pipeline.text_files import decode_text

TEXT_SUFFIXES = ("txt", "caption")
SIDECAR_SUFFIXES = (*TEXT_SUFFIXES, "json")
MAX_SIDECAR_BYTES = 2**20


def described(
    name: str, sidecars: Mapping[str, Location], origin: object, reading: Reading
) -> Entry:
    """`sidecars` are by extension. A text file has one caption on each line."""
    entry = Entry(text_of(name))
    for suffix in sorted(sidecars, key=lambda suffix: suffix != "json"):
        where = f"{origin}: the .{suffix} file of {entry.name}"
        try:
            if suffix == "json":
                entry = _from_json(entry.name, _text(sidecars[suffix], where), where, reading)
            elif not entry.captions:
                lines = _text(sidecars[suffix], where).split("\n")
                entry.captions = list(filter(None, map(caption_of, lines)))
        except InputError as error:
            reading.warn(str(error))
    return entry


def _text(location: Location, where: str) -> str:
    try:
        size = location.span[1] if location.span else Path(location.path).stat().st_size
        if size > MAX_SIDECAR_BYTES:
            raise InputError(f"{where} is over {MAX_SIDECAR_BYTES // 2**20} MiB, and is left out.")
        return decode_text(location.read(), where)
    except (Rejection, OSError) as error:
        raise InputError(f"{where} cannot be read: {error}.") from error


def _from_json(name: str, text: str, where: str, reading: Reading) -> Entry:
    fields = parse_json(text, where)
    if not isinstance(fields, dict):
        raise InputError(f"{where} is not a JSON object, and is left out.")
    if asked := reading.source.caption_column:
        columns = Columns("", tuple(map(plain_name, asked.split(","))))
    else:
        families = {caption_family(plain_name(key)) for key in fields}
        columns = Columns("", (), next((f for f in ("caption", "text") if f in families), None))
    reader = RowReader(list(fields), columns, f"{where}, line", reading)
    return reader.read(1, list(fields.values()), name) or Entry(name)


def read_tars(paths: Sequence[Path], reading: Reading) -> Listing:
    def entries() -> Iterator[Entry]:
        for path in paths:
            yield from _entries_in(path, reading)

    return Listing(f"WebDataset ({len(paths)} tar files)", Stream(entries))


def _entries_in(path: Path, reading: Reading) -> Iterator[Entry]:
    """Members are read where they lie and never unpacked, so their names lead nowhere."""
    images: dict[str, Location] = {}
    sidecars: dict[str, dict[str, Location]] = {}
    for member in _files_in(path, reading):
        stem, _, suffix = member.name.rpartition(".")
        location = Location(path=str(path), span=(member.offset_data, member.size))
        if suffix.lower() in IMAGE_SUFFIXES:
            images[member.name] = location
        elif suffix.lower() in SIDECAR_SUFFIXES:
            sidecars.setdefault(stem, {})[suffix.lower()] = location
    unused = set(sidecars)
    for name, location in images.items():
        stem = name if name in sidecars else name.rpartition(".")[0]
        unused.discard(stem)
        entry = described(name, sidecars.get(stem, {}), path, reading)
        entry.location = location
        entry.split = entry.split or split_in_name(path.stem) or split_in_name(path.parent.name)
        yield entry
    for stem in sorted(unused):
        reading.warn(f"{path}: {text_of(stem)} has a caption file and no image.")


def _files_in(path: Path, reading: Reading) -> Iterator[tarfile.TarInfo]:
    count = 0
    try:
        with tarfile.open(path, "r:") as archive:
            for count, member in enumerate(archive, start=1):
                if member.isfile() and not member.issparse():
                    # macOS adds a hidden companion to each file.
                    if not member.name.rpartition("/")[2].startswith("."):
                        yield member
                elif not member.isdir():
                    reading.warn(f"{path}: member {count} is not a plain file, and is left out.")
            # tarfile takes a cut or a damaged header for the end.
            if Location(path=str(path), span=(archive.offset, 512)).read() != bytes(512):
                raise tarfile.ReadError
    except (tarfile.TarError, OSError, ValueError) as error:
        if not count:
            raise InputError(
                f"{path} cannot be read as a tar file. If it is compressed, unpack it first."
            ) from error
        reading.warn(f"{path} is cut short or damaged after member {count}. Fetch it again.")
