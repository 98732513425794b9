"""The build of anchors and twins."""

from pathlib import Path

from ccd.pipeline.corpus.reader import open_corpus
from ccd.pipeline.engine.build import Build
from ccd.pipeline.engine.group_plan import GroupPlan
from ccd.pipeline.engine.ingest import Ingest, index_pool
from ccd.pipeline.engine.lookup import EVERYTHING, find
from ccd.pipeline.engine.redo import redo
from ccd.pipeline.engine.scheduler import Scheduler
from ccd.pipeline.engine.status import Status, read_status
from ccd.pipeline.engine.toolkit import Context
from ccd.pipeline.engine.work import Runner
from ccd.pipeline.records import Stage
from ccd.pipeline.release.cut import cut_release, settle_released


class TwinBuild(Build):
    def _open(self) -> Context:
        settings, root = self.workspace.settings(), self.workspace.root
        self._corpus = open_corpus(settings.corpus, root)
        uses_pool = "pool" in settings.backends.search
        self._pool = open_corpus(settings.pool, root) if settings.pool and uses_pool else None
        self._ingested = False
        settle_released(self.workspace, self._ledger)
        return Context(root=root, settings=settings)

    def _redo(self, stage: Stage, only: str | None, yes: bool) -> None:
        target = find(self._ledger, only) if only else EVERYTHING
        redo(self._ledger, stage, target, yes, self._progress)

    def _ingest(self, runner: Runner) -> None:
        ledger, progress = self._ledger, self._progress
        if not self._ingested:
            ingest = Ingest(ledger, runner, self.context, self._corpus)
            ingest.run(ledger.db.recall("limit"), progress)
            self._ingested = True
            self._warn(self._corpus.warnings)
        if self._pool and not self.context.pool_index and self._until is not Stage.INGEST:
            index = index_pool(ledger, runner, self.context, self._pool, progress)
            self.context = self.context.model_copy(update={"pool_index": index})
        ledger.db.remember("pool_index", self.context.pool_index)

    def _advance(self, scheduler: Scheduler, runner: Runner) -> None:
        plan = GroupPlan(self._ledger, self.context, self._until)
        scheduler.run(plan, self._reviews.exchange_if_due if self._reviews else tuple)

    def _status(self) -> Status:
        return read_status(self.workspace, self._ledger)

    def _may_release(self, status: Status) -> bool:
        if self.context.settings.release.partial:
            return self._ledger.groups.any_finished()
        return bool(status.anchors and not status.is_open)

    def _cut(self) -> tuple[Path, bool]:
        return cut_release(self.workspace, self._ledger, self.context, self._progress)
