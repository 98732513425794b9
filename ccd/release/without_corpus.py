"""A release less the corpus's photos: writing one, and making it whole from a reader's corpus."""

import json
import os
import shutil
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from PIL import Image

from ccd.core.errors import CcdError, InputError, Rejection
from ccd.core.files import inside, read_inside
from ccd.core.hashing import ID_DIGITS, sha256, sha256_of_file
from ccd.core.licences import terms
from ccd.core.progress import Progress
from ccd.core.releases import (
    MANIFEST,
    METADATA,
    PACKED,
    DamagedRelease,
    Row,
    read_manifest,
    read_rows,
)
from ccd.core.settings import CorpusSettings, ImageSettings
from ccd.core.templating import render
from ccd.corpus.cells import IMAGE_SUFFIXES
from ccd.corpus.entries import Location
from ccd.corpus.image_folder import folded
from ccd.corpus.reader import open_corpus
from ccd.images.codec import RESCALED, decode, encode_jpeg, resized
from ccd.release.cut import write_table
from ccd.release.documents import ATTRIBUTION, write_licence, write_report
from ccd.release.export.folder import Exported, Part, whole_folder
from ccd.release.export.selection import SelectedGroups
from ccd.release.hub import in_subfolder

# In the archive: the size of each image that was left out.
_SIZES = "left-out.json"
_MOST_PACKED_BYTES = 8 * 2**30


def _is_from_corpus(row: Row) -> bool:
    return row.origin == "corpus"


def export_without_corpus_images(release: Path, out: Path, progress: Progress) -> Exported:
    selection = SelectedGroups(release, Part(), progress)
    manifest, rows = selection.manifest, list(selection.rows())
    kept = [row for row in rows if not _is_from_corpus(row)]
    progress.start("Writing images", len(rows))
    with whole_folder(out) as draft:
        (draft / "images").mkdir()
        sizes = {}
        for row in rows:
            data = selection.image(row)
            if _is_from_corpus(row):
                with Image.open(release / row.file_name) as image:
                    sizes[row.id] = image.size
            else:
                _put(draft, row.file_name, data)
        _pack(selection, {row.file_name for row in rows}, sizes, draft / PACKED)
        for name in (METADATA, ATTRIBUTION):
            shutil.copyfile(release / name, draft / name)
        write_licence(draft, manifest.counts.licences)
        write_report(draft, manifest, selection.groups(), lambda row: not _is_from_corpus(row))
        edits = [row for row in kept if row.origin == "edit"]
        closed = sum(not terms(row.licence).adapt for row in edits)
        counts = {"photos": len(sizes), "kept": len(kept), "edits": len(edits), "closed": closed}
        card = render("without_corpus_card.md", manifest=manifest, packed=PACKED, **counts)
        (draft / "README.md").write_text(card, encoding="utf-8")
    disclosure = (
        f"{len(edits)} of the twins are edits, and still show most or all of their photo. "
        + f"No licence is known to allow passing on {closed} of them. " * bool(closed)
        + "Captions and the photos' names are kept too."
    )
    contents = f"{len(kept)} twins and every record, without {len(sizes)} corpus photos,"
    return Exported(contents, "", [disclosure] * bool(edits))


def _pack(selection: SelectedGroups, images: set[str], sizes: object, path: Path) -> None:
    checksums = selection.manifest.checksums
    with zipfile.ZipFile(path, "w") as archive:

        def add(name: str, data: bytes) -> None:
            # With no time in it, two exports of one release are the same files.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)

        add(MANIFEST, (selection.release / MANIFEST).read_bytes())
        add(_SIZES, json.dumps(sizes).encode())
        for name in sorted(checksums.keys() - images):
            add(name, selection.checked(name, checksums[name]))


def _put(folder: Path, name: str, data: bytes) -> None:
    if not (path := inside(folder, name)):
        raise DamagedRelease(f"The release names a file outside itself: {name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def unpack(export: Path, folder: Path) -> dict[str, tuple[int, int]]:
    """Writes the release's files other than images. Returns the sizes of those left out."""
    if not (packed := export / PACKED).is_file():
        is_whole = (export / MANIFEST).is_file()
        raise InputError(
            f"{export} is a whole release, and needs no restoring."
            if is_whole
            else f"{export} has no {PACKED}. Name what `ccd export --without-corpus-images` wrote."
        )
    try:
        with zipfile.ZipFile(packed) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_PACKED_BYTES:
                raise ValueError("it is too large")
            sizes = {
                own: (int(w), int(h)) for own, (w, h) in json.loads(archive.read(_SIZES)).items()
            }
            _put(folder, MANIFEST, archive.read(MANIFEST))
            for name, checksum in read_manifest(folder, checked=False).checksums.items():
                if not name.startswith("images/"):
                    _put(folder, name, data := archive.read(name))
                    if sha256(data) != checksum:
                        raise ValueError(f"{name} was altered")
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError) as error:
        raise DamagedRelease(f"{packed} is damaged: {error}. Get a fresh copy.") from error
    return sizes


def kept_images(export: Path, records: Path) -> Iterator[tuple[Row, str, bytes]]:
    """Each image that the export holds, checked, and its name there."""
    for row in read_rows(records):
        if not _is_from_corpus(row):
            name = (
                row.file_name if (export / row.file_name).exists() else in_subfolder(row.file_name)
            )
            if sha256(data := read_inside(export, name)) != row.sha256:
                raise DamagedRelease(
                    f"{export / row.file_name} is missing or altered. Get a fresh copy."
                )
            yield row, name, data


