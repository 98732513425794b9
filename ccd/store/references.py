"""Which blobs the ledger names and needs, and what follows when some are freed or lost."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from ccd.store.database import LedgerPart
from ccd.store.pictures import BlobStore

# Any SHA-256 counts as a name, so that a new field in a record cannot be overlooked.
_NAME = re.compile(r"[0-9a-f]{64}")
_FREE_MAKERS = re.compile(r"pool|download|file|pixel \w+")
# An attempt that the screen or the checker turned down keeps its outcome without its pixels.
_IS_SPENT = """EXISTS (
    SELECT 1 FROM slots AS judged
    WHERE (judged.anchor_id, judged.strategy, judged.attempt)
        = (slots.anchor_id, slots.strategy, slots.attempt)
    AND judged.step IN ('screen', 'check') AND +judged.outcome = 'rejected' AND +judged.live
)"""
_NEEDED_SLOTS = f"""slots LEFT JOIN groups USING (anchor_id) LEFT JOIN cache USING (request)
    WHERE pinned OR (present AND state IN ('pending', 'in review')) OR (live AND NOT {_IS_SPENT})
"""
_NEEDING = (
    "SELECT anchor, finished FROM groups",
    # An answer may be in the cache before it is in its slot.
    f"SELECT result, answer FROM {_NEEDED_SLOTS}",
    "SELECT addition FROM additions",
    "SELECT picture FROM claims",
    "SELECT picture FROM retractions",
    "SELECT task FROM review_tasks",
    "SELECT answer FROM verdicts",
    "SELECT value FROM meta WHERE key NOT IN ('blobs written off', 'drawn')",
)
# A result is JSON inside JSON, so its quotes may be escaped. A JPEG's result is its bare name.
_BLOB = re.compile(r'(?:blob|imported|result)\\*": ?\\*"([0-9a-f]{64})')
_NAMING = (
    "SELECT anchor FROM groups",
    "SELECT finished FROM groups",
    "SELECT result FROM slots WHERE NOT freed",
    "SELECT answer FROM cache",
    "SELECT addition FROM additions",
    "SELECT picture FROM claims",
    "SELECT picture FROM retractions",
    "SELECT task FROM review_tasks",
)
_WRITTEN_OFF = "blobs written off"


def names_in(*texts: str | None) -> set[str]:
    return {name for text in texts if text for name in _NAME.findall(text)}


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


class References(LedgerPart):
    def needed(self, blobs: BlobStore) -> Iterator[str]:
        for query in _NEEDING:
            for row in self._db.run(query):
                yield from names_in(*row)
        for imported in self._db.column("SELECT json_extract(anchor, '$.imported') FROM groups"):
            if imported:
                yield from names_in(blobs.get(imported).decode())

    def paid_edits(self) -> Iterator[str]:
        """Each that cost money or a GPU, unless its photo is retracted. A build may yet use it."""
        query = (
            "SELECT json_extract(answer, '$.result') FROM cache WHERE answer LIKE '%made_by%' "
            "AND request NOT IN (SELECT request FROM slots JOIN retractions ON item_id = anchor_id)"
        )
        for (result,) in self._db.run(query):
            found = json.loads(result or "{}")
            if "blob" in found and not _FREE_MAKERS.fullmatch(found.get("made_by", "file")):
                yield found["blob"]

    def forget_departed_groups(self, released_groups: set[str], *, paid: bool) -> None:
        """Those that have left the corpus, and that no release holds and no person has seen."""
        # Only its slots say what a migrated group's answers are for.
        unseen = self._db.run(
            "SELECT anchor_id FROM groups WHERE NOT present AND NOT EXISTS (SELECT 1 FROM slots "
            "WHERE anchor_id = groups.anchor_id AND (pinned OR question IS NULL AND NOT ?))",
            paid,
        )
        departed = [row for row in unseen if row[0] not in released_groups]
        for table in ("groups", "slots", "lost_to"):
            self._db.run_many(f"DELETE FROM {table} WHERE anchor_id = ?", departed)

    def forget_answers(self, blobs: set[str]) -> None:
        """An answer that names one of them has to be asked for again, should it ever be wanted."""
        requests = self._naming("SELECT request, answer FROM cache", blobs)
        self._db.run_many("DELETE FROM cache WHERE request = ?", requests)

    def forget_blobs(self, blobs: set[str]) -> None:
        self.forget_answers(blobs)
        slots = self._naming("SELECT rowid, result FROM slots", blobs)
        self._db.run_many("DELETE FROM slots WHERE rowid = ? AND NOT live", slots)
        self._db.run_many("UPDATE slots SET freed = 1 WHERE rowid = ?", slots)

    def _naming(self, query: str, blobs: set[str]) -> list[tuple[object]]:
        return [(key,) for key, text in self._db.run(query) if blobs & names_in(text)]

    def named(self) -> Iterator[str]:
        for query in _NAMING:
            for (text,) in self._db.run(query):
                yield from _BLOB.findall(text or "")
        yield from filter(None, [self._db.get_meta("pool_index")])

    def among(self, stored: set[str]) -> set[str]:
        """Those that are named, and neither stored nor written off."""
        lost = {blob for blob in self.named() if blob not in stored}
        return lost - set(self._db.get_meta(_WRITTEN_OFF) or ())

    def uses(self, lost: set[str]) -> list[Use]:
        rows = self._db.run(
            "SELECT result, anchor_id, name, step, stage, maker, pinned, request != '' "
            "FROM slots JOIN groups USING (anchor_id) "
            f"WHERE present AND live AND result NOT NULL AND NOT freed AND NOT {_IS_SPENT} "
            "AND anchor_id NOT IN (SELECT item_id FROM retractions)"
        )
        return [Use(blob, *at) for text, *at in rows for blob in lost & set(_BLOB.findall(text))]

    def forget_uses(self, uses: list[Use]) -> None:
        """The next walk then asks for these steps' results again."""
        query = "DELETE FROM slots WHERE anchor_id = ? AND step = ? AND instr(result, ?)"
        self._db.run_many(query, ((use.anchor_id, use.step, use.blob) for use in uses))

    def write_off(self, lost: set[str]) -> None:
        self._db.set_meta(_WRITTEN_OFF, sorted({*lost, *(self._db.get_meta(_WRITTEN_OFF) or ())}))
