"""One build: do what is missing, cut a release if all is finished, and stop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, Self, cast

from ccd.core.errors import Accident, FaultCause, InputError
from ccd.core.messages import money, summed_up
from ccd.core.progress import Progress, Relay
from ccd.core.releases import newest_release
from ccd.core.stages import INGEST, RELEASE, Stages
from ccd.engine.item_slots import GIVE_UP_AFTER, Granted
from ccd.engine.jobs import NeedsWorkers, Runner
from ccd.engine.losses import BlobGuard, LossGuard
from ccd.engine.outages import FEW_ITEMS
from ccd.engine.scheduler import Scheduler
from ccd.engine.status import Status
from ccd.engine.steps import Context, steps_for
from ccd.store.ledger import Ledger
from ccd.store.slots import EVERY_GROUP, Target
from ccd.store.workspace import Workspace

_MOST_WARNINGS = 10


@dataclass(frozen=True)
class BuildOptions:
    # None keeps the limit of the last build.
    limit: int | Literal["all"] | None = None
    until: str = RELEASE
    redo: str | None = None
    only: str | None = None
    yes: bool = False
    # With a limit: None takes the corpus's first anchors, and a seed a sample of them.
    seed: int | None = None
    # Whether what is missing from the sources or the blobs is known to be gone.
    allow_loss: bool = False
    # The rounds of a watch count as one build: they share a budget, and the checkers they trust.
    granted: Granted = field(default_factory=dict)
    trusted: set[str] = field(default_factory=set)

    def for_later_rounds(self) -> Self:
        """What the user asked to redo, or confirmed, holds for the first round only."""
        return type(self)(until=self.until, granted=self.granted, trusted=self.trusted)

    @classmethod
    def parse(
        cls,
        limit: int | str | None = None,
        until: str | None = None,
        redo: str | None = None,
        only: str | None = None,
        sample: int | None = None,
        seed: int | None = None,
        **confirmed: Any,
    ) -> Self:
        if sample is not None and limit is not None:
            raise InputError("--sample and --limit both say how many anchors to take. Give one.")
        if sample is not None and sample < 1:
            raise InputError(f"--sample takes a number from 1 up; not '{sample}'.")
        if sample is None and seed is not None:
            raise InputError("--seed chooses a sample. Add --sample N.")
        if only and not redo:
            raise InputError("--only narrows --redo. Add --redo STAGE.")
        if only and redo == INGEST:
            raise InputError("--redo ingest reads the whole corpus again. Leave out --only.")
        seed = (seed or 0) if sample else None
        return cls(_limit(sample or limit), until or RELEASE, redo, only, seed=seed, **confirmed)


def _limit(value: int | str | None) -> int | Literal["all"] | None:
    if value is None or value == "all":
        return "all" if value else None
    if str(value).isdecimal() and int(value) > 0:
        return int(value)
    raise InputError(f"--limit takes a number from 1 up, or 'all'; not '{value}'.")


def redo(
    ledger: Ledger,
    stages: Stages,
    options: BuildOptions,
    find: Callable[[Ledger, str], list[Target]],
    progress: Progress,
) -> None:
    """Has the stage that the options name done again, though its results are cached or pinned."""
    if not (stage := options.redo) or stage == INGEST:
        return
    targets = find(ledger, options.only) if options.only else [Target(EVERY_GROUP)]
    if not stages[stage].per_twin:
        targets = [Target(target.anchor_id) for target in targets]
    later = stages.since(stage)
    subjects = [each for target in targets for each in ledger.slots.pinned_requests(later, target)]
    verdicts = sum(len(ledger.verdicts.standing(subject)) for subject in subjects)
    if verdicts and not options.yes:
        raise InputError(
            f"Redoing {stage} would set aside {verdicts} verdict(s) from people. "
            "Add --yes to go on, or narrow it with --only ID."
        )
    progress.say(f"Redoing {stage} sets aside {verdicts} verdict(s).")
    with ledger.db.transaction():
        for target in targets:
            ledger.slots.unpin(later, target)
            ledger.slots.give_up_recording(target.anchor_id, stage)
            ledger.salts.raise_salt(stage, *target)
            ledger.groups.reopen(target.anchor_id)


class Reviews(Protocol):
    """The exchange of tasks and verdicts with whatever tool people use."""

    def pull(self) -> object: ...

    def push(self) -> object: ...

    def exchange_if_due(self) -> Iterable[str]:
        """Every few minutes, pull and push. Returns the anchors with new verdicts."""


class BuildResult(Status):
    model_calls: int
    new_release: bool


class Build(ABC):
    """Making one checks the settings and applies the options; `run` may then be called again."""

    stages: ClassVar[Stages]
    _result: type[BuildResult]
    _find: ClassVar[Callable[[Ledger, str], list[Target]]]
    _read_manifest: ClassVar[Callable[[Path], object]]

    def __init__(
        self,
        workspace: Workspace,
        ledger: Ledger,
        options: BuildOptions,
        progress: Progress,
        reviews: Reviews | None = None,
    ) -> None:
        self.stages.require(options.until, options.redo)
        self.workspace = workspace
        self._ledger = ledger
        self._reviews = reviews
        self.options, self.until = options, options.until
        self.progress = progress = Relay(progress)
        self._keep_to_one_recipe()
        self._require_sound_release()
        if options.redo == INGEST:
            ledger.photos.forget_reading()
        is_migrated = bool(ledger.slots.unrecorded_items())
        self.context = self._open()
        last, today = ledger.makers.of_last_build(), steps_for(self.context).makers
        # Whether this is the first build of a newer ccd.
        self._is_upgrade = is_migrated or any(
            last[step].is_older_than(today[step]) for step in last.keys() & today.keys()
        )
        self._announced: set[str] = set()
        self._model_calls = 0
        share, is_confirmed = self.context.settings.release.max_loss, options.allow_loss
        self._losses = LossGuard(ledger, workspace.root, share, is_confirmed, progress)
        self._blob_guard = BlobGuard(workspace, ledger, progress, is_confirmed)
        redo(ledger, self.stages, options, type(self)._find, progress)
        if options.limit is not None:
            ledger.db.set_meta("limit", None if options.limit == "all" else options.limit)
            ledger.db.set_meta("sample_seed", options.seed)

    def _keep_to_one_recipe(self) -> None:
        db, recipe = self._ledger.db, self.workspace.recipe
        if (earlier := db.get_meta("recipe") or recipe) != recipe:
            raise InputError(
                f"{self.workspace.root} was built with the {earlier} recipe. Set `recipe` back in "
                f"its ccd.toml, and make a new workspace for {recipe}."
            )
        db.set_meta("recipe", recipe)

    def _require_sound_release(self) -> None:
        """The next release is numbered and described by its difference from the newest."""
        self._ledger.releases.require_newest(self.workspace.releases)
        if newest := newest_release(self.workspace.releases):
            type(self)._read_manifest(newest)
            self._ledger.releases.require_sealed(newest)

    def run(self, runner: Runner) -> BuildResult:
        """The same parts, in the same order, as the Prefect flow runs as tasks."""
        with self.guarded():
            self.ingest(runner)
            self.pull_verdicts()
            self.advance(runner)
            self.push_tasks()
            return self.release()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Notes an accident, and lets the paid replies arrive before a build stops."""
        try:
            yield
        except NeedsWorkers:
            raise
        except BaseException as error:
            if isinstance(error, Accident):
                self._ledger.note_stop(str(error))
            (steps := steps_for(self.context)).stopping.set()
            steps.deps.receipts.wait(self.progress)
            raise

    def ingest(self, runner: Runner) -> None:
        """Read what is new in the corpus."""
        self._ledger.photos.follow_reader()
        self._is_upgrade |= self._ledger.photos.are_reread()
        if self._blob_guard.look():
            # A full reading of the sources stores their images again.
            self._ledger.db.set_meta("listing", None)
        self._ingest(runner)
        self._blob_guard.mend(steps_for(self.context))

    def pull_verdicts(self) -> str | None:
        """Take in people's answers. Returns the review server's outage, if it has one."""
        if self._reviews:
            self._reviews.pull()
        else:
            self._ledger.db.set_meta("review_outage", None)
        return cast(str | None, self._ledger.db.get_meta("review_outage"))

    def advance(self, runner: Runner) -> None:
        """Walk every item that is due through the stages, whose batches the runner takes."""
        scheduler = Scheduler(self._ledger, runner, self.context, self.until, self.progress)
        scheduler.budget = replace(scheduler.budget, granted=self.options.granted)
        self._advance(scheduler, runner)
        self._model_calls = scheduler.model_calls

    def push_tasks(self) -> str | None:
        """Send what now waits for people. Returns the review server's outage, if it has one."""
        if self._reviews:
            self._reviews.push()
        return cast(str | None, self._ledger.db.get_meta("review_outage"))

    def release(self) -> BuildResult:
        """It cuts one only if all is finished or it cannot wait, and the content has changed."""
        self._ledger.note_stop(None)
        status, is_new = self.status(), False
        self._blob_guard.settle(is_finished=not status.is_open)
        is_due = not status.is_open or self.context.settings.release.partial
        is_due = self.until == RELEASE and (self._cannot_wait(status) or is_due)
        if is_due and self._has_content():
            release, is_new = self._cut()
            # The yields say what the newest release holds.
            status = self.status() if is_new else status
            status = status.model_copy(update={"release": str(release)})
        return self._result(**dict(status), model_calls=self._model_calls, new_release=is_new)

    def _cannot_wait(self, status: Status) -> bool:
        """Unfinished items hold up no takedown, no spent budget, and a few of them not for long."""
        db = self._ledger.db
        is_held = bool(status.faults) and 0 < status.unfinished_groups <= FEW_ITEMS
        db.set_meta("builds held", held := is_held * (1 + (db.get_meta("builds held") or 0)))
        if not status.is_open:
            return False
        causes = {blocker.cause for blocker in status.holdups}
        is_spent = causes == {FaultCause.DOLLARS}
        return held >= GIVE_UP_AFTER or is_spent or bool(status.retracted_in_release)

    def _announce(self, what: str, counts: dict[str, int], dollars: float) -> None:
        """Before the costly work that corrections have made necessary."""
        needs = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        price = f"That is about {money(dollars)}" if dollars else "No price is set for them"
        # A build that finds it needs workers starts again.
        if needs and what not in self._announced:
            self._announced.add(what)
            self.progress.say(
                f"Corrections or new settings raise new questions for {what}: about {needs}. "
                f"{price}, and [budget] in ccd.toml applies."
            )

    def _warn(self, warnings: list[str]) -> None:
        warnings = summed_up(warnings)
        for warning in warnings[:_MOST_WARNINGS]:
            self.progress.say(warning)
        if len(warnings) > _MOST_WARNINGS:
            self.progress.say("`ccd inspect` lists the corpus's other warnings.")

    @abstractmethod
    def _open(self) -> Context:
        """Read the settings, and open what they name."""

    @abstractmethod
    def _ingest(self, runner: Runner) -> None: ...

    @abstractmethod
    def _advance(self, scheduler: Scheduler, runner: Runner) -> None: ...

    @abstractmethod
    def status(self) -> Status: ...

    @abstractmethod
    def _has_content(self) -> bool: ...

    @abstractmethod
    def _cut(self) -> tuple[Path, bool]:
        """The release that holds what is finished, and whether it had to be written."""
