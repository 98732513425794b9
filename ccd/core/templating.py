"""Renders the package's page and file templates."""

import json
from functools import cache, partial

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ccd.core.files import TEMPLATES
from ccd.core.licences import licence_url, terms


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=lambda name: bool(name and name.endswith((".html.j2", ".xml.j2"))),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    # JSON is YAML, and its strings are Python's too.
    environment.filters["quoted"] = partial(json.dumps, ensure_ascii=False)
    environment.globals |= {"terms": terms, "licence_url": licence_url}
    return environment


def render(name: str, /, **values: object) -> str:
    return _environment().get_template(f"{name}.j2").render(values)
