"""Asks for strategies, and keeps those that can be carried out."""

from ccd.pipeline.backends.protocols import Proposer
from ccd.pipeline.records import Proposal
from ccd.pipeline.requests import ProposeRequest


def propose(proposer: Proposer, request: ProposeRequest) -> Proposal:
    proposal = proposer.propose(request)
    kept, declined = [], list(proposal.declined)
    has_style_twin = False
    for strategy in proposal.strategies:
        restyles = strategy.operation == "restyle" or strategy.aspect.startswith("style.")
        if strategy.aspect not in request.aspects:
            declined.append(f"{strategy.aspect} is not in the taxonomy")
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
