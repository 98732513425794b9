import json
import logging
import subprocess
import sys
import time

import pytest

from ccd.backends.search import provider as web
from ccd.backends.search.google import Google
from ccd.backends.search.openverse import Openverse
from ccd.backends.search.wikimedia import Wikimedia
from ccd.core import retry
from ccd.core.errors import InputError, ItemFailure, QuotaSpent, Rejection, Unavailable
from ccd.core.records import SearchRequest
from ccd.engine.settings_file import parse_settings
from ccd.pipeline.settings import TwinSettings
from tests.support.backends import deps_in
from tests.support.loopback import Response
from tests.support.projects import REPOSITORY
from tests.support.search_servers import SearchServer, openverse_item

pytestmark = pytest.mark.slow

KEY = "not-a-real-google-key"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    monkeypatch.setenv("GOOGLE_CSE_ID", "engine")
    with SearchServer() as server:
        yield server


@pytest.fixture
def search(server, tmp_path):
    def run(provider, query="a red bus", **tables):
        settings = parse_settings(
            TwinSettings, {"corpus": {"path": "."}} | server.settings | tables, ""
        )
        searcher = provider(deps_in(tmp_path, settings))
        return searcher.search(SearchRequest(query=query)).hits

    return run


@pytest.mark.parametrize(
    ("provider", "file", "licence", "creator"),
    [
        (Openverse, "openverse/search_cat.json", "CC-BY-2.0", "strogoscope"),
        (Openverse, "openverse/search_cat_cc0.json", "CC0-1.0", "koiest"),
        (
            Wikimedia,
            "wikimedia/wmc_raw.json",
            "LicenseRef-Public-Domain",
            "The original uploader was Elvezio at Italian Wikipedia.",
        ),
        (Google, "google_cse/image_search.json", "unknown", None),
    ],
)
def test_recorded_replies_are_read(server, search, sample_data, provider, file, licence, creator):
    server.replies[provider.name] = lambda _: json.loads((sample_data / "api" / file).read_text())

    hits = search(provider)

    assert len(hits) >= 10
    assert licence in {hit.credit.licence for hit in hits}
    assert hits[0].credit.creator == creator
    assert all(hit.credit.title and hit.credit.source_url for hit in hits)
    assert not any("<a " in (hit.credit.creator or "") for hit in hits)
    assert {hit.needs_credit for hit in hits} == {provider is Google}


@pytest.mark.parametrize(
    ("provider", "empty"),
    [
        (Openverse, {"result_count": 0, "page_count": 0, "results": []}),
        (Wikimedia, {"batchcomplete": ""}),
        (Google, {"queries": {"request": []}}),
    ],
)
def test_an_empty_reply_is_no_match(server, search, provider, empty):
    server.replies[provider.name] = lambda query: empty

    with pytest.raises(Rejection) as rejection:
        search(provider)
    assert (rejection.value.reason, len(server.requests)) == ("no_match", 1)


def test_openverse_pages_until_it_has_enough_usable_hits(server, search):
    def page(query):
        usable = [openverse_item(f"{query['page']}-{n}") for n in range(6)]
        unusable = [openverse_item("nc", "by-nc"), openverse_item("adult", mature=True)]
        return {"page_count": 12, "results": usable + unusable}

    server.replies["openverse"] = page

    hits = search(Openverse, "bus " * 99, licences={"policy": "commercial"})

    asked = [request.query for request in server.requests]
    assert [(q["page"], q["page_size"], q["license_type"], len(q["q"])) for q in asked] == [
        (page, "20", "commercial", 200) for page in "12"
    ]
    assert (len(hits), "adult" in {hit.credit.title for hit in hits}) == (13, False)


def test_openverse_is_not_asked_for_sensitive_results_and_none_is_taken(server, search):
    items = [openverse_item("words", unstable__sensitivity=["sensitive_text"], mature=False)]
    items.append(openverse_item("plain", unstable__sensitivity=[]))
    server.replies["openverse"] = lambda query: {"results": items}

    assert [hit.credit.title for hit in search(Openverse)] == ["plain"]
    assert "mature" not in server.requests[0].query


