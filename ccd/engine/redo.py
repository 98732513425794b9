"""Has a stage done again, though its results are cached or pinned."""

from dataclasses import dataclass

from ccd.core.errors import InputError
from ccd.core.progress import Progress
from ccd.core.stages import Stages
from ccd.store.ledger import Ledger
from ccd.store.slots import EVERY_GROUP, WHOLE_GROUP


@dataclass(frozen=True)
class Target:
    anchor_id: str
    strategy: int = WHOLE_GROUP


EVERYTHING = Target(EVERY_GROUP)


def redo(
    ledger: Ledger, stages: Stages, stage: str, target: Target, yes: bool, progress: Progress
) -> None:
    strategy = target.strategy if stages[stage].per_twin else WHOLE_GROUP
    subjects = ledger.slots.pinned_requests(stages.since(stage), target.anchor_id, strategy)
    verdicts = sum(len(ledger.verdicts.standing(subject)) for subject in subjects)
    if verdicts and not yes:
        raise InputError(
            f"Redoing {stage} would set aside {verdicts} verdict(s) from people. "
            "Add --yes to go on, or narrow it with --only ID."
        )
    progress.say(f"Redoing {stage} sets aside {verdicts} verdict(s).")
    with ledger.db.transaction():
        ledger.slots.unpin(stages.since(stage), target.anchor_id, strategy)
        ledger.slots.give_up_recording(target.anchor_id, stage)
        ledger.salts.raise_salt(stage, target.anchor_id, strategy)
        ledger.groups.reopen(target.anchor_id)
