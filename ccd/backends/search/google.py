"""Google Custom Search, for those who still have access. It reports no licence."""

import logging
from typing import Any

from ccd.backends.search.provider import Page, WebSearcher, json_of
from ccd.core.backend_settings import SearchSettings
from ccd.core.errors import QuotaSpent, Unavailable
from ccd.core.records import Credit, Hit
from ccd.core.retry import TransientError
from ccd.core.secrets import redact, secret
from ccd.core.settings import Settings

_PAGE_SIZE = 10
CLOSED = "Google closed its Custom Search API on 2027-01-01. Use openverse or wikimedia"
_OPEN = "cc_publicdomain|cc_attribute|cc_sharealike"
_RIGHTS = {
    "commercial": f"({_OPEN}|cc_nonderived).-(cc_noncommercial)",
    "non-commercial": f"({_OPEN}|cc_nonderived|cc_noncommercial)",
}


def _strike_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), ()
    return True


# httpx logs each request's URL, and Google's key is part of that.
logging.getLogger("httpx").addFilter(_strike_secrets)


def is_closed(settings: Settings) -> bool:
    """Another address may still serve the same API."""
    return settings.search.google_url == SearchSettings().google_url


class Google(WebSearcher):
    name = "google"

    def _per_minute(self) -> int:
        return 100

    def _page(self, query: str, place: dict[str, Any]) -> Page:
        key, engine = secret("GOOGLE_API_KEY"), secret("GOOGLE_CSE_ID")
        if not (key and engine):
            raise Unavailable(
                "Google search needs GOOGLE_API_KEY and GOOGLE_CSE_ID in the environment."
            )
        start = place.get("start", 1)
        asked = {"key": key, "cx": engine, "q": query[:500], "num": _PAGE_SIZE, "start": start}
        filters = {"searchType": "image", "safe": "active", "rights": _RIGHTS[self._policy]}
        response = self._send("GET", f"{self.url}/customsearch/v1", params=asked | filters)
        _raise_own_errors(response.status_code, response.text)
        body = json_of(response)
        has_more = "nextPage" in body.get("queries", {})
        hits = [_hit(item) for item in body.get("items", []) if item.get("link")]
        return hits, {"start": start + _PAGE_SIZE} if has_more else None


def _raise_own_errors(status: int, said: str) -> None:
    if status in (403, 429) and ("per day" in said or "dailyLimitExceeded" in said):
        raise QuotaSpent("Google's daily quota is spent; a later build will go on.")
    if status == 403 and "ratelimitexceeded" in said.lower():
        raise TransientError(f"it answered {status}")
    if status in (403, 404, 410):
        raise Unavailable(f"it answered {status}. {CLOSED}")


def _hit(item: dict[str, Any]) -> Hit:
    credit = Credit(title=item.get("title"), source_url=item.get("image", {}).get("contextLink"))
    return Hit(
        provider=Google.name, ref=item["link"], name=item["link"], credit=credit, needs_credit=True
    )
