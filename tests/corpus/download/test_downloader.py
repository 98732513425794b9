import asyncio
import gzip
import io
import logging
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ccd.core.backend_settings import DownloadSettings
from ccd.core.errors import ItemFailure, Rejection
from ccd.core.retry import retry_after
from ccd.corpus.download import addresses, downloader
from ccd.corpus.download.downloader import Downloader, opt_out, user_agent
from tests.support.image_server import ImageServer, jpeg, reply

PHOTO = jpeg(1)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(downloader, "_pauses", {})
    with ImageServer() as running:
        yield running


@pytest.fixture
def pauses(monkeypatch):
    """Sleeping takes no time, but moves the clock."""
    slept, clock = [], time.monotonic
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(slept))
    return slept


def get(url, resolve=lambda _: ["127.0.0.1"], **settings):
    settings.setdefault("allow_private_addresses", True)
    return Downloader(DownloadSettings(**settings), resolve).get(url)


def reason(url, **settings):
    with pytest.raises(Rejection) as rejected:
        get(url, **settings)
    return rejected.value.reason


def test_it_connects_to_the_address_that_it_checked_and_says_who_it_is(server):
    asked = []
    url = server.serve("/a.jpg", reply(PHOTO), host="photos.test")
    assert get(url, lambda host: asked.append(host) or ["127.0.0.1"], contact="a@b.test") == PHOTO
    headers = server.requests[0][1]
    assert asked == ["photos.test"]
    assert headers["Host"] == f"photos.test:{server.server_port}"
    assert headers["User-Agent"] == user_agent(DownloadSettings(contact="a@b.test"))
    assert "a@b.test" in headers["User-Agent"]


@pytest.mark.parametrize("host", ["127.0.0.1", "photos.test"])
def test_loopback_is_refused_by_default(server, host):
    url = server.serve("/a.jpg", reply(PHOTO), host=host)
    assert reason(url, allow_private_addresses=False) == "address_not_allowed"
    assert server.paths == []


def test_the_address_is_checked_again_at_each_redirect(server, monkeypatch):
    verdicts = iter([True, False])
    monkeypatch.setattr(addresses, "is_public", lambda _: next(verdicts))
    inner = server.serve("/inner.jpg", reply(PHOTO), host="inner.test")
    url = server.serve("/a.jpg", reply(status=302, Location=inner), host="outer.test")
    assert reason(url, allow_private_addresses=False) == "address_not_allowed"
    assert server.paths == ["/a.jpg"]


def test_an_editors_link_may_lead_to_its_own_host_alone_and_cannot_opt_out(server):
    bought = Downloader(DownloadSettings(), lambda _: ["127.0.0.1"], editors_host="editor.test")
    own = server.serve("/a.png", reply(blank(), X_Robots_Tag="noindex"), host="editor.test")
    other = server.serve("/b.jpg", reply(PHOTO), host="other.test")

    assert bought.body_of(own) == blank()
    with pytest.raises(Rejection) as rejected:
        bought.body_of(server.serve("/c", reply(status=302, Location=other), host="editor.test"))
    assert (rejected.value.reason, server.paths) == ("address_not_allowed", ["/a.png", "/c"])


def test_redirects_are_followed_up_to_the_limit(server):
    server.serve("/c.jpg", reply(PHOTO))
    server.serve("/b", reply(status=301, Location="c.jpg"))
    url = server.serve("/a", reply(status=307, Location="/b"))
    assert get(url, max_redirects=2) == PHOTO
    assert reason(url, max_redirects=1) == "too_many_redirects"


def blank():
    buffer = io.BytesIO()
    Image.new("RGB", (200, 200), "white").save(buffer, "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("answer", "slug"),
    [
        (reply(status=404), "dead_link"),
        (reply(status=410), "dead_link"),
        (reply(status=403), "dead_link"),
        (reply(status=302, Location="http://[broken"), "dead_link"),
        (reply(status=302, Location="file:///photo.jpg"), "address_not_allowed"),
        (reply(status=302, Location="/images/photo_unavailable.png"), "placeholder"),
        (reply(blank()), "placeholder"),
        (reply(b"<html>Gone</html>"), "unreadable"),
        (reply(PHOTO[:-400]), "unreadable"),
        (reply(b"P5 20000 20000 255 "), "too_large"),
        (reply(PHOTO, X_Robots_Tag="noimageai"), "opted_out"),
        (reply(Content_Length=10**9), "too_large"),
        (reply(b"x" * 200_000, Content_Length=None), "too_large"),
    ],
)
def test_final_faults_are_rejected_at_once(server, answer, slug):
    assert reason(server.serve("/a.jpg", answer), max_megabytes=0.1) == slug
    assert server.paths == ["/a.jpg"]


