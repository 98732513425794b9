"""The build of entity images and mixed-modal queries, pass by pass."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from ccd.mmir.entities.catalogue import Catalogue
from ccd.mmir.entities.tables import read_entities
from ccd.mmir.intake import Intake
from ccd.mmir.leaks import Album
from ccd.mmir.ratings import update_sample
from ccd.mmir.reading import ImageReader
from ccd.mmir.release.cut import cut_release
from ccd.mmir.results import CONSISTENT
from ccd.mmir.status import MmirStatus, read_status
from ccd.mmir.story import find_items
from ccd.mmir.toolkit import MmirContext, context_of
from ccd.mmir.walks.composing import Composing
from ccd.mmir.walks.linking import Linking
from ccd.mmir.walks.lookups import Lookups
from ccd.mmir.walks.plan import key
from ccd.mmir.walks.ranking import Ranking
from ccd.mmir.wit import open_with_pages
from ccd.mmir.workspace import MmirWorkspace
from ccd.pipeline.engine.build import Build, BuildResult
from ccd.pipeline.engine.copies import are_copies
from ccd.pipeline.engine.lookup import EVERYTHING, Target
from ccd.pipeline.engine.redo import redo
from ccd.pipeline.engine.retractions import Retractions
from ccd.pipeline.engine.scheduler import Scheduler
from ccd.pipeline.engine.status import Status
from ccd.pipeline.engine.toolkit import toolkit_for
from ccd.pipeline.engine.work import Runner
from ccd.pipeline.progress import Progress
from ccd.pipeline.records import Stage
from ccd.pipeline.store.cache import Outcome
from ccd.pipeline.store.slots import Slot


class MmirResult(MmirStatus, BuildResult):
    pass


class MmirBuild(Build):
    workspace: MmirWorkspace
    context: MmirContext
    _result = MmirResult

    def _open(self) -> MmirContext:
        context = context_of(self.workspace)
        sources = (context.settings.corpus, *context.settings.also)
        self._corpora = [(source, open_with_pages(source, context.root)) for source in sources]
        return context

    def _redo(self, stage: Stage, only: str | None, yes: bool) -> None:
        targets = list(map(Target, find_items(self._ledger, only))) if only else [EVERYTHING]
        for target in targets:
            redo(self._ledger, stage, target, yes, Progress() if only else self._progress)

    def _new_album(self) -> Album:
        pictures, radius = self._toolkit.pictures, self.context.settings.screen.duplicate_radius
        return Album(partial(are_copies, pictures=pictures, cache=self._ledger.cache), radius)

    def _ingest(self, runner: Runner) -> None:
        ledger, settings, root = self._ledger, self.context.settings, self.context.root
        self._toolkit = toolkit_for(self.context)
        catalogue, warnings, corpus = Catalogue(), list[str](), self._corpora[0][1]
        for path in settings.entities.paths:
            for entity in read_entities(path, settings.entities, root, corpus, warnings):
                catalogue.add(entity)
        retractions = Retractions(ledger, self._toolkit.pictures)
        reader = ImageReader(ledger, self.context)
        self._intake = Intake(settings, catalogue, self._new_album(), retractions, reader)
        self._intake.read(self._corpora, ledger.db.recall("limit"), runner, self._progress)
        self._warnings = warnings + [w for _, each in self._corpora for w in each.warnings]
        with ledger.db.transaction():
            ledger.db.remember(CONSISTENT, False)
            self._keep_only(self._intake.photos, Stage.INGEST)
            self._keep_only(self._intake.captions, Stage.CAPTION)
            for photo in self._intake.photos.values():
                slot = Slot(Stage.INGEST, "", Outcome.DONE, result=photo.model_dump_json())
                ledger.slots.put(photo.id, {key("photo"): slot})

    def _advance(self, scheduler: Scheduler, runner: Runner) -> None:
        ledger, toolkit, intake = self._ledger, self._toolkit, self._intake
        linking = self._link(scheduler)
        entities: Collection[str] = intake.catalogue.entities
        if ledger.db.recall("limit"):
            # A pilot must not work through a large table that its few captions hardly touch.
            entities = sorted(
                {k.entity_id for each in linking.results.values() for k in each.links}
            )
        ranking = Ranking(ledger, toolkit, intake, entities, self._new_album)
        if self._until.order >= Stage.ACQUIRE.order:
            self._progress.start("Reading entity images", len(unread := ranking.unread()))
            for _ in intake.reader.read(runner, unread):
                self._progress.advance()
        self._record_unusable()
        self._keep_only(entities, Stage.ACQUIRE, Stage.SCREEN)
        scheduler.run(ranking)
        scheduler.run(Composing(ledger, toolkit, intake, linking.results, ranking.results))
        ledger.db.remember(CONSISTENT, True)
        update_sample(self.workspace, ledger)
        self._warn(self._warnings)

    def _link(self, scheduler: Scheduler) -> Linking:
        intake, looked_up = self._intake, self._to_look_up()
        self._keep_only({*looked_up, *intake.captions}, Stage.PROPOSE)
        if looked_up:
            scheduler.run(lookups := Lookups(self._ledger, self._toolkit, intake, looked_up))
            lookups.apply()
        scheduler.run(linking := Linking(self._ledger, self._toolkit, intake))
        linking.apply()
        return linking

    def _to_look_up(self) -> list[str]:
        catalogue, captions = self._intake.catalogue, self._intake.captions.values()
        if not self.context.settings.entities.wikidata:
            return []
        if not self._ledger.db.recall("limit"):
            return list(catalogue.entities)
        index = catalogue.index()
        found = (
            bearers for each in captions for _, bearers in index.find(each.text, each.language)
        )
        named = {bearer.entity_id for bearers in found for bearer in bearers}
        return [own for own in catalogue.entities if own in named]

    def _record_unusable(self) -> None:
        db = self._ledger.db
        with db.transaction():
            self._intake.reader.count_failures()
            db.run("DELETE FROM skipped")
            db.run_many("INSERT INTO skipped VALUES (NULL, ?, ?, ?)", self._intake.skipped())

    def _keep_only(self, items: Collection[str], *stages: Stage) -> None:
        """Forget the slots of items that have left. Their answers stay in the cache."""
        db = self._ledger.db
        slots = "FROM slots WHERE live IN (0, 1) AND stage = ? AND step != 'download'"
        with db.transaction():
            for stage in stages:
                known = db.run(f"SELECT rowid, anchor_id {slots}", stage).fetchall()
                gone = ((row,) for row, item in known if item not in items)
                db.run_many("DELETE FROM slots WHERE rowid = ?", gone)

    def _status(self) -> MmirStatus:
        return read_status(self.workspace, self._ledger)

    def _may_release(self, status: Status) -> bool:
        assert isinstance(status, MmirStatus)
        return bool(status.queries) and (
            self.context.settings.release.partial or not status.is_open
        )

    def _cut(self) -> tuple[Path, bool]:
        return cut_release(self.workspace, self._ledger, self.context, self._progress)
