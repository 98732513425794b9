"""Finds the questions that a migrated ledger's groups answer. See engine/unrecorded.py."""

from contextlib import suppress

from ccd.backends.edit.remote import REPLY
from ccd.core.errors import Rejection
from ccd.core.files import write_atomically
from ccd.core.hashing import digest
from ccd.core.records import EditRequest
from ccd.engine.duplicates import DuplicateResolver
from ccd.engine.item_slots import Unfinished
from ccd.engine.unrecorded import QuestionRecorder
from ccd.pipeline.backends import TwinBackends, TwinContext
from ccd.pipeline.caption import CaptionRound
from ccd.pipeline.group import make_group
from ccd.pipeline.state import GroupRun
from ccd.store.claims import Claim
from ccd.store.ledger import Ledger

# These were left out of a paid reply's file name while they were off.
_OFF: dict[str, object] = {"extra": {}, "omit": (), "sizes": None}


class _StoredClaims(DuplicateResolver):
    """The slots say who lost, and the claims stay as they are."""

    def resolve(self, claim: Claim) -> None:
        pass

    def release(self, anchor_id: str, strategy: int) -> None:
        pass


def record_questions(ledger: Ledger, context: TwinContext) -> None:
    """It must come before anything changes what a group is asked. Departed groups count too."""
    if not (anchor_ids := ledger.slots.unrecorded_items()):
        return
    steps = context.steps
    claims = _StoredClaims(ledger, steps.pictures, radius=0)
    for anchor_id in anchor_ids:
        slots = QuestionRecorder(ledger, anchor_id, steps)
        for key, slot in slots.stored.items():
            written = slots.stored.get(key._replace(step="caption"))
            if key.step == "caption round" and written and written.question is None:
                slots.asked[key._replace(step="caption")] = slot.read(CaptionRound).request
        if stored := ledger.groups.get(anchor_id, even_if_gone=True):
            known = (stored.anchor, stored.finished, ledger.additions.of_group(anchor_id))
            with suppress(Rejection, Unfinished):
                make_group(GroupRun(steps, slots, claims, ledger.verdicts, *known))
        for key, request in slots.asked.items():
            if isinstance(request, EditRequest) and not (slot := slots.stored[key]).result:
                _keep_paid_edit(steps, request, slots.salt(key), slot.request)
        with ledger.db.transaction():
            slots.record()
            ledger.slots.give_up_recording(anchor_id)


def _keep_paid_edit(backends: TwinBackends, request: EditRequest, salt: int, job: str) -> None:
    """A half-done job's reply was named by its content, and now goes by the job's key."""
    if editor := backends.editor:
        made = editor.identity.model_dump(exclude={"version"})
        made["settings"] = {k: v for k, v in made["settings"].items() if _OFF.get(k, ...) != v}
        name = digest(made, request.model_dump(exclude=request.ASIDES), salt)
        with suppress(FileNotFoundError):
            old = backends.deps.root / "receipts" / f"{name}.reply"
            new = backends.deps.receipts.part(REPLY, job)
            write_atomically(new, old.read_bytes(), private=True)
            old.unlink()
