"""Walks a group from its anchor to its captions, and says which jobs it still needs."""

from contextlib import suppress

from ccd.pipeline.engine.attempts import Accepted, Attempts
from ccd.pipeline.engine.claims import Claim, Claims
from ccd.pipeline.engine.members import finished_group, less_rejected
from ccd.pipeline.engine.toolkit import Toolkit
from ccd.pipeline.engine.trail import Trail, Unfinished
from ccd.pipeline.engine.work import Job
from ccd.pipeline.errors import Rejection
from ccd.pipeline.hashing import digest
from ccd.pipeline.records import (
    Captions,
    Described,
    GroupCaptions,
    LookAlike,
    LookAlikes,
    Proposal,
    Record,
    Stage,
)
from ccd.pipeline.release.rows import FinishedGroup
from ccd.pipeline.requests import CaptionRequest, PictureRequest, ProposeRequest
from ccd.pipeline.stages.propose import aspect_order
from ccd.pipeline.store.groups import Group, GroupState
from ccd.pipeline.store.ledger import Ledger
from ccd.pipeline.store.slots import WHOLE_GROUP, SlotKey


class CaptionRound(Record):
    """What one captioning of a group covered."""

    request: CaptionRequest
    # The captioner and the salt at the time.
    writer: str


class GroupWalk:
    """Depends only on the ledger and the settings, so it can be repeated at any time."""

    def __init__(
        self, ledger: Ledger, toolkit: Toolkit, claims: Claims, build: int, group: Group
    ) -> None:
        self._ledger = ledger
        self._toolkit = toolkit
        self._claims = claims
        self._group = group
        self._anchor = group.anchor
        self._trail = Trail(ledger, group.anchor.id, toolkit.steps, build)
        self._accepted: list[Accepted] = []
        self._rejected: set[str] = set()

    def walk(self) -> dict[SlotKey, Job]:
        try:
            finished = self._finish() if self._anchor_is_unique() else None
            state = GroupState.FINISHED if finished else GroupState.REJECTED
        except Unfinished:
            state, finished = GroupState.PENDING, self._group.finished
            if finished:
                keep_edits = self._toolkit.may_edit(self._anchor.credit.licence)
                finished = less_rejected(finished, self._rejected, keep_edits=keep_edits)
        anchor = self._anchor
        self._trail.save(unfinished=state is GroupState.PENDING)
        twins = len(finished.members) - 1 if finished and anchor.imported else len(self._accepted)
        self._ledger.groups.save(anchor.id, state, self._toolkit.basis, twins, finished)
        return self._trail.jobs

    def _is_settled(self) -> bool:
        """Whether any of the group has been released or shown to people."""
        held = self._claims.held(self._anchor.id, WHOLE_GROUP)
        is_pinned = any(slot.pinned for slot in self._trail.stored.values())
        return bool(self._anchor.imported or is_pinned or (held and held.settled))

    def _anchor_is_unique(self) -> bool:
        anchor = self._anchor
        claim = Claim(anchor.id, WHOLE_GROUP, anchor.id, anchor.picture, self._is_settled())
        if winner := self._claims.contest(claim):
            key, detail = SlotKey(WHOLE_GROUP, 0, "unique"), f"it is the same picture as {winner}"
            self._trail.reject(key, Stage.INGEST, "duplicate", detail)
            self._claims.release_twins(anchor.id, keep=set())
        return winner is None

    def _finish(self) -> FinishedGroup | None:
        if self._anchor.imported:
            return self._imported(self._anchor.imported)
        try:
            self._describe()
        except Rejection:
            return None
        proposal = self._propose()
        self._follow_strategies(proposal)
        originals, written = self._caption() if self._accepted else ((), None)
        return finished_group(self._anchor, proposal, self._accepted, originals, written)

    def _imported(self, blob: str) -> FinishedGroup:
        """A group from an earlier dataset stays as it was, and outranks any new copy of it."""
        group = FinishedGroup.model_validate_json(self._toolkit.pictures.blobs.get(blob))
        for number, twin in enumerate(group.members[1:], start=1):
            claim = Claim(self._anchor.id, number, twin.description.id, twin.picture, settled=True)
            self._claims.contest(claim)
        self._claims.release_twins(self._anchor.id, keep=set(range(1, len(group.members))))
        return group

    def _describe(self) -> None:
        """A photo that came without captions gets a model's, and is recorded as such."""
        if not self._anchor.captions:
            key, request = (
                SlotKey(WHOLE_GROUP, 0, "describe"),
                PictureRequest(anchor=self._anchor.picture),
            )
            described = self._trail.resolve(key, request).read(Described)
            self._anchor = self._anchor.model_copy(
                update={"captions": described.captions, "described_by": described.made_by}
            )

    def _propose(self) -> Proposal:
        anchor, toolkit = self._anchor, self._toolkit
        key = SlotKey(WHOLE_GROUP, 0, "propose")
        abilities = toolkit.abilities(anchor.credit.licence)
        with suppress(Rejection):
            if pinned := self._trail.pinned(key):
                return self._trail.pass_through(key, pinned).read(Proposal)
            if not abilities.methods:
                cause = (
                    f"{anchor.credit.licence} allows no edits" if toolkit.editor else "no editor"
                )
                proposal = Proposal(declined=(f"{cause}, and no search is configured",))
                self._trail.accept(key, Stage.PROPOSE, proposal)
                return proposal
            request = ProposeRequest(
                anchor_id=anchor.id,
                anchor=anchor.picture,
                captions=anchor.captions,
                abilities=abilities,
                aspects=aspect_order(
                    anchor.id, toolkit.taxonomy.ids, toolkit.settings.strategies.aspect_targets
                ),
                most=toolkit.settings.strategies.per_anchor,
                look_alikes=self._look_alikes(),
            )
            return self._trail.resolve(key, request).read(Proposal)
        return Proposal()

    def _look_alikes(self) -> tuple[LookAlike, ...]:
        if self._toolkit.proposer.uses_look_alikes and "survey" in self._toolkit.steps:
            with suppress(Rejection):
                request = PictureRequest(anchor=self._anchor.picture)
                return (
                    self._trail.resolve(SlotKey(WHOLE_GROUP, 0, "survey"), request)
                    .read(LookAlikes)
                    .found
                )
        return ()

    def _follow_strategies(self, proposal: Proposal) -> None:
        unfinished = set()
        for number, strategy in enumerate(proposal.strategies, start=1):
            attempts = Attempts(
                self._toolkit, self._claims, self._trail, self._anchor, number, strategy
            )
            try:
                if accepted := attempts.follow():
                    self._accepted.append(accepted)
                else:
                    self._claims.release(self._anchor.id, number)
            except Unfinished:
                unfinished.add(number)
            self._rejected |= attempts.rejected
        in_use = unfinished | {item.strategy_number for item in self._accepted}
        self._claims.release_twins(self._anchor.id, keep=in_use)
        if unfinished:
            raise Unfinished

    def _caption(self) -> tuple[Captions, GroupCaptions | None]:
        number, round_ = self._caption_round()
        self._trail.accept(SlotKey(WHOLE_GROUP, number, "caption round"), Stage.CAPTION, round_)
        try:
            key = SlotKey(WHOLE_GROUP, number, "caption")
            written = self._trail.resolve(key, round_.request).read(GroupCaptions)
        except Rejection:
            self._accepted = []
            return (), None
        for item in list(self._accepted):
            key = SlotKey(item.strategy_number, item.attempt, "captioned")
            if item.twin.id in written.twins:
                self._trail.accept(key, Stage.CAPTION)
            else:
                detail = written.dropped[item.twin.id]
                self._trail.reject(key, Stage.CAPTION, "indistinguishable", detail)
                self._accepted.remove(item)
        return round_.request.captions, written

    def _caption_round(self) -> tuple[int, CaptionRound]:
        """Losing a twin keeps captions that have been seen; gaining one starts a new round."""
        anchor, trail = self._anchor, self._trail
        twins = tuple(item.twin for item in self._accepted)
        writer = digest(
            self._toolkit.steps["caption"].fingerprint, trail.salt(Stage.CAPTION, WHOLE_GROUP)
        )
        rounds = sorted((key for key in trail.stored if key.step == "caption round"), reverse=True)
        for key in rounds:
            earlier = trail.stored[key].read(CaptionRound)
            unchanged = (earlier.writer, earlier.request.captions) == (writer, anchor.captions)
            if set(twins) <= set(earlier.request.twins) and (
                trail.pinned(key) or (unchanged and self._is_settled() and self._group.finished)
            ):
                return key.attempt, earlier
        request = CaptionRequest(
            anchor_id=anchor.id, anchor=anchor.picture, captions=anchor.captions, twins=twins
        )
        number = 1 + max((key.attempt for key in rounds if trail.pinned(key)), default=0)
        return number, CaptionRound(request=request, writer=writer)