class PhotosLacking(CcdError):
    exit_code = 1


@dataclass(frozen=True)
class Restored:
    photos: int
    # Those that are the right file, and that this machine's JPEG library encodes otherwise.
    encoded_otherwise: int


def restore_release(export: Path, images: Path, out: Path, progress: Progress) -> Restored:
    if not images.exists():
        raise InputError(f"--images: there is no {images}. Name your copy of the corpus's photos.")
    with whole_folder(out) as draft:
        sizes = unpack(export, draft)
        for row, _, data in kept_images(export, draft):
            _put(draft, row.file_name, data)
        wanted = list(filter(_is_from_corpus, read_rows(draft)))
        if any(row.id not in sizes for row in wanted):
            raise DamagedRelease(f"{export} does not list the photos that it left out.")
        finder = _Finder(draft, sizes, progress)
        if faults := finder.find(wanted, list(_photos_in(images))):
            raise PhotosLacking(
                f"{len(faults)} of the {len(wanted)} photos cannot be restored from {images}:\n"
                + "".join(f"  {fault}\n" for fault in faults)
                + "Nothing was written. It needs the corpus's original files, not resized or saved "
                "again."
            )
        if finder.other_checksums:
            _record_checksums(draft, finder.other_checksums)
    return Restored(len(wanted), len(finder.other_checksums))


def _photos_in(place: Path) -> Iterator[tuple[str, Location]]:
    """Each one's name. They may lie in any subfolder, or inside Parquet or tar files."""
    if place.is_file():
        yield from _photos_listed_by(place)
    for folder, _, names in os.walk(place, followlinks=True):
        for path in (Path(folder, name) for name in sorted(names)):
            suffix = path.suffix.lower().removeprefix(".")
            if suffix in IMAGE_SUFFIXES or not suffix:
                yield path.name, Location(path=str(path))
            elif suffix in ("parquet", "tar"):
                # One that holds no photos is no part of the corpus.
                with suppress(InputError):
                    yield from _photos_listed_by(path)


def _photos_listed_by(file: Path) -> Iterator[tuple[str, Location]]:
    corpus = open_corpus(CorpusSettings(path=str(file)), Path.cwd())
    for entry in corpus.entries():
        with suppress(Rejection):
            if not (location := corpus.locate(entry)).url:
                yield entry.name, location


def _name_of(row: Row) -> str:
    return (row.anchor_id and row.provenance.found_as) or row.source_image


def _stem(name: str) -> str:
    return folded(PurePosixPath(name.replace("\\", "/")).stem)


class _Finder:
    def __init__(self, draft: Path, sizes: dict[str, tuple[int, int]], progress: Progress) -> None:
        self._draft, self._sizes, self._progress = draft, sizes, progress
        settings = read_manifest(draft).settings.get("images", {})
        self._quality = ImageSettings.model_validate(settings).jpeg_quality
        self.other_checksums: dict[str, str] = {}

    def find(self, wanted: list[Row], photos: list[tuple[str, Location]]) -> list[str]:
        """Writes each photo that it finds, by name or else by content. Returns what is wrong."""
        named = defaultdict(list)
        for name, location in photos:
            named[_stem(name)].append(location)
        self._progress.start("Restoring photos", len(wanted))
        lacking = {}
        for row in wanted:
            if not any(self._restores(row, _read(each)) for each in named[_stem(_name_of(row))]):
                lacking[row.id[-ID_DIGITS:]] = row
            self._progress.advance()
        if lacking:
            self._progress.start("Looking for them under other names", len(photos))
        for _, location in photos:
            if not lacking:
                break
            own = sha256(data := _read(location))[:ID_DIGITS]
            if own in lacking and self._restores(lacking[own], data):
                del lacking[own]
            self._progress.advance()
        return sorted(
            f"{_name_of(row)} is {'different' if named[_stem(_name_of(row))] else 'missing'}"
            for row in lacking.values()
        )

    def _encoded(self, row: Row, image: Image.Image) -> bytes:
        return encode_jpeg(resized(image, self._sizes[row.id]), self._quality)

    def _restores(self, row: Row, source: bytes) -> bool:
        jpeg = source
        if sha256(source) != row.sha256:
            try:
                jpeg = self._encoded(row, image := decode(source))
                if RESCALED in image.info and sha256(jpeg) != row.sha256:
                    # The release's checksum says at which range it holds the photo.
                    plain = self._encoded(row, decode(source, rescales=False))
                    jpeg = plain if sha256(plain) == row.sha256 else jpeg
            except Rejection:
                return False
        if (checksum := sha256(jpeg)) != row.sha256:
            # An id is the start of its source's checksum.
            if not sha256(source).startswith(row.id[-ID_DIGITS:]):
                return False
            self.other_checksums[row.file_name] = checksum
        _put(self._draft, row.file_name, jpeg)
        return True


def _read(location: Location) -> bytes:
    with suppress(Rejection):
        return location.read()
    return b""


def _record_checksums(release: Path, checksums: dict[str, str]) -> None:
    rows = [
        row.model_copy(update={"sha256": checksums.get(row.file_name, row.sha256)})
        for row in read_rows(release)
    ]
    write_table(release / METADATA, rows)
    manifest = read_manifest(release, checked=False)
    changed = manifest.checksums | checksums | {METADATA: sha256_of_file(release / METADATA)}
    text = manifest.model_copy(update={"checksums": changed}).as_text()
    (release / MANIFEST).write_text(text + "\n", encoding="utf-8")
