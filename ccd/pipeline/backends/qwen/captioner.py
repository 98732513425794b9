"""Captions a whole group in one request, checks the result, and repairs it once."""

from dataclasses import dataclass
from typing import Any

from ccd.pipeline.backends.qwen.chat import question
from ccd.pipeline.backends.qwen.replies import CaptionFinding, Text, group_reply
from ccd.pipeline.backends.qwen.roles import VlmRole
from ccd.pipeline.records import GroupCaptions
from ccd.pipeline.requests import CaptionRequest
from ccd.pipeline.stages.caption import wordings

Table = list[list[str]]
_ANCHOR = 0


@dataclass(frozen=True)
class Fault:
    """Images and captions count from 0 here, and from 1 in prompts."""

    image: int
    caption: int
    problem: str
    # The twins that cannot stay if the fault does.
    blames: frozenset[int]


class VlmCaptioner(VlmRole):
    templates = ("caption_group", "caption_write", "caption_check", "caption_repair")

    def caption(self, request: CaptionRequest) -> GroupCaptions:
        table = self._ask(request, "caption_write", Text)
        if faults := self._faults(request, table):
            repaired = self._ask(request, "caption_repair", Text, table=table, faults=faults)
            for fault in faults:
                table[fault.image][fault.caption] = repaired[fault.image][fault.caption]
            faults = self._faults(request, table)
        problems = {image: fault.problem for fault in faults for image in fault.blames}
        twins = list(enumerate(request.twins, start=1))
        return GroupCaptions(
            anchor=tuple(table[_ANCHOR]),
            twins={twin.id: tuple(table[n]) for n, twin in twins if n not in problems},
            dropped={twin.id: problems[n] for n, twin in twins if n in problems},
        )

    def _ask(
        self, request: CaptionRequest, name: str, item: Any, **values: object
    ) -> list[list[Any]]:
        pictures = [request.anchor, *(twin.picture for twin in request.twins)]
        asked = question(
            self._prompts,
            name,
            pictures,
            group_reply(item, len(pictures), len(request.captions)),
            captions=request.captions,
            strategies=[twin.strategy for twin in request.twins],
            **values,
        )
        return [image.captions for image in self.chat.ask(asked).images]

    def _faults(self, request: CaptionRequest, table: Table) -> list[Fault]:
        findings = self._ask(request, "caption_check", CaptionFinding, table=table)
        twins = frozenset(range(1, len(table)))
        faults = []
        for image, row in enumerate(findings):
            for k, finding in enumerate(row):
                own = wordings((table[image][k],))
                shared = [n for n in range(image) if own & wordings(tuple(table[n]))]
                if finding.true_of_its_image and finding.false_of_the_others and not shared:
                    continue
                blames = frozenset({image})
                if image == _ANCHOR:
                    named = twins & {number - 1 for number in finding.also_true_of}
                    blames = named if named and finding.true_of_its_image else twins
                problem = (
                    f"it is also a caption of image {shared[0] + 1}" if shared else finding.problem
                )
                faults.append(
                    Fault(image, k, problem or "it does not single out its image", blames)
                )
        return faults
