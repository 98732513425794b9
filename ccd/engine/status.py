"""Where a workspace and each of its items stand, for `ccd status` and `ccd why`."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import field_validator

from ccd.backends.protocols import LIGHT_RESOURCES
from ccd.core.errors import FaultCause, InputError
from ccd.core.messages import money
from ccd.core.records import Record
from ccd.core.releases import DamagedRelease, checksums_of, newest_release
from ccd.core.stages import INGEST, Stage, Stages
from ccd.store.cache import Outcome
from ccd.store.ledger import Ledger
from ccd.store.receipts import Spending
from ccd.store.slots import Slot
from ccd.store.workspace import Workspace

# Of an id, for it to stand for the whole.
SHORTEST_PREFIX = 4


class FunnelStage(Record):
    stage: str
    unit: str
    passed: int
    rejected: dict[str, int]
    waiting: int
    failed: int
    pending: int


class Blocker(Record):
    """Items that wait or have failed for one reason, with one item's message."""

    step: str
    reason: str
    count: int
    detail: str
    example: str
    cause: FaultCause | None = None

    def __str__(self) -> str:
        return f"{self.count} at {self.step} ({self.reason}): " * bool(self.count) + self.detail

    @field_validator("detail")
    @classmethod
    def _without_traceback(cls, detail: str) -> str:
        """`ccd why` shows all of a plug-in's failure."""
        return detail.splitlines()[-1] if "Traceback (most recent call last)" in detail else detail


class Status(Record):
    anchors: int
    waiting: int
    failed: int
    rejected: dict[str, int]
    release: str | None
    # Groups with steps still to come, whether or not something holds them up.
    unfinished_groups: int
    limit: int | None
    # Set where the limit takes a sample, and not the first anchors.
    sample_seed: int | None
    # The backend that is down and holds up the most items, such as "vlm" or "editor".
    server_needed: str | None
    holdups: tuple[Blocker, ...]
    funnel: tuple[FunnelStage, ...]
    # For each stage, the results that stand though older code or prompts gave them.
    older_results: dict[str, int]
    # In the workspace's whole life, at the prices in its settings.
    dollars_spent: float
    retracted_in_release: tuple[str, ...]

    @property
    @abstractmethod
    def contents(self) -> str: ...

    @property
    @abstractmethod
    def lack(self) -> str | None:
        """What a finished build has made none of, if it has nothing to show."""

    @property
    def remarks(self) -> list[str]:
        lines = [f"Spent in all: {money(self.dollars_spent)}."] * bool(self.dollars_spent)
        if held := len(self.retracted_in_release):
            lines.append(
                f"The newest release still holds {held} retracted image(s). Do not pass it on; a "
                "build cuts one without them."
            )
        return lines

    @property
    def pilot(self) -> str:
        """What a limit takes."""
        if self.sample_seed is None:
            return f"the first {self.limit} anchors"
        return f"a sample of {self.limit} anchors (seed {self.sample_seed})"

    @property
    def is_open(self) -> bool:
        return bool(self.unfinished_groups or self.failed or self.waiting)

    @property
    def faults(self) -> list[Blocker]:
        return [each for each in self.holdups if each.reason in ("failed", "backend_down")]

    @property
    def needs_another_build(self) -> bool:
        return bool(self.faults)


