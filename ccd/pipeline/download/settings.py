"""The `[download]` table of `ccd.toml`."""

from pydantic import Field

from ccd.pipeline.records import Record


class DownloadSettings(Record):
    timeout_seconds: float = Field(30, gt=0)
    max_megabytes: float = Field(40, gt=0)
    max_redirects: int = Field(5, ge=0)
    allow_private_addresses: bool = False
    # An email address or URL for the User-Agent; Wikimedia throttles clients that give none.
    contact: str | None = None
