"""Sorts the files under a folder, and reads its photos where no one file lists them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ccd.pipeline.corpus.cells import IMAGE_SUFFIXES
from ccd.pipeline.corpus.entries import Entry, Location
from ccd.pipeline.corpus.image_folder import folded
from ccd.pipeline.corpus.listing import Listing, Reading, Stream
from ccd.pipeline.corpus.sidecars import SIDECAR_SUFFIXES, TEXT_SUFFIXES, described
from ccd.pipeline.corpus.splits import split_in_name, split_listed_in
from ccd.pipeline.errors import InputError
from ccd.pipeline.files import inside
from ccd.pipeline.text_files import plain_suffix

MAX_FOLDER_DEPTH = 32
DELIMITED = (".csv", ".tsv", ".tab", ".psv", ".txt", ".token")
WORKBOOKS = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_CAPTION_FILES = (*DELIMITED, *WORKBOOKS, *OTHER_SPREADSHEETS, ".json", ".jsonl", ".ndjson")
_ABOUT_CAPTIONS = re.compile(r"caption|token|annotation|description|label|result|metadata|url")
_OURS = re.compile(r"(blobs|downloads|observations|releases|scratch|ccd\.toml)$|ledger\.sqlite")
_NEVER_CAPTIONS = re.compile(
    r"^(~\$|readme|licen[cs]e|attribution\.)|(_stats|^dataset_infos?|^croissant)\.json$"
)


class FolderContents:
    """The files under a folder, sorted into images, their sidecars and the rest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # By the folded name of the image, with or without its extension; then by extension.
        self.sidecars: dict[str, dict[str, str]] = {}
        self._others: list[str] = []
        names = list(_walk(folder, ""))
        self.images = [name for name in names if _parts(name)[1] in IMAGE_SUFFIXES]
        owners = {key for name in self.images for key in (folded(name), _parts(name)[0])}
        for name in names:
            stem, suffix = _parts(name)
            if suffix in SIDECAR_SUFFIXES and stem in owners:
                self.sidecars.setdefault(stem, {})[suffix] = name
            elif suffix not in IMAGE_SUFFIXES:
                self._others.append(name)

    @property
    def text_sidecars(self) -> int:
        return sum(not found.keys().isdisjoint(TEXT_SUFFIXES) for found in self.sidecars.values())

    def with_suffix(self, suffix: str | tuple[str, ...]) -> list[Path]:
        return [self._folder / name for name in self._others if name.lower().endswith(suffix)]

    def caption_files(self) -> list[Path]:
        """Those nearest to the top."""
        paths = (PurePosixPath(name) for name in self._others if name.count("/") < 3)
        found = [path for path in paths if _may_hold_captions(self._folder / path)]
        depth = min((len(path.parts) for path in found), default=0)
        return [self._folder / path for path in found if len(path.parts) == depth]

    def photos(self, reading: Reading) -> Listing:
        for file in self.with_suffix(".txt"):
            if not _NEVER_CAPTIONS.search(file.name.lower()) and not split_listed_in(file):
                reading.warn(f"{file} has no image of the same name, and is not read.")
        if unread := [
            n for n in self._others if _parts(n)[1] not in (*SIDECAR_SUFFIXES, "parquet")
        ]:
            reading.warn(
                f"{self._folder} has {len(unread)} files that are not read, such as {unread[0]}."
            )
        entries = Stream(lambda: (self._entry(name, reading) for name in self.images))
        if self.text_sidecars or (self.sidecars and any(entry.captions for entry in entries)):
            return Listing("images with caption files", entries, len(self.images))
        return Listing(
            "a folder of photos without captions", entries, len(self.images), is_bare=True
        )

    def _entry(self, name: str, reading: Reading) -> Entry:
        found = self.sidecars.get(_parts(name)[0], {}) | self.sidecars.get(folded(name), {})
        sidecars = {}
        for suffix, sidecar in found.items():
            if path := inside(self._folder, sidecar):
                sidecars[suffix] = Location(path=str(path))
            else:
                reading.warn(f"{self._folder / sidecar} links out of its folder, and is not read.")
        entry = described(name, sidecars, self._folder, reading)
        entry.split = entry.split or split_in_name(name.partition("/")[0] if "/" in name else "")
        return entry


def _parts(name: str) -> tuple[str, str]:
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
