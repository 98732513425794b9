"""The text of a new `ccd.toml`: what was given, and the few settings that a builder decides."""

import json
import re
import textwrap
from collections import defaultdict
from functools import cache
from typing import Any

from pydantic import BaseModel

from ccd.core.files import DATA
from ccd.core.settings import Settings
from ccd.core.text_files import read_toml

_INTRODUCTION = """\
# Settings for this workspace. docs/settings.md, in ccd's repository, lists all the others.
# A line that starts with "# name =" shows a default: remove the "#" to change it. The next
# `ccd build` redoes only what a change affects.
# Relative paths start from this folder. Secrets come from the environment, never from this file.
"""


@cache
def manual() -> dict[str, Any]:
    return read_toml(DATA / "settings.toml")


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
    shown = manual()["shown"][settings.recipe]
    if settings.profile == "hosted":
        # What decides the bill is written out, so that it is seen and no upgrade moves it.
        billed = [name for name in manual()["shown"]["hosted"] if name in values]
        unused = manual()["shown"]["not_hosted"]
        shown, given = [name for name in shown if name not in unused] + billed, given + billed
    # Last, so that lines which are appended to the file join its table.
    shown = shown + ["release.max_share"] * bool(values.get("release.max_share"))
    tables: dict[str, list[str]] = defaultdict(list, {"": [], "corpus": []})
    repeated = ""
    for name in dict.fromkeys([*shown, *given]):
        table, _, key = name.rpartition(".")
        value = values.get(name)
        if isinstance(value, tuple) and value and isinstance(value[0], BaseModel):
            for each in value:
                pairs = flattened(each, given_only=True).items()
                repeated += f"\n[[{name}]]\n" + "".join(f"{k} = {toml(v)}\n" for k, v in pairs)
            continue
        if name in shown:
            summary = re.split(r"(?<=\.) ", manual()["meanings"][name])[0].replace("`", "")
            tables[table] += [f"# {line}" for line in textwrap.wrap(summary, 98)]
        if name in given:
            tables[table].append(f"{key} = {toml(value)}")
        elif value in (None, {}):
            tables[table].append(f"# {key} = {toml(manual()['examples'][name])}  # an example")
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
    # JSON's strings, numbers, booleans and arrays are TOML's too, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
