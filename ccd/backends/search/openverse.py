"""Openverse: openly licensed images from many sources."""

import re
import time
from typing import Any

import httpx

from ccd.backends.search.provider import Page, WebSearcher, json_of
from ccd.backends.search.wikimedia import thumbnail_of
from ccd.core.errors import QuotaSpent, Unavailable
from ccd.core.licences import read_licence
from ccd.core.records import Credit, Hit
from ccd.core.retry import TransientError
from ccd.core.secrets import keep_secret, secret

# An anonymous client that asks for more gets 401.
_PAGE_SIZE = 20
_LONGEST_QUERY = 200


class Openverse(WebSearcher):
    name = "openverse"
    _token: tuple[str, float] | None = None
    _is_spent = False
    _stated_rate: int | None = None

    def _per_minute(self) -> int:
        # Some registered clients are held to the anonymous rate, which only the headers tell.
        return self._stated_rate or (100 if secret("OPENVERSE_CLIENT_ID") else 20)

    def _page(self, query: str, place: dict[str, Any]) -> Page:
        page = place.get("page", 1)
        # `mature` is left out: any value, even "false", turns sensitive results on.
        asked = {"q": query[:_LONGEST_QUERY], "page_size": _PAGE_SIZE, "page": page}
        if self._policy == "commercial":
            asked["license_type"] = "commercial"
        results = (body := self._get(asked)).get("results") or []
        hits = [_hit(item) for item in results if item.get("url") and not _is_sensitive(item)]
        has_more = results and page < (body.get("page_count") or 0)
        return hits, {"page": page + 1} if has_more else None

    def _get(self, asked: dict[str, Any]) -> dict[str, Any]:
        if not self._is_spent:
            url = f"{self.url}/images/"
            response = self._send("GET", url, params=asked, headers=self._authorisation())
            self._is_spent = any(
                name.startswith("x-ratelimit-available-") and "sustained" in name and left == "0"
                for name, left in response.headers.items()
            )
            self._stated_rate = _rate_in(response.headers) or self._stated_rate
            if response.status_code == 401:
                self._token = None
                raise TransientError("it refused the token (401)", wait=0)
            if not (self._is_spent and response.status_code == 429):
                return json_of(response)
        raise QuotaSpent(
            "Openverse's daily quota is spent; a later build will go on. A registered client "
            "(OPENVERSE_CLIENT_ID and OPENVERSE_CLIENT_SECRET) gets a larger one."
        )

    def _authorisation(self) -> dict[str, str]:
        client, password = secret("OPENVERSE_CLIENT_ID"), secret("OPENVERSE_CLIENT_SECRET")
        if not client:
            return {}
        if self._token is None or self._token[1] < time.monotonic():
            login = {"client_id": client, "client_secret": password}
            form = {"grant_type": "client_credentials"} | login
            response = self._send("POST", f"{self.url}/auth_tokens/token/", data=form)
            if response.status_code in (400, 401, 403):
                raise Unavailable(
                    "Openverse refuses OPENVERSE_CLIENT_ID or OPENVERSE_CLIENT_SECRET."
                )
            body = json_of(response)
            expiry = time.monotonic() + 0.9 * float(body.get("expires_in") or 0)
            self._token = (keep_secret(str(body.get("access_token"))), expiry)
        return {"Authorization": f"Bearer {self._token[0]}"}


def _rate_in(headers: httpx.Headers) -> int | None:
    """Each limit that applies has a header, such as `X-RateLimit-Limit-anon_burst: 20/min`."""
    limits = (value for name, value in headers.items() if name.startswith("x-ratelimit-limit-"))
    return min((int(m[1]) for value in limits if (m := re.match(r"(\d+)/m", value))), default=None)


def _is_sensitive(item: dict[str, Any]) -> bool:
    return bool(item.get("mature") or item.get("unstable__sensitivity"))


def _hit(item: dict[str, Any]) -> Hit:
    code = item.get("license") and f"{item['license']} {item.get('license_version') or ''}"
    credit = Credit(
        licence=read_licence(item.get("license_url") or code),
        creator=item.get("creator"),
        title=item.get("title"),
        source_url=item.get("foreign_landing_url"),
    )
    ref = thumbnail_of(item["url"], item.get("width"))
    return Hit(provider=Openverse.name, ref=ref, name=item["url"], credit=credit)
