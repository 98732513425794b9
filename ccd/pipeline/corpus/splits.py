"""Takes one split of a corpus, by its name or from a list of its images."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ccd.pipeline.corpus.cells import IMAGE_SUFFIXES, text_of
from ccd.pipeline.corpus.entries import Entry
from ccd.pipeline.corpus.image_folder import folded
from ccd.pipeline.corpus.listing import Listing, Reading
from ccd.pipeline.errors import InputError
from ccd.pipeline.text_files import read_lines

_SPLIT_WORD = re.compile(r"(?<![a-z])(train|validation|valid|val|dev|test)(?:images)?(?![a-z])")
_SAME_SPLIT = dict.fromkeys(("validation", "valid", "dev"), "val")


def split_in_name(name: str) -> str | None:
    """The split that a file, folder or sheet is named after, if it is only one."""
    words = set(_SPLIT_WORD.findall(name.lower()))
    return words.pop() if len(words) == 1 else None


def usual_split(split: str | None) -> str:
    name = (split or "").casefold()
    return _SAME_SPLIT.get(name, name)


def take_split(listing: Listing, split: str, path: Path) -> None:
    def chosen(entries: Iterable[Entry]) -> Iterator[Entry]:
        seen, wanted = set[str | None](), usual_split(split)
        for entry in entries:
            seen.add(entry.split)
            if usual_split(entry.split) == wanted:
                yield entry
        if wanted not in map(usual_split, seen):
            splits = ", ".join(sorted(filter(None, seen))[:20])
            remedy = (
                f"Its splits are: {splits}."
                if splits
                else "It has no splits. Give --split a file that lists the images to take."
            )
            raise InputError(f"{path} has no split '{split}'. {remedy}")

    listing.size = None
    listing.through(chosen)


def list_beside(path: Path, split: str) -> Path | None:
    """The list of a split's images, as Flickr8k and Flickr30k ship it next to their captions."""
    folder = path if path.is_dir() else path.parent
    found = [
        file
        for file in folder.glob("*.txt")
        if usual_split(split_listed_in(file)) == usual_split(split)
    ]
    return found[0] if len(found) == 1 and found[0] != path else None


def split_listed_in(file: Path) -> str | None:
    named = re.fullmatch(r"(?:.*\.(\w+)images|([a-z]+))\.txt", file.name.lower())
    return split_in_name(named[1] or named[2]) if named else None


def take_listed(listing: Listing, file: Path, split: str | None, reading: Reading) -> None:
    split = split or split_in_name(file.stem) or file.stem
    wanted = {_key(name): number for number, line in read_lines(file) if (name := text_of(line))}

    def chosen(entries: Iterable[Entry]) -> Iterator[Entry]:
        absent = dict(wanted)
        for entry in entries:
            # A list may leave out the folders that the corpus names.
            whole = _key(entry.twin_of or entry.name)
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

    listing.size = None
    listing.through(chosen)


def _key(name: str) -> str:
    """Flickr30k's lists give names without their extension."""
    path = folded(name.replace("\\", "/"))
    stem, _, suffix = path.rpartition(".")
    return stem if suffix in IMAGE_SUFFIXES else path
