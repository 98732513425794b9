"""Wikimedia Commons."""

import re
from typing import Any

import httpx
from bs4 import BeautifulSoup

from ccd.backends.search.provider import Page, WebSearcher, json_of
from ccd.core.errors import ItemFailure
from ccd.core.licences import read_licence, terms
from ccd.core.records import Credit, Hit
from ccd.core.retry import TransientError, retry_after

# Only a few widths are served, and originals are throttled harder than thumbnails.
_WIDTH = 1280
IMAGE_INFO = {"prop": "imageinfo", "iiprop": "url|size|mime|extmetadata", "iiurlwidth": _WIDTH}
_ORIGINAL = re.compile(
    r"https://upload\.wikimedia\.org/wikipedia/commons/(\w/\w\w)/([^/?]+\.(?:jpe?g|png))(\?.*)?",
    re.IGNORECASE,
)
_LICENCE_NOTES = ("LicenseUrl", "LicenseShortName", "License")
_PASSING_ERRORS = ("maxlag", "ratelimited", "readonly", "cirrussearch-too-busy-error")


class Wikimedia(WebSearcher):
    name = "wikimedia"

    def _per_minute(self) -> int:
        return 200 if self._settings.download.contact else 10

    def _page(self, query: str, place: dict[str, Any]) -> Page:
        # Quotes, colons and minus signs would be read as search operators.
        plain = "".join(char if char.isalnum() or char == "'" else " " for char in query)
        body = self._get(IMAGE_INFO | search_for(" ".join(plain.split()), 20) | place)
        return hits_in(body), body.get("continue")

    def _get(self, asked: dict[str, Any], url: str | None = None) -> dict[str, Any]:
        """From Commons, or from the sister project at `url`."""
        # Wikidata's lag counts its query service too, which can be behind for many minutes.
        values = {"action": "query", "format": "json"} | ({} if url else {"maxlag": 5}) | asked
        response = self._send("GET", url or self.url, params=values)
        if response.status_code == 403:
            raise ItemFailure("it answered 403; say who you are with download.contact")
        body = json_of(response)
        if error := body.get("error"):
            said = f"it says {error.get('code')}: {error.get('info')}"
            if error.get("code") in _PASSING_ERRORS:
                raise TransientError(said, retry_after(response.headers))
            raise ItemFailure(said)
        return body


def thumbnail_of(url: str, width: int | None) -> str:
    """For a Commons photo that is wider than the thumbnail. Any other address stays as it is."""
    original = _ORIGINAL.fullmatch(url)
    if not original or (width or 0) <= _WIDTH:
        return url
    folder, name, _ = original.groups()
    return f"https://thumb.wikimedia.org/wikipedia/commons/thumb/{folder}/{name}/{_WIDTH}px-{name}"


def search_for(words: str, most: int) -> dict[str, Any]:
    query = f"filetype:bitmap {words}"[:300]
    return {"generator": "search", "gsrnamespace": 6, "gsrsearch": query, "gsrlimit": most}


def hits_in(body: dict[str, Any]) -> list[Hit]:
    pages = (body.get("query") or {}).get("pages") or {}
    listed = pages.values() if isinstance(pages, dict) else pages
    # A generator's pages do not come in rank order.
    ranked = sorted(listed, key=lambda page: page.get("index", 0))
    return [hit for page in ranked if (hit := _hit_of(page))]


def _hit_of(page: dict[str, Any]) -> Hit | None:
    info = (page.get("imageinfo") or [{}])[0]
    address = info.get("thumburl") or info.get("url")
    if not address or not info.get("mime", "image/").startswith("image/"):
        return None
    notes = {
        key: _text_of(note.get("value", ""))
        for key, note in (info.get("extmetadata") or {}).items()
    }
    stated = [read_licence(notes[key]) for key in _LICENCE_NOTES if notes.get(key)] or ["unknown"]
    licence = next((name for name in stated if terms(name).share), stated[0])
    if notes.get("NonFree", "").lower() in ("true", "1"):
        licence = "LicenseRef-Non-Free"
    credit = Credit(
        licence=licence,
        creator=notes.get("Attribution") or notes.get("Artist") or None,
        title=notes.get("ObjectName") or page.get("title"),
        source_url=info.get("descriptionurl"),
    )
    url = httpx.URL(address)
    # Tracking parameters would give one file many cache keys.
    for key in [key for key in url.params if key.startswith("utm_")]:
        url = url.copy_remove_param(key)
    return Hit(
        provider=Wikimedia.name, ref=str(url), name=page.get("title") or str(url), credit=credit
    )


def _text_of(html: object) -> str:
    # Without a tag around it, the library warns about text that looks like a URL.
    return " ".join(BeautifulSoup(f"<div>{html}</div>", "html.parser").get_text().split())