def read_outcomes(
    workspace: Workspace, ledger: Ledger, stages: Stages, anchors: int
) -> dict[str, Any]:
    """The fields of a `Status` that follow from the slots. Call it inside a transaction."""
    db = ledger.db
    resources = db.get_meta("lanes") or {}
    totals: Counter[tuple[str, str, str, str]] = Counter()
    older, makers = Counter[str](), ledger.makers.of_last_build()
    for stage, step, outcome, reason, maker_id, count in ledger.slots.tally():
        totals[stage, step, outcome, reason] += count
        if step in makers and (maker := ledger.makers.get(maker_id or "")):
            is_older = maker.is_older_than(makers[step])
        else:
            # No build has run since the migration, and the next one renews the free results.
            is_older = maker_id != "" and not makers and resources.get(step) not in LIGHT_RESOURCES
        older[stage] += count * (is_older and outcome in (Outcome.DONE, Outcome.REJECTED))
    counts = [(*kind, count) for kind, count in totals.items()]
    counts += [("ingest", "", "rejected", *reason) for reason in ledger.skipped.by_reason()]
    holdups = tuple(
        _blocker(ledger, *row) for row in counts if row[2] in (Outcome.WAITING, Outcome.FAILED)
    )
    if outage := db.get_meta("review_outage"):
        holdups += (
            Blocker(step="review", reason="backend_down", count=0, detail=outage, example=""),
        )
    if cause := ledger.stop():
        holdups += (Blocker(step="build", reason="accident", count=0, detail=cause, example=""),)
    down = Counter[str]()
    for blocker in holdups:
        if blocker.reason == "backend_down":
            down[resources.get(blocker.step, blocker.step)] += blocker.count
    funnel = tuple(_funnel_stage(stage, counts, anchors) for stage in stages if stage.unit)
    newest = newest_release(workspace.releases)
    retracted, held = ledger.takedowns.pictures(), set[str]()
    with suppress(DamagedRelease):
        held = {Path(name).stem for name in checksums_of(newest)} if retracted and newest else held
    return {
        "retracted_in_release": sorted(held.intersection(retracted)),
        "anchors": anchors,
        "waiting": sum(stage.waiting for stage in funnel),
        "failed": sum(stage.failed for stage in funnel),
        "rejected": dict(sorted(sum((Counter(s.rejected) for s in funnel), Counter()).items())),
        "release": str(newest) if newest else None,
        "limit": db.get_meta("limit"),
        "sample_seed": db.get_meta("sample_seed"),
        "server_needed": max(down, key=down.__getitem__, default=None),
        "holdups": holdups,
        "funnel": funnel,
        "dollars_spent": Spending(workspace.root).total(),
        "older_results": {stage: older[stage] for stage in stages.names if older[stage]},
    }


def _blocker(
    ledger: Ledger, stage: str, step: str, outcome: str, reason: str | None, count: int
) -> Blocker:
    item_id, slot = ledger.slots.example(stage, step, outcome, reason)
    shown = {"detail": slot.detail, "example": item_id, "cause": slot.cause}
    return Blocker(step=step, reason=reason or outcome, count=count, **shown)


def _funnel_stage(
    stage: Stage, counts: list[tuple[str, str, str, str, int]], anchors: int
) -> FunnelStage:
    outcomes: Counter[str] = Counter()
    rejected: Counter[str] = Counter()
    for at, step, outcome, reason, count in counts:
        if at != stage.name:
            continue
        if outcome == Outcome.REJECTED:
            rejected[reason] += count
        elif outcome != Outcome.DONE or stage.passes_at(step):
            outcomes[outcome] += count
    return FunnelStage(
        stage=stage.name,
        unit=stage.unit,
        passed=anchors if stage.name == INGEST else outcomes[Outcome.DONE],
        rejected=dict(rejected.most_common()),
        waiting=outcomes[Outcome.WAITING],
        failed=outcomes[Outcome.FAILED],
        pending=outcomes[Outcome.PENDING],
    )


@dataclass
class Line:
    text: str
    outcome: Outcome | None = None
    below: list["Line"] = field(default_factory=list)
    # Nothing that the user does can change it.
    is_final: bool = False


def explain(ledger: Ledger, text: str, history: Callable[[Ledger, str], Line]) -> Line:
    """`history` is the recipe's account. It raises `InputError` for what was never taken in."""
    for item_id in (text, *ledger.groups.named(text)):
        if retracted := ledger.takedowns.why(item_id):
            when, reason = retracted
            return Line(f"{item_id} was retracted on {when[:10]}: {reason}", is_final=True)
    try:
        return history(ledger, text)
    except InputError:
        if not (skipped := ledger.skipped.why(text)):
            raise
        reason, detail = skipped
        return Line(f"{text} was rejected at ingest as {reason}: {detail}", Outcome.REJECTED)


def step_line(step: str, slot: Slot, detail: str, remark: str = "") -> Line:
    outcome = f"{slot.outcome} ({slot.reason})" if slot.reason else str(slot.outcome)
    return Line(f"{step}: {outcome}{remark}{f'. {detail}' if detail else ''}", slot.outcome)
