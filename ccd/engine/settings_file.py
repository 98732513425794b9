"""Reads settings from `ccd.toml` and from a command's options, and writes a new `ccd.toml`."""

import difflib
import json
import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from ccd.core.errors import InputError
from ccd.core.records import MAIN_RECIPE
from ccd.core.settings import CorpusSettings, Settings

S = TypeVar("S", bound=Settings)

_INTRODUCTION = """\
# Settings for this workspace. docs/settings.md, in ccd's repository, lists all the others.
# A line that starts with "# name =" shows a default: remove the "#" to change it. The next
# `ccd build` redoes only what a change affects.
# Relative paths start from this folder. Secrets come from the environment, never from this file.
"""
# What decides the bill is written out, so that it is seen and no upgrade moves it.
_BILLED = (
    "vlm.model",
    "vlm.input_price",
    "vlm.output_price",
    "edit.model",
    "edit.price",
    "budget.dollars",
)
_NOT_HOSTED = ("strategies.pixel_edits", "vlm.urls", "vlm.model", "budget.edits", "workers.dask")


def split_settings(split: str | None) -> dict[str, str | None]:
    """What `--split` stands for: a split's name, or a file that lists its images."""
    file = Path(split or "")
    is_list = file.suffix.lower() == ".txt" or (file.suffix and file.is_file())
    return {"split": None, "split_list": split} if is_list else {"split": split}


def source_of(path: str, split: str | None = None, **options: str | None) -> CorpusSettings:
    """The corpus that a command's options describe."""
    try:
        return CorpusSettings.model_validate({"path": path, **options, **split_settings(split)})
    except ValidationError as error:
        problem = error.errors()[0]
        said = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"--{problem['loc'][0]}: {said}.") from error


def parse_settings(kind: type[S], values: dict[str, Any], origin: str) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = (_explain(kind, e["loc"], e["type"], e["msg"]) for e in error.errors())
        raise InputError(f"{origin}: {' '.join(problems)}") from error


def _explain(root: type[Settings], location: tuple[int | str, ...], kind: str, message: str) -> str:
    name = ".".join(map(str, location))
    if kind != "extra_forbidden":
        return f"{name}: {message.removeprefix('Value error, ').rstrip('.')}.".removeprefix(": ")
    recipe = root.model_fields["recipe"].default
    whose = f" of the {recipe} recipe" * (recipe != MAIN_RECIPE)
    known = list(_table_at(root, location[:-1]).model_fields)
    if close := difflib.get_close_matches(str(location[-1]).lower(), known, n=1):
        return f"{name} is not a setting. Did you mean {close[0]}?"
    return f"{name} is not a setting{whose}. The settings here are: {', '.join(known)}."


def _table_at(root: type[Settings], location: Sequence[int | str]) -> type[BaseModel]:
    table: Any = root
    for key in location:
        if isinstance(key, str):
            annotation = table.model_fields[key].annotation
            table = getattr(annotation, "__args__", [annotation])[0]
    return table  # type: ignore[no-any-return]


def field_at(kind: type[Settings], name: str) -> FieldInfo:
    *tables, key = name.split(".")
    return _table_at(kind, tables).model_fields[key]


def description(field: FieldInfo) -> str:
    return " ".join((field.description or "").split())


def flattened(table: BaseModel, *, given_only: bool = False, prefix: str = "") -> dict[str, Any]:
    """Each setting's value, by `table.key`."""
    found: dict[str, Any] = {}
    for key, value in table:
        if given_only and (key not in table.model_fields_set or value is None):
            continue
        if isinstance(value, BaseModel):
            found |= flattened(value, given_only=given_only, prefix=f"{prefix}{key}.")
        else:
            found[prefix + key] = value
    return found


def settings_text(settings: Settings) -> str:
    values, given = flattened(settings), _given(settings)
    shown = list(settings.SHOWN)
    if settings.profile == "hosted":
        billed = [name for name in _BILLED if name in values]
        shown, given = [name for name in shown if name not in _NOT_HOSTED] + billed, given + billed
    tables: dict[str, list[str]] = defaultdict(list, {"": [], "corpus": []})
    repeated = ""
    for name in dict.fromkeys([*shown, *given]):
        table, _, key = name.rpartition(".")
        value, field = values.get(name), field_at(type(settings), name)
        if isinstance(value, tuple) and value and isinstance(value[0], BaseModel):
            for each in value:
                pairs = flattened(each, given_only=True).items()
                repeated += f"\n[[{name}]]\n" + "".join(f"{k} = {toml(v)}\n" for k, v in pairs)
            continue
        if name in shown:
            summary = re.split(r"(?<=\.) ", description(field))[0].replace("`", "")
            tables[table] += [f"# {line}" for line in textwrap.wrap(summary, 98)]
        if name in given:
            tables[table].append(f"{key} = {toml(value)}")
        elif value in (None, {}):
            tables[table] += [f"# {key} = {toml(v)}  # an example" for v in field.examples or ()]
        else:
            tables[table].append(f"# {key} = {toml(value)}")
    text = _INTRODUCTION
    for table, lines in tables.items():
        # An empty table is not the same as none, where its absence is the default.
        off = "# " * (table in values)
        text += "\n" + f"{off}[{table}]\n" * bool(table) + "".join(f"{line}\n" for line in lines)
    return text + repeated


def _given(settings: Settings) -> list[str]:
    """What follows from the profile is left out, so that it goes on following it."""
    implied = settings.implied_by(settings.model_dump(mode="json", exclude_unset=True))
    names = ["recipe"] * (settings.recipe != Settings.model_fields["recipe"].default) + ["profile"]
    for name, value in flattened(settings, given_only=True).items():
        table, _, key = name.rpartition(".")
        follows = key in implied.get(table, {}) and toml(value) == toml(implied[table][key])
        if not follows and (table or value):
            names.append(name)
    return names


def toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{toml(key)} = {toml(each)}" for key, each in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    if value == math.inf:
        return "inf"
    # JSON's strings, numbers and booleans are TOML's too, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
