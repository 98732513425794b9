"""Asks for strategies, and keeps those that can be carried out."""

from ccd.pipeline.backends.protocols import Proposer
from ccd.pipeline.hashing import draw_from
from ccd.pipeline.records import Proposal
from ccd.pipeline.requests import ProposeRequest


def propose(proposer: Proposer, request: ProposeRequest) -> Proposal:
    proposal = proposer.propose(request)
    kept, declined = [], list(proposal.declined)
    has_style_twin = False
    for strategy in proposal.strategies:
        restyles = strategy.operation == "restyle" or strategy.aspect.startswith("style.")
        if strategy.aspect not in request.aspects:
            declined.append(f"{strategy.aspect} is not among the aspects wanted")
        elif not request.abilities.can_deliver(strategy):
            declined.append(f"no configured backend can do this: {strategy.instruction}")
        elif strategy not in kept and not (restyles and has_style_twin):
            kept.append(strategy)
            has_style_twin |= restyles
    return Proposal(
        key_details=proposal.key_details,
        strategies=tuple(kept[: request.most]),
        declined=tuple(declined),
        made_by=proposer.identity.label,
    )


def aspect_order(
    anchor_id: str, aspects: tuple[str, ...], targets: dict[str, float]
) -> tuple[str, ...]:
    """A draw seeded on the anchor, in which an aspect comes early as often as its target asks."""
    unnamed = [aspect for aspect in aspects if aspect not in targets]
    rest = max(0, 1 - sum(targets.values())) / max(len(unnamed), 1)
    shares = {aspect: targets.get(aspect, rest) for aspect in aspects}
    draw = draw_from(anchor_id, "aspects")
    luck = {aspect: draw.random() for aspect in aspects}
    wanted = [aspect for aspect in aspects if shares[aspect] > 1e-9]
    return tuple(sorted(wanted, key=lambda aspect: luck[aspect] / shares[aspect]))
