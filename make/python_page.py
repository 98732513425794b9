"""Writes the reference at the end of docs/python.md from the public names themselves."""

import inspect
import re
from pathlib import Path
from typing import Protocol

import ccd

PAGE = Path(__file__).parents[1] / "docs" / "python.md"
_START = "<!-- `make docs` writes the rest of this page. Change the docstrings instead. -->\n"
_MOST_SHOWN = 8


def _call(name: str, function: object) -> str:
    """Without its types, which an editor shows."""
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    shown = str(inspect.Signature(bare[:_MOST_SHOWN])).replace("'", '"')
    return name + (shown if len(bare) <= _MOST_SHOWN else f"{shown[:-1]}, ...)")


def _row(name: str, thing: object) -> str:
    summary = re.sub(r"\s+", " ", (thing.__doc__ or "").partition("\n\n")[0]).strip()
    assert summary, f"{name} needs a docstring"
    return f"| `{_call(name, thing) if inspect.isfunction(thing) else name}` | {summary} |\n"


def page() -> str:
    names = {name: getattr(ccd, name) for name in ccd.__all__}
    protocols = [name for name, each in names.items() if Protocol in getattr(each, "__bases__", ())]
    names = {name: each for name, each in names.items() if name not in protocols}
    methods = inspect.getmembers(ccd.Release, inspect.isfunction)
    tables = {
        "Function": {name: each for name, each in names.items() if inspect.isfunction(each)},
        "Of a release": {name: each for name, each in methods if not name.startswith("_")},
        "Class": {name: each for name, each in names.items() if inspect.isclass(each)},
    }
    reference = "".join(
        f"\n| {title} | Meaning |\n|---|---|\n" + "".join(_row(*each) for each in table.items())
        for title, table in tables.items()
    )
    listed = ", ".join(f"`{name}`" for name in protocols)
    reference += f"\nThe protocols for [your own backends](extending.md) are {listed}.\n"
    return PAGE.read_text(encoding="utf-8").partition(_START)[0] + _START + reference


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
