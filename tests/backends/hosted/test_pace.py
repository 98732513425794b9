import heapq
import random
import time
from types import SimpleNamespace

import pytest

from ccd.backends.remote.pace import Pace
from ccd.core import retry
from tests.support.loopback import Response
from tests.support.rate_limits import FixedWindow, SlidingWindow, TokenBucket

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_trial")]


def simulate(limit, requests, concurrency, latency, seed, stated_wait=None):
    """On a made-up clock: the time until the last request is taken, and the share refused."""
    draw, pace, in_flight = random.Random(seed), Pace(), []
    began = now = last_taken = 1000 + 60 * draw.random()
    to_send, refused = requests, 0
    while to_send or in_flight:
        may_send = to_send and len(in_flight) < concurrency
        turn = now + pace.seconds_to_wait(now) if may_send else float("inf")
        if in_flight and in_flight[0][0] <= turn:
            now, started, was_taken = heapq.heappop(in_flight)
            if not was_taken:
                pace.refused(started, now, stated_wait)
                to_send, refused = to_send + 1, refused + 1
            continue
        pace.start(now := turn + 1e-6)
        to_send -= 1
        last_taken = now if (is_taken := limit.allows(now)) else last_taken
        seconds = latency * draw.lognormvariate(0, 0.4) if is_taken else min(latency, 0.08)
        heapq.heappush(in_flight, (now + seconds, now, is_taken))
    return last_taken - began, refused / (refused + requests)


@pytest.fixture
def real_pauses(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE_SECONDS", 0.5)


@pytest.mark.parametrize("kind", [TokenBucket, SlidingWindow, FixedWindow])
@pytest.mark.parametrize(("count", "seconds"), [(60, 60), (20, 60), (8, 1), (40, 10), (200, 60)])
def test_an_unannounced_limit_is_found(real_pauses, kind, count, seconds):
    for seed, (concurrency, latency) in enumerate([(8, 0.02), (8, 0.3), (32, 5 * seconds / count)]):
        took, refused = simulate(kind(count, seconds), 500, concurrency, latency, seed + 100)

        assert took < 1.3 * 500 * seconds / count
        assert refused < 0.1


def test_a_limit_is_found_where_each_refusal_states_a_short_wait(real_pauses):
    took, refused = simulate(TokenBucket(60, 60), 400, 8, 0.3, 1, stated_wait=1)

    assert (took < 1.3 * 400, refused < 0.1) == (True, True)


def test_the_pace_quickens_again_when_a_limit_is_lifted(real_pauses):
    class ForAWhile(TokenBucket):
        def allows(self, now):
            return now > 1200 or super().allows(now)

    assert simulate(ForAWhile(1, 1), 3000, 32, 0.1, 1)[0] < 500


def test_an_outage_leaves_no_slow_pace_behind(real_pauses):
    outage = SimpleNamespace(allows=lambda now: not 1080 < now < 1580)

    assert simulate(outage, 1000, 8, 1, 1)[0] < 500 + 200


def test_refusals_at_random_do_not_slow_a_build_without_end(real_pauses):
    draw = random.Random(1)
    one_in_ten = SimpleNamespace(allows=lambda now: draw.random() > 0.1)

    assert simulate(one_in_ten, 1000, 8, 1, 1)[0] < 1000 * 12


def test_retry_after_holds_back_every_thread(hosted, provider):
    arrivals = []

    def refuses_the_first(request):
        arrivals.append(time.monotonic())
        return len(arrivals) == 1 and Response({}, 429, {"Retry-After": "0.4"})

    provider.intercept = refuses_the_first
    result = hosted(provider, 4, vlm={"concurrency": 1}).build(until="propose")

    assert (result.failed, len(arrivals)) == (0, 5)
    assert arrivals[1] - arrivals[0] >= 0.4


@pytest.mark.parametrize(
    "refusal",
    [
        Response({}, 429),
        Response({"error": {"code": "insufficient_quota", "message": "See #token-limit"}}, 429),
        Response({"error": {"code": 429, "message": "Rate-limited upstream."}}),
    ],
)
def test_many_refusals_in_a_row_blame_no_item(hosted, provider, refusal):
    provider.intercept = lambda request: len(provider.requests) % 8 and refusal

    result = hosted(provider, strategies={"per_anchor": 1}, backends={"checker": "none"}).build()

    assert (result.twins, result.failed) == (1, 0)
    assert result.dollars_spent == pytest.approx(provider.dollars)


def test_a_wait_of_hours_is_left_to_a_later_build(hosted, provider):
    provider.intercept = lambda request: Response({}, 429, {"Retry-After": "7200"})

    result = hosted(provider).build()

    assert (result.holdups[0].reason, result.needs_another_build) == ("quota", False)
