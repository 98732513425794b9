"""What the ledger keeps of the checker's trials on cases with known answers."""

from pydantic import BaseModel

from ccd.core.checker_scores import CheckerScore
from ccd.store.ledger import Ledger

KEY = "trials"


class Trials(BaseModel):
    # By role and model.
    scores: dict[str, CheckerScore] = {}
    # Those of them that ended in failure.
    failed: set[str] = set()
    cases_drawn: int = 0
    # By role, the anchors and strategies that it has judged since it last proved itself.
    unconfirmed: dict[str, list[tuple[str, int]]] = {}


def read_trials(ledger: Ledger) -> Trials:
    return Trials.model_validate(ledger.db.get_meta(KEY) or {})


def checker_scores(ledger: Ledger) -> tuple[CheckerScore, ...]:
    """Over all builds. One that has failed is left out, since what it judged in doubt is undone."""
    trials = read_trials(ledger)
    return tuple(score for key, score in sorted(trials.scores.items()) if key not in trials.failed)
