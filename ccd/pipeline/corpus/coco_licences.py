"""Gives Karpathy's and BLIP's lists the licences that only COCO's own files state."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ccd.pipeline.corpus.coco import read_coco_images
from ccd.pipeline.corpus.entries import Entry
from ccd.pipeline.corpus.json_files import parse_json
from ccd.pipeline.corpus.listing import Listing, Reading
from ccd.pipeline.errors import InputError
from ccd.pipeline.records import UNKNOWN_LICENCE
from ccd.pipeline.text_files import read_text

_COCO_NAME = re.compile(r"(?:^|[/\\])coco_(?:train|val|test)20\d\d_\d{12}\.\w+$", re.IGNORECASE)
# The 2014 and 2017 editions name one photo differently, but by the same number.
_NUMBER = re.compile(r"(?:^|_)(\d{12})\.\w+$")
_CONSEQUENCE = "A third of COCO forbids edits, and an image with no licence is edited."


def join_licences(listing: Listing, path: Path, reading: Reading) -> None:
    known = _licensed_images(path, reading)

    def joined(entries: Iterable[Entry]) -> Iterator[Entry]:
        found, missing, example = 0, 0, ""
        for entry in entries:
            if original := known.get(_key(entry.name)):
                found += 1
                if entry.licence == UNKNOWN_LICENCE:
                    entry.licence = original.licence
                entry.source_url = entry.source_url or original.source_url
            elif not entry.twin_of:
                missing, example = missing + 1, example or entry.name
            yield entry
        remedy = "Name the folder that holds both captions_train*.json and captions_val*.json."
        if not found:
            raise InputError(
                f"{path} lists none of this corpus's images, such as {example}. {remedy}"
            )
        if missing:
            reading.warn(
                f"{path} has no licence for {missing} images, such as {example}. "
                f"{_CONSEQUENCE} {remedy}"
            )

    listing.through(joined)


def warn_of_unlicensed_coco(sample: Iterable[Entry], reading: Reading) -> None:
    if any(entry.licence == UNKNOWN_LICENCE and _COCO_NAME.search(entry.name) for entry in sample):
        reading.warn(
            f"These are COCO's images, without their licences. {_CONSEQUENCE} Name COCO's "
            "annotations folder with --licences-from (`licences_from` in ccd.toml)."
        )


def _licensed_images(path: Path, reading: Reading) -> dict[str, Entry]:
    known = {}
    for file in sorted(path.glob("captions*.json")) if path.is_dir() else [path]:
        document = parse_json(read_text(file), file)
        if isinstance(document, dict) and document.get("licenses"):
            images = read_coco_images(document, file, reading).values()
            known.update({_key(entry.name): entry for entry in images})
    if not known:
        raise InputError(
            f"{path} gives no licences. Name one of COCO's captions_*.json files, or their folder."
        )
    return known


def _key(name: str) -> str:
    base = name.replace("\\", "/").rpartition("/")[2].casefold()
    number = _NUMBER.search(base)
    return number[1] if number else base
