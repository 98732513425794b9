"""Google Custom Search, for those who still have access. It reports no licence."""

from functools import cached_property
from http.client import HTTPException
from typing import Any

from ccd.backends.search.provider import Page, WebSearcher
from ccd.core.backend_settings import SearchSettings
from ccd.core.errors import ItemFailure, QuotaSpent, Unavailable
from ccd.core.records import Credit, Hit
from ccd.core.retry import TransientError
from ccd.core.secrets import secret
from ccd.core.settings import Settings
from ccd.corpus.download.replies import retry_after

_PAGE_SIZE = 10
CLOSED = "Google closed its Custom Search API on 2027-01-01. Use openverse or wikimedia"
_OPEN = "cc_publicdomain|cc_attribute|cc_sharealike"
_RIGHTS = {
    "commercial": f"({_OPEN}|cc_nonderived).-(cc_noncommercial)",
    "non-commercial": f"({_OPEN}|cc_nonderived|cc_noncommercial)",
}


def is_closed(settings: Settings) -> bool:
    """Another address may still serve the same API."""
    return settings.search.google_url == SearchSettings().google_url


class Google(WebSearcher):
    name = "google"

    def _per_minute(self) -> int:
        return 100

    @cached_property
    def _service(self) -> Any:
        from googleapiclient.discovery import build

        if not (secret("GOOGLE_API_KEY") and secret("GOOGLE_CSE_ID")):
            raise Unavailable(
                "Google search needs GOOGLE_API_KEY and GOOGLE_CSE_ID in the environment."
            )
        return build(
            "customsearch",
            "v1",
            developerKey=secret("GOOGLE_API_KEY"),
            static_discovery=True,
            client_options={"api_endpoint": f"{self.url}/"},
        )

    def _page(self, query: str, place: dict[str, Any]) -> Page:
        import httplib2
        from googleapiclient.errors import HttpError

        start = place.get("start", 1)
        request = self._service.cse().list(
            q=query[:500],
            cx=secret("GOOGLE_CSE_ID"),
            searchType="image",
            safe="active",
            rights=_RIGHTS[self._policy],
            num=_PAGE_SIZE,
            start=start,
        )
        # The library's errors and retry logs quote the URL, key and all: neither is let through.
        try:
            # An Http object cannot be shared between threads.
            body = request.execute(httplib2.Http(timeout=self._settings.search.timeout_seconds))
        except HttpError as error:
            raise _meaning_of(error) from None
        except (OSError, ValueError, HTTPException, httplib2.HttpLib2Error) as error:
            raise TransientError(f"there was no answer ({type(error).__name__})") from None
        if not isinstance(body, dict):
            raise TransientError("its reply was not whole JSON")
        has_more = "nextPage" in body.get("queries", {})
        hits = [_hit(item) for item in body.get("items", []) if item.get("link")]
        return hits, {"start": start + _PAGE_SIZE} if has_more else None


def _meaning_of(error: Any) -> Exception:
    status, said = error.status_code, error.content.decode(errors="replace")
    if status in (403, 429) and ("per day" in said or "dailyLimitExceeded" in said):
        return QuotaSpent("Google's daily quota is spent; a later build will go on.")
    if status == 429 or status >= 500 or "ratelimitexceeded" in said.lower():
        return TransientError(f"it answered {status}", retry_after(error.resp))
    if status in (403, 404, 410):
        return Unavailable(f"it answered {status}. {CLOSED}")
    return ItemFailure(f"it answered {status}: {error.reason}")


def _hit(item: dict[str, Any]) -> Hit:
    credit = Credit(title=item.get("title"), source_url=item.get("image", {}).get("contextLink"))
    return Hit(
        provider=Google.name, ref=item["link"], name=item["link"], credit=credit, needs_credit=True
    )
