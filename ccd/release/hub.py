"""What the Hugging Face Hub and `datasets` need of a release: its card's head, and its layout."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path, PurePosixPath
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from ccd.core.hashing import digest, sha256_of_file
from ccd.core.records import Record
from ccd.core.release_records import Row
from ccd.core.releases import METADATA, read_rows
from ccd.core.templating import render
from ccd.corpus.cells import usual_split

_DTYPES = {str: "string", int: "int64", float: "float64", bool: "bool"}
# The Hub refuses a folder with more.
MOST_FILES_IN_A_FOLDER = 10_000
_FLAT = r"(images/)(([0-9a-f]{2})[0-9a-f-]*\.jpg)"
_NESTED = r"\1\3/\2"


def split_name(split: str | None, *, is_alone: bool = True) -> str:
    """Fit for a file's name, and as Hugging Face calls it. `is_alone`: no row has a split."""
    if not split:
        return "test" if is_alone else "unsplit"
    name = re.sub(r"\W+", "_", usual_split(split), flags=re.ASCII).strip("_")
    if not re.search("[a-z0-9]", name):
        return f"split_{split.encode().hex()}"
    return {"val": "validation", "all": "all_"}.get(name, name)


def _fields(record: type[Record], extra: Collection[str] = ()) -> list[dict[str, Any]]:
    """`extra` has the keys of that field, which differ from release to release."""
    fields = {name: field for name, field in record.model_fields.items() if name != "extra"}
    features = [{"name": name, **_feature(field.annotation)} for name, field in fields.items()]
    columns = [{"name": name, "dtype": "string"} for name in extra]
    return [*features, {"name": "extra", "struct": columns}] if columns else features


def _feature(kind: Any) -> dict[str, Any]:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _feature(next(part for part in parts if part is not NoneType))
    if origin is Literal:
        return _feature(type(parts[0]))
    if origin is tuple:
        item = _feature(parts[0])
        return {"list": item.get("dtype") or item.get("struct") or item}
    return {"struct": _fields(kind)} if issubclass(kind, Record) else {"dtype": _DTYPES[kind]}


def loader_config(
    name: str, split: str, row: type[Record], folder: str = "", extra: Collection[str] = ()
) -> dict[str, Any]:
    files = [{"split": split, "path": [f"{folder}images/**", folder + METADATA]}]
    # Left to itself, `datasets` guesses the types from the first 10 MB, and fails on the rest.
    image = {"name": "image", "dtype": "image"}
    features = [image if each["name"] == "file_name" else each for each in _fields(row, extra)]
    return {"config_name": name, "data_files": files, "features": features}


def content_mark(release: Path, part: str = "") -> str:
    """`datasets` caches a folder by its name and configurations, so they must tell of its rows."""
    return f"Content {digest(sha256_of_file(release / METADATA), part)[:16]}"


def twin_loaders(release: Path) -> list[dict[str, Any]]:
    """The first loads every row. Where there are several splits, each has one of its own."""
    spellings: dict[str, list[str]] = {}
    for split in sorted({row.split for row in read_rows(release) if row.split}):
        spellings.setdefault(split_name(split), []).append(split)
    config = partial(loader_config, row=Row, extra=next(read_rows(release)).extra)
    mark = {"description": content_mark(release)}
    if len(spellings) < 2:
        return [config("default", next(iter(spellings), "test")) | mark]
    return [config("default", "full") | mark] + [
        config(split, split) | mark | {"filters": [["split", "in", written]]}
        for split, written in spellings.items()
    ]


def records_loader(splits: Iterable[str], extra: Collection[str]) -> dict[str, Any]:
    """For an export whose rows have no images, and stand in a file for each split."""
    files = [{"split": split, "path": f"records/{split}.jsonl"} for split in splits]
    return {"config_name": "default", "data_files": files, "features": _fields(Row, extra)}


def in_subfolder(name: str) -> str:
    return re.sub(_FLAT + "$", _NESTED, name)


def is_crowded(names: Iterable[str]) -> bool:
    folders = Counter(PurePosixPath(name).parent for name in names)
    return max(folders.values(), default=0) > MOST_FILES_IN_A_FOLDER


def with_images_in_subfolders(source: Path, target: Path) -> None:
    """Copies a table or page. Only the places that name a released image are changed."""
    with (
        source.open(encoding="utf-8", newline="") as lines,
        target.open("w", encoding="utf-8", newline="") as copy,
    ):
        for line in lines:
            if source.suffix == ".jsonl":
                copy.write(json.dumps(json.loads(line, object_hook=_moved)) + "\n")
            else:
                lead = "^" if source.suffix == ".csv" else r'(?:src=|href=|"file":)"'
                place = rf"{lead}(?:entities/)?{_FLAT}"
                copy.write(re.sub(place, lambda found: in_subfolder(found[0]), line))


def _moved(record: dict[str, Any]) -> dict[str, Any]:
    return record | {k: in_subfolder(record[k]) for k in ("file_name", "image") if k in record}


def card_for_the_hub(card: str, loaders: list[dict[str, Any]], repository: str, tag: str) -> str:
    """It loads from the repository. An older ccd's card also gets what the Hub and loader need."""
    head, _, body = card.partition("\n---\n")
    head = head.replace("license_link: ATTRIBUTION.csv", "license_link: LICENSE.md")
    parts = {"configs": loaders, "repository": repository, "tag": tag}
    configs, example = render("hub_loading.md", **parts).split("\n---\n")
    body = re.sub(r"(?ms)^```python\n.*?^```\n", lambda _: example, body, count=1)
    return f"{head.partition(chr(10) + 'configs:')[0]}\n{configs}\n---\n{body}"
