"""What became of each aspect's strategies, from proposal to release."""

from collections import Counter, defaultdict

from ccd.core.directions import Tally
from ccd.core.records import Strategy
from ccd.core.release_records import AspectYield, Counts
from ccd.pipeline.planned import plans_by_number
from ccd.store.cache import Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import WHOLE_GROUP
from ccd.store.yields import Yields

_MADE, _OPEN = "made", "open"
# It found no hit, or has no editor.
_NO_CANDIDATE = "no_candidate"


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
