"""Shares requests among model servers, at a pace that each allows, and tells an outage apart."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ccd.backends.remote.clients import Client
from ccd.backends.remote.pace import Pace
from ccd.backends.remote.refusals import Fruitless, NotConnected, Refusal, Throttled
from ccd.core.errors import BudgetSpent, FaultCause, ItemFailure, QuotaSpent, Rejection, Unavailable
from ccd.core.providers import provider_at
from ccd.core.retry import TransientError, with_retries
from ccd.core.usage import not_counted

T = TypeVar("T")
C = TypeVar("C", bound=Client)

# After so many paid failures in a row, the next request is a probe. One that works allows more.
_PATIENCE, _AFTER_A_PROBE = 2, 8
_PROBE_RETRIES = 3
# How soon a waiting thread notices that the build is stopping.
_GLANCE_SECONDS = 0.25


class Stopping(Unavailable):
    """The build is ending, so nothing more is sent."""


@dataclass(eq=False)
class _Server(Generic[C]):
    client: C
    pace: Pace = field(default_factory=Pace)
    busy: int = 0
    outage: Unavailable | None = None
    last_success: float = float("-inf")
    # Paid failures in a row, and how many it may have. With any, it gets one request at a time.
    failures: int = 0
    patience: int = _PATIENCE
    probing: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class Servers(Generic[C]):
    """Each server has its own limit. One that goes down leaves its share to the others."""

    name: str
    clients: Sequence[C]
    concurrency: int
    retries: int
    remedy: str
    stopping: threading.Event
    # A probe then costs money, so another request's success takes its place.
    is_paid: bool = False
    # Of its outages.
    cause: FaultCause | None = None

    def __post_init__(self) -> None:
        self._all = [_Server(client) for client in self.clients]
        self._changed = threading.Condition()

    def call(self, send: Callable[[C], T], probe: Callable[[C], object], affinity: int = 0) -> T:
        """An item fails only on a server that still answers `probe`; else the server is down."""
        used: list[_Server[C]] = []
        began = time.monotonic()

        def attempt() -> T:
            # The same image goes to the same server where it can, for its prefix cache.
            first = (affinity + len(used)) % len(self._all)
            try:
                return self._send(self._all[first:] + self._all[:first], send, used)
            except Fruitless:
                if used[-1].failures >= used[-1].patience:
                    self._is_healthy(used[-1], probe, time.monotonic())
                raise

        while True:
            try:
                return with_retries(attempt, self.retries)
            except (TransientError, ItemFailure) as fault:
                if not isinstance(fault, NotConnected) and self._is_healthy(used[-1], probe, began):
                    raise ItemFailure(str(fault), fault.cause, fault.limit) from None
                self._give_up_on(used[-1], fault)
            except (BudgetSpent, Stopping):
                raise
            except Unavailable:
                self._require_one_up(self._all)

    def on_each(self, test: Callable[[C], object]) -> Iterator[tuple[str, float]]:
        """Tries each server once, and gives its address and the seconds that it took."""
        for server in self._all:
            started = time.perf_counter()
            try:
                self._send([server], test)
            except (TransientError, ItemFailure) as fault:
                raise Unavailable(f"{server.client.url}: {fault}") from None
            yield server.client.url, time.perf_counter() - started

    def _send(
        self,
        choices: list[_Server[C]],
        send: Callable[[C], T],
        used: list[_Server[C]] | None = None,
    ) -> T:
        """However often it is throttled, it counts as one try. A probe has no `used`."""
        while True:
            with self._turn(choices, is_probe=used is None) as (server, started):
                if used is not None:
                    used.append(server)
                try:
                    try:
                        result = send(server.client)
                    except Refusal as refusal:
                        billing = provider_at(server.client.url).billing
                        raise refusal.meaning(server.client.key_variable, billing) from None
                except Fruitless:
                    server.failures += self.is_paid
                    raise
                except Throttled as throttled:
                    self._slow_down(server, started, throttled)
                    continue
                except BudgetSpent:
                    raise
                except Unavailable as outage:
                    self._give_up_on(server, outage)
                    continue
                server.last_success, server.failures = time.monotonic(), 0
                server.patience = _AFTER_A_PROBE if used is None else _PATIENCE
                return result

    def _slow_down(self, server: _Server[C], started: float, throttled: Throttled) -> None:
        with self._changed:
            server.pace.refused(started, time.monotonic(), throttled.wait)
            if server.pace.is_hopeless:
                said = f"takes no more requests for now (429: {throttled})."
                spent = QuotaSpent(f"The {self.name} at {server.client.url} {said}")
                self._give_up_on(server, spent)

    def _is_healthy(self, server: _Server[C], probe: Callable[[C], object], since: float) -> bool:
        with server.probing:
            if not (self.is_paid and server.last_success > since):
                retries = 1 if server.failures else _PROBE_RETRIES
                try:
                    with suppress(Rejection):
                        with_retries(lambda: self._send([server], probe), retries)
                except (BudgetSpent, Stopping):
                    raise
                except (TransientError, ItemFailure, Unavailable) as fault:
                    self._give_up_on(server, fault)
            server.failures = 0
        return not server.outage

    def _give_up_on(self, server: _Server[C], why: Exception) -> None:
        said = f"The {self.name} at {server.client.url} cannot be used: {why}. {self.remedy}"
        with self._changed:
            outage = why if isinstance(why, QuotaSpent) else Unavailable(said, self.cause)
            server.outage = server.outage or outage
            self._changed.notify_all()

    def _require_one_up(self, servers: list[_Server[C]]) -> None:
        if (first := servers[0].outage) and all(server.outage for server in servers):
            raise type(first)(str(first), first.cause) from None

    def _has_room(self, server: _Server[C], *, is_probe: bool) -> bool:
        """An outage is found with one paid request in flight, and so is the first success."""
        is_doubted = server.failures or (self.is_paid and server.last_success < 0)
        may_ask = not server.outage and (is_probe or server.failures < server.patience)
        return may_ask and server.busy < (1 if is_doubted else self.concurrency)

    @contextmanager
    def _turn(
        self, choices: list[_Server[C]], *, is_probe: bool
    ) -> Iterator[tuple[_Server[C], float]]:
        with not_counted(), self._changed:
            while True:
                self._require_one_up(choices)
                if self.stopping.is_set():
                    raise Stopping("The build was stopped.")
                now = time.monotonic()
                free = [server for server in choices if self._has_room(server, is_probe=is_probe)]
                waits = [server.pace.seconds_to_wait(now) for server in free]
                if 0 in waits:
                    server = free[waits.index(0)]
                    server.busy += 1
                    server.pace.start(now)
                    break
                self._changed.wait(min([_GLANCE_SECONDS, *waits]))
        try:
            yield server, now
        finally:
            with self._changed:
                server.busy -= 1
                self._changed.notify()
