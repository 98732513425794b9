"""Makes a release whole again, from its export and a reader's own copy of the corpus."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from PIL import Image

from ccd.core.errors import CcdError, InputError, Rejection
from ccd.core.files import read_inside
from ccd.core.hashing import ID_DIGITS, sha256, sha256_of_file
from ccd.core.progress import Progress
from ccd.core.release_records import Row
from ccd.core.releases import MANIFEST, METADATA, DamagedRelease, read_manifest, read_rows
from ccd.core.settings import CorpusSettings, ImageSettings
from ccd.corpus.cells import IMAGE_SUFFIXES
from ccd.corpus.entries import Location
from ccd.corpus.image_folder import folded
from ccd.corpus.reader import open_corpus
from ccd.images.codec import RESCALED, decode, encode_jpeg, resized
from ccd.release.cut import write_table
from ccd.release.export.folder import whole_folder
from ccd.release.sealing import unseal
from ccd.release.without_corpus import Unpacked, is_from_corpus, put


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
        unpacked = Unpacked(export, draft)
        wanted = list(filter(is_from_corpus, read_rows(draft)))
        if any(row.id not in unpacked.sizes for row in wanted):
            raise DamagedRelease(f"{export} does not list the photos that it left out.")
        finder = _Finder(draft, unpacked.sizes, progress)
        if faults := finder.find(wanted, list(_photos_in(images))):
            raise PhotosLacking(
                f"{len(faults)} of the {len(wanted)} photos cannot be restored from {images}:\n"
                + "".join(f"  {fault}\n" for fault in faults)
                + "Nothing was written. It needs the corpus's original files, not resized or saved "
                "again."
            )
        photos = {row.id: row.file_name for row in wanted}
        for row, name, data in unpacked.twins():
            if row.id in unpacked.seals:
                photo = decode(read_inside(draft, photos.get(row.anchor_id or "", "")))
                if sha256(data := unseal(data, row.id, photo) or b"") != row.sha256:
                    raise DamagedRelease(f"{row.source_image} does not open {export / name}.")
            put(draft, row.file_name, data)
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
        for row in self._progress.counted(wanted):
            if not any(self._restores(row, _read(each)) for each in named[_stem(_name_of(row))]):
                lacking[row.id[-ID_DIGITS:]] = row
        if lacking:
            self._progress.start("Looking for them under other names", len(photos))
        for _, location in self._progress.counted(photos):
            if not lacking:
                break
            own = sha256(data := _read(location))[:ID_DIGITS]
            if own in lacking and self._restores(lacking[own], data):
                del lacking[own]
        return sorted(
            f"{_name_of(row)} is {'different' if named[_stem(_name_of(row))] else 'missing'}"
            for row in lacking.values()
        )

    def _encoded(self, row: Row, image: Image.Image) -> bytes:
        size = self._sizes[row.id]
        # A build scales a photo down, and never up.
        if row.anchor_id is None and (size[0] > image.width or size[1] > image.height):
            raise Rejection("too_small", "the release has it larger")
        return encode_jpeg(resized(image, size), self._quality)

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
        put(self._draft, row.file_name, jpeg)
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
