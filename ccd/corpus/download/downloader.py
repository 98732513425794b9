"""Downloads an image within its limits, and backs off from a host that throttles."""

import base64
import re
import socket
import threading
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from typing import Any
from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

import httpx

from ccd.core import retry
from ccd.core.backend_settings import DownloadSettings
from ccd.core.errors import ItemFailure, Rejection
from ccd.core.retry import TransientError, retry_after, with_retries
from ccd.corpus.download.addresses import (
    Resolver,
    Unreachable,
    checked_addresses,
    is_loopback,
    resolve_with_system,
)
from ccd.images.codec import decode
from ccd.images.compare import is_blank

AGENT_NAME = "ccd"
_OPT_OUTS = {"noai", "noimageai", "noindex", "noimageindex", "none"}
# Directives that take a value, and so look like the name of an agent.
_WITH_VALUE = {"unavailable_after", "max-snippet", "max-image-preview", "max-video-preview"}
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_RETRIES = 2
_PASSING_STATUSES = {407, 408, 421, 425}
# Where photo hosts send a request for a picture that is gone.
_PLACEHOLDER_PATH = re.compile(
    r"photo_unavailable|/removed\.\w+$|placeholder|/(no[-_]?(image|photo)|(image[-_]?)?"
    r"not[-_]?(found|available)|404)\.\w+$|hotlink",
    re.IGNORECASE,
)
_WIKIMEDIA = re.compile(r"(^|\.)wiki[mp]edia\.org\.?$")
# Wikimedia allows a client two downloads at once, however many downloaders it has.
_wikimedia_slots = threading.BoundedSemaphore(2)
_tls_context = cache(httpx.create_ssl_context)
# For each host: when it may be asked again, and how long that pause is.
_pauses: dict[bytes, tuple[float, float]] = {}
_changing = threading.Lock()


def throttled(host: bytes, stated: float | None) -> float:
    """Start a pause, and return its seconds. Unless the host states one, each is twice the last."""
    with _changing:
        now = time.monotonic()
        until, last = _pauses.get(host, (now, retry.FIRST_PAUSE_SECONDS))
        # Requests that were in flight together count once.
        doubled = min(last * 2, retry.LONGEST_PAUSE_SECONDS) if until <= now else last
        pause = doubled if stated is None else stated
        _pauses[host] = (max(until, now + pause), max(pause, retry.FIRST_PAUSE_SECONDS))
    return pause


def answered(host: bytes) -> None:
    with _changing:
        if not seconds_left(host):
            _pauses.pop(host, None)


def seconds_left(host: bytes) -> float:
    return max(0.0, _pauses.get(host, (0.0, 0.0))[0] - time.monotonic())


