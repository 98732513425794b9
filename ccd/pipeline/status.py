"""Where a workspace that makes twins stands."""

from collections import Counter

from ccd.core.checker_scores import CheckerScore
from ccd.core.directions import Balance, Tally
from ccd.core.messages import money
from ccd.core.records import UNCHECKED, Record
from ccd.core.release_records import AspectYield
from ccd.core.releases import newest_release, read_counts
from ccd.core.taxonomy import load_taxonomy
from ccd.core.usage import Usage
from ccd.engine.status import Status, read_outcomes
from ccd.pipeline.stages import STAGES
from ccd.pipeline.yields import read_yields
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace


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
