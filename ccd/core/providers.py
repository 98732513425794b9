"""What ccd knows of each provider of models. data/providers.toml has the records."""

from functools import cache
from typing import Any

from ccd.core.files import DATA
from ccd.core.records import Record
from ccd.core.text_files import read_toml

HUGGING_FACE = "https://router.huggingface.co"


class Provider(Record):
    name: str = ""
    host: str = ""
    chat_url: str | None = None
    edit_url: str | None = None
    # Defaults for the tables of these names.
    vlm: dict[str, Any] = {}
    edit: dict[str, Any] = {}
    # Who else receives the photos.
    passes_chat_to: str = ""
    passes_edits_to: str = ""
    billing: str = ""
    # What to know before any money is spent.
    credit: str = ""


@cache
def providers() -> tuple[Provider, ...]:
    return tuple(Provider(**each) for each in read_toml(DATA / "providers.toml")["providers"])


def provider_at(url: object) -> Provider:
    """An empty record, for a server that is none of theirs."""
    return next((each for each in providers() if each.host in str(url)), Provider())
