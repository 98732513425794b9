"""Makes a workspace for twins, and builds it: ingest, a walk over each due group, the release."""

from pathlib import Path
from typing import Any

from ccd.annotation.stale import set_aside_stored
from ccd.backends.search.google import CLOSED, is_closed
from ccd.core.errors import FaultCause
from ccd.core.messages import money
from ccd.core.progress import Progress
from ccd.core.releases import is_release, read_manifest
from ccd.core.settings import credit_advice
from ccd.core.stages import INGEST, RELEASE
from ccd.corpus.entries import Corpus
from ccd.corpus.reader import open_corpus
from ccd.engine.build import Build, BuildResult
from ccd.engine.jobs import Runner
from ccd.engine.new_workspace import open_usable, require_free, seen_from, write_settings
from ccd.engine.scheduler import Scheduler
from ccd.engine.settings_file import parse_settings
from ccd.engine.status import Status
from ccd.pipeline.backends import TwinContext
from ccd.pipeline.check import CheckerTrial
from ccd.pipeline.dry_run import Admission, Forecaster
from ccd.pipeline.ingest.corpus import Ingest, index_pool, language_warnings
from ccd.pipeline.release import TwinCut, settle_released
from ccd.pipeline.settings import TwinSettings
from ccd.pipeline.stages import STAGES
from ccd.pipeline.status import TwinStatus, read_status
from ccd.pipeline.walk import GroupPlan, record_questions
from ccd.pipeline.why import find_targets, write_rejected_page
from ccd.release.retract import inherit_takedowns
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace


def create_workspace(root: Path, values: dict[str, Any]) -> tuple[Workspace, Corpus]:
    """`values` are settings as in ccd.toml, with paths relative to the current folder."""
    root = require_free(root)
    settings = parse_settings(TwinSettings, values, "The options")
    corpus = open_usable(settings.source, settings.screen.min_side, needs_captions=True)
    corpus.warnings[:0] = language_warnings(corpus, settings)
    places = {"corpus": seen_from(root, settings.corpus)}
    if settings.pool:
        pool = open_usable(settings.pool, settings.screen.min_side, needs_captions=False)
        corpus.warnings.extend(pool.warnings)
        places["pool"] = seen_from(root, settings.pool)
    write_settings(root, settings.model_copy(update=places))
    return Workspace(root), corpus


def apply_verdicts(workspace: Workspace, ledger: Ledger) -> None:
    """Go as far as new verdicts allow, without any model."""
    context = TwinContext.without_ingest(workspace, ledger)
    plan = GroupPlan(ledger, context, Runner())
    Scheduler(ledger, Runner(), context, INGEST, Progress()).run("", plan, plan.due())


class TwinResult(TwinStatus, BuildResult):
    # Set where the budget has run out.
    dollars_to_finish: float | None = None

    @property
    def remarks(self) -> list[str]:
        if not (rest := self.dollars_to_finish):
            return super().remarks
        return [*super().remarks, f"The unfinished groups would cost about {money(rest)} more."]


class TwinBuild(Build):
    context: TwinContext
    stages = STAGES
    _result = TwinResult
    _find = find_targets
    _read_manifest = read_manifest

    def _open(self) -> TwinContext:
        context = TwinContext.of(self.workspace)
        settings, root = context.settings, context.root
        self._corpus = open_corpus(settings.source, root)
        uses_pool = "pool" in settings.backends.search
        self._pool = open_corpus(settings.pool, root) if settings.pool and uses_pool else None
        if "google" in settings.backends.search and is_closed(settings):
            self.progress.say(f"{CLOSED} in backends.search. This build skips it.")
        if self._ledger.db.get_meta("builds") is None and (advice := credit_advice(settings)):
            self.progress.say(advice)
        self._ingested = False
        self._once_skipped: set[str] = set()
        settle_released(self.workspace, self._ledger)
        set_aside_stored(self._ledger)
        for part in filter(None, (self._corpus, self._corpus.extends)):
            if is_release(part.images):
                inherit_takedowns(part.images, self.workspace, self._ledger)
        record_questions(self._ledger, TwinContext.without_ingest(self.workspace, self._ledger))
        return context

    def read_corpus(self, runner: Runner) -> None:
        self._ledger.photos.follow_reader()
        Ingest(self._ledger, runner, self.context, self._corpus).run(self.progress, self._losses)

    def _ingest(self, runner: Runner) -> None:
        ledger = self._ledger
        if not self._ingested:
            if ledger.photos.are_reread():
                self._once_skipped |= ledger.skipped.names()
            self.read_corpus(runner)
            self._ingested = True
            self._warn(language_warnings(self._corpus, self.context.settings))
            self._warn(self._corpus.warnings)
        if self._pool and not self.context.pool_index and self.until != INGEST:
            index = index_pool(ledger, runner, self.context, self._pool, self._losses)
            self.context = self.context.model_copy(update={"pool_index": index})
        if self.context.pool_index or not self._pool:
            ledger.db.set_meta("pool_index", self.context.pool_index)

    def _advance(self, scheduler: Scheduler, runner: Runner) -> None:
        plan = GroupPlan(self._ledger, self.context, runner)
        scheduler.must_wait = plan.waves.must_wait
        self._correct_first(scheduler, plan)
        if self.context.settings.budget.dollars is not None:
            scheduler.can_afford = Admission(self._ledger, self.context, self.until).can_afford
        scheduler.examiner = CheckerTrial(self._ledger, self.context.steps, self.options.trusted)
        if self._reviews:
            scheduler.meanwhile = self._reviews.exchange_if_due
        scheduler.run("Making twins", plan, plan.due())
        write_rejected_page(self.workspace, self._ledger)

    def _correct_first(self, scheduler: Scheduler, plan: GroupPlan) -> None:
        """Do the free work of groups that were over, and say what the rest of theirs will cost."""
        groups, steps = self._ledger.groups, self.context.steps
        ids = groups.reopened(steps.plan_hash)
        ids += [own for name in sorted(self._once_skipped) for own in groups.named(name)]
        title = "Looking at finished groups again"
        if ids and steps.any_is_costly and scheduler.run_free_steps(title, plan, ids):
            forecaster = Forecaster(self._ledger, self.context, self.until)
            reopened = sum(forecaster.count_group(own) for own in ids)
            found = forecaster.project()
            kinds = ("model requests", "edits", "searches")
            counts = dict(zip(kinds, (found.requests, found.edits, found.searches), strict=True))
            self._announce(f"{reopened} group(s)", counts, found.dollars)

    def status(self) -> Status:
        return read_status(self.workspace, self._ledger)

    def release(self) -> BuildResult:
        result = super().release()
        if not any(blocker.cause is FaultCause.DOLLARS for blocker in result.holdups):
            return result
        forecaster = Forecaster(self._ledger, self.context, RELEASE)
        for anchor_id in self._ledger.groups.due(self.context.steps.plan_hash):
            forecaster.count_group(anchor_id)
        return result.model_copy(update={"dollars_to_finish": forecaster.project().dollars})

    def _has_content(self) -> bool:
        return bool(self._ledger.groups.count_finished_images())

    def _cut(self) -> tuple[Path, bool]:
        return TwinCut(self.workspace, self._ledger, self.context.steps, self.progress).run()
