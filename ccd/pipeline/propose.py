"""Propose: asks for strategies, and keeps those that can be carried out."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import get_args

from ccd.backends.protocols import Proposer
from ccd.backends.search.pool import PoolSearcher
from ccd.core.directions import direction_of, leads_of
from ccd.core.errors import InputError, Rejection
from ccd.core.files import CONFIG_FILE
from ccd.core.hashing import draw_from
from ccd.core.records import (
    Abilities,
    Described,
    Direction,
    Leads,
    LookAlike,
    LookAlikes,
    Operation,
    PictureRequest,
    Proposal,
    ProposeRequest,
)
from ccd.core.taxonomy import ASPECTS, Taxonomy, load_taxonomy
from ccd.engine.jobs import Job
from ccd.engine.steps import Step
from ccd.pipeline.backends import TwinBackends
from ccd.pipeline.planned import PROPOSAL
from ccd.pipeline.state import GroupRun
from ccd.store.ledger import Ledger
from ccd.store.slots import WHOLE_GROUP, SlotKey, Yields

_DESCRIPTION, _SURVEY = SlotKey(WHOLE_GROUP, 0, "describe"), SlotKey(WHOLE_GROUP, 0, "survey")
_SMALLEST_WAVE = 32
# Later waves grow, so that many workers are kept busy, yet stay too small to tip the balance.
_WAVE_SHARE = 16
_STRICT_UP_TO, _MOST_LAG = 64, 192


def steps(backends: TwinBackends) -> Iterator[Step]:
    _check_shares(backends)
    describer, proposer = backends.describer, backends.proposer
    yield Step.of("describe", describer, lambda r: describer.describe(r.anchor))
    if isinstance(pool := backends.searchers.get("pool"), PoolSearcher):
        yield Step.of("survey", pool, lambda r: pool.look_alikes(r.anchor))
    asked = {"per_anchor", "aspect_targets"}
    is_free, editor = not proposer.batching.is_costly, backends.editor
    asked |= {"pixel_edits"} if (editor.operations if editor else is_free) else set()
    asked |= {"restyles_per_twin"} if is_free else set()
    told = {f"strategies.{k}": v for k, v in backends.settings.strategies if k in asked}
    # The rules plan in the paper's aspects, which a workspace's own may take as aliases.
    own = ((name, backends.taxonomy.id_of(name)) for name in load_taxonomy().ids)
    renamed = {name: its for name, its in own if its and its != name and is_free}
    told |= {"aliases": renamed} if renamed else {}
    run = partial(ask_for_strategies, proposer, renamed)
    yield Step.of("propose", proposer, run, told={ASPECTS: backends.taxonomy.ids} | told)


def propose(group: GroupRun) -> Proposal:
    """Has a worker run `ask_for_strategies`."""
    _describe(group)
    anchor, slots, wanted = group.anchor, group.slots, group.settings.strategies
    if anchor.imported and not group.was_proposed:
        return Proposal()
    abilities = group.backends.abilities(licence := anchor.credit.licence)
    may_edit = group.settings.may_edit(licence)
    with suppress(Rejection):
        if pinned := slots.pinned(PROPOSAL):
            return slots.pass_through(PROPOSAL, pinned).read(Proposal)
        if not abilities.methods and may_edit and _plans_for_the_builder(group):
            abilities = _builders_abilities(group)
        if not abilities.methods:
            cause = "no editor" if may_edit else f"{licence} allows no edits"
            proposal = Proposal(declined=(f"{cause}, and no search is configured",))
            slots.accept(PROPOSAL, proposal)
            return proposal
        request = ProposeRequest(
            anchor_id=anchor.id,
            anchor=anchor.picture,
            captions=anchor.captions,
            abilities=abilities,
            aspects=aspects_for(group),
            most=wanted.per_anchor,
            look_alikes=_look_alikes(group),
            restyles_per_twin=wanted.restyles_per_twin,
        )
        return slots.resolve(PROPOSAL, request).read(Proposal)
    return Proposal()


def _describe(group: GroupRun) -> None:
    """A photo that came without captions gets a model's, and is recorded as such."""
    if not group.anchor.captions:
        request = PictureRequest(anchor=group.anchor.picture)
        found = group.slots.resolve(_DESCRIPTION, request).read(Described)
        written = {"captions": found.captions, "described_by": found.made_by}
        group.anchor = group.anchor.model_copy(update=written)


def _plans_for_the_builder(group: GroupRun) -> bool:
    """With no editor, edits are planned for `ccd plans`, unless twins were added unplanned."""
    stored = group.slots.stored.get(PROPOSAL)
    is_wanted = bool(stored.request) if stored else not group.additions
    is_redone = group.slots.salt(PROPOSAL) > 0
    return is_wanted or is_redone


def _builders_abilities(group: GroupRun) -> Abilities:
    """The rules plan all the edits that they know, but no restyle unasked: none has a reverse."""
    if group.backends.proposer.batching.is_costly:
        return Abilities(free_edits=True)
    unasked = {"restyle"} - set(group.settings.strategies.pixel_edits)
    return Abilities(operations=[each for each in get_args(Operation) if each not in unasked])


def _look_alikes(group: GroupRun) -> tuple[LookAlike, ...]:
    if group.backends.proposer.uses_look_alikes and "pool" in group.backends.searchers:
        request = PictureRequest(anchor=group.anchor.picture)
        with suppress(Rejection):
            return group.slots.resolve(_SURVEY, request).read(LookAlikes).found
    return ()


