"""The build of entity images and mixed-modal queries, pass by pass."""

from collections import ChainMap
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ccd.core.backend_settings import VlmSettings
from ccd.core.records import Record
from ccd.engine.build import Build, BuildResult
from ccd.engine.duplicates import Copies
from ccd.engine.intake import Intake
from ccd.engine.jobs import Runner
from ccd.engine.scanning import facts_of
from ccd.engine.scheduler import Scheduler
from ccd.engine.steps import steps_for
from ccd.mmir import STAGES
from ccd.mmir.entities import Catalogue, read_entities
from ccd.mmir.ratings import update_sample
from ccd.mmir.records import Query
from ccd.mmir.release.cut import MmirCut
from ccd.mmir.release.format import read_manifest
from ccd.mmir.stages.compose import Composing
from ccd.mmir.stages.ingest import PhotoIngest
from ccd.mmir.stages.link import Linking, Lookups
from ccd.mmir.stages.passes import Pass
from ccd.mmir.stages.rank import Ranking
from ccd.mmir.status import CONSISTENT, MmirStatus, count_of, read_status
from ccd.mmir.steps import MmirContext
from ccd.mmir.why import find_targets
from ccd.mmir.wit import open_with_pages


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
    _copies = Copies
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
            copies = self._copies(ledger, self._steps.pictures)
            self._ingested = PhotoIngest(ledger, runner, context, intake, catalogue, copies)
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
