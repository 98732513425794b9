"""What the search services share: rate limits, paging, retries, and fetching a hit."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import httpx

from ccd.backends.deps import BackendDeps
from ccd.backends.protocols import Batching, Identity
from ccd.backends.remote.servers import Servers
from ccd.backends.rules.language.words import DETERMINERS, LINKS, PREPOSITIONS
from ccd.core.errors import ItemFailure, QuotaSpent, Rejection, Unavailable
from ccd.core.licences import Policy, allowed_by
from ccd.core.records import Candidate, Hit, Hits, Picture, SearchRequest
from ccd.core.retry import LONGEST_PAUSE_SECONDS, TransientError, retry_after
from ccd.core.usage import not_counted
from ccd.corpus.download.downloader import Downloader, user_agent

T = TypeVar("T")
# Its hits, and the fields that ask for the next page if there is one.
Page = tuple[list[Hit], dict[str, Any] | None]

# A little longer than the service's own minute, for clocks that differ.
_WINDOW_MS = 61_200
_RETRIES = 3
_MOST_PAGES = 3
_ENOUGH_HITS = 10
# With fewer, a shorter query is worth another request.
_FEW_HITS = 3
FILLERS = DETERMINERS | LINKS | PREPOSITIONS
_PROBE = "cat"
_REMEDY = "Build again later, or take it out of backends.search."


def wait_for_turn(file: Path, per_minute: int) -> None:
    from pyrate_limiter.limiter_factory import create_sqlite_limiter

    file.parent.mkdir(parents=True, exist_ok=True)
    limiter = create_sqlite_limiter(per_minute, _WINDOW_MS, str(file), use_file_lock=True)
    with limiter, not_counted():
        limiter.try_acquire()


class WebFetcher:
    batching = Batching("downloads", batch_size=8, batches_at_once=2, threads_per_batch=4)

    def __init__(self, deps: BackendDeps) -> None:
        self._deps, self.download = deps, Downloader(deps.settings.download).get
        # Allowing more addresses or bytes must let a refused download be tried again.
        limits = deps.settings.download.model_dump(exclude={"timeout_seconds", "contact", "proxy"})
        self.identity = Identity(name="download", table="download", settings=limits)

    def fetch(self, ref: str) -> Candidate:
        return Candidate(blob=self._deps.pictures.blobs.put(self.download(ref)), made_by="download")


class WebSearcher:
    name: str
    ranks_by_likeness = False
    key_variable = ""

    def __init__(self, deps: BackendDeps) -> None:
        self._settings = settings = deps.settings
        self._policy = policy = settings.licences.policy
        self._requests = deps.root / "observations" / f"{self.name}-requests.sqlite"
        self.fetcher = WebFetcher(deps)
        self.identity = Identity(name=self.name, table="licences", settings={"policy": policy})
        # One request at a time, which is within every service's terms.
        self.batching = Batching(self.name, batch_size=8)
        self.url: str = getattr(settings.search, f"{self.name}_url")
        self._servers = Servers(f"{self.name} search", [self], 1, _RETRIES, _REMEDY, deps.stopping)

    def _per_minute(self) -> int:
        raise NotImplementedError

    def _page(self, query: str, place: dict[str, Any]) -> Page:
        """One request. `place` is empty for the first page."""
        raise NotImplementedError

    def search(self, request: SearchRequest) -> Hits:
        hits: dict[str, Hit] = {}
        for wording in wordings(request.query):
            place: dict[str, Any] | None = {}
            for _ in range(_MOST_PAGES):
                found, place = self._in_turn(self._page, wording, place)
                hits |= {hit.ref: hit for hit in found if hit.ref not in hits}
                if not place or self._usable(hits) >= _ENOUGH_HITS:
                    break
            if self._usable(hits) >= _FEW_HITS:
                break
        if not hits:
            raise Rejection("no_match", f'{self.name} has nothing for "{request.query}"')
        return Hits(hits=tuple(hits.values()))

    def _usable(self, hits: dict[str, Hit]) -> int:
        return sum(is_usable(hit, self._policy) for hit in hits.values())

    def self_test(self, picture: Picture | None) -> str:
        found, _ = self._in_turn(self._page, _PROBE, {})
        said = f'{len(found)} hits for "{_PROBE}"'
        return f"{said}, and {self._fetch_one(found)}" if picture and found else said

    def _fetch_one(self, hits: list[Hit]) -> str:
        """A network that needs a proxy lets searches through, and no download."""
        for hit in hits[:_FEW_HITS]:
            try:
                self.fetcher.download(hit.ref)
                return f"fetched one from {httpx.URL(hit.ref).host}"
            except (ItemFailure, Rejection) as fault:
                cause = str(fault)
        raise Unavailable(
            f"{self.name} answers, but its hits cannot be fetched: {cause}. Behind a proxy, "
            "set download.proxy."
        )

    def _in_turn(self, request: Callable[..., T], *arguments: object) -> T:
        """With retries. A fault is the item's only if the service is otherwise healthy."""
        return self._servers.call(lambda _: request(*arguments), lambda _: self._page(_PROBE, {}))

    @cached_property
    def _http(self) -> httpx.Client:
        headers = {"User-Agent": user_agent(self._settings.download)}
        return httpx.Client(headers=headers, timeout=self._settings.search.timeout_seconds)

    def _send(self, method: str, url: str, **options: Any) -> httpx.Response:
        wait_for_turn(self._requests, self._per_minute())
        try:
            return self._http.request(method, url, **options)
        except httpx.HTTPError as error:
            raise TransientError(f"there was no answer ({type(error).__name__})") from None


def is_usable(hit: Hit, policy: Policy) -> bool:
    """One that states no licence goes to people, who look it up."""
    return hit.needs_credit or allowed_by(policy, hit.credit.licence)


def wordings(query: str) -> list[str]:
    """The query, then at most two shorter ones, since a hit must hold every word."""
    words = [word for word in query.split() if word.casefold() not in FILLERS]
    lengths = dict.fromkeys(n for n in (len(words) // 2 + 1, 2) if 2 <= n < len(words))
    return [" ".join(query.split()), *(" ".join(words[:n]) for n in lengths)]


def json_of(response: httpx.Response) -> dict[str, Any]:
    status, wait = response.status_code, retry_after(response.headers)
    if wait and wait > LONGEST_PAUSE_SECONDS:
        raise QuotaSpent(f"{response.url.host} asks for a long pause.")
    if status in (408, 429) or status >= 500:
        raise TransientError(f"it answered {status}", wait)
    if status != 200:
        raise ItemFailure(f"it answered {status}: {response.text[:200]}")
    with suppress(ValueError):
        if isinstance(body := response.json(), dict):
            return body
    raise TransientError("its reply was not whole JSON")
