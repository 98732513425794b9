"""Opens a corpus: reads it, takes the split, adds licences and finds the images."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from ccd.core.errors import InputError, Rejection
from ccd.core.hashing import sha256
from ccd.core.records import UNKNOWN_LICENCE
from ccd.core.settings import CorpusSettings
from ccd.core.text_files import read_lines
from ccd.corpus.cells import IMAGE_SUFFIXES, split_in_name, split_listed_in, text_of, usual_split
from ccd.corpus.columns import plain_name
from ccd.corpus.entries import Corpus, Entry
from ccd.corpus.formats import link_twins, read_corpus, take_splits_from_paths
from ccd.corpus.hub import hub_address, snapshot_of
from ccd.corpus.image_folder import ImageFolder, find_images, folded
from ccd.corpus.json_files import join_licences, warn_of_unlicensed_coco
from ccd.corpus.listing import MERGE_WINDOW, Reading, absorb, merged

_SAMPLE_ENTRIES = 100


def open_corpus(source: CorpusSettings, base: Path, kept_columns: tuple[str, ...] = ()) -> Corpus:
    """Relative paths in `source` start from `base`."""
    images = existing(base, source.images, "images folder") if source.images else None
    if images and not images.is_dir():
        raise InputError(f"{images} is a file. --images names the folder that holds the images.")
    reading = Reading(source, kept_columns=(*kept_columns, *map(plain_name, source.keep_columns)))
    address = hub_address(source.path, base)
    path = existing(base, str(snapshot_of(address)) if address else source.path, "corpus")
    corpus = _open(path, base, reading, images)
    if lacking := [
        name for name in source.keep_columns if plain_name(name) not in reading.met_columns
    ]:
        known = ", ".join(sorted(reading.met_columns)[:30]) or "none that can be kept"
        raise InputError(
            f"{path} has no column '{lacking[0]}', which corpus.keep_columns or release.split_by "
            f"names. It has: {known}."
        )
    if source.extends:
        reading = Reading(CorpusSettings(path=source.extends), corpus.warnings)
        corpus.extends = _open(path := existing(base, source.extends, "dataset"), base, reading)
        if not corpus.extends.has_groups:
            raise InputError(
                f"{path} has no twins, so there is nothing to extend. Name a release, or JSONL "
                "with contrastive_aspect."
            )
    return corpus


def existing(base: Path, text: str, what: str) -> Path:
    # ccd.toml may have been written on Windows.
    for spelling in (text, text.replace("\\", "/")):
        with suppress(OSError, RuntimeError):
            if (path := base / Path(spelling).expanduser()).exists():
                return path
    raise InputError(f"The {what} {base / text} does not exist.")


def _open(path: Path, base: Path, reading: Reading, images: Path | None = None) -> Corpus:
    source = reading.source
    corpus, home = read_corpus(path, reading)
    link_twins(corpus)
    if not any(True for _ in corpus.entries()):
        raise InputError(" ".join([f"{path} lists no images.", *reading.warnings[:1]]))
    _take_split(corpus, home, base, reading)
    if source.licences_from:
        join_licences(corpus, existing(base, source.licences_from, "licences file"), reading)
    sample = list(islice(corpus.entries(), _SAMPLE_ENTRIES))
    if not source.licences_from:
        warn_of_unlicensed_coco(sample, reading)
    if source.licence:
        corpus.through(partial(map, partial(_licensed, source.licence)))
    corpus.folder = _image_folder(corpus.held or sample, home, images)
    if corpus.may_repeat and not corpus.has_groups:
        _store_once(corpus, sample, reading)
    if corpus.held:
        corpus.listed = _one_for_each_file(corpus.held, corpus.folder, reading)
        corpus.size = len(corpus.listed)
    corpus.warnings = reading.warnings
    return corpus


def _take_split(corpus: Corpus, home: Path, base: Path, reading: Reading) -> None:
    split, stated = reading.source.split, reading.source.split_list
    file = existing(base, stated, "list of images") if stated else None
    if split and not file and not any(e.split for e in islice(corpus.entries(), _SAMPLE_ENTRIES)):
        file = _list_beside(home, split)
    if file:
        _take_listed(corpus, file, split, reading)
        corpus.format += f", as listed in {file.name}"
    elif split:
        take_splits_from_paths(corpus)
        _take_named(corpus, split, home)


def _licensed(licence: str, entry: Entry) -> Entry:
    return replace(entry, licence=licence) if entry.licence == UNKNOWN_LICENCE else entry


def _image_folder(entries: list[Entry], home: Path, images: Path | None) -> ImageFolder:
    names = [entry.name for entry in entries if not entry.location]
    folder = images or (home if home.is_dir() else home.parent)
    if not names or (entries[0].released and not images):
        return ImageFolder(folder)
    edition = re.search(r"(train|val|test)20\d\d", home.name)
    return find_images(names, folder, edition[0] if edition else "", is_named=bool(images))


def _store_once(corpus: Corpus, sample: list[Entry], reading: Reading) -> None:
    """Copies are known by their source's URL. All bytes are read only if the first few repeat."""

    def content(entry: Entry) -> str:
        with suppress(Rejection):
            if entry.location and not entry.location.url:
                return sha256(entry.location.read())
        return ""

    def key_of(entry: Entry) -> str:
        return entry.source_url or (repeats and content(entry)) or f"\0{id(entry)}"

    first = [found for entry in sample if not entry.source_url and (found := content(entry))]
    repeats = len(set(first)) < len(first)
    if repeats or any(entry.source_url for entry in sample):
        corpus.size = None
        corpus.through(lambda found: merged(found, reading, MERGE_WINDOW, key_of, corpus.locate))


