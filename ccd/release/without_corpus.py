"""A release less the corpus's photos: writing one, and reading what it says of the whole."""

import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from ccd.core.errors import InputError
from ccd.core.files import inside, read_inside
from ccd.core.hashing import sha256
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
from ccd.core.templating import render
from ccd.release.documents import ATTRIBUTION, write_licence
from ccd.release.export.folder import Exported, Part, filling
from ccd.release.export.selection import SelectedGroups
from ccd.release.hub_layout import in_subfolder
from ccd.release.report import write_report

# In the archive: the size of each image that was left out.
SIZES = "left-out.json"
_MOST_PACKED_BYTES = 8 * 2**30


def is_from_corpus(row: Row) -> bool:
    return row.origin == "corpus"


def export_without_corpus_images(release: Path, out: Path, progress: Progress) -> Exported:
    selection = SelectedGroups(release, Part(), progress)
    manifest, rows = selection.manifest, list(selection.rows())
    kept = [row for row in rows if not is_from_corpus(row)]
    progress.start("Writing images", len(rows))
    with filling(out) as draft:
        (draft / "images").mkdir()
        sizes = {}
        for row in rows:
            data = selection.image(row)
            if is_from_corpus(row):
                with Image.open(release / row.file_name) as image:
                    sizes[row.id] = image.size
            else:
                put(draft, row.file_name, data)
        _pack(selection, {row.file_name for row in rows}, sizes, draft / PACKED)
        for name in (METADATA, ATTRIBUTION):
            shutil.copyfile(release / name, draft / name)
        write_licence(draft, manifest.counts.licences)
        write_report(draft, manifest, selection.groups(), lambda row: not is_from_corpus(row))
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
        add(SIZES, json.dumps(sizes).encode())
        for name in sorted(checksums.keys() - images):
            add(name, selection.checked(name, checksums[name]))


def put(folder: Path, name: str, data: bytes) -> None:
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
                own: (int(w), int(h)) for own, (w, h) in json.loads(archive.read(SIZES)).items()
            }
            put(folder, MANIFEST, archive.read(MANIFEST))
            for name, checksum in read_manifest(folder, checked=False).checksums.items():
                if not name.startswith("images/"):
                    put(folder, name, data := archive.read(name))
                    if sha256(data) != checksum:
                        raise ValueError(f"{name} was altered")
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError) as error:
        raise DamagedRelease(f"{packed} is damaged: {error}. Get a fresh copy.") from error
    return sizes


@contextmanager
def unpacked(export: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        unpack(export, Path(folder))
        yield Path(folder)


def kept_images(export: Path, records: Path) -> Iterator[tuple[Row, str, bytes]]:
    """Each image that the export holds, checked, and its name there."""
    for row in read_rows(records):
        if not is_from_corpus(row):
            name = (
                row.file_name if (export / row.file_name).exists() else in_subfolder(row.file_name)
            )
            if sha256(data := read_inside(export, name)) != row.sha256:
                raise DamagedRelease(
                    f"{export / row.file_name} is missing or altered. Get a fresh copy."
                )
            yield row, name, data
