"""Which blobs the ledger names, and what depends on those that are lost."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ccd.store.database import LedgerPart
from ccd.store.references import IS_SPENT

# A result is JSON inside JSON, so its quotes may be escaped. A JPEG's result is its bare name.
_BLOB = re.compile(r'(?:blob|imported|result)\\*": ?\\*"([0-9a-f]{64})')
_RECORDS = (
    "SELECT anchor FROM groups",
    "SELECT finished FROM groups",
    "SELECT result FROM slots WHERE NOT freed",
    "SELECT answer FROM cache",
    "SELECT addition FROM additions",
    "SELECT picture FROM retractions",
    "SELECT task FROM review_tasks",
)
_WRITTEN_OFF = "blobs written off"


def blobs_in(text: str | None) -> list[str]:
    return _BLOB.findall(text) if text else []


class Use(NamedTuple):
    """A step of a group in the corpus whose result holds a lost blob."""

    blob: str
    anchor_id: str
    name: str
    step: str
    stage: str
    maker: str | None
    pinned: bool
    # False for an image that came through `ccd add`.
    was_requested: bool


class LostBlobs(LedgerPart):
    def named(self) -> Iterator[str]:
        for query in _RECORDS:
            for (text,) in self._db.run(query):
                yield from blobs_in(text)
        yield from filter(None, [self._db.get_meta("pool_index")])

    def among(self, stored: set[str]) -> set[str]:
        """Those that are named, and neither stored nor written off."""
        lost = {blob for blob in self.named() if blob not in stored}
        return lost - set(self._db.get_meta(_WRITTEN_OFF) or ())

    def uses(self, lost: set[str]) -> list[Use]:
        rows = self._db.run(
            "SELECT result, anchor_id, name, step, stage, maker, pinned, request != '' "
            "FROM slots JOIN groups USING (anchor_id) "
            f"WHERE present AND live AND NOT freed AND NOT {IS_SPENT}"
        )
        return [Use(blob, *row[1:]) for row in rows for blob in lost.intersection(blobs_in(row[0]))]

    def reopen(self, uses: list[Use]) -> None:
        """Forget these steps' results, so that the next walk asks for them again."""
        self._db.run_many(
            "DELETE FROM slots WHERE anchor_id = ? AND step = ? AND instr(result, ?)",
            ((use.anchor_id, use.step, use.blob) for use in uses),
        )
        self._db.run_many(
            "UPDATE groups SET state = 'pending' WHERE anchor_id = ?",
            ((use.anchor_id,) for use in uses),
        )

    def forget_answers(self, lost: set[str]) -> None:
        rows = self._db.run("SELECT request, answer FROM cache")
        naming = [(request,) for request, answer in rows if lost.intersection(blobs_in(answer))]
        self._db.run_many("DELETE FROM cache WHERE request = ?", naming)

    def write_off(self, lost: set[str]) -> None:
        self._db.set_meta(_WRITTEN_OFF, sorted({*lost, *(self._db.get_meta(_WRITTEN_OFF) or ())}))