def ask_for_strategies(
    proposer: Proposer, renamed: dict[str, str], request: ProposeRequest
) -> Proposal:
    also = (name for name, own in renamed.items() if own in request.aspects)
    proposal = proposer.propose(request.model_copy(update={"aspects": (*request.aspects, *also)}))
    kept, declined = [], list(proposal.declined)
    has_style_twin = False
    for strategy in proposal.strategies:
        restyles = strategy.operation == "restyle" or strategy.aspect.startswith("style.")
        aspect = renamed.get(strategy.aspect, strategy.aspect)
        strategy = strategy.model_copy(update={"aspect": aspect})
        if aspect not in request.aspects:
            declined.append(f"{aspect} is not among the aspects wanted")
        elif not request.abilities.can_deliver(strategy):
            declined.append(f"no configured backend can do this: {strategy.instruction}")
        elif strategy not in kept and not (restyles and has_style_twin):
            kept.append(strategy)
            has_style_twin |= restyles
    return Proposal(
        key_details=proposal.key_details,
        strategies=tuple(kept[: request.most]),
        declined=tuple(declined),
        made_by=proposer.identity.made_by(),
    )


def aspect_order(anchor_id: str, taxonomy: Taxonomy, targets: dict[str, float]) -> tuple[str, ...]:
    """A draw seeded on the anchor, in which an aspect comes early as often as its target asks."""
    aspects = taxonomy.ids
    unnamed = [aspect for aspect in aspects if aspect not in targets]
    rest = max(0, 1 - sum(targets.get(aspect, 0) for aspect in aspects)) / max(len(unnamed), 1)
    shares = {aspect: targets.get(aspect, rest) for aspect in aspects}
    draw = draw_from(anchor_id, "aspects")
    luck = {aspect: draw.random() for aspect in aspects}
    for aspect in taxonomy.aspects:
        if aspect.scarce and targets.get(aspect.id, 1) >= 1 / len(aspects):
            luck[aspect.id] = 0
    wanted = [aspect for aspect in aspects if shares[aspect] > 1e-9]
    return tuple(sorted(wanted, key=lambda aspect: luck[aspect] / shares[aspect]))


# A group is walked again after each of its steps.
_cached_order = lru_cache(maxsize=4096)(lambda id, of, shares: aspect_order(id, of, dict(shares)))


def aspects_for(group: GroupRun) -> tuple[str, ...]:
    targets = tuple(group.settings.strategies.aspect_targets.items())
    return _cached_order(group.anchor.id, group.backends.taxonomy, targets)


def _check_shares(backends: TwinBackends) -> None:
    """The paper's aspects are let pass under any taxonomy, since `ccd init` once wrote them."""
    settings, known, file = backends.settings, backends.taxonomy, backends.deps.root / CONFIG_FILE
    targets, caps = settings.strategies.aspect_targets, settings.release.max_share
    for name, shares in (("strategies.aspect_targets", targets), ("release.max_share", caps)):
        if unknown := sorted(shares.keys() - {*known.ids, *load_taxonomy().ids}):
            aspects = ", ".join(known.ids)
            raise InputError(f"{file}: {name} names {unknown[0]}. The aspects are: {aspects}.")
    if sum(targets.values()) > 1.001 or not aspect_order("", known, targets):
        raise InputError(
            f"{file}: strategies.aspect_targets are shares: they must add up to at most 1, and "
            "allow some."
        )


def wave_start(position: int) -> int:
    start = 0
    while (end := start + max(_SMALLEST_WAVE, start // _WAVE_SHARE)) <= position:
        start = end
    return start


def told_up_to(position: int) -> int:
    """Later photos go without the newest plans, or every wave would wait for its slowest reply."""
    return wave_start(position - min(max(0, position - _STRICT_UP_TO) * 3 // 4, _MOST_LAG))


class Waves:
    """Tells a proposer which way the earlier plans went, whatever the order in which they came in.

    Photos are planned in waves, by their place in the corpus. A photo is told of the plans of
    earlier waves alone, and waits for those. Edits and captions go on meanwhile.
    """

    def __init__(self, ledger: Ledger, taxonomy: Taxonomy) -> None:
        self._ledger, self._taxonomy = ledger, taxonomy
        # The places of the groups whose plans are on their way.
        self._planning: dict[str, int] = {}
        self._counted_to = 0
        self._counts: Counter[Direction] = Counter()
        self._leads: Leads = ()

    def must_wait(self, anchor_id: str, under_way: Collection[str]) -> bool:
        places = [place for other, place in self._planning.items() if other in under_way]
        return bool(places) and min(places) < told_up_to(self._ledger.groups.position(anchor_id))

    def guided(self, anchor_id: str, jobs: dict[SlotKey, Job]) -> dict[SlotKey, Job]:
        """A group's jobs, with the leads put into its request for a plan."""
        self._planning.pop(anchor_id, None)
        if any(job.slot.stage == PROPOSAL.step for job in jobs.values()):
            self._planning[anchor_id] = self._ledger.groups.position(anchor_id)
        if not (job := jobs.get(PROPOSAL)):
            return jobs
        leads = self._leads_before(told_up_to(self._planning[anchor_id]))
        request = job.request.model_copy(update={"leads": leads})
        return jobs | {PROPOSAL: replace(job, request=request)}

    def _leads_before(self, end: int) -> Leads:
        if end != self._counted_to:
            if end < self._counted_to:
                self._counted_to, self._counts = 0, Counter()
            for stored in Yields(self._ledger.db).proposals(self._counted_to, end):
                for plan in Proposal.model_validate_json(stored).strategies:
                    # Free text seldom recurs, and would swell every request.
                    if (way := direction_of(plan, self._taxonomy)) and (
                        way.change or plan.operation
                    ):
                        self._counts[way] += 1
            self._counted_to, self._leads = end, leads_of(self._counts)
        return self._leads
