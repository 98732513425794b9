"""COCO's captions JSON."""

from pathlib import Path
from typing import Any

from ccd.pipeline.corpus.cells import caption_of, text_of
from ccd.pipeline.corpus.entries import Entry
from ccd.pipeline.corpus.listing import Listing, Reading
from ccd.pipeline.corpus.splits import split_in_name
from ccd.pipeline.download.secrets import without_secrets
from ccd.pipeline.errors import InputError
from ccd.pipeline.licences import read_licence
from ccd.pipeline.records import UNKNOWN_LICENCE


def is_coco(document: object) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def read_coco(document: dict[str, Any], path: Path, reading: Reading) -> Listing:
    entries = read_coco_images(document, path, reading)
    captions_of = {image_id: entry.captions for image_id, entry in entries.items()}
    number = 0
    try:
        for number, annotation in enumerate(document["annotations"]):
            image_id, text = annotation["image_id"], annotation.get("caption")
            captions = captions_of.get(image_id if type(image_id) is int else _id(image_id))
            # Nearly every caption is plain, and there can be 600,000.
            is_plain = type(text) is str and text.isascii() and text.isprintable()
            caption = text.strip() if is_plain else caption_of(text_of(text))
            if captions is not None and caption:
                captions.append(caption)
            elif "caption" not in annotation and "category_id" in annotation:
                raise InputError(
                    f"{path} holds objects, not captions. Name COCO's captions_*.json."
                )
            else:
                problem = "is for an image that is not listed" if caption else "has no caption"
                reading.warn(f"{path}: annotations[{number}] {problem}.")
    except (KeyError, TypeError, AttributeError) as error:
        raise _not_coco(path, f"annotations[{number}]", error) from error
    return Listing("COCO captions", list(entries.values()))


def read_coco_images(document: dict[str, Any], path: Path, reading: Reading) -> dict[object, Entry]:
    """The images by their ids, with their licences and without captions."""
    split, entries, place = split_in_name(path.stem), {}, "licenses"
    try:
        licences = {_id(item["id"]): _licence(item) for item in document.get("licenses") or []}
        for number, image in enumerate(document["images"]):
            place, image_id = f"images[{number}]", _id(image["id"])
            if image_id in entries:
                raise InputError(f"{path}: {place} repeats the id {image_id}. Ids must differ.")
            source_url = text_of(image.get("flickr_url") or image.get("coco_url"))
            if name := text_of(image["file_name"]):
                entries[image_id] = Entry(
                    name,
                    split=split,
                    licence=licences.get(_id(image.get("license")), UNKNOWN_LICENCE),
                    source_url=without_secrets(source_url) or None,
                )
            else:
                reading.warn(f"{path}: {place} names no image, and is left out.")
    except (KeyError, TypeError, AttributeError) as error:
        raise _not_coco(path, place, error) from error
    return entries


def _id(value: object) -> object:
    """Some tools write ids as text."""
    is_number = isinstance(value, str) and value.isdecimal() and len(value) < 30
    return int(str(value)) if is_number else value


def _licence(item: dict[str, Any]) -> str:
    """The URL gives the version, and the name helps where the URL is not one that we know."""
    by_url, by_name = (read_licence(text_of(item.get(key))) for key in ("url", "name"))
    is_unclear = by_url == UNKNOWN_LICENCE or by_url.startswith("LicenseRef-http")
    return by_name if is_unclear and by_name != UNKNOWN_LICENCE else by_url


def _not_coco(path: Path, place: str, error: Exception) -> InputError:
    problem = f"has no {error}" if isinstance(error, KeyError) else "does not have COCO's form"
    return InputError(f"{path}: {place} {problem}. ccd reads COCO's captions_*.json files.")
