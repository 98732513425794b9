"""One reading of the sources: its order, what it went through, and the links that failed."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from itertools import chain, count, islice
from typing import TypeVar

from ccd.core.errors import CcdError, Unavailable
from ccd.core.hashing import digest, sha256
from ccd.core.stages import INGEST
from ccd.corpus.download import addresses
from ccd.corpus.entries import Corpus, Entry
from ccd.corpus.probe import UNREACHABLE, Probe, nothing_usable
from ccd.engine.item_slots import answered
from ccd.engine.outages import is_many, kind_of
from ccd.store.cache import Answer, Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import DOWNLOAD, Slot

T = TypeVar("T")

_OFFLINE_AFTER = 256
_WAITING = Answer(outcome=Outcome.WAITING, reason=Unavailable.reason)
_FIRST_ROUND = 4096


class Intake:
    def __init__(self, ledger: Ledger, *deciding: object) -> None:
        """`deciding` is all, besides the corpus and its limit, that affects what comes of it."""
        self._ledger, self.sample = ledger, Sample(ledger, ledger.db.get_meta("sample_seed"))
        self._start = digest(version("ccd"), ledger.limit(), *deciding).encode()
        self._fingerprint, self._units = hashlib.sha256(self._start), 0
        # Each link that awaits its download, with whom to tell if it is given up.
        self.failed: list[tuple[Entry, Probe, Callable[[Probe], None]]] = []
        self._probes, self._reached_a_server = 0, False
        # Off if reading the same files again might end otherwise.
        self.is_final = True
        # Whether the corpus was read to its end, and not just to the limit.
        self.is_whole = False

    def is_needless(self, facts: Iterator[str]) -> bool:
        """Whether the last reading was final, and went through units with these facts."""
        if not (last := self._ledger.db.get_meta("listing")):
            return False
        found = hashlib.sha256(self._start)
        for each in islice(facts, last["units"]):
            found.update(each.encode())
        return bool(found.hexdigest() == last["fingerprint"])

    def note_facts(self, facts: str) -> None:
        """Before the unit is read, so that one that changes meanwhile is read again next time."""
        self._fingerprint.update(facts.encode())
        self._units += 1

    def remember(self) -> None:
        units = None if self.is_whole else self._units
        seen = {"units": units, "fingerprint": self._fingerprint.hexdigest()}
        self._ledger.db.set_meta("listing", seen if self.is_final else None)

    def up_to(
        self, limit: int | None, read: Callable[[int | None], Iterable[T]], taken: Callable[[], int]
    ) -> Iterator[T]:
        """Has so many units `read` that `limit` more are `taken`.

        A link that may yet work keeps its place, so faults do not change which are taken.
        """
        end, self.is_whole = limit and limit + taken() + len(self.failed), False
        while not self.is_whole and (wanted := end and end - taken() - len(self.failed)) != 0:
            self.is_whole = True
            for unit in read(wanted):
                self.is_whole = False
                yield unit
                # This ends early what could be millions of time-outs.
                if len(self.failed) >= _OFFLINE_AFTER and not (taken() or self._reached_a_server):
                    raise self._offline()

    def note_probe(self, entry: Entry, probe: Probe, give_up: Callable[[Probe], None]) -> None:
        self._probes += 1
        self._reached_a_server |= probe.reached_server
        self.is_final &= not probe.is_transient
        if probe.awaits_download:
            self.failed.append((entry, probe, give_up))

    def why_empty(self, corpus: Corpus, example: str) -> CcdError:
        return self._offline() if self.failed else nothing_usable(corpus, example)

    def _offline(self) -> Unavailable:
        return Unavailable(
            f"No image has been downloaded, and {len(self.failed)} downloads failed: "
            f"{self.failed[0][1].detail.rstrip('.?')}. Check the connection and build again; "
            "no link was rejected for this."
        )

    def count_failures(self) -> None:
        """Stores each for `status`, or gives its link up. Call it once in a build.

        A failure counts against a link only while this machine is known to be online, and not
        while many links fail alike, as when their one host is down.
        """
        slots, is_online = self._ledger.slots, cache(addresses.is_online)
        earlier = [slots.get(entry.name, DOWNLOAD) for entry, *_ in self.failed]
        slots.remove_stage(INGEST, DOWNLOAD.step)
        alike = Counter(kind_of(probe.detail) for _, probe, _ in self.failed)
        for (entry, probe, give_up), before in zip(self.failed, earlier, strict=True):
            slot = before or Slot(INGEST, "", Outcome.PENDING)
            # On a later build, the failing links may be the only ones that are tried.
            counts = self._reached_a_server or (slot.failures > 0 and is_online())
            is_host_down = is_many(alike[kind_of(probe.detail)], self._probes)
            waits = is_host_down or (probe.reason == UNREACHABLE and not counts)
            answer = _WAITING if waits else Answer(outcome=Outcome.FAILED)
            slot = answered(slot, answer.model_copy(update={"detail": probe.detail}), build=0)
            if slot.outcome is Outcome.REJECTED:
                give_up(Probe(reason=slot.reason, detail=slot.detail))
            else:
                slots.put(entry.name, {DOWNLOAD: slot})


class Sample:
    """Puts a corpus in a seeded order, so that a limit takes a sample of it.

    Photos that were drawn keep their places, so a corpus that grows displaces no paid work.
    """

    def __init__(self, ledger: Ledger, seed: int | None) -> None:
        self._db, self._seed = ledger.db, seed
        last_seed, names = ledger.db.get_meta("drawn") or (None, [])
        self._places = {name: at for at, name in enumerate(names if last_seed == seed else [])}
        self._drawn = dict.fromkeys(self._places)

    def _rank(self, entry: Entry) -> tuple[int, str, bool]:
        # A twin of an earlier dataset stays behind its anchor.
        name = entry.twin_of or entry.name
        draw = sha256(f"{self._seed} {name}".encode(errors="replace"))
        return self._places.get(name, len(self._places)), draw, bool(entry.twin_of)

    def ordered(self, corpus: Corpus) -> Corpus:
        # A pilot of a corpus of millions holds only the first few in memory.
        first: list[Entry] = []
        held = 0

        def entries() -> Iterator[Entry]:
            nonlocal first, held
            for place in count():
                if place == held:
                    held = max(held * 8, _FIRST_ROUND)
                    first = heapq.nsmallest(held, corpus.entries(), key=self._rank)
                if place == len(first):
                    return
                self._drawn[first[place].twin_of or first[place].name] = None
                yield first[place]

        return corpus if self._seed is None else replace(corpus, listed=entries)

    def merged(self, parts: list[Iterator[T]], entry_of: Callable[[T], Entry]) -> Iterator[T]:
        """Several corpora that are each in this order, as one."""
        if self._seed is None:
            return chain(*parts)
        return iter(heapq.merge(*parts, key=lambda item: self._rank(entry_of(item))))

    def remember(self) -> None:
        if self._seed is not None:
            self._db.set_meta("drawn", [self._seed, list(self._drawn)])
