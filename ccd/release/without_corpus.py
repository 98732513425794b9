"""A release less all that shows the corpus's photos: writing one, and reading what it holds."""

import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from ccd.core.errors import InputError
from ccd.core.files import inside, read_inside
from ccd.core.hashing import sha256
from ccd.core.progress import Progress
from ccd.core.release_records import Row
from ccd.core.releases import MANIFEST, METADATA, PACKED, DamagedRelease, read_manifest, read_rows
from ccd.core.templating import render
from ccd.images.codec import MAX_PIXELS, decode
from ccd.release.cut import write_table
from ccd.release.documents import (
    ATTRIBUTION,
    content_mark,
    records_loader,
    write_licence,
    write_report,
)
from ccd.release.export.folder import whole_folder
from ccd.release.export.selection import Exported, Part, SelectedGroups
from ccd.release.retract import MADE_FROM
from ccd.release.sealing import seal

# In the archive: the size of each image that was left out, and the checksum of each sealed one.
_SIZES, _SEALS = "left-out.json", "sealed.json"
_MOST_PACKED_BYTES = 8 * 2**30
_JpegSide = Annotated[int, Field(ge=1, le=65_500)]
_SIZES_FILE = TypeAdapter(dict[str, tuple[_JpegSide, _JpegSide]])
_SEALS_FILE = TypeAdapter(dict[str, str])
IMAGE_NAME = r"(images/)(([0-9a-f]{2})[0-9a-f-]*\.jpg)"


def is_from_corpus(row: Row) -> bool:
    return row.origin == "corpus"


def shows_a_photo(row: Row) -> bool:
    """An edit keeps most of its photo, and a pool may be the rest of the corpus."""
    return row.origin != "search" or row.provenance.made_by == "pool"


def _sealed_name(row: Row) -> str:
    return f"sealed/{row.id[:2]}/{row.id}.bin"


def in_subfolder(name: str) -> str:
    """Where an image lies on the Hub, if one folder cannot hold them all."""
    return re.sub(IMAGE_NAME + "$", r"\1\3/\2", name)


def export_without_corpus_images(release: Path, out: Path, progress: Progress) -> Exported:
    selection = SelectedGroups(release, Part(), progress)
    manifest, sizes, seals = selection.manifest, {}, {}
    progress.start("Writing images", total := manifest.counts.anchors + manifest.counts.twins)
    with whole_folder(out) as draft:
        for anchor, *twins in selection.groups():
            sizes[anchor.id] = (photo := decode(selection.image(anchor))).size
            for row in twins:
                data = selection.image(row)
                if is_from_corpus(row):
                    sizes[row.id] = decode(data).size
                elif shows_a_photo(row):
                    put(draft, _sealed_name(row), sealed := seal(data, row.id, photo))
                    seals[row.id] = sha256(sealed)
                else:
                    put(draft, row.file_name, data)
        lists = {_SIZES: _SIZES_FILE.dump_json(sizes), _SEALS: _SEALS_FILE.dump_json(seals)}
        _pack(selection, lists, draft / PACKED)
        counts = {"photos": len(sizes), "sealed": len(seals), "twins": total - len(sizes)}
        _document(selection, draft, counts)
        way_back = os.path.relpath(os.path.abspath(release), out.resolve())
        (draft / MADE_FROM).write_text(way_back, encoding="utf-8")
    contents = "{twins} twins ({sealed} sealed) and every record, without {photos} corpus photos,"
    return Exported(contents.format(**counts), "", [])


def _document(selection: SelectedGroups, folder: Path, counts: dict[str, int]) -> None:
    manifest = selection.manifest
    for name in (METADATA, ATTRIBUTION):
        shutil.copyfile(selection.release / name, folder / name)
    (folder / "records").mkdir()
    for split in selection.splits:
        write_table(folder / "records" / f"{split}.jsonl", selection.rows(split))
    write_licence(folder, manifest.counts.licences)
    write_report(folder, manifest, selection.groups(), lambda row: not shows_a_photo(row))
    config = records_loader(selection.splits, next(selection.rows()).extra)
    configs = [config | {"description": content_mark(selection.release)}]
    card = render("without_corpus_card.md", manifest=manifest, configs=configs, **counts)
    (folder / "README.md").write_text(card, encoding="utf-8")


def _pack(selection: SelectedGroups, lists: dict[str, bytes], path: Path) -> None:
    files = {MANIFEST: (selection.release / MANIFEST).read_bytes(), **lists}
    for name in sorted(selection.manifest.checksums):
        if not name.startswith("images/"):
            files[name] = selection.checked(name)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            # With no time in it, two exports of one release are the same files.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def put(folder: Path, name: str, data: bytes) -> None:
    if not (path := inside(folder, name)):
        raise DamagedRelease(f"The release names a file outside itself: {name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


class Unpacked:
    """An export, whose release's files other than images have been written to `records`."""

    def __init__(self, export: Path, records: Path) -> None:
        self._export, self._records = export, records
        if not (packed := export / PACKED).is_file():
            raise InputError(
                f"{export} is a whole release, and needs no restoring."
                if (export / MANIFEST).is_file()
                else f"{export} has no {PACKED}. Name what `ccd export --without-corpus-images` "
                "wrote."
            )
        try:
            with zipfile.ZipFile(packed) as archive:
                self._unpack(archive)
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise DamagedRelease(f"{packed} is damaged: {cause}. Get a fresh copy.") from error

    def _unpack(self, archive: zipfile.ZipFile) -> None:
        if sum(member.file_size for member in archive.infolist()) > _MOST_PACKED_BYTES:
            raise ValueError("it is too large")
        try:
            self.sizes = _SIZES_FILE.validate_json(archive.read(_SIZES))
            if any(width * height > MAX_PIXELS for width, height in self.sizes.values()):
                raise ValueError
        except ValueError:
            raise ValueError(f"{_SIZES} gives a size that no released image has") from None
        # The first exports sealed nothing.
        has_seals = _SEALS in archive.namelist()
        self.seals = _SEALS_FILE.validate_json(archive.read(_SEALS)) if has_seals else {}
        put(self._records, MANIFEST, archive.read(MANIFEST))
        for name, checksum in read_manifest(self._records, checked=False).checksums.items():
            if not name.startswith("images/"):
                put(self._records, name, data := archive.read(name))
                if sha256(data) != checksum:
                    raise ValueError(f"{name} was altered")

    def twins(self) -> Iterator[tuple[Row, str, bytes]]:
        """Each twin that the export holds, the name of its file there, and its checked bytes."""
        for row in read_rows(self._records):
            if not is_from_corpus(row):
                name = _sealed_name(row) if row.id in self.seals else row.file_name
                name = name if (self._export / name).exists() else in_subfolder(name)
                data = read_inside(self._export, name)
                if sha256(data) != self.seals.get(row.id, row.sha256):
                    path = self._export / name
                    raise DamagedRelease(f"{path} is missing or altered. Get a fresh copy.")
                yield row, name, data
