"""Captions a group by editing the corpus's own captions."""

from collections.abc import Sequence

from ccd.pipeline.backends.protocols import NO_MODEL, Identity
from ccd.pipeline.hashing import draw_from
from ccd.pipeline.language.rewriting import FRAMES, check_rewritable, rewrite
from ccd.pipeline.language.sentence import Uncaptionable, is_english
from ccd.pipeline.records import Captions, GroupCaptions, Strategy, Twin
from ccd.pipeline.requests import CaptionRequest


class RuleCaptioner:
    pace = NO_MODEL
    identity = Identity(name="rules")

    def caption(self, request: CaptionRequest) -> GroupCaptions:
        kept: list[Twin] = []
        dropped = {}
        for twin in request.twins:
            try:
                if not is_english(request.captions):
                    raise Uncaptionable("the rules can edit only English captions")
                check_rewritable(request.captions, [t.strategy for t in (*kept, twin)])
                kept.append(twin)
            except Uncaptionable as error:
                dropped[twin.id] = str(error)
        strategies = [twin.strategy for twin in kept]
        return GroupCaptions(
            anchor=_rewritten(request, strategies, None),
            twins={twin.id: _rewritten(request, strategies, twin.strategy) for twin in kept},
            dropped=dropped,
        )


def _rewritten(
    request: CaptionRequest, strategies: Sequence[Strategy], own: Strategy | None
) -> Captions:
    if not strategies:
        return request.captions
    return tuple(
        rewrite(caption, strategies, own, draw_from(request.anchor_id, k).choice(FRAMES))
        for k, caption in enumerate(request.captions)
    )
