"""Describes a finished group as a release will show it."""

from collections.abc import Callable

from ccd.pipeline.engine.attempts import Accepted
from ccd.pipeline.engine.captioning import Captioned
from ccd.pipeline.records import Anchor
from ccd.pipeline.release.rows import Description, FinishedGroup, Member, Provenance
from ccd.pipeline.review.settings import Gate

Passed = dict[Gate, tuple[str, ...]]


def _reviews(passed: Passed) -> dict[str, tuple[str, ...]]:
    return {
        "gates_passed": tuple(gate.value for gate in Gate if passed.get(gate)),
        "reviewers": tuple(sorted({who for people in passed.values() for who in people})),
    }


def finished_group(
    anchor: Anchor,
    proposed_by: str | None,
    strategy_reviewers: tuple[str, ...],
    accepted: list[Accepted],
    captioned: Captioned,
) -> FinishedGroup:
    """An anchor with no twin keeps its own captions."""
    captioned = captioned if accepted else Captioned(anchor.captions, {anchor.id: anchor.captions})
    shared = Provenance(described_by=anchor.described_by, captioned_by=captioned.made_by)
    passed = {Gate.CAPTIONS: captioned.reviewers}
    described = Description(
        id=anchor.id,
        anchor_id=None,
        origin="corpus",
        aspect=None,
        strategy=None,
        captions=captioned.by_image[anchor.id],
        original_captions=captioned.originals,
        source_image=anchor.source_image,
        split=anchor.split,
        licence=anchor.credit.licence,
        creator=anchor.credit.creator,
        source_url=anchor.credit.source_url,
        verification="human" if captioned.reviewers else "machine",
        provenance=shared.model_copy(update={"title": anchor.credit.title, **_reviews(passed)}),
    )
    members = [Member(picture=anchor.picture, description=described)]
    for item in sorted(accepted, key=lambda item: item.twin.id):
        twin, credit = item.twin, item.hit.credit if item.hit else anchor.credit
        how = {
            "title": credit.title,
            "found_as": item.hit and item.hit.name,
            "proposed_by": proposed_by,
            "made_by": item.hit.provider if item.hit else item.candidate.made_by,
            "attempt": item.attempt,
            "seed": item.candidate.seed,
            "checked_by": item.check.made_by,
            **_reviews(passed | {Gate.STRATEGIES: strategy_reviewers, Gate.TWINS: item.reviewers}),
        }
        changes = {
            "id": twin.id,
            "anchor_id": anchor.id,
            "origin": twin.strategy.method,
            "aspect": twin.strategy.aspect,
            "strategy": twin.strategy,
            "captions": captioned.by_image[twin.id],
            "licence": credit.licence,
            "creator": credit.creator,
            "source_url": credit.source_url,
            "verification": "human" if captioned.reviewers and item.reviewers else "machine",
            "provenance": shared.model_copy(update=how),
        }
        members.append(
            Member(picture=twin.picture, description=described.model_copy(update=changes))
        )
    return FinishedGroup(members=tuple(members))


def less_rejected(
    group: FinishedGroup, is_rejected: Callable[[Description], bool]
) -> FinishedGroup:
    """The last finished form of a reopened group, without the twins that may no longer appear."""
    first, *twins = group.members
    kept = [twin for twin in twins if not is_rejected(twin.description)]
    if twins and not kept:
        was = first.description
        provenance = Provenance(
            title=was.provenance.title, described_by=was.provenance.described_by
        )
        plain = {
            "captions": was.original_captions,
            "verification": "machine",
            "provenance": provenance,
        }
        first = Member(picture=first.picture, description=was.model_copy(update=plain))
    return FinishedGroup(members=(first, *kept))
