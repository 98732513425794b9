"""The build of entity images and mixed-modal queries, pass by pass, and its dry run."""

from collections import ChainMap, Counter
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ccd.core.backend_settings import VlmSettings
from ccd.core.errors import ItemFailure
from ccd.core.hashing import digest
from ccd.core.progress import Progress
from ccd.core.records import Credit, Picture, Record
from ccd.corpus.probe import Probe
from ccd.engine.build import Build, BuildOptions, BuildResult
from ccd.engine.duplicates import Copies
from ccd.engine.intake import Intake
from ccd.engine.item_slots import NO_LIMIT
from ccd.engine.jobs import Job, Runner
from ccd.engine.scanning import Scanner, facts_of
from ccd.engine.scheduler import Scheduler
from ccd.engine.steps import steps_for
from ccd.mmir import STAGES
from ccd.mmir.entities import Catalogue, read_entities
from ccd.mmir.ratings import update_sample
from ccd.mmir.records import Item, Mentions, MentionsRequest, NamedMention, PresenceResult, Query
from ccd.mmir.release.cut import MmirCut
from ccd.mmir.release.format import read_manifest
from ccd.mmir.stages.compose import Composing
from ccd.mmir.stages.ingest import PhotoIngest
from ccd.mmir.stages.link import Linking, Lookups
from ccd.mmir.stages.passes import Pass
from ccd.mmir.stages.rank import Ranking
from ccd.mmir.status import CONSISTENT, MmirStatus, count_of, find_targets, read_status
from ccd.mmir.steps import MmirContext
from ccd.mmir.text import NameIndex
from ccd.mmir.wit import open_with_pages
from ccd.store.cache import Answer, Outcome
from ccd.store.photos import KnownPhoto
from ccd.store.workspace import Workspace


class MmirRates(Record):
    """Assumptions, not measurements of this workspace."""

    images_per_wikidata_item: float = 4
    input_tokens_per_request: float = 1300
    output_tokens_per_request: float = 100
    gpu_seconds_per_request: float = 2
    cpu_seconds_per_check: float = 1

    def price(self, vlm: VlmSettings) -> float:
        return vlm.dollars(self.input_tokens_per_request, self.output_tokens_per_request)


class MmirResult(MmirStatus, BuildResult):
    """The status after a build, with what that build did."""


