"""Check: a model confirms that the twin shows the intended change, and nothing else."""

from collections.abc import Iterator
from dataclasses import replace

from ccd.backends.vlm.captioner import VlmCaptioner
from ccd.backends.vlm.checker import VlmChecker
from ccd.backends.vlm.known_cases import KnownCases
from ccd.core.records import UNCHECKED, Check, CheckRequest
from ccd.engine.steps import Step
from ccd.pipeline.backends import TwinBackends
from ccd.pipeline.propose import aspects_for
from ccd.pipeline.state import GroupRun, GroupTwin
from ccd.store.slots import Slot


def steps(backends: TwinBackends) -> Iterator[Step]:
    def run(request: CheckRequest) -> Check:
        assert checker
        return checker.check(request).model_copy(update={"made_by": checker.identity.made_by()})

    if checker := backends.checker:
        yield Step.of("check", checker, run)
        for model in (checker, backends.captioner):
            if isinstance(model, VlmChecker | VlmCaptioner):
                cases = KnownCases(backends.pictures, model)
                yield Step.of(f"trial {cases.role}", model, cases.run)


def judge(group: GroupRun, item: GroupTwin) -> GroupTwin:
    twin, checker, key = item.twin, group.backends.checker, item.key("check")
    is_added = bool(item.addition and item.addition.blob)
    if not (
        group.slots.pinned(key) or (checker and checker.can_judge(twin.strategy, is_added=is_added))
    ):
        group.slots.accept(key, Check(evidence="no model has checked it"), kind=UNCHECKED)
    else:
        own = item.addition.captions if item.addition else ()
        # Captions that came with it speak of the planned change, and a found photo has many.
        may_differ = not own and twin.strategy.method == "edit"
        request = CheckRequest(
            anchor=group.anchor.picture,
            twin=twin.picture,
            strategy=twin.strategy,
            captions=group.anchor.captions,
            twin_captions=own,
            other_aspects=aspects_for(group) * may_differ,
        )
        group.slots.resolve(key, request)
    slot = group.slots.visited[key]
    found = slot.read(Check)
    seen = {"strategy": found.shown or twin.strategy, "differences": found.differences}
    twin, checked_by = twin.model_copy(update=seen), slot.reason or found.made_by
    return replace(item, twin=twin, checked_by=checked_by, is_relabelled=bool(found.shown))


def finding(anchor_id: str, step: str, slot: Slot) -> str:
    found = slot.read(Check)
    return found.evidence + (f". It is kept as {found.shown.aspect}" if found.shown else "")
