"""Writes the fields at the end of docs/releases.md from the records themselves."""

from pathlib import Path
from typing import get_args

from pydantic import BaseModel

from ccd.core.release_records import FORMAT_VERSION, Manifest, Row

PAGE = Path(__file__).parents[1] / "docs" / "releases.md"
_START = "<!-- `make docs` writes the rest of this page. -->\n"
# For each run of fields. A field that is in none of them stops `make docs`.
_MEANINGS = {
    "id file_name sha256": "The image. Ids stay the same from one version to the next",
    "anchor_id aspect": "Null for an anchor",
    "origin": "Where the image came from",
    "strategy": "A twin's plan",
    "captions original_captions": "Caption k of every image in a group rewrites the anchor's "
    "original caption k",
    "source_image split": "The anchor's name in the corpus, and its split",
    "licence creator source_url": "An SPDX id, a `LicenseRef-` or `unknown`, and the credit",
    "verification": "Whether people passed both the image and its captions",
    "provenance": "Who made and checked it. Reviewers have pseudonyms",
    "extra": "The corpus's [kept columns](corpora.md#your-own-columns-and-splits), if any",
}


def _named(names: object) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _inside(name: str) -> str:
    """A record's own fields, or the values that a field can take."""
    kind = Row.model_fields[name].annotation
    for part in (kind, *get_args(kind)):
        if isinstance(part, type) and issubclass(part, BaseModel):
            return f". It holds {_named(part.model_fields)}"
    values = [value for value in get_args(kind) if isinstance(value, str)]
    return f": {_named(values)}" * bool(values)


def page() -> str:
    assert sorted(" ".join(_MEANINGS).split()) == sorted(Row.model_fields), "describe each field"
    fields = "".join(
        f"- {_named(names.split())}: {meaning}{_inside(names.split()[0])}.\n"
        for names, meaning in _MEANINGS.items()
    )
    manifest = (
        f"Releases have format {FORMAT_VERSION}, and ccd reads all earlier ones. The manifest "
        f"names no path or server. It holds {_named(Manifest.model_fields)}.\n"
    )
    before = PAGE.read_text(encoding="utf-8").partition(_START)[0]
    return f"{before}{_START}\n## Rows\n\n{fields}\n## The manifest\n\n{manifest}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