def _one_for_each_file(entries: list[Entry], folder: ImageFolder, reading: Reading) -> list[Entry]:
    """Rows that differ in the case of a name mean one image, unless both files exist."""
    if len({entry.name.lower() for entry in entries}) == len(entries):
        return entries
    kept: dict[object, Entry] = {}
    for entry in entries:
        key: object = id(entry)
        with suppress(Rejection):
            key = key if entry.location else folder.find(entry.name)
        if kept.setdefault(key, entry) is not entry:
            absorb(kept[key], entry, reading)
    return list(kept.values())


def _take_named(corpus: Corpus, split: str, path: Path) -> None:
    def chosen(entries: Iterable[Entry]) -> Iterator[Entry]:
        seen, wanted = set[str | None](), usual_split(split)
        for entry in entries:
            seen.add(entry.split)
            if usual_split(entry.split) == wanted:
                yield entry
        if wanted not in map(usual_split, seen):
            splits = ", ".join(sorted(filter(None, seen))[:20])
            none = "It has no splits. Give --split a file that lists the images to take."
            remedy = f"Its splits are: {splits}." if splits else none
            raise InputError(f"{path} has no split '{split}'. {remedy}")

    corpus.size = None
    corpus.through(chosen)


def _list_beside(path: Path, split: str) -> Path | None:
    """The list of a split's images, as Flickr8k and Flickr30k ship it next to their captions."""
    folder = path if path.is_dir() else path.parent
    wanted = usual_split(split)
    found = [file for file in folder.glob("*.txt") if usual_split(split_listed_in(file)) == wanted]
    return found[0] if len(found) == 1 and found[0] != path else None


def _take_listed(corpus: Corpus, file: Path, split: str | None, reading: Reading) -> None:
    split = split or split_in_name(file.stem) or file.stem
    lines = read_lines(file, None, reading.source.encoding)
    wanted = {_listed_key(name): number for number, line in lines if (name := text_of(line))}

    def chosen(entries: Iterable[Entry]) -> Iterator[Entry]:
        absent = dict(wanted)
        for entry in entries:
            # A list may leave out the folders that the corpus names.
            whole = _listed_key(entry.twin_of or entry.name)
            key = whole if whole in wanted else whole.rpartition("/")[2]
            if key in wanted:
                absent.pop(key, None)
                entry.split = split
                yield entry
        if len(absent) == len(wanted):
            raise InputError(
                f"The corpus has none of the images that {file} lists. Check that the two belong "
                "together, and that the list has one image name on each line."
            )
        for number in absent.values():
            reading.warn(f"{file}, line {number}, names an image that the corpus does not have.")

    corpus.size = None
    corpus.through(chosen)


def _listed_key(name: str) -> str:
    """Flickr30k's lists give names without their extension."""
    path = folded(name.replace("\\", "/"))
    stem, _, suffix = path.rpartition(".")
    return stem if suffix in IMAGE_SUFFIXES else path
