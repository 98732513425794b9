"""One build: do what is missing, cut a release if all is finished, and stop."""

from collections.abc import Iterable
from typing import Protocol

from ccd.pipeline.corpus.reader import open_corpus
from ccd.pipeline.engine.ingest import Ingest, index_pool
from ccd.pipeline.engine.options import BuildOptions
from ccd.pipeline.engine.redo import redo
from ccd.pipeline.engine.scheduler import Scheduler
from ccd.pipeline.engine.status import Status, read_status
from ccd.pipeline.engine.toolkit import Context, toolkit_for
from ccd.pipeline.engine.work import NeedsWorkers, Runner
from ccd.pipeline.progress import Progress
from ccd.pipeline.records import Stage
from ccd.pipeline.release.cut import cut_release, settle_released
from ccd.pipeline.store.ledger import Ledger
from ccd.pipeline.workspace import Workspace

_MOST_WARNINGS = 10


class Reviews(Protocol):
    """The exchange of tasks and verdicts with whatever tool people use."""

    def pull(self) -> object: ...

    def push(self) -> object: ...

    def exchange_if_due(self) -> Iterable[str]:
        """Every few minutes, pull and push. Returns the anchors with new verdicts."""


class BuildResult(Status):
    model_calls: int
    new_release: bool


class Build:
    """Making one checks the settings and applies the options; `run` may then be called again."""

    def __init__(
        self,
        workspace: Workspace,
        ledger: Ledger,
        options: BuildOptions,
        progress: Progress,
        reviews: Reviews | None = None,
    ) -> None:
        self.workspace = workspace
        self._ledger = ledger
        self._reviews = reviews
        self._until = options.until
        self._progress = progress
        settings = workspace.settings()
        self.context = Context(root=workspace.root, settings=settings)
        toolkit_for(self.context)
        self._corpus = open_corpus(settings.corpus, workspace.root)
        uses_pool = settings.pool and "pool" in settings.backends.search
        self._pool = (
            open_corpus(settings.pool, workspace.root) if settings.pool and uses_pool else None
        )
        self._ingested = False
        self._apply(options)
        settle_released(workspace, ledger)

    def _apply(self, options: BuildOptions) -> None:
        if options.redo:
            redo(self._ledger, options.redo, options.only, options.yes, self._progress)
        if options.limit is not None:
            self._ledger.db.remember("limit", None if options.limit == "all" else options.limit)

    def run(self, runner: Runner) -> BuildResult:
        try:
            self._ingest(runner)
            scheduler = Scheduler(self._ledger, runner, self.context, self._until, self._progress)
            self._advance(scheduler)
        except NeedsWorkers:
            raise
        except BaseException:
            toolkit_for(self.context).stopping.set()
            raise
        status = read_status(self.workspace, self._ledger)
        is_new = False
        if self._until is Stage.RELEASE and self._may_release(status):
            release, is_new = cut_release(
                self.workspace, self._ledger, self.context, self._progress
            )
            status = status.model_copy(update={"release": str(release)})
        return BuildResult(**dict(status), model_calls=scheduler.model_calls, new_release=is_new)

    def _may_release(self, status: Status) -> bool:
        if self.context.settings.release.partial:
            return self._ledger.groups.any_finished()
        is_open = status.unfinished_groups or status.failed or status.waiting
        return bool(status.anchors and not is_open)

    def _advance(self, scheduler: Scheduler) -> None:
        reviews = self._reviews
        if reviews is None:
            self._ledger.db.remember("review_outage", None)
            scheduler.run()
            return
        reviews.pull()
        scheduler.run(meanwhile=reviews.exchange_if_due)
        reviews.push()

    def _ingest(self, runner: Runner) -> None:
        ledger, progress = self._ledger, self._progress
        if not self._ingested:
            Ingest(ledger, runner, self.context, self._corpus).run(
                ledger.db.recall("limit"), progress
            )
            self._ingested = True
            for warning in self._corpus.warnings[:_MOST_WARNINGS]:
                progress.say(warning)
            if len(self._corpus.warnings) > _MOST_WARNINGS:
                progress.say("`ccd inspect` lists the corpus's other warnings.")
        if self._pool and not self.context.pool_index and self._until is not Stage.INGEST:
            index = index_pool(ledger, runner, self.context, self._pool, progress)
            self.context = self.context.model_copy(update={"pool_index": index})
        ledger.db.remember("pool_index", self.context.pool_index)
