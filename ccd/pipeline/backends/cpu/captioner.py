"""Captions a group by editing the corpus's own captions."""

from collections.abc import Sequence
from itertools import product
from random import Random

from ccd.pipeline.backends.protocols import NO_MODEL, Identity
from ccd.pipeline.hashing import draw_from
from ccd.pipeline.language.rewriting import (
    FRAMES,
    STYLE_NAMES,
    check_rewritable,
    rewrite,
    style_named,
)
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
        rewrite(
            caption,
            strategies,
            own,
            *_wording(caption, strategies, draw_from(request.anchor_id, k)),
        )
        for k, caption in enumerate(request.captions)
    )


def _wording(
    caption: str, strategies: Sequence[Strategy], draw: Random
) -> tuple[str, dict[str, str]]:
    """The frame and style names that leave the style twin's caption as long as its anchor's."""
    frame, aim = draw.choice(FRAMES), draw.uniform(-4, 4)
    restyle = next((s for s in strategies if s.operation == "restyle"), None)
    old, new = (
        (style_named(restyle.before), style_named(restyle.after)) if restyle else (None, None)
    )
    if not old or not new:
        return frame, {}
    anchor, twin = (rewrite(caption, strategies, own, frame) for own in (None, restyle))
    anchor, twin = anchor.replace(old, "", 1), twin.replace(new, "", 1)

    def mismatch(names: tuple[str, str]) -> tuple[int, float]:
        first, second = anchor + names[0], twin + names[1]
        return abs(second.count(" ") - first.count(" ")), abs(len(second) - len(first) - aim)

    return frame, dict(
        zip((old, new), min(product(STYLE_NAMES[old], STYLE_NAMES[new]), key=mismatch), strict=True)
    )
