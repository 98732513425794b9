"""Finds the questions that a migrated ledger's groups answer. See engine/unrecorded.py."""

from contextlib import suppress

from ccd.backends.edit.hosted import HostedEditor
from ccd.backends.protocols import Identity
from ccd.backends.vlm.captioner import VlmCaptioner
from ccd.backends.vlm.chat import Question
from ccd.backends.vlm.replies import GroupReply
from ccd.core.errors import Rejection
from ccd.core.files import write_atomically
from ccd.core.hashing import digest
from ccd.core.records import CaptionRequest, Request
from ccd.engine.duplicates import DuplicateResolver
from ccd.engine.item_slots import Unfinished
from ccd.engine.unrecorded import QuestionRecorder
from ccd.pipeline.backends import TwinBackends
from ccd.pipeline.caption import CaptionRound
from ccd.pipeline.group import make_group
from ccd.pipeline.state import GroupRun
from ccd.pipeline.steps import TwinContext
from ccd.store.claims import Claim
from ccd.store.ledger import Ledger

# These were left out of a paid reply's file name while they were off.
_OFF = {"schema_in_prompt": False, "extra": {}, "omit": (), "sizes": None}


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
                make_group(GroupRun(steps.chosen, slots, claims, ledger.verdicts, *known))
        for key, request in slots.asked.items():
            if not (slot := slots.stored[key]).result:
                _keep_paid_parts(steps.chosen, request, slots.salt(key), slot.request)
        with ledger.db.transaction():
            slots.record()
            ledger.slots.give_up_recording(anchor_id)


def _keep_paid_parts(backends: TwinBackends, request: Request, salt: int, job: str) -> None:
    """A half-done job's replies were named by their content, and now go by the job's key."""
    editor, captioner = backends.editor, backends.captioner

    def name_of(identity: Identity, content: object) -> str:
        settings = {k: v for k, v in identity.settings.items() if k not in _OFF or v != _OFF[k]}
        return digest(
            identity.model_dump(exclude={"version"}) | {"settings": settings}, content, salt
        )

    def from_file(asked: Question[GroupReply], table: object) -> GroupReply:
        assert isinstance(captioner, VlmCaptioner)
        reply = captioner.reply_file(name_of(captioner.identity, asked.content())).read_bytes()
        write_atomically(captioner.reply_file(digest(job, asked.name, table)), reply)
        return asked.reply.model_validate_json(reply)

    with suppress(FileNotFoundError):
        if isinstance(request, CaptionRequest) and isinstance(captioner, VlmCaptioner):
            captioner.caption(request, from_file)
        elif isinstance(editor, HostedEditor):
            editor.reply_file(name_of(editor.identity, request)).rename(editor.reply_file(job))