class Deadline:
    """One time limit for a whole download."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds
        self.has_connected = False

    def left(self) -> float:
        """Raises `TimeoutError` once no time is left."""
        seconds = self._end - time.monotonic()
        if seconds <= 0:
            raise TimeoutError
        return seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._end += time.monotonic() - began

    def watch(self, cleanup: ExitStack, event: str, details: dict[str, Any]) -> None:
        """An httpx `trace` hook that shuts the connection when time is up.

        httpx's own time-outs start anew with each byte, so a slow drip would never meet them.
        """
        if event == "connection.connect_tcp.complete":
            self.has_connected = True
            # TLS takes the original socket over; a duplicate stays usable.
            connection = details["return_value"].get_extra_info("socket").dup()
            timer = threading.Timer(self._end - time.monotonic(), _shut, [connection])
            timer.daemon = True
            timer.start()
            cleanup.enter_context(connection)
            cleanup.callback(timer.join)
            cleanup.callback(timer.cancel)


def _shut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


@cache
def user_agent(settings: DownloadSettings) -> str:
    contact = f"; {quote(settings.contact, safe=' @:/+?=&%#,')}" if settings.contact else ""
    return f"{AGENT_NAME}/{version('ccd')} (image-text dataset builder{contact})"


@dataclass
class Downloader:
    """Safe to share between threads. Its methods raise `Rejection` or `ItemFailure`."""

    settings: DownloadSettings
    resolve: Resolver = resolve_with_system
    # For edits that the user has bought: that host may be private, and no opt-out applies.
    editors_host: str | None = None

    def get(self, url: str) -> bytes:
        """The bytes of an image that decodes."""
        image = decode(data := self.body_of(url))
        if min(image.size) <= 2 or is_blank(image):
            raise Rejection("placeholder", "the server sends a blank picture")
        return data

    def body_of(self, url: str) -> bytes:
        target = _parse(url.strip())
        deadline = Deadline(self.settings.timeout_seconds)
        for _ in range(self.settings.max_redirects + 1):
            reply = self._ask_patiently(target, deadline)
            if isinstance(reply, bytes):
                return reply
            if _PLACEHOLDER_PATH.search(reply.path) and not _PLACEHOLDER_PATH.search(target.path):
                raise Rejection("placeholder", f"{target.host} sends a stand-in for the picture")
            target = reply
        raise Rejection(
            "too_many_redirects", f"it redirects more than {self.settings.max_redirects} times"
        )

    def _ask_patiently(self, url: httpx.URL, deadline: Deadline) -> bytes | httpx.URL:
        try:
            with ExitStack() as turn:
                # Waiting behind our own downloads, or out a pause, is not the server's slowness.
                with deadline.paused():
                    if _WIKIMEDIA.search(url.host):
                        turn.enter_context(_wikimedia_slots)
                    self._wait_out_pause(url)
                return with_retries(lambda: self._ask(url, deadline), _RETRIES, deadline.left)
        except TransientError as fault:
            raise ItemFailure(str(fault)) from None
        except TimeoutError:
            seconds = self.settings.timeout_seconds
            failure = ItemFailure if deadline.has_connected else Unreachable
            raise failure(f"{url.host} took more than {seconds:g} seconds") from None

    def _wait_out_pause(self, url: httpx.URL) -> None:
        pause = seconds_left(url.netloc)
        if pause > self.settings.timeout_seconds:
            raise ItemFailure(f"{url.host} answered 429, and is left alone for {pause:.0f} seconds")
        if pause:
            time.sleep(pause)

    def _ask(self, url: httpx.URL, deadline: Deadline) -> bytes | httpx.URL:
        """The body, or where the server redirects to."""
        proxy = self._proxy_for(url)
        allowed = self.settings.allow_private_addresses or url.host == self.editors_host
        check = partial(checked_addresses, allow_private=allowed, has_proxy=bool(proxy))
        # The system's resolver takes no time limit, so it is left behind on a thread.
        thread = ThreadPoolExecutor(1)
        found = thread.submit(check, url.raw_host.decode(), self.resolve)
        thread.shutdown(wait=False)
        addresses, problem = found.result(deadline.left()), "it has no address"
        for place, address in enumerate(addresses):
            # One address that swallows packets must leave time for the next.
            to_connect = deadline.left() / min(2, len(addresses) - place)
            try:
                return self._exchange(url, address, deadline, to_connect, proxy)
            except (httpx.ProxyError, httpx.ConnectError, httpx.ConnectTimeout) as error:
                problem = str(error)
            except httpx.TransportError as error:
                deadline.left()
                raise TransientError(f"{url.host} broke off ({type(error).__name__})") from None
        deadline.left()
        way = " through download.proxy" * bool(proxy)
        raise Unreachable(f"cannot connect to {url.host}{way}: {problem}")

    def _proxy_for(self, url: httpx.URL) -> str | None:
        if is_loopback(url.host) or not (proxy := self.settings.proxy):
            return None
        if proxy != "environment":
            return proxy
        named = {} if proxy_bypass(url.host) else getproxies()
        found = named.get(url.scheme) or named.get("all")
        return found and (found if "://" in found else f"http://{found}")

    def _exchange(
        self, url: httpx.URL, address: str, deadline: Deadline, to_connect: float, proxy: str | None
    ) -> bytes | httpx.URL:
        # A bare transport, since a client would log the URL. It is not shared, since a pool
        # would reuse one name's connection for another name at the same address.
        transport = httpx.HTTPTransport(verify=_tls_context(), proxy=proxy)
        with transport, ExitStack() as cleanup:
            extensions = {
                "sni_hostname": None if proxy else url.raw_host.decode(),
                "timeout": httpx.Timeout(deadline.left(), connect=to_connect).as_dict(),
                "trace": partial(deadline.watch, cleanup),
            }
            # Connecting by name would look it up again, and might get another answer.
            pinned = url.copy_with(host=address)
            request = httpx.Request(
                "GET", pinned, headers=self._headers(url), extensions=extensions
            )
            with closing(transport.handle_request(request)) as response:
                reply = self._read(url, response)
        # A body of unstated length seems complete when it is cut off.
        deadline.left()
        return reply

    def _headers(self, url: httpx.URL) -> dict[str, str]:
        headers = {
            "Host": url.netloc.decode(),
            "User-Agent": user_agent(self.settings),
            "Accept": "image/*, */*;q=0.5",
            "Accept-Encoding": "identity",
        }
        if url.userinfo:
            login = base64.b64encode(f"{url.username}:{url.password}".encode())
            headers["Authorization"] = f"Basic {login.decode()}"
        return headers

    def _read(self, url: httpx.URL, response: httpx.Response) -> bytes | httpx.URL:
        status = response.status_code
        if response.has_redirect_location:
            return _parse(response.headers["location"], url)
        if status == 429:
            pause = throttled(url.netloc, retry_after(response.headers))
            raise TransientError(f"{url.host} answered 429", pause)
        answered(url.netloc)
        if status >= 500 or status in _PASSING_STATUSES:
            raise TransientError(f"{url.host} answered {status}", retry_after(response.headers))
        if not response.is_success:
            raise Rejection("dead_link", f"{url.host} answered {status}")
        if not self.editors_host and (directive := opt_out(response.headers)):
            raise Rejection("opted_out", f"{url.host} marks it X-Robots-Tag: {directive}")
        return read_body(response, int(self.settings.max_megabytes * 1e6))


def _parse(text: str, base: httpx.URL | None = None) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        url = base.join(text) if base else httpx.URL(text)
        if url.scheme not in ("http", "https"):
            raise Rejection("address_not_allowed", "only http and https URLs are fetched")
        if url.host and "%" not in url.host and 0 < (url.port or 80) < 2**16:
            return url
    raise Rejection("dead_link", "it is not a valid URL")


def opt_out(headers: httpx.Headers) -> str | None:
    """The X-Robots-Tag directive, meant for everyone or for us, that forbids this use."""
    for header in headers.get_list("x-robots-tag"):
        agent = "*"
        for part in header.lower().split(","):
            named = re.match(r"\s*([a-z*][\w.*-]*)\s*:(.*)", part)
            if named and named[1] in _WITH_VALUE:
                continue
            if named:
                agent, part = named[1], named[2]
            if agent in ("*", AGENT_NAME) and (found := _OPT_OUTS.intersection(part.split())):
                return min(found)
    return None


def read_body(response: httpx.Response, most: int) -> bytes:
    """Stops as soon as the body, or what it unpacks to, is over `most` bytes."""
    too_large = Rejection("too_large", f"it is over download.max_megabytes ({most / 1e6:g})")
    if int(response.headers.get("content-length", "0")) > most:
        raise too_large
    body = bytearray()
    for chunk in response.iter_raw():
        body += chunk
        if len(body) > most:
            raise too_large
    if not body:
        raise ItemFailure("the server sent an empty reply")
    if response.headers.get("content-encoding", "").lower() not in ("gzip", "x-gzip", "deflate"):
        return bytes(body)
    try:
        # httpx would unpack without a bound.
        unpacked = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(body, most + 1)
    except zlib.error:
        raise Rejection("unreadable", "its compressed body is damaged") from None
    if len(unpacked) > most:
        raise too_large
    return unpacked
