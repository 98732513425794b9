"""COCO's captions JSON."""

import re
from pathlib import Path
from typing import Any

from ccd.pipeline.corpus.entries import Entry
from ccd.pipeline.errors import InputError
from ccd.pipeline.licences import read_licence
from ccd.pipeline.records import UNKNOWN_LICENCE


def is_coco(document: object) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def read_coco(document: dict[str, Any], path: Path, warnings: list[str]) -> list[Entry]:
    named_split = re.search(r"(train|val|test)(20\d\d)?$", path.stem)
    split = named_split[1] if named_split else None
    place = "licenses"
    try:
        licences = {
            item["id"]: read_licence(item.get("url") or item.get("name"))
            for item in document.get("licenses") or []
        }
        entries = {}
        for number, image in enumerate(document["images"]):
            place = f"images[{number}]"
            if image["id"] in entries:
                raise InputError(f"{path}: {place} repeats the id {image['id']}. Ids must differ.")
            entries[image["id"]] = Entry(
                name=image["file_name"].strip(),
                split=split,
                licence=licences.get(image.get("license"), UNKNOWN_LICENCE),
                source_url=image.get("flickr_url") or image.get("coco_url"),
            )
        for number, annotation in enumerate(document["annotations"]):
            place = f"annotations[{number}]"
            entry, caption = entries.get(annotation["image_id"]), annotation["caption"].strip()
            if entry is None:
                warnings.append(f"{path}: {place} is for an image that the file does not list.")
            elif caption:
                entry.captions.append(caption)
    except KeyError as error:
        raise InputError(
            f"{path}: {place} has no {error}. ccd reads COCO's captions_*.json files."
        ) from error
    except (TypeError, AttributeError) as error:
        raise InputError(f"{path}: {place} does not have COCO's form.") from error
    return list(entries.values())
