"""The `[search]` table of `ccd.toml`."""

from pydantic import Field

from ccd.pipeline.records import Record
from ccd.pipeline.secrets import ServerUrl


class SearchSettings(Record):
    openverse_url: ServerUrl = "https://api.openverse.org/v1"
    wikimedia_url: ServerUrl = "https://commons.wikimedia.org/w/api.php"
    google_url: ServerUrl = "https://customsearch.googleapis.com"
    timeout_seconds: float = Field(30, gt=0)
