"""Photos that no one file lists: in a folder or in WebDataset tars, with any sidecar files."""

import os
import re
import tarfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from ccd.core.errors import InputError, Rejection
from ccd.core.text_files import JSON_LINES, decode_text, json_values, plain_suffix, start_of
from ccd.corpus.cells import (
    IMAGE_SUFFIXES,
    caption_of,
    is_boxes,
    parsed,
    split_in_name,
    split_listed_in,
    text_of,
)
from ccd.corpus.columns import Columns, caption_family, columns_in, plain_name, suggestion
from ccd.corpus.entries import Corpus, Entry, Location
from ccd.corpus.hub import contained
from ccd.corpus.image_folder import folded
from ccd.corpus.listing import Reading, read_row

TEXT_SUFFIXES = ("txt", "caption")
SIDECAR_SUFFIXES = (*TEXT_SUFFIXES, "json")
MAX_SIDECAR_BYTES = 2**20
MAX_FOLDER_DEPTH = 32
DELIMITED = (".csv", ".tsv", ".tab", ".psv", ".txt", ".token")
WORKBOOKS = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
JSON = (".json", *JSON_LINES)
_CAPTION_FILES = (*DELIMITED, *WORKBOOKS, *OTHER_SPREADSHEETS, *JSON)
_ABOUT_CAPTIONS = re.compile(r"caption|token|annotation|description|label|result|metadata|url")
_OURS = re.compile(r"(blobs|downloads|observations|releases|scratch|ccd\.toml)$|ledger\.sqlite")
_NEVER_CAPTIONS = re.compile(
    r"^(~\$|readme|licen[cs]e|attribution\.)|(_stats|^dataset_infos?|^croissant)\.json$"
)


# `--caption-column` takes it, for text files that each hold one caption of several lines.
_WHOLE = "whole"
_LABELS = "labels"
# A blank line, a heading or list, a sentence that goes on, or one that leans on the last.
_PROSE = re.compile(
    r"\S\s*\n\s*\n\s*\S|[:,] *\n.|^ *[#*-]+ ?\w|^[A-Z].*\w *\n[a-z]|\n(Its?|The \w+ground) ",
    re.MULTILINE,
)
_NOT_THE_PHOTO = re.compile(r"depth|mask|seg|normal|label|thumb|cond|edge|canny|flow|ocr|neg")


def suffix_by_content(path: Path) -> str:
    """A publisher may choose any extension, or none."""
    suffix, start = plain_suffix(path), start_of(path)
    if suffix in (*_CAPTION_FILES, ".tar", ".parquet", ".arrow") and suffix != ".txt":
        return suffix
    if start.startswith(b"PAR1") or start[257:262] == b"ustar":
        return ".parquet" if start.startswith(b"PAR1") else ".tar"
    text = start.decode("ascii", "ignore").replace("\0", "")
    if re.match(r'[\s\[]*\{\s*"', text):
        return ".jsonl" if re.match(r"\s*\{.+", text) else ".json"
    is_text = not re.search(r"\A\s*[<%]|[\x01-\x08\x0e-\x1a]", text)
    return ".txt" if is_text or not suffix else suffix


def _described(name: str, files: Mapping[str, Location], origin: object, reading: Reading) -> Entry:
    """An image with what its sidecar `files`, by extension, say of it."""
    entry = Entry(text_of(name))
    for suffix in sorted(files, key=lambda suffix: suffix != "json"):
        where = f"{origin}: the .{suffix} file of {entry.name}"
        try:
            text = _text(files[suffix], where, reading)
            if suffix != "json":
                entry.captions = _from_text(entry.name, text, where, reading)
            elif len(found := [*json_values(text, where)]) == 1 and isinstance(found[0][1], dict):
                entry = _from_fields(entry.name, found[0][1], where, reading)
            else:
                reading.warn(f"{where} is not a JSON object, and is left out.")
        except InputError as error:
            reading.warn(str(error))
        if entry.captions:
            break
    return entry


def _from_text(name: str, text: str, where: str, reading: Reading) -> list[str]:
    lines = list(filter(None, map(reading.plain, map(caption_of, text.split("\n")))))
    labels = [line for line in lines if is_boxes(line) or re.fullmatch(r"[-\d.,\s]+", line)]
    if labels and 2 * len(labels) >= len(lines):
        problem = "holds numbers, as a label or box does. Such files are not read as captions"
        reading.warn(f"{where} {problem}.", _LABELS)
        return []
    if (fields := parsed(text)) is not text:
        is_row = isinstance(fields, dict) and reading.source.caption_column
        row = fields if is_row else {"caption": fields}
        return _from_fields(name, row, where, reading).captions
    if reading.source.caption_column == _WHOLE:
        return [reading.plain(caption_of(text))]
    if len(lines) > 1 and _PROSE.search(text):
        reading.warn(
            f"{where} seems to hold one caption of several lines, but each line is read as a "
            f"caption. To keep each file in one piece, add --caption-column {_WHOLE}.",
            _WHOLE,
        )
    return lines


