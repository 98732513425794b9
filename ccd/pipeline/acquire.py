"""Acquire: gets a strategy its candidates, from the editor, a search or `ccd add`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count

from ccd.backends.protocols import Fetcher
from ccd.backends.search.provider import is_usable
from ccd.core.errors import QuotaSpent, Rejection, Unavailable
from ccd.core.records import (
    Candidate,
    Check,
    EditRequest,
    FetchRequest,
    Hit,
    Hits,
    Request,
    SearchRequest,
    Strategy,
)
from ccd.engine.item_slots import GAVE_UP, Unfinished
from ccd.engine.steps import Step
from ccd.pipeline.amendments import dropped_strategies
from ccd.pipeline.backends import TwinBackends
from ccd.pipeline.review import was_made_for_another_plan
from ccd.pipeline.state import Attempt, GroupRun, GroupTwin
from ccd.store.cache import Outcome
from ccd.store.slots import Slot, SlotKey

_PASSED_OVER = "download_failed"


def steps(backends: TwinBackends) -> Iterator[Step]:
    def fetch(fetcher: Fetcher, request: FetchRequest) -> Candidate:
        return fetcher.fetch(request.ref)

    if editor := backends.editor:
        yield Step.of("edit", editor, editor.edit, budget="edits")
    for name, searcher in backends.searchers.items():
        # The local pool has no quota to protect.
        budget = None if name == "pool" else "searches"
        yield Step.of(f"search {name}", searcher, searcher.search, budget=budget)
        yield Step.of(f"fetch {name}", searcher.fetcher, partial(fetch, searcher.fetcher))


def acquire(attempt: Attempt) -> Candidate:
    if attempt.hit:
        return _fetch(attempt, attempt.hit)
    if (added := attempt.addition) and added.blob:
        candidate = Candidate(blob=added.blob, made_by=added.made_by)
        attempt.group.slots.accept(attempt.key("edit"), candidate)
        return candidate
    return _edit(attempt)


def finding(anchor_id: str, step: str, slot: Slot) -> str:
    if step == "hit":
        hit = slot.read(Hit)
        return f"{hit.name} ({hit.credit.licence})"
    if step.startswith("search "):
        return f"{len(slot.read(Hits).hits)} hits"
    return slot.read(Candidate).made_by if step == "edit" else ""


def strategies_to_follow(
    group: GroupRun, planned: dict[int, Strategy], unfinished: set[int]
) -> Iterator[tuple[int, Strategy]]:
    """Added twins go first, so that the editor is not paid for a plan that one fulfils."""
    with_image = {n: added.strategy for n, added in group.additions.items() if added.blob}
    yield from with_image.items()
    taken = unfinished | dropped_strategies(group) | {t.strategy_number for t in group.accepted}
    fulfilled = {with_image[number].instruction for number in taken}
    acquired = {
        k.strategy for k, s in group.slots.stored.items() if k.attempt and s.live and s.result
    }
    own = {n: added.strategy for n, added in group.additions.items() if not added.blob}
    for number, strategy in (planned | own).items():
        if strategy.instruction not in fulfilled or number in acquired:
            yield number, strategy


def attempts(group: GroupRun, number: int, strategy: Strategy) -> Iterator[Attempt]:
    """Edits; or search hits, and then edits if none of the hits will do."""
    start = Attempt(group, number, 0, strategy)
    if strategy.method == "search":
        tried = 0
        for tried, hit in enumerate(_hits(start), start=1):
            if not was_made_for_another_plan(attempt := replace(start, number=tried, hit=hit)):
                yield attempt
        if _failed_downloads(start):
            raise Unfinished
        as_edit = strategy.model_copy(update={"method": "edit"})
        start = replace(start, strategy=as_edit, hits_before=tried)
        if not _is_pinned_edit(start, tried + 1) and not _may_fall_back(start):
            return
    if not group.settings.may_edit(licence := group.anchor.credit.licence):
        detail = f"{licence} does not allow edits"
        group.slots.reject(start.key("licence"), "licence_not_allowed", detail)
        return
    for place in count(start.hits_before + 1):
        if place > _last_edit(start) and not _is_pinned_edit(start, place):
            return
        if was_made_for_another_plan(attempt := replace(start, number=place)):
            start = replace(start, hits_before=place)
        else:
            yield attempt


def gives_way(attempt: Attempt) -> bool:
    """A hit whose download failed waits only if no later one can be had."""
    return any(key.attempt == attempt.number for key in _failed_downloads(attempt))


def has_cost_enough(attempt: Attempt) -> bool:
    """A photo that a paid editor has been given up for gets no further attempt."""
    slot = attempt.group.slots.visited.get(attempt.key("edit"))
    editor = attempt.group.backends.editor
    return bool(slot and slot.reason == GAVE_UP and editor and editor.batching.is_paid)


def remaking_freed_images(attempt: Attempt, make: Callable[[Attempt], GroupTwin]) -> GroupTwin:
    """An attempt starts again if it needs, after all, the images that `ccd gc` has freed."""
    slots, place = attempt.group.slots, (attempt.strategy_number, attempt.number)
    if _is_closed(attempt):
        slots.closed.add(place)
    try:
        twin = make(attempt)
    except Unfinished:
        if not slots.revive(place):
            raise
        return make(attempt)
    return make(attempt) if slots.revive(place) else twin


def _last_edit(attempt: Attempt) -> int:
    if attempt.addition and attempt.addition.blob:
        return 1
    editor, allowed = attempt.group.backends.editor, attempt.group.settings.strategies.edit_attempts
    return attempt.hits_before + (min(allowed, editor.attempts(attempt.strategy)) if editor else 0)


def _is_pinned_edit(attempt: Attempt, place: int) -> bool:
    return attempt.group.slots.pinned(SlotKey(attempt.strategy_number, place, "edit")) is not None


def _edit(attempt: Attempt) -> Candidate:
    def request(place: int) -> EditRequest:
        return EditRequest(
            anchor_id=group.anchor.id,
            anchor=group.anchor.picture,
            strategy=attempt.strategy,
            attempt=place - attempt.hits_before,
            advice=_advice(attempt) if place == attempt.number else "",
        )

    group, key = attempt.group, attempt.key("edit")
    try:
        return group.slots.resolve(key, request(attempt.number)).read(Candidate)
    finally:
        # While the editor has the GPU, it also makes the attempts that a rejection would need.
        last = min(attempt.number + group.settings.edit.attempts_ahead - 1, _last_edit(attempt))
        for later in range(attempt.number + 1, last + 1):
            group.slots.prefetch(key._replace(attempt=later), request(later), beside=key)


def _advice(attempt: Attempt) -> str:
    """From the rejection of the edit before this one."""
    for step in ("screen", "check", "verdict") if attempt.number - attempt.hits_before > 1 else ():
        key = SlotKey(attempt.strategy_number, attempt.number - 1, step)
        if (slot := attempt.group.slots.visited.get(key)) and slot.outcome is Outcome.REJECTED:
            faults = slot.read(Check).faults if slot.result else ()
            told = {"reason": slot.reason, "strategy": attempt.strategy, "faults": faults}
            return attempt.group.backends.deps.prompts.render("edit_retry", **told)
    return ""


def _may_fall_back(start: Attempt) -> bool:
    """An upgrade corrects the twins that a finished group has, and buys it no further ones."""
    group, slots = start.group, start.group.slots
    if not group.backends.abilities(group.anchor.credit.licence).free_edits:
        return False
    steps = {key.step for key in slots.stored if key.strategy == start.strategy_number}
    if not group.last or steps & {"edit", "accepted"}:
        return True
    searches = [start.key(f"search {name}") for name in group.backends.searchers]
    return not any(slots.is_older(slots.visited[key], key.step) for key in searches)


def _is_closed(attempt: Attempt) -> bool:
    """Whether judging it by newer code could only undo a takedown, or buy what has been bought."""
    slots = attempt.group.slots
    own = {k: slot for k, slot in slots.stored.items() if k.strategy == attempt.strategy_number}
    is_paid = any(k.step in slots.steps and slots.steps[k.step].batching.is_costly for k in own)
    is_replaced = any(k.step == "accepted" and k.attempt > attempt.number for k in own)
    is_freed = any(slot.freed for k, slot in own.items() if k.attempt == attempt.number)
    return attempt.key("retraction") in own or (is_paid and (is_replaced or is_freed))


def _hits(start: Attempt) -> Iterator[Hit]:
    """The hits that people have seen, in their old order; then each provider's."""
    group, tried = start.group, list[Hit]()

    def is_spent(place: int, hit: Hit) -> bool:
        slot = group.slots.visited.get(SlotKey(start.strategy_number, place, _fetching(hit)))
        was_missed = slot and (slot.outcome is Outcome.FAILED or slot.reason == _PASSED_OVER)
        return is_usable(hit, group.settings.licences.policy) and not was_missed

    while pinned := group.slots.pinned(SlotKey(start.strategy_number, len(tried) + 1, "hit")):
        tried.append(pinned.read(Hit))
        yield tried[-1]
    for provider in () if _is_pinned_edit(start, len(tried) + 1) else group.backends.searchers:
        for hit in _search(start, provider):
            spent = sum(t.provider == provider and is_spent(n, t) for n, t in enumerate(tried, 1))
            if spent >= group.settings.strategies.search_attempts:
                break
            if all(hit.ref != earlier.ref for earlier in tried):
                tried.append(hit)
                yield hit


