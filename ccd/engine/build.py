"""One build: do what is missing, cut a release if all is finished, and stop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Protocol, Self

from ccd.core.accidents import Accident
from ccd.core.errors import InputError
from ccd.core.money import money
from ccd.core.progress import Progress
from ccd.core.records import Stage
from ccd.core.releases import newest_release
from ccd.core.repeats import summed_up
from ccd.engine.item_slots import Granted
from ccd.engine.jobs import NeedsWorkers, Runner
from ccd.engine.losses import LossGuard
from ccd.engine.mending import Mending
from ccd.engine.scheduler import Scheduler
from ccd.engine.status import Status
from ccd.engine.steps import Context, steps_for
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace

_REDOABLE = (Stage.INGEST, Stage.PROPOSE, Stage.ACQUIRE, Stage.SCREEN, Stage.CAPTION)


@dataclass(frozen=True)
class BuildOptions:
    # None keeps the limit of the last build.
    limit: int | Literal["all"] | None = None
    until: Stage = Stage.RELEASE
    redo: Stage | None = None
    only: str | None = None
    yes: bool = False
    # With a limit: None takes the corpus's first anchors, and a seed a sample of them.
    seed: int | None = None
    # Whether what is missing from the sources or the blobs is known to be gone.
    allow_loss: bool = False
    # Builds that are given the same one share one budget.
    granted: Granted | None = None

    @classmethod
    def parse(
        cls,
        limit: int | str | None = None,
        until: str | None = None,
        redo: str | None = None,
        only: str | None = None,
        *,
        yes: bool = False,
        sample: int | None = None,
        seed: int | None = None,
        allow_loss: bool = False,
    ) -> Self:
        if sample is not None and limit is not None:
            raise InputError("--sample and --limit both say how many anchors to take. Give one.")
        if sample is not None and sample < 1:
            raise InputError(f"--sample takes a number from 1 up; not '{sample}'.")
        if sample is None and seed is not None:
            raise InputError("--seed chooses a sample. Add --sample N.")
        if only and not redo:
            raise InputError("--only narrows --redo. Add --redo STAGE.")
        if only and redo == Stage.INGEST:
            raise InputError("--redo ingest reads the whole corpus again. Leave out --only.")
        return cls(
            _limit(sample or limit),
            _stage("--until", until, tuple(Stage)) or Stage.RELEASE,
            _stage("--redo", redo, _REDOABLE),
            only,
            yes,
            (seed or 0) if sample else None,
            allow_loss,
        )


def _limit(value: int | str | None) -> int | Literal["all"] | None:
    if value is None:
        return None
    if value == "all":
        return "all"
    if str(value).isdecimal() and int(value) > 0:
        return int(value)
    raise InputError(f"--limit takes a number from 1 up, or 'all'; not '{value}'.")


def _stage(option: str, name: str | None, choices: tuple[Stage, ...]) -> Stage | None:
    if name is not None and name not in choices:
        raise InputError(f"{option} takes one of {', '.join(choices)}; not '{name}'.")
    return Stage(name) if name else None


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


class Build(ABC):
    """Making one checks the settings and applies the options; `run` may then be called again."""

    _result: type[BuildResult]
    _read_manifest: ClassVar[Callable[[Path], object]]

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
        self._granted = options.granted
        self._progress = progress
        self._keep_to_one_recipe()
        self._require_sound_release()
        if options.redo is Stage.INGEST:
            ledger.photos.forget_reading()
        is_migrated = bool(ledger.slots.unrecorded_items())
        self.context = self._open()
        last, today = ledger.makers.of_last_build(), steps_for(self.context).makers
        # Whether this is the first build of a newer ccd.
        self._is_upgrade = is_migrated or any(
            last[step].is_older_than(today[step]) for step in last.keys() & today.keys()
        )
        self._announced: set[str] = set()
        share, is_confirmed = self.context.settings.release.max_loss, options.allow_loss
        self._losses = LossGuard(ledger, workspace.root, share, is_confirmed, progress)
        self._mending = Mending(workspace, ledger, progress, is_confirmed=is_confirmed)
        if options.redo and options.redo is not Stage.INGEST:
            self._redo(options.redo, options.only, options.yes)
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
        try:
            return self._run(runner)
        except Accident as accident:
            self._ledger.note_stop(str(accident))
            raise

    def _run(self, runner: Runner) -> BuildResult:
        try:
            runner.here("ingest", lambda: self._take_in(runner))
            scheduler = Scheduler(self._ledger, runner, self.context, self._until, self._progress)
            if self._reviews:
                runner.here("review sync", self._reviews.pull)
            else:
                self._ledger.db.set_meta("review_outage", None)
            self._advance(scheduler, runner)
            if self._reviews:
                runner.here("review sync", self._reviews.push)
        except NeedsWorkers:
            raise
        except BaseException:
            (steps := steps_for(self.context)).stopping.set()
            steps.paid_jobs.wait(self._progress)
            raise
        self._ledger.note_stop(None)
        status, is_new = self._status(), False
        self._mending.settle(is_finished=not status.is_open)
        if self._until is Stage.RELEASE and self._may_release(status):
            release, is_new = runner.here("release", self._cut)
            # The yields say what the newest release holds.
            status = self._status() if is_new else status
            status = status.model_copy(update={"release": str(release)})
        return self._result(**dict(status), model_calls=scheduler.model_calls, new_release=is_new)

    def _take_in(self, runner: Runner) -> None:
        self._ledger.photos.follow_reader()
        self._is_upgrade |= self._ledger.photos.are_reread()
        if self._mending.look():
            # A full reading of the sources stores their images again.
            self._ledger.db.set_meta("listing", None)
        self._ingest(runner)
        self._mending.mend(steps_for(self.context))

    def _announce(self, what: str, counts: dict[str, int], dollars: float) -> None:
        """Before the costly work that corrections have made necessary."""
        needs = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        price = f"That is about {money(dollars)}" if dollars else "No price is set for them"
        # A build that finds it needs workers starts again.
        if needs and what not in self._announced:
            self._announced.add(what)
            self._progress.say(
                f"Corrections or new settings raise new questions for {what}: about {needs}. "
                f"{price}, and [budget] in ccd.toml applies."
            )

    def _warn(self, warnings: list[str]) -> None:
        warnings = summed_up(warnings)
        for warning in warnings[:_MOST_WARNINGS]:
            self._progress.say(warning)
        if len(warnings) > _MOST_WARNINGS:
            self._progress.say("`ccd inspect` lists the corpus's other warnings.")

    @abstractmethod
    def _open(self) -> Context:
        """Read the settings, and open what they name."""

    @abstractmethod
    def _redo(self, stage: Stage, only: str | None, yes: bool) -> None: ...

    @abstractmethod
    def _ingest(self, runner: Runner) -> None: ...

    @abstractmethod
    def _advance(self, scheduler: Scheduler, runner: Runner) -> None: ...

    @abstractmethod
    def _status(self) -> Status: ...

    @abstractmethod
    def _may_release(self, status: Status) -> bool: ...

    @abstractmethod
    def _cut(self) -> tuple[Path, bool]:
        """The release that holds what is finished, and whether it had to be written."""