@pytest.mark.parametrize(
    ("found", "asked"),
    [
        ([3], ["a red bus parked on a snowy street"]),
        ([1, 2], ["a red bus parked on a snowy street", "red bus parked"]),
        ([0, 0, 1], ["a red bus parked on a snowy street", "red bus parked", "red bus"]),
    ],
)
def test_a_query_with_too_few_usable_hits_is_shortened(server, search, found, asked):
    def reply(query):
        turn = len(server.requests) - 1
        items = [openverse_item(f"{turn}-{n}") for n in range(found[turn])]
        return {"results": items + [openverse_item(f"nc{n}", "by-nc") for n in range(3)]}

    server.replies["openverse"] = reply

    hits = search(Openverse, asked[0], licences={"policy": "commercial"})

    titles = [hit.credit.title for hit in hits if hit.credit.licence == "CC-BY-2.0"]
    assert [request.query["q"] for request in server.requests] == asked
    assert titles == [f"{turn}-{n}" for turn, count in enumerate(found) for n in range(count)]


@pytest.mark.parametrize(
    ("file", "width", "fetched"),
    [
        ("a/ab/Bus%2C_1.JPG", 4000, "thumb/a/ab/Bus%2C_1.JPG/1280px-Bus%2C_1.JPG"),
        ("a/ab/Bus.jpg", 1280, "a/ab/Bus.jpg"),
        ("a/ab/Bus.jpg", None, "a/ab/Bus.jpg"),
        ("a/ab/Bus.tif", 4000, "a/ab/Bus.tif"),
    ],
)
def test_a_large_commons_photo_is_taken_as_a_thumbnail(server, search, file, width, fetched):
    commons = "https://upload.wikimedia.org/wikipedia/commons/"
    host = commons.replace("upload", "thumb") if "thumb" in fetched else commons
    item = openverse_item("bus", url=commons + file, width=width)
    server.intercept = lambda request: Response({"results": [item]})

    assert [hit.ref for hit in search(Openverse)] == [host + fetched]


def test_openverse_keeps_to_the_rate_that_its_headers_state(server, search, monkeypatch):
    rates = []
    monkeypatch.setattr(web, "wait_for_turn", lambda file, rate: rates.append(rate))
    stated = {"X-RateLimit-Limit-anon_burst": "5/min", "X-RateLimit-Limit-anon_sustained": "2/day"}
    server.intercept = lambda request: Response({"results": [openverse_item("bus")]}, 200, stated)

    search(Openverse, "red bus parked")

    assert rates == [20, 5]


def test_openverse_gets_a_token_and_renews_it_when_refused(server, search, monkeypatch):
    monkeypatch.setenv("OPENVERSE_CLIENT_ID", "my-client")
    monkeypatch.setenv("OPENVERSE_CLIENT_SECRET", "my-secret")

    def issues_tokens(request):
        if request.path.endswith("/auth_tokens/token/"):
            assert b"client_secret=my-secret" in request.body
            return Response({"access_token": f"token-{len(server.requests)}", "expires_in": 999})
        return request.headers["authorization"] == "Bearer token-1" and Response({}, 401)

    server.intercept = issues_tokens

    assert search(Openverse)
    assert server.requests[-1].headers["authorization"] == "Bearer token-3"


