"""What describes a release: its attribution, licence file and report, and its card's head."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from ccd.core.directions import Tally
from ccd.core.hashing import digest, sha256_of_file
from ccd.core.licences import licence_url
from ccd.core.records import Record
from ccd.core.release_records import FORMAT_VERSION, Manifest, Row
from ccd.core.releases import METADATA, read_rows
from ccd.core.templating import render
from ccd.core.text_files import write_csv
from ccd.core.wording import marked_words
from ccd.corpus.cells import usual_split

ATTRIBUTION, LICENCE = "ATTRIBUTION.csv", "LICENSE.md"
_DTYPES = {str: "string", int: "int64", float: "float64", bool: "bool"}


class Attribution(NamedTuple):
    file: str
    title: str | None
    creator: str | None
    source: str
    licence: str
    changes: str = "Re-encoded, and possibly scaled."


def write_attribution(folder: Path, credits: list[Attribution]) -> None:
    """ATTRIBUTION.csv, and the LICENSE.md that leads to it."""
    header = ("file", "title", "creator", "source", "licence", "licence_url", "changes")
    lines = ((*each[:-1], licence_url(each.licence), each.changes) for each in credits)
    write_csv(folder / ATTRIBUTION, header, lines)
    write_licence(folder, dict(Counter(each.licence for each in credits).most_common()))


def write_licence(folder: Path, licences: Mapping[str, int]) -> None:
    # A card may link its licence only as this file, or by a URL.
    (folder / LICENCE).write_text(render(LICENCE, counts={"licences": licences}), encoding="utf-8")


def attribution_of(row: Row, file: str, format_version: int = FORMAT_VERSION) -> Attribution:
    source = row.source_url or row.provenance.found_as or row.source_image
    credit = Attribution(file, row.provenance.title, row.creator, source, row.licence)
    if row.origin != "edit":
        return credit
    # An export of a release of format 1 stays as it was, and does not name an edit's maker.
    maker = row.provenance.made_by
    by = f" by {maker}" if format_version > 1 and maker and maker != "imported" else ""
    instruction = row.strategy.instruction if row.strategy else ""
    return credit._replace(changes=f"Adapted from {row.anchor_id}{by}. {instruction}".strip())


# The first are in the page. The rest are in scripts, since a local page may read no other file.
_GROUPS_PER_FILE = 1000


def write_report(
    folder: Path,
    manifest: Manifest,
    groups: Iterator[list[Row]],
    has_image: Callable[[Row], bool] = lambda row: True,
) -> None:
    tally = Tally(manifest.taxonomy)

    def next_batch() -> str:
        taken = list(islice(groups, _GROUPS_PER_FILE))
        for row in chain.from_iterable(taken):
            tally.add(row.strategy)
        batch = [[_entry(group, row, has_image(row)) for row in group] for group in taken]
        # No caption can then close the script that it stands in.
        return json.dumps(batch, separators=(",", ":")).replace("<", "\\u003c")

    files, first = math.ceil(manifest.counts.anchors / _GROUPS_PER_FILE), next_batch()
    scripts = [f"report-{number}.js" for number in range(2, files + 1)]
    for name in scripts:
        (folder / name).write_text(f"addGroups({next_batch()});\n", encoding="utf-8")
    shown = {"manifest": manifest, "first": first, "scripts": scripts, "balance": tally.balance}
    (folder / "report.html").write_text(render("report.html", **shown), encoding="utf-8")


def _entry(group: list[Row], row: Row, has_image: bool) -> dict[str, object]:
    return {
        **row.model_dump(include={"id", "aspect", "origin", "licence", "verification", "split"}),
        "file": row.file_name if has_image else None,
        "detail": (row.strategy and row.strategy.change) if row.anchor_id else row.source_image,
        "captions": [_runs(group, row, k) for k in range(len(row.captions))],
    }


def _runs(group: list[Row], row: Row, k: int) -> list[str]:
    """Plain and marked by turns: a twin against its anchor, the anchor against all its twins."""
    others = group[1:] if row.anchor_id is None else group[:1]
    runs = marked_words(row.captions[k], (other.captions[k] for other in others))
    return [""] * bool(runs and runs[0][1]) + [text for text, _ in runs]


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
