"""Writes docs/settings.md from the settings' own fields."""

from collections import defaultdict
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

Every key of a workspace's `ccd.toml`. An unknown key is refused. Relative paths start from the
workspace's folder, and secrets come from the environment, never from this file. The next
`ccd build` redoes only what a change affects. A recipe's name marks a key that only it has.
"""
# The least that each recipe accepts, which is no default.
_REQUIRED = {TwinSettings: {}, MmirSettings: {"entities": {"pages": True}}}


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
    tables: dict[str, list[str]] = defaultdict(list)
    for name, recipes in owners.items():
        table, _, key = name.partition(".") if "." in name else ("", "", name)
        only = f" ({recipes[0]})" * (len(recipes) == 1)
        kind = by_recipe[recipes[0]]
        default, meaning = _default(kind, name), description(field_at(kind, name))
        tables[table].append(f"| `{key}`{only} | {default} | {meaning} |\n")
    return _INTRODUCTION + "".join(
        f"\n## {f'[{table}]' if table else 'Top level'}\n\n"
        f"| Key | Default | Meaning |\n|---|---|---|\n{''.join(rows)}"
        for table, rows in tables.items()
    )


def _default(kind: type[Settings], name: str) -> str:
    def shown(value: object) -> str:
        return "unset" if value is None else "required" if value == "" else f"`{toml(value)}`"

    usual = defaults(kind)[name]
    others = {profile: defaults(kind, profile)[name] for profile in get_args(Profile)}
    differing = (f"{profile}: {shown(v)}" for profile, v in others.items() if v != usual)
    return "; ".join([shown(usual), *differing])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