def test_wikimedia_sorts_continues_and_waits_out_lag(server, search, monkeypatch):
    def file(index, **notes):
        info = {
            "url": "https://upload.example/original.jpg",
            "thumburl": f"https://upload.example/{index}.jpg?utm_source=commons",
            "extmetadata": {name: {"value": value} for name, value in notes.items()},
        }
        return {"index": index, "title": f"File:{index}.jpg", "imageinfo": [info]}

    def reply(query):
        if not query["gsrsearch"].endswith(" x"):
            return {}
        if "gsroffset" in query:
            return {
                "query": {"pages": {"5": file(3, LicenseShortName="CC BY 4.0", NonFree="true")}}
            }
        first = file(1, LicenseShortName="CC BY-SA 3.0", Artist='<a href="x">A &amp; B</a>')
        more = {"gsroffset": 2, "continue": "gsroffset||"}
        return {"continue": more, "query": {"pages": {"7": file(2), "9": first}}}

    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    lag = Response({"error": {"code": "maxlag"}}, 200, {"Retry-After": "2.5"})
    server.replies["wikimedia"] = reply
    server.intercept = lambda request: len(server.requests) == 1 and lag

    hits = search(Wikimedia, 'bus -"red" insource:x', download={"contact": "team@example.org"})

    assert [(hit.ref.rpartition("/")[2], hit.credit.licence) for hit in hits] == [
        ("1.jpg", "CC-BY-SA-3.0"),
        ("2.jpg", "unknown"),
        ("3.jpg", "LicenseRef-Non-Free"),
    ]
    assert (hits[0].credit.creator, 2.5 in pauses) == ("A & B", True)
    last = server.requests[2]
    assert (last.query["continue"], last.query["iiurlwidth"]) == ("gsroffset||", "1280")
    assert last.query["maxlag"] == "5"
    assert last.query["gsrsearch"] == "filetype:bitmap bus red insource x"
    assert "team@example.org" in last.headers["user-agent"]


@pytest.mark.parametrize(
    ("status", "message", "kind", "said"),
    [
        (403, "This project does not have access.", Unavailable, "closed its Custom Search API"),
        (429, "Quota exceeded for 'Queries per day'.", QuotaSpent, "daily quota"),
        (500, "Backend error.", Unavailable, "answered 500"),
    ],
)
def test_googles_errors_are_explained_without_the_key(
    server, search, caplog, status, message, kind, said
):
    caplog.set_level(logging.INFO)
    server.intercept = lambda request: Response({"error": {"message": message}}, status)

    with pytest.raises(kind, match=said) as error:
        search(Google, licences={"policy": "commercial"})

    asked = server.requests[0].query
    assert (asked["key"], asked["searchType"], asked["safe"]) == (KEY, "image", "active")
    assert asked["rights"].endswith(".-(cc_noncommercial)")
    assert KEY not in str(error.getrepr(style="line")) + caplog.text


def test_google_is_refused_while_nobody_reviews_twins():
    with pytest.raises(InputError, match="Google reports no licence"):
        parse_settings(
            TwinSettings, {"corpus": {"path": "."}, "backends": {"search": ["google"]}}, ""
        )


def test_one_bad_query_fails_alone_on_a_healthy_service(server, search):
    server.intercept = lambda request: "bus" in request.query["q"] and Response({}, 500)

    with pytest.raises(ItemFailure, match="answered 500"):
        search(Openverse)


def test_a_long_retry_after_pauses_the_provider(server, search):
    server.intercept = lambda request: Response({}, 429, {"Retry-After": "40000"})

    with pytest.raises(QuotaSpent):
        search(Openverse)
    assert len(server.requests) == 1


TAKE_TURNS = """
import sys, time
from pathlib import Path
from ccd.backends.search import provider as rate_limit
rate_limit._WINDOW_MS = 1000
for _ in range(3):
    rate_limit.wait_for_turn(Path(sys.argv[1]), 3)
    print(time.time())
"""


def test_the_rate_limit_holds_across_processes(tmp_path):
    command = [sys.executable, "-c", TAKE_TURNS, tmp_path / "new" / "limit.sqlite"]
    takers = [subprocess.Popen(command, stdout=subprocess.PIPE, cwd=REPOSITORY) for _ in range(3)]

    turns = sorted(float(line) for taker in takers for line in taker.communicate()[0].split())

    assert len(turns) == 9
    # A turn is noted a moment after it is given, so the measured window is a little short.
    assert min(later - first for first, later in zip(turns, turns[3:], strict=False)) > 0.6
