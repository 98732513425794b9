"""Finds an image in the ledger by its id, the start of its id, or its name in the corpus."""

from dataclasses import dataclass

from ccd.pipeline.errors import InputError
from ccd.pipeline.hashing import ID_DIGITS
from ccd.pipeline.records import Screened, twin_id
from ccd.pipeline.store.ledger import Ledger
from ccd.pipeline.store.salts import EVERY_GROUP
from ccd.pipeline.store.slots import WHOLE_GROUP

_SHORTEST_PREFIX = 4


@dataclass(frozen=True)
class Target:
    anchor_id: str
    strategy: int = WHOLE_GROUP


EVERYTHING = Target(EVERY_GROUP)


def find(ledger: Ledger, text: str) -> Target:
    anchor_part, _, twin_part = text.partition("-")
    matches = ledger.db.run(
        "SELECT anchor_id FROM groups WHERE name = ? AND present", text
    ).fetchall()
    if matches:
        return Target(matches[0][0])
    if len(anchor_part) >= (ID_DIGITS if twin_part else _SHORTEST_PREFIX):
        matches = ledger.db.run(
            "SELECT anchor_id FROM groups WHERE anchor_id BETWEEN ?1 AND ?1 || 'g' LIMIT 2",
            anchor_part,
        ).fetchall()
    if len(matches) > 1:
        raise InputError(f"Several ids start with '{text}'. Give more of the id.")
    for (anchor_id,) in matches:
        if not twin_part:
            return Target(anchor_id)
        for key, slot in ledger.slots.of_group(anchor_id).items():
            screened = slot.read(Screened) if key.step == "screen" and slot.result else None
            if screened and twin_id(anchor_id, screened.picture).startswith(text):
                return Target(anchor_id, key.strategy)
    raise InputError(
        f"This workspace has no image '{text}'. Give an id from a release or its report, "
        "or an image's name as the corpus has it."
    )
