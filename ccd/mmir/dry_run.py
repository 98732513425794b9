"""Estimates the work still to do, for `build --dry-run`. It calls no model and changes nothing.

It runs the passes on a copy of the ledger, and counts each request that has no answer there. To
get on to the requests that follow, it assumes that every image is usable and shows its entity.
"""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from ccd.core.errors import ItemFailure
from ccd.core.hashing import digest
from ccd.core.progress import Progress
from ccd.core.records import Credit, Picture, Record
from ccd.corpus.probe import Probe
from ccd.engine.build import BuildOptions
from ccd.engine.duplicates import Copies
from ccd.engine.item_slots import NO_LIMIT
from ccd.engine.jobs import Job, Runner
from ccd.engine.scheduler import Scheduler
from ccd.mmir.build import MmirBuild, MmirRates
from ccd.mmir.records import Item, Mentions, MentionsRequest, NamedMention, PresenceResult
from ccd.mmir.status import read_status
from ccd.mmir.text import NameIndex
from ccd.store.cache import Answer, Outcome
from ccd.store.workspace import Workspace


class MmirForecast(Record):
    # Photos and candidate images that have not been read.
    new_images: int
    # To the vision-language model, to the small models, and to Wikidata and Commons.
    requests: int
    checks: int
    searches: int
    review_tasks: int
    gpu_hours: float
    cpu_hours: float
    dollars: float
    # Of `budget.dollars`; None if it sets no limit.
    dollars_left: float | None
    rates: MmirRates


def forecast(workspace: Workspace, options: BuildOptions, progress: Progress) -> MmirForecast:
    with workspace.rehearsing() as ledger:
        return _Rehearsal(workspace, ledger, replace(options, yes=True), progress).forecast()


class _CopiesOfThoseRead(Copies):
    def are(self, first: Picture, second: Picture) -> bool:
        # An image that has not been read has no pixels to compare.
        with suppress(ItemFailure):
            return super().are(first, second)
        return False


class _Rehearsal(MmirBuild, Runner):
    _copies = _CopiesOfThoseRead

    def forecast(self) -> MmirForecast:
        self._asked, self._is_upgrade = Counter[str](), False
        self._ingest(self)
        scheduler = Scheduler(self._ledger, self, self.context, self.until, self.progress)
        scheduler.budget = NO_LIMIT
        self._advance(scheduler, self)
        asked, rates, settings = self._asked, MmirRates(), self.context.settings
        found_images = asked["wikidata"] * rates.images_per_wikidata_item
        looks = [
            (settings.entities.checker, asked["confirm"] + found_images),
            (settings.queries.checker, asked["find"]),
        ]
        requests = asked["mentions"] + sum(count for by, count in looks if by == "vlm")
        checks = sum(count for by, count in looks if by != "vlm")
        price = rates.price(settings.vlm)
        return MmirForecast(
            new_images=round(asked["ingest"] + found_images),
            requests=round(requests),
            checks=round(checks),
            searches=asked["wikidata"] + asked["credit"],
            review_tasks=read_status(self.workspace, self._ledger).funnel[-1].waiting,
            gpu_hours=round(requests * rates.gpu_seconds_per_request * (not price) / 3600, 2),
            cpu_hours=round(checks * rates.cpu_seconds_per_check / 3600, 2),
            dollars=round(requests * price, 4),
            dollars_left=self._steps.deps.budget.left(),
            rates=rates,
        )

    def submit(self, name: str, function: Any, context: Any, batch: Sequence[Any]) -> Future[Any]:
        self._asked[name] += len(batch)
        future: Future[Any] = Future()
        future.set_result(
            [self._unread(e.key) if name == "ingest" else self._assumed(e) for e in batch]
        )
        return future

    def _unread(self, key: str) -> Probe:
        own = digest(key)
        return Probe(sha256=own, picture=Picture(blob=own, width=1, height=1, phash=own[-16:]))

    def _assumed(self, job: Job) -> Answer:
        result: Record = PresenceResult(confidence=1, made_by="assumed")
        if isinstance(job.request, MentionsRequest):
            result = self._known_names(job.request)
        elif job.step in ("wikidata", "credit"):
            result = Item() if job.step == "wikidata" else Credit(licence="CC0-1.0")
        return job.labelled(Answer(outcome=Outcome.DONE, result=result.model_dump_json()))

    @cached_property
    def _names(self) -> NameIndex:
        assert self._ingested
        return self._ingested.catalogue.index()

    def _known_names(self, request: MentionsRequest) -> Mentions:
        spans = (span for span, _ in self._names.find(request.caption, request.language))
        texts = (request.caption[slice(*span)] for span in spans)
        return Mentions(found=tuple(NamedMention(name=text, forms=(text,)) for text in texts))