class MmirBuild(Build):
    context: MmirContext
    stages = STAGES
    _copies, _scanner = Copies, Scanner
    _result = MmirResult
    _find = find_targets
    _read_manifest = read_manifest

    def _open(self) -> MmirContext:
        context = MmirContext.of(self.workspace)
        self._corpora = [open_with_pages(each, context.root) for each in context.settings.sources]
        if self.options.redo:
            self._ledger.db.set_meta("listing", None)
        return context

    def _ingest(self, runner: Runner) -> None:
        ledger, context, corpora = self._ledger, self.context, self._corpora
        settings, root, self._steps = context.settings, context.root, steps_for(context)
        catalogue, warnings = Catalogue(), list[str]()
        for path in settings.entities.paths:
            for entity in read_entities(path, settings.entities, root, corpora[0], warnings):
                catalogue.add(entity)
        barred, entities = sorted(ledger.takedowns.pictures()), catalogue.fingerprint(context)
        intake = Intake(ledger, settings, self._steps.fingerprint, barred, entities)
        facts = (facts_of(context, each, entry) for each in corpora for entry in each.entries())
        self._ingested: PhotoIngest | None = None
        if not (ledger.db.get_meta(CONSISTENT) and intake.is_needless(facts)):
            readers = self._copies(ledger, self._steps.pictures), self._scanner
            self._ingested = PhotoIngest(ledger, runner, context, intake, catalogue, *readers)
            self._ingested.run(corpora, self._losses, self.progress)
        self._warnings = warnings + [each for corpus in corpora for each in corpus.warnings]

    def _advance(self, scheduler: Scheduler, runner: Runner) -> None:
        if self._ingested:
            self._run_passes(self._ingested, scheduler, runner)
        update_sample(self.workspace, self._ledger)
        self._warn(self._warnings)

    def _run_passes(self, ingested: PhotoIngest, scheduler: Scheduler, runner: Runner) -> None:
        ledger, intake = self._ledger, ingested.intake
        linking = self._link(ingested, scheduler)
        entities: Collection[str] = ingested.catalogue.entities
        if ledger.db.get_meta("limit"):
            # A pilot must not work through a large table that its few captions hardly touch.
            links = (link for each in linking.results.values() for link in each.links)
            entities = sorted({link.entity_id for link in links})
        ranking = Ranking(ingested, entities)
        if "acquire" in STAGES.up_to(self.until):
            self.progress.start("Reading entity images", len(unread := ranking.unread()))
            reading = self.progress.counted(ingested.scan(unread))
            runner.here("acquire", lambda: list(reading))
        with ledger.db.transaction():
            ranking.guard(self._losses)
            intake.count_failures()
            ledger.skipped.replace(ingested.skipped())
        ledger.slots.keep_only(entities, "acquire", "screen")
        self._run_pass(scheduler, ranking)
        self._run_pass(scheduler, Composing(ingested, linking, ranking))
        intake.is_final &= not ledger.slots.count_unfinished_items()
        with ledger.db.transaction():
            intake.remember()
            ledger.db.set_meta(CONSISTENT, True)

    def _run_pass(self, scheduler: Scheduler, due: Pass[Any]) -> None:
        if self._is_upgrade and (asked := scheduler.run_free_steps(due.title, due, due.items)):
            searches = asked.pop("wikidata", 0) + asked.pop("credit", 0)
            dollars = asked.total() * MmirRates().price(self.context.settings.vlm)
            counts = {"model requests": asked.total(), "searches": searches}
            self._announce(due.title.lower(), counts, dollars)
        scheduler.run(due.title, due, due.items)

    def _link(self, ingested: PhotoIngest, scheduler: Scheduler) -> Linking:
        looked_up = self._to_look_up(ingested)
        items = ChainMap[str, Any](dict.fromkeys(looked_up), ingested.captions)
        self._ledger.slots.keep_only(items, "propose")
        if looked_up:
            self._run_pass(scheduler, lookups := Lookups(ingested, looked_up))
            lookups.apply()
        self._run_pass(scheduler, linking := Linking(ingested))
        linking.apply()
        return linking

    def _to_look_up(self, ingested: PhotoIngest) -> list[str]:
        catalogue, captions = ingested.catalogue, ingested.captions.values()
        if not self.context.settings.entities.wikidata:
            return []
        if not self._ledger.db.get_meta("limit"):
            return list(catalogue.entities)
        index = catalogue.index()
        found = (owners for each in captions for _, owners in index.find(each.text, each.language))
        named = {owner.entity_id for owners in found for owner in owners}
        return [own for own in catalogue.entities if own in named]

    def status(self) -> MmirStatus:
        return read_status(self.workspace, self._ledger)

    def _has_content(self) -> bool:
        return bool(count_of(self._ledger, Query))

    def _cut(self) -> tuple[Path, bool]:
        return MmirCut(self.workspace, self._ledger, self._steps, self.progress).run()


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
    """Estimates the work still to do. It calls no model and changes nothing.

    It runs the passes on a copy of the ledger, and counts each request that has no answer there. To
    get on to the requests that follow, it assumes that every image is usable and shows its entity.
    """
    with workspace.rehearsing() as ledger:
        return _Rehearsal(workspace, ledger, replace(options, yes=True), progress).forecast()


class _CopiesOfThoseRead(Copies):
    def are(self, first: Picture, second: Picture) -> bool:
        # An image that has not been read has no pixels to compare.
        with suppress(ItemFailure):
            return super().are(first, second)
        return False


class _ScannerOfNames(Scanner):
    def _recognised(self, name: str, read: KnownPhoto, by_products: dict[str, str]) -> KnownPhoto:
        # With no pixels to go by, a file is taken to hold the image that it last held.
        return next(iter(self.ledger.photos.named(name)), read)


class _Rehearsal(MmirBuild, Runner):
    _copies, _scanner = _CopiesOfThoseRead, _ScannerOfNames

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