def _text(location: Location, where: str, reading: Reading) -> str:
    try:
        size = location.span[1] if location.span else Path(location.path).stat().st_size
        if size > MAX_SIDECAR_BYTES:
            raise InputError(f"{where} is over {MAX_SIDECAR_BYTES // 2**20} MiB, and is left out.")
        warn = partial(reading.warn, kind="encoding")
        return decode_text(location.read(), where, warn, reading.source.encoding)
    except (Rejection, OSError) as error:
        raise InputError(f"{where} cannot be read: {error}.") from error


def _from_fields(name: str, fields: dict[str, object], where: str, reading: Reading) -> Entry:
    if (asked := reading.source.caption_column) and asked != _WHOLE:
        columns = Columns("", columns_in(asked, list(map(plain_name, fields))))
    else:
        families = {caption_family(plain_name(key)) for key in fields}
        columns = Columns("", (), next((f for f in ("caption", "text") if f in families), None))
        if not columns.family and (hint := suggestion("--caption-column", [fields])):
            reading.warn(f"{where} has no caption. Name it with --caption-column.{hint}", "key")
    return read_row(where, fields, columns, reading, name) or Entry(name)


def read_tars(paths: Sequence[Path], reading: Reading) -> Corpus:
    def entries() -> Iterator[Entry]:
        return (entry for path in paths for entry in _entries_in(path, reading))

    return Corpus(f"WebDataset ({len(paths)} tar files)", entries, may_repeat=True)


def _entries_in(path: Path, reading: Reading) -> Iterator[Entry]:
    """Members are read where they lie and never unpacked, so their names lead nowhere."""
    # By key and turn: a member whose name comes again begins another sample.
    samples: dict[tuple[str, int], dict[str, Location]] = {}
    turns = Counter[str]()
    for member in _files_in(path, reading):
        folder, slash, base = member.name.rpartition("/")
        stem, _, part = base.partition(".")
        key = folder + slash + stem
        is_again = part in samples.get((key, turns[key]), ())
        turns[key] += is_again
        location = Location(path=str(path), span=(member.offset_data, member.size))
        samples.setdefault((key, turns[key]), {})[part] = location
    entries = []
    for (key, turn), parts in samples.items():
        for image, sidecars in _paired(parts, path, text_of(key), reading):
            name = f"{key}.{image}" + f"#{turn + 1}" * bool(turn)
            if turn:
                reading.warn(f"{path} repeats keys, such as {key}. It is read as {name}.", "keys")
            entries.append((parts[image], name, sidecars))
    for location, name, sidecars in sorted(entries, key=lambda entry: entry[0].span or ()):
        entry = _described(name, sidecars, path, reading)
        entry.location = location
        entry.split = entry.split or split_in_name(path.stem) or split_in_name(path.parent.name)
        yield entry


def _paired(
    parts: dict[str, Location], path: Path, key: str, reading: Reading
) -> Iterator[tuple[str, dict[str, Location]]]:
    """Each image of a sample with its sidecars. A part is all that follows the key, as rgb.jpg."""

    def named(asked: str | None, found: list[str]) -> list[str]:
        return [part for part in found if asked and asked in (part, part.rpartition(".")[0])]

    images = [part for part in parts if _stem_and_suffix(part)[1] in IMAGE_SUFFIXES]
    texts = [part for part in parts if _stem_and_suffix(part)[1] in SIDECAR_SUFFIXES]
    images = named(reading.source.image_column, images) or images
    by_stem = defaultdict(list)
    for text in texts:
        by_stem[text.rpartition(".")[0]].append(text)
    own = {image: by_stem[image] or by_stem[image.rpartition(".")[0]] for image in images}
    asked = named(reading.source.caption_column, texts)
    prose = [text for text in texts if _stem_and_suffix(text)[1] in TEXT_SUFFIXES]
    is_paired = not {text for found in own.values() for text in found}.isdisjoint(prose)
    if asked or not is_paired:
        photos = [i for i in images if not _NOT_THE_PHOTO.search(i)] or images
        prose = [text for text in prose if not _NOT_THE_PHOTO.search(text)]
        prose = asked or [t for t in prose if caption_family(t.partition(".")[0])] or prose
        if len(photos) == 1 and len(prose) < 2:
            own = {photos[0]: [t for t in texts if t.endswith("json")][:1] + prose}
        elif images and prose:
            option, found = ("image", photos) if len(photos) > 1 else ("caption", prose)
            raise InputError(
                f"{path}: {key} has {' and '.join(found)}. Choose one with --{option}-column."
            )
    if texts and not images:
        reading.warn(f"{path}: {key} has a caption file and no image.")
    for image, found in own.items():
        yield image, {_stem_and_suffix(text)[1]: parts[text] for text in found}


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
            start_of(path)  # It names a Git LFS pointer.
            remedy = "If it is compressed, unpack it first."
            raise InputError(f"{path} cannot be read as a tar file. {remedy}") from error
        reading.warn(f"{path} is cut short or damaged after member {count}. Fetch it again.")


