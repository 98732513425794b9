"""Check: a model confirms that the twin shows the intended change, and nothing else."""

from collections.abc import Iterator
from dataclasses import replace

from ccd.core.records import Check, CheckRequest
from ccd.engine.steps import Step
from ccd.pipeline.backends import TwinBackends
from ccd.pipeline.state import GroupRun, GroupTwin
from ccd.store.slots import Slot


def steps(backends: TwinBackends) -> Iterator[Step]:
    def run(request: CheckRequest) -> Check:
        return checker.check(request).model_copy(update={"made_by": checker.identity.made_by()})

    checker = backends.checker
    yield Step.of("check", checker, run)


def judge(group: GroupRun, item: GroupTwin) -> GroupTwin:
    request = CheckRequest(
        anchor=group.anchor.picture,
        twin=item.twin.picture,
        strategy=item.twin.strategy,
        captions=group.anchor.captions,
        twin_captions=item.addition.captions if item.addition else (),
    )
    found = group.slots.resolve(item.key("check"), request).read(Check)
    return replace(item, checked_by=found.made_by)


def finding(anchor_id: str, step: str, slot: Slot) -> str:
    return slot.read(Check).evidence
