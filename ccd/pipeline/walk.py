"""Walks a group through the stages, and stores how far it came."""

from contextlib import suppress
from functools import partial

from ccd.backends.edit.remote import REPLY
from ccd.core.errors import Rejection
from ccd.core.files import write_atomically
from ccd.core.hashing import digest
from ccd.core.records import EditRequest
from ccd.core.release_records import Description, FinishedGroup, less_rejected
from ccd.engine.duplicates import DuplicateResolver
from ccd.engine.item_slots import ItemSlots, QuestionRecorder, Unfinished
from ccd.engine.jobs import Job, Runner
from ccd.pipeline.amendments import with_fixes
from ccd.pipeline.backends import TwinBackends, TwinContext
from ccd.pipeline.caption import CaptionRound
from ccd.pipeline.corrected_captions import as_corrected
from ccd.pipeline.group import make_group
from ccd.pipeline.propose import Waves
from ccd.pipeline.state import GroupRun
from ccd.store.claims import Claim
from ccd.store.groups import GroupState
from ccd.store.ledger import Ledger
from ccd.store.slots import SlotKey

# These were left out of a paid reply's file name while they were off.
_OFF: dict[str, object] = {"extra": {}, "omit": (), "sizes": None}


class GroupPlan:
    def __init__(self, ledger: Ledger, context: TwinContext, runner: Runner) -> None:
        self._ledger, self._steps, self._within = ledger, context.steps, runner.here
        record_questions(ledger, context)
        radius = context.settings.screen.duplicate_radius
        self._claims = DuplicateResolver(ledger, self._steps.pictures, radius)
        self.to_replan = self._claims.to_replan
        self.waves = Waves(ledger, self._steps.taxonomy)

    def due(self) -> list[str]:
        return self._ledger.groups.due(self._steps.plan_hash)

    def walk(self, slots: ItemSlots) -> dict[SlotKey, Job]:
        ledger, steps, item_id = self._ledger, self._steps, slots.item_id
        if not (stored := ledger.groups.get(item_id)):
            return {}
        known = (stored.anchor, stored.finished, ledger.additions.of_group(item_id))
        group = GroupRun(steps, slots, self._claims, ledger.verdicts, *known, self._within)
        form: FinishedGroup | None
        try:
            finished = make_group(group)
            state, form, twins = GroupState.FINISHED, finished, len(finished.members) - 1
        except Rejection:
            state, form, twins = GroupState.REJECTED, None, 0
        except Unfinished:
            state = GroupState.IN_REVIEW if slots.waits_only_for_people() else GroupState.PENDING
            form = group.last and less_rejected(group.last, partial(_is_rejected, group))
            twins = len(group.accepted)
        form = form and as_corrected(form, group.anchor)
        form = form and with_fixes(group, form)
        slots.save(unfinished=state in (GroupState.PENDING, GroupState.IN_REVIEW))
        ledger.groups.save(item_id, state, steps.plan_hash, twins, form)
        return self.waves.guided(item_id, slots.jobs)


def _is_rejected(group: GroupRun, twin: Description) -> bool:
    may_edit = group.settings.may_edit(group.anchor.credit.licence)
    return twin.id in group.rejected or (twin.origin == "edit" and not may_edit)


class _StoredClaims(DuplicateResolver):
    """The slots say who lost, and the claims stay as they are."""

    def resolve(self, claim: Claim) -> None:
        pass

    def release(self, anchor_id: str, strategy: int) -> None:
        pass


def record_questions(ledger: Ledger, context: TwinContext) -> None:
    """Finds the questions that a migrated ledger's groups answer. See `QuestionRecorder`.

    It must come before anything changes what a group is asked. Departed groups count too.
    """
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