def test_a_compressed_body_is_unpacked_only_up_to_the_cap(server):
    assert get(server.serve("/a", reply(gzip.compress(PHOTO), Content_Encoding="gzip"))) == PHOTO
    url = server.serve("/b", reply(gzip.compress(bytes(50_000_000)), Content_Encoding="gzip"))
    tracemalloc.start()
    slug = reason(url, max_megabytes=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert slug == "too_large"
    assert peak < 10_000_000


@pytest.mark.parametrize(
    "fault", [reply(status=503), reply(status=429), reply(PHOTO[:99], Content_Length=len(PHOTO))]
)
def test_passing_faults_are_retried_a_bounded_number_of_times(server, fault, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    assert get(server.serve("/a", fault, fault, reply(PHOTO))) == PHOTO
    with pytest.raises(ItemFailure):
        get(server.serve("/b", fault))
    assert server.paths.count("/b") == 3


def test_retry_after_is_honoured_and_never_cut_short(server, pauses):
    assert get(server.serve("/a", reply(status=429, Retry_After=7), reply(PHOTO))) == PHOTO
    with pytest.raises(ItemFailure, match="429"):
        get(server.serve("/b", reply(status=429, Retry_After=3600), reply(PHOTO)))
    assert pauses == [7]
    assert 50 < retry_after(httpx.Headers({"Retry-After": formatdate(time.time() + 60)})) <= 60


def test_a_host_that_throttles_is_left_alone_for_longer_each_time(server, pauses):
    with pytest.raises(ItemFailure, match="429"):
        get(server.serve("/a", reply(status=429)))
    assert get(server.serve("/b", reply(PHOTO), host="other.test")) == PHOTO
    assert pauses == [1, 2]

    assert get(server.serve("/c", reply(PHOTO))) == PHOTO
    assert get(server.serve("/d", reply(status=429), reply(PHOTO))) == PHOTO
    assert pauses[2:] == pytest.approx([4, 1], abs=0.9)


def test_a_host_that_asks_for_a_long_pause_gets_no_other_request(server):
    for url in (server.serve("/a", reply(status=429, Retry_After=3600)), server.url("/b")):
        with pytest.raises(ItemFailure, match="429"):
            get(url)
    assert server.paths == ["/a"]


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_slow_drip_meets_the_deadline(server, start):
    finished = []

    def drip(handler):
        handler.wfile.write(start)
        for _ in range(500):
            handler.wfile.write(b"x")
            time.sleep(0.02)
        finished.append(True)

    with pytest.raises(ItemFailure, match="took more than"):
        get(server.serve("/a", drip), timeout_seconds=0.2)
    assert not finished


def test_a_notebooks_event_loop_is_no_obstacle(server):
    async def cell():
        return get(server.serve("/a.jpg", reply(PHOTO)))

    assert asyncio.run(cell()) == PHOTO


def test_a_resolver_that_hangs_meets_the_deadline():
    released = threading.Event()
    with pytest.raises(ItemFailure, match="took more than"):
        get("http://photos.test/a", lambda _: released.wait(10) and [], timeout_seconds=0.1)
    released.set()


def test_a_server_that_is_down_may_come_back():
    with ImageServer() as stopped:
        url = stopped.url("/a.jpg")
    with pytest.raises(ItemFailure, match="cannot connect"):
        get(url)


def test_wikimedia_gets_two_downloads_at_once(server):
    active, counts = [], []

    def slow(handler):
        active.append(1)
        counts.append(len(active))
        time.sleep(0.05)
        active.pop()
        reply(PHOTO)(handler)

    url = server.serve("/a.jpg", slow, host="upload.wikimedia.org")
    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(get, [url] * 6)) == {PHOTO}
    assert max(counts) <= 2


def test_secrets_in_a_url_reach_only_its_server(server, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(Rejection) as rejected:
        get(server.url("/a.jpg?token=hush", host="me:hush@photos.test"))
    assert server.requests[0][1]["Authorization"] == "Basic bWU6aHVzaA=="
    assert "hush" not in rejected.value.detail + caplog.text


@pytest.mark.parametrize(
    ("header", "directive"),
    [
        ("NoAI, nofollow", "noai"),
        ("ccd: noindex", "noindex"),
        ("max-image-preview: none", None),
        ("otherbot: nofollow, noindex", None),
        ("unavailable_after: 25 Jun 2030 15:00:00 PST, noimageindex", "noimageindex"),
        ("all", None),
    ],
)
def test_opt_outs(header, directive):
    assert opt_out(httpx.Headers({"X-Robots-Tag": header})) == directive


@given(st.text(max_size=30))
def test_any_text_as_a_url_is_a_rejection_or_a_failure(text):
    def offline(_):
        raise OSError

    for url in (text, f"http://photos.test{text}", f"https://name{text}.test/"):
        with pytest.raises((Rejection, ItemFailure)):
            get(url, offline, allow_private_addresses=False)
