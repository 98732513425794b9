"""Writes docs/settings.md from the settings' own fields."""

from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any, get_args

from ccd.core.settings import Profile, Settings
from ccd.engine.settings_file import description, field_at, flattened, toml
from ccd.mmir.settings import MmirSettings
from ccd.pipeline.settings import TwinSettings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
_INTRODUCTION = """\
# Settings

<!-- `make docs` writes this page. Change the setting's field instead. -->

These are the keys of `ccd.toml`, with their defaults. A key shown without one is unset or empty.
Unknown keys are refused. Relative paths start from the workspace, and secrets come from the
environment. The next `ccd build` redoes only what a change affects.
"""
# The least that each recipe accepts, which is no default.
_REQUIRED = {TwinSettings: {}, MmirSettings: {"entities": {"pages": True}}}


@cache
def defaults(kind: type[Settings], profile: str = "cpu") -> dict[str, Any]:
    given = {"corpus": {"path": ""}, "profile": profile, **_REQUIRED[kind]}
    values = flattened(kind.model_validate(given)) | {"profile": "cpu"}
    for table, keys in _REQUIRED[kind].items():
        values |= {f"{table}.{k}": getattr(kind.model_fields[table].default, k) for k in keys}
    return values


def page() -> str:
    by_recipe = {kind.model_fields["recipe"].default: kind for kind in _REQUIRED}
    owners: dict[str, list[str]] = defaultdict(list)
    for recipe, kind in by_recipe.items():
        for name in defaults(kind):
            owners[name].append(recipe)
    tables: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for name, recipes in owners.items():
        tables[name.partition(".")[0] if "." in name else ""][name] = recipes
    text = _INTRODUCTION
    for table, names in tables.items():
        text += f"\n## {f'[{table}]' if table else 'Top level'}\n\n"
        users = {recipe for recipes in names.values() for recipe in recipes}
        text += f"For {min(users)} only.\n\n" * (len(users) == 1)
        for name, recipes in names.items():
            kind, only = by_recipe[recipes[0]], f" ({recipes[0]})" * (len(recipes) < len(users))
            meaning = description(field_at(kind, name))
            text += f"- `{name.removeprefix(f'{table}.')}`{_default(kind, name)}{only}: {meaning}\n"
    return text


def _default(kind: type[Settings], name: str) -> str:
    profiles = defaultdict(list)
    for profile in get_args(Profile):
        value = defaults(kind, profile)[name]
        profiles["" if value in (None, "", (), {}) else f"`{toml(value)}`"].append(profile)
    usual, *others = profiles
    shown = [usual, *(f"{'/'.join(profiles[value])} {value}" for value in others)]
    return f" ({'; '.join(filter(None, shown))})" * any(shown)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
