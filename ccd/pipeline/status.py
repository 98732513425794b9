"""Where a workspace that makes twins stands, and what became of each aspect's strategies."""

from collections import Counter, defaultdict

from ccd.core.checker_scores import CheckerScore
from ccd.core.directions import Balance, Tally
from ccd.core.messages import money
from ccd.core.records import UNCHECKED, Record, Strategy
from ccd.core.release_records import AspectYield, Counts
from ccd.core.releases import newest_release, read_counts
from ccd.core.taxonomy import load_taxonomy
from ccd.core.usage import Usage
from ccd.engine.status import Status, read_outcomes
from ccd.pipeline.planned import plans_by_number
from ccd.pipeline.stages import STAGES
from ccd.store.cache import Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import WHOLE_GROUP, Yields
from ccd.store.workspace import Workspace

_MADE, _OPEN = "made", "open"
# It found no hit, or has no editor.
_NO_CANDIDATE = "no_candidate"


class Cost(Record):
    """All builds' spending, divided by the twins accepted."""

    attempts: float
    model_calls: float
    input_tokens: float
    output_tokens: float
    # Summed over requests, so that requests in parallel count more than once.
    seconds: float
    dollars: float = 0.0


class TwinStatus(Status):
    twins: int
    per_twin: Cost | None
    # The accepted edits: pasted, as_delivered or redrawn.
    alignment: dict[str, int]
    yields: tuple[AspectYield, ...]
    balance: Balance
    # How the model has done on cases with known answers, and the twins that no model has checked.
    checker: tuple[CheckerScore, ...]
    unchecked: int
    rejected_page: str | None

    @property
    def contents(self) -> str:
        unfinished = f", {self.unfinished_groups} groups unfinished" * bool(self.unfinished_groups)
        return f"{self.anchors} anchors, {self.twins} twins{unfinished}"

    @property
    def lack(self) -> str | None:
        return "twin" if self.release and not (self.twins or self.is_open) else None

    @property
    def remarks(self) -> list[str]:
        lines = [str(self.balance)] * bool(self.twins) + super().remarks
        lines += [f"{score}." for score in self.checker]
        if self.unchecked:
            lines.append(f"No model has checked {self.unchecked} of the candidates that passed.")
        if self.rejected_page:
            lines.append(f"{self.rejected_page} shows the rejected pairs, and what was found.")
        if cost := self.per_twin:
            tokens = f", {cost.input_tokens:.0f} tokens in, {cost.output_tokens:.0f} out"
            paid = f"{money(cost.dollars)}: " * bool(cost.dollars)
            lines.append(
                f"Each twin cost {paid}{cost.attempts:.1f} edits or downloads"
                f"{tokens * bool(cost.input_tokens)} and {cost.seconds:.1f} request-seconds."
            )
        if self.alignment:
            pasted, redrawn = (self.alignment.get(kind, 0) for kind in ("pasted", "redrawn"))
            unaligned = f" ({redrawn} of them redrawn, so that they could not be aligned)"
            lines.append(
                f"Edits: {pasted} pasted back onto their anchor, "
                f"{sum(self.alignment.values()) - pasted} kept as delivered"
                f"{unaligned * bool(redrawn)}."
            )
        return lines


def read_status(workspace: Workspace, ledger: Ledger) -> TwinStatus:
    newest, tally = newest_release(workspace.releases), Tally(load_taxonomy(workspace.root))
    with ledger.db.transaction():
        anchors, twins, unfinished = ledger.groups.totals()
        outcomes = read_outcomes(workspace, ledger, STAGES, anchors)
        dollars = outcomes["dollars_spent"]
        return TwinStatus(
            **outcomes,
            twins=twins,
            yields=read_yields(ledger, read_counts(newest) if newest else None, tally),
            balance=tally.balance,
            alignment=ledger.slots.kinds_done("caption", "captioned"),
            checker=ledger.trials().standing(),
            unchecked=ledger.slots.kinds_done("check", "check").get(UNCHECKED, 0),
            rejected_page=str(page) if (page := workspace.rejected_page).is_file() else None,
            unfinished_groups=unfinished,
            per_twin=_per_twin(ledger.spend.by_step(), dollars, twins) if twins else None,
        )


def _per_twin(spent: dict[str, tuple[int, Usage]], dollars: float, twins: int) -> Cost:
    totals: Counter[str] = Counter()
    for step, (jobs, usage) in spent.items():
        totals.update(vars(usage), attempts=jobs * step.startswith(("edit", "fetch")))
    shares = {name: round(totals[name] / twins, 2) for name in Cost.model_fields}
    return Cost(**shares | {"dollars": round(dollars / twins, 6)})


def read_yields(
    ledger: Ledger, released: Counts | None, tally: Tally | None = None
) -> tuple[AspectYield, ...]:
    """The twins are added to `tally` on the way."""
    queries, twins = Yields(ledger.db), Counter[str]()
    for aspect, strategy in queries.twins():
        twins[aspect] += 1
        if tally and strategy:
            tally.add(Strategy.model_validate_json(strategy))
    fates = _fates(queries, _fulfilled(ledger))
    in_release, capped = (released.aspects, released.over_max_share) if released else ({}, {})
    found = []
    for aspect in sorted({*fates, *twins, *in_release}):
        own = fates[aspect]
        proposed, made, in_progress = own.total(), own.pop(_MADE, 0), own.pop(_OPEN, 0)
        found.append(
            AspectYield(
                aspect=aspect,
                proposed=proposed,
                lost=dict(sorted(own.items(), key=lambda item: (-item[1], item[0]))),
                in_progress=in_progress,
                relabelled=twins.get(aspect, 0) - made,
                twins=twins.get(aspect, 0),
                over_max_share=capped.get(aspect, 0),
                released=in_release.get(aspect, 0),
            )
        )
    return tuple(found)


def _fulfilled(ledger: Ledger) -> set[tuple[str, int]]:
    """The anchor and number of each plan whose instruction an added twin has."""
    found = set()
    for anchor in ledger.additions.anchors():
        twins = {n for n, added in ledger.additions.of_group(anchor).items() if added.blob}
        plans = plans_by_number(ledger, anchor)
        made = {plans.pop(number).instruction for number in twins}
        found |= {(anchor, number) for number, plan in plans.items() if plan.instruction in made}
    return found


def _fates(queries: Yields, fulfilled: set[tuple[str, int]]) -> dict[str, Counter[str]]:
    """A strategy counts once, with the reason of its last attempt."""
    last: dict[tuple[str, int], str] = {}
    waiting = set()
    for anchor, number, step, outcome, reason in queries.turning_points():
        if outcome == Outcome.REJECTED:
            last[anchor, number] = reason
        elif outcome == Outcome.DONE:
            last[anchor, number] = _MADE if step == "captioned" else _OPEN
        else:
            waiting.add((anchor, number))
    fates: dict[str, Counter[str]] = defaultdict(Counter)
    for anchor, number, aspect, is_finished in queries.strategies():
        fate = last.get((anchor, number))
        # The added twin counts in its place, unless the plan has a twin of its own as well.
        if (anchor, number) in fulfilled and fate != _MADE:
            continue
        if not is_finished and (fate in (None, _MADE) or (anchor, number) in waiting):
            fate = _OPEN
        elif is_finished and fate == _OPEN:
            # It passed, and then its group could not be captioned.
            fate = last.get((anchor, WHOLE_GROUP), "dropped")
        fates[aspect][fate or _NO_CANDIDATE] += 1
    return fates
