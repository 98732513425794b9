"""Openverse: openly licensed images from many sources."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any

from ccd.pipeline.backends.patience import PassingFault
from ccd.pipeline.backends.web.provider import WebSearcher, json_of
from ccd.pipeline.errors import QuotaSpent, Unavailable
from ccd.pipeline.licences import read_licence
from ccd.pipeline.records import Credit, Hit
from ccd.pipeline.secrets import keep_secret, secret

# An anonymous client that asks for more gets 401.
_PAGE_SIZE = 20
_LONGEST_QUERY = 200


class Openverse(WebSearcher):
    name = "openverse"
    _token: tuple[str, float] | None = None
    _is_spent = False

    def _per_minute(self) -> int:
        return 100 if secret("OPENVERSE_CLIENT_ID") else 20

    def _pages(self, query: str) -> Iterator[list[Hit]]:
        asked = {"q": query[:_LONGEST_QUERY], "page_size": _PAGE_SIZE, "mature": "false"}
        if self._policy == "commercial":
            asked["license_type"] = "commercial"
        for page in count(1):
            body = self._patiently(partial(self._get, asked | {"page": page}))
            results = body.get("results") or []
            yield [_hit(item) for item in results if item.get("url") and not item.get("mature")]
            if not results or page >= (body.get("page_count") or 0):
                return

    def _get(self, asked: dict[str, Any]) -> dict[str, Any]:
        if not self._is_spent:
            url = f"{self._settings.search.openverse_url}/images/"
            response = self._send("GET", url, params=asked, headers=self._authorisation())
            self._is_spent = any(
                name.startswith("x-ratelimit-available-") and "sustained" in name and left == "0"
                for name, left in response.headers.items()
            )
            if response.status_code == 401:
                self._token = None
                raise PassingFault("it refused the token (401)", wait=0)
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
            form = {
                "grant_type": "client_credentials",
                "client_id": client,
                "client_secret": password,
            }
            url = f"{self._settings.search.openverse_url}/auth_tokens/token/"
            response = self._send("POST", url, data=form)
            if response.status_code in (400, 401, 403):
                raise Unavailable(
                    "Openverse refuses OPENVERSE_CLIENT_ID or OPENVERSE_CLIENT_SECRET."
                )
            body = json_of(response)
            expiry = time.monotonic() + 0.9 * float(body.get("expires_in") or 0)
            self._token = (keep_secret(str(body.get("access_token"))), expiry)
        return {"Authorization": f"Bearer {self._token[0]}"}


def _hit(item: dict[str, Any]) -> Hit:
    code = item.get("license") and f"{item['license']} {item.get('license_version') or ''}"
    credit = Credit(
        licence=read_licence(item.get("license_url") or code),
        creator=item.get("creator"),
        title=item.get("title"),
        source_url=item.get("foreign_landing_url"),
    )
    return Hit(provider=Openverse.name, ref=item["url"], name=item["url"], credit=credit)
