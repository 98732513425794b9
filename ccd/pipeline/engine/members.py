"""Describes a finished group as a release will show it."""

from ccd.pipeline.engine.attempts import Accepted
from ccd.pipeline.records import Anchor, Captions, GroupCaptions, Proposal
from ccd.pipeline.release.rows import Description, FinishedGroup, Member, Provenance


def finished_group(
    anchor: Anchor,
    proposal: Proposal,
    accepted: list[Accepted],
    originals: Captions,
    written: GroupCaptions | None,
) -> FinishedGroup:
    """An anchor with no twin keeps its own captions."""
    written = written if accepted else None
    described = Description(
        id=anchor.id,
        anchor_id=None,
        origin="corpus",
        aspect=None,
        strategy=None,
        captions=written.anchor if written else anchor.captions,
        original_captions=originals if written else anchor.captions,
        source_image=anchor.source_image,
        split=anchor.split,
        licence=anchor.credit.licence,
        creator=anchor.credit.creator,
        source_url=anchor.credit.source_url,
        verification="machine",
        provenance=Provenance(
            title=anchor.credit.title,
            described_by=anchor.described_by,
            captioned_by=written and written.made_by,
        ),
    )
    members = [Member(picture=anchor.picture, description=described)]
    for item in sorted(accepted, key=lambda item: item.twin.id):
        assert written
        twin, credit = item.twin, item.hit.credit if item.hit else anchor.credit
        changes = {
            "id": twin.id,
            "anchor_id": anchor.id,
            "origin": twin.strategy.method,
            "aspect": twin.strategy.aspect,
            "strategy": twin.strategy,
            "captions": written.twins[twin.id],
            "licence": credit.licence,
            "creator": credit.creator,
            "source_url": credit.source_url,
            "provenance": Provenance(
                title=credit.title,
                found_as=item.hit and item.hit.name,
                described_by=anchor.described_by,
                proposed_by=proposal.made_by,
                made_by=item.hit.provider if item.hit else item.candidate.made_by,
                attempt=item.attempt,
                seed=item.candidate.seed,
                checked_by=item.check.made_by,
                captioned_by=written.made_by,
            ),
        }
        members.append(
            Member(picture=twin.picture, description=described.model_copy(update=changes))
        )
    return FinishedGroup(members=tuple(members))


def less_rejected(group: FinishedGroup, rejected: set[str], *, keep_edits: bool) -> FinishedGroup:
    """The last finished form of a reopened group, without the twins that may no longer appear."""
    first, *twins = group.members
    kept = [
        twin
        for twin in twins
        if twin.description.id not in rejected and (keep_edits or twin.description.origin != "edit")
    ]
    if not kept:
        was = first.description
        plain = {
            "captions": was.original_captions,
            "verification": "machine",
            "provenance": Provenance(
                title=was.provenance.title, described_by=was.provenance.described_by
            ),
        }
        first = Member(picture=first.picture, description=was.model_copy(update=plain))
    return FinishedGroup(members=(first, *kept))