def _search(start: Attempt, provider: str) -> tuple[Hit, ...]:
    group = start.group
    anchor = group.anchor.picture if group.backends.searchers[provider].ranks_by_likeness else None
    request = SearchRequest(query=start.strategy.query, anchor=anchor)
    try:
        slot = _unless_down(group, start.key(f"search {provider}"), request, "search_down")
    except Rejection:
        return ()
    return slot.read(Hits).hits


def _unless_down(group: GroupRun, key: SlotKey, request: Request, reason: str) -> Slot:
    """A service that is down or out of quota holds up no strategy that the editor can follow."""
    try:
        return group.slots.resolve(key, request)
    except Unfinished:
        is_down = group.slots.visited[key].reason in (Unavailable.reason, QuotaSpent.reason)
        if not (is_down and group.backends.abilities(group.anchor.credit.licence).free_edits):
            raise
        group.slots.give_up(key, reason)
        raise Rejection(reason) from None


def _fetching(hit: Hit) -> str:
    return f"fetch {hit.provider}"


def _fetch(attempt: Attempt, hit: Hit) -> Candidate:
    group, slots = attempt.group, attempt.group.slots
    slots.accept(attempt.key("hit"), hit)
    slots.keep_pinned_rejection(key := attempt.key("licence"))
    if not is_usable(hit, policy := group.settings.licences.policy):
        detail = f"its licence is {hit.credit.licence}, and the policy is {policy}"
        raise slots.reject(key, "licence_not_allowed", detail)
    key = attempt.key(_fetching(hit))
    fetched = _unless_down(group, key, FetchRequest(ref=hit.ref), _PASSED_OVER)
    # The network works, so they give way for good, and cannot come back to displace this one.
    for earlier in _failed_downloads(attempt):
        slots.give_up(earlier, _PASSED_OVER)
    return fetched.read(Candidate)


def _failed_downloads(attempt: Attempt) -> list[SlotKey]:
    return [
        key
        for key, slot in attempt.group.slots.visited.items()
        if slot.outcome is Outcome.FAILED
        and key.strategy == attempt.strategy_number
        and key.step.startswith("fetch ")
    ]