class FolderContents:
    """The files under a folder, sorted into images, their sidecars and the rest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # By the folded name of the image, with or without its extension; then by extension.
        self.sidecars: dict[str, dict[str, str]] = {}
        self._others: list[str] = []
        names = list(_walk(folder, ""))
        self.images = [name for name in names if _stem_and_suffix(name)[1] in IMAGE_SUFFIXES]
        owners = {key for name in self.images for key in (folded(name), _stem_and_suffix(name)[0])}
        for name in names:
            stem, suffix = _stem_and_suffix(name)
            if suffix in SIDECAR_SUFFIXES and stem in owners:
                self.sidecars.setdefault(stem, {})[suffix] = name
            elif suffix not in IMAGE_SUFFIXES:
                self._others.append(name)
        self.text_sidecars = sum(not {*f}.isdisjoint(TEXT_SUFFIXES) for f in self.sidecars.values())

    def with_suffix(self, suffix: str | tuple[str, ...]) -> list[Path]:
        return [self._folder / name for name in self._others if name.lower().endswith(suffix)]

    def caption_files(self) -> list[Path]:
        """Those nearest to the top."""
        paths = (PurePosixPath(name) for name in self._others if name.count("/") < 3)
        found = [path for path in paths if _may_hold_captions(self._folder / path)]
        depth = min((len(path.parts) for path in found), default=0)
        return [self._folder / path for path in found if len(path.parts) == depth]

    def photos(self, reading: Reading) -> Corpus:
        for file in self.with_suffix(".txt"):
            if not _NEVER_CAPTIONS.search(file.name.lower()) and not split_listed_in(file):
                reading.warn(f"{file} has no image of the same name, and is not read.")
        read = (*SIDECAR_SUFFIXES, "parquet")
        if unread := [name for name in self._others if _stem_and_suffix(name)[1] not in read]:
            problem = f"has {len(unread)} files that are not read, such as {unread[0]}"
            reading.warn(f"{self._folder} {problem}.")
        entries = partial(self._entries, reading)
        has_captions = self.sidecars and any(entry.captions for entry in entries())
        if has_captions or (self.text_sidecars and _LABELS not in reading.warned):
            each = "file" if reading.source.caption_column == _WHOLE else "line"
            kind = "images with caption files" + f" (one to a {each})" * bool(self.text_sidecars)
            return Corpus(kind, entries, len(self.images), may_repeat=True)
        kind = "a folder of photos without captions"
        return Corpus(kind, entries, len(self.images), is_bare=True)

    def _entries(self, reading: Reading) -> Iterator[Entry]:
        for name in self.images:
            found = self.sidecars.get(_stem_and_suffix(name)[0], {})
            found = found | self.sidecars.get(folded(name), {})
            sidecars = {}
            for suffix, sidecar in found.items():
                if path := contained(self._folder, sidecar):
                    sidecars[suffix] = Location(path=str(path))
                else:
                    link = self._folder / sidecar
                    reading.warn(f"{link} links out of its folder, and is not read.")
            entry = _described(name, sidecars, self._folder, reading)
            top = name.partition("/")[0] if "/" in name else ""
            entry.split = entry.split or split_in_name(top)
            yield entry


def _stem_and_suffix(name: str) -> tuple[str, str]:
    stem, _, suffix = folded(name).rpartition(".")
    return stem, suffix


def _may_hold_captions(file: Path) -> bool:
    name, suffix = file.name.lower(), plain_suffix(file)
    if suffix == ".txt" and not _ABOUT_CAPTIONS.search(name):
        return False
    return suffix in _CAPTION_FILES and not _NEVER_CAPTIONS.search(name)


def _walk(root: Path, below: str) -> Iterator[str]:
    """Visible files in order of name. Links to folders are not followed."""
    if below.count("/") > MAX_FOLDER_DEPTH:
        raise InputError(f"{root} has folders more than {MAX_FOLDER_DEPTH} deep. Name a lower one.")
    try:
        with os.scandir(root / below) as found:
            items = sorted(found, key=lambda item: item.name)
    except OSError as error:
        raise InputError(f"Cannot list {root / below}: {error.strerror}.") from error
    # A workspace among the photos holds copies of them.
    if any(item.name == "ccd.toml" for item in items):
        items = [] if below else [item for item in items if not _OURS.match(item.name)]
    for item in items:
        if item.name.startswith((".", "__MACOSX")) or item.name in ("Thumbs.db", "desktop.ini"):
            continue
        if item.is_dir(follow_symlinks=False):
            yield from _walk(root, f"{below}{item.name}/")
        else:
            yield below + item.name
