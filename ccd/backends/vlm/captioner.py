"""Captions a whole group in one request, checks the result, and repairs each fault once."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ccd.backends.vlm.chat import Chat, Question, question
from ccd.backends.vlm.replies import CaptionFinding, GroupReply, Text, group_reply
from ccd.backends.vlm.roles import VlmRole
from ccd.core.files import write_atomically
from ccd.core.hashing import digest
from ccd.core.prompts import Prompts
from ccd.core.records import CaptionRequest, GroupCaptions
from ccd.core.taxonomy import Taxonomy
from ccd.core.usage import job_key
from ccd.core.wording import wordings

Table = list[list[str]]
# It also gets the captions that the question is about, if any have been written.
Asker = Callable[[Question[GroupReply], object], GroupReply]
_ANCHOR = 0
_MOST_REPAIRS = 3


@dataclass(frozen=True)
class CaptionFault:
    """Images and captions count from 0 here, and from 1 in prompts."""

    image: int
    caption: int
    problem: str
    is_untrue: bool
    # The twins that cannot stay if the fault does.
    blames: frozenset[int]


class VlmCaptioner(VlmRole):
    templates = ("caption_group", "caption_write", "caption_check", "caption_repair")

    def __init__(self, chat: Chat, prompts: Prompts, taxonomy: Taxonomy, replies: Path) -> None:
        super().__init__(chat, prompts, taxonomy)
        self._replies = replies

    def caption(self, request: CaptionRequest, ask: Asker | None = None) -> GroupCaptions:
        given, ask = _given(request), ask or self._ask_once
        written = self._ask(ask, request, "caption_write", Text)
        table = [given.get(image, row) for image, row in enumerate(written)]
        faults = self.check(request, table, ask)
        repaired: set[tuple[int, int]] = set()
        for _ in range(_MOST_REPAIRS):
            if (places := {(fault.image, fault.caption) for fault in faults}) <= repaired:
                break
            repaired |= places
            mended = self._ask(ask, request, "caption_repair", Text, table=table, faults=faults)
            # Mending one image's caption alone would leave a word that marks that image.
            for image in set(range(len(table))) - given.keys():
                for _, k in places:
                    table[image][k] = mended[image][k]
            faults = self.check(request, table, ask)
        return _without_faults(request, table, faults)

    def check(
        self, request: CaptionRequest, table: Table, ask: Asker | None = None
    ) -> list[CaptionFault]:
        ask = ask or (lambda asked, _: self.chat.ask(asked))
        findings = self._ask(ask, request, "caption_check", CaptionFinding, table=table)
        twins, given = frozenset(range(1, len(table))), _given(request)
        faults = []
        for image, row in enumerate(findings):
            for k, finding in enumerate(() if image in given else row):
                own = wordings((table[image][k],))
                others = (n for n in range(len(table)) if n < image or n in given)
                shared = [n for n in others if own & wordings(tuple(table[n]))]
                if finding.true_of_its_image and finding.false_of_the_others and not shared:
                    continue
                blames = frozenset({image})
                if image == _ANCHOR:
                    named = twins & {number - 1 for number in finding.also_true_of}
                    blames = named if named and finding.true_of_its_image else twins
                problem = finding.problem or "it does not single out its image"
                if shared:
                    problem = f"it is also a caption of image {shared[0] + 1}"
                faults.append(
                    CaptionFault(image, k, problem, not finding.true_of_its_image, blames)
                )
        return faults

    def _ask(
        self, ask: Asker, request: CaptionRequest, name: str, item: Any, **values: object
    ) -> list[list[Any]]:
        pictures = [request.anchor, *(twin.picture for twin in request.twins)]
        asked = question(
            self._prompts,
            name,
            pictures,
            group_reply(item, len(pictures), len(request.captions)),
            captions=request.captions,
            strategies=[twin.strategy for twin in request.twins],
            given=_given(request),
            **values,
        )
        return [image.captions for image in ask(asked, values.get("table")).images]

    def reply_file(self, name: str) -> Path:
        return self._replies / name[:2] / f"{name}.json"

    def _ask_once(self, asked: Question[GroupReply], table: object) -> GroupReply:
        """A group takes several requests. If one fails, those before it are not bought again."""
        path = self.reply_file(digest(job_key(), asked.name, table))
        if path.is_file():
            return asked.reply.model_validate_json(path.read_bytes())
        reply = self.chat.ask(asked)
        write_atomically(path, reply.model_dump_json().encode())
        return reply


def _given(request: CaptionRequest) -> dict[int, list[str]]:
    return {n: list(twin.captions) for n, twin in enumerate(request.twins, 1) if twin.captions}


def _without_faults(
    request: CaptionRequest, table: Table, faults: list[CaptionFault]
) -> GroupCaptions:
    """Drops the twins whose faults last, but never all of them for the sake of one caption."""
    for fault in list(faults):
        is_alone = sum(other.caption == fault.caption for other in faults) == 1
        if fault.image == _ANCHOR and fault.is_untrue and is_alone:
            table[_ANCHOR][fault.caption] = request.captions[fault.caption]
            faults.remove(fault)
    twins, left_out = list(enumerate(request.twins, start=1)), None
    problems = {image: fault.problem for fault in faults for image in fault.blames}
    untrue = sorted({fault.caption for fault in faults if fault.is_untrue})
    if len(problems) == len(twins) and len(request.captions) > 1:
        for k in untrue:
            rest = {image: f.problem for f in faults for image in f.blames if f.caption != k}
            if len(rest) < len(problems):
                problems, left_out = rest, k
    return GroupCaptions(
        anchor=tuple(table[_ANCHOR]),
        twins={twin.id: tuple(table[n]) for n, twin in twins if n not in problems},
        dropped={twin.id: problems[n] for n, twin in twins if n in problems},
        left_out=left_out,
    )
