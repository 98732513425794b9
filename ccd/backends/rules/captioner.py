"""Captions a group by editing the corpus's own captions.

Every detail that varies in the group is stated for every image, in the same words and the same
place. A caption is then false of each other image, and its form does not say which is the anchor.
"""

from collections.abc import Sequence

from ccd.backends.protocols import NO_MODEL, Identity
from ccd.backends.rules.editor import EDITS
from ccd.backends.rules.language.english import is_english
from ccd.backends.rules.language.sentence import Sentence, Uncaptionable
from ccd.backends.rules.language.swaps import swap
from ccd.backends.rules.pixel_edit import Draft
from ccd.core.records import CaptionRequest, Captions, GroupCaptions, Strategy, Twin

_MOST_SENTENCES = 2


class RuleCaptioner:
    batching = NO_MODEL
    identity = Identity(name="rules", version=2)

    def caption(self, request: CaptionRequest) -> GroupCaptions:
        kept: list[Twin] = []
        dropped = {}
        for twin in (twin for twin in request.twins if not twin.captions):
            try:
                if not twin.strategy.has_states:
                    raise Uncaptionable("the rules need its `before` and `after`, or its captions")
                if not is_english(request.captions):
                    raise Uncaptionable("the rules can edit only English captions")
                check_rewritable(request.captions, [t.strategy for t in (*kept, twin)])
                kept.append(twin)
            except Uncaptionable as error:
                dropped[twin.id] = str(error)
        strategies = [twin.strategy for twin in kept]
        if not kept:
            return GroupCaptions(anchor=request.captions, twins={}, dropped=dropped)

        def rewritten(own: Strategy | None) -> Captions:
            captions = request.captions
            return tuple(rewrite(caption, strategies, own, captions) for caption in captions)

        return GroupCaptions(
            anchor=rewritten(None),
            twins={twin.id: rewritten(twin.strategy) for twin in kept},
            dropped=dropped,
        )


def rewrite(
    caption: str, strategies: Sequence[Strategy], own: Strategy | None, among: Sequence[str] = ()
) -> str:
    """The caption for the twin that `own` made, or for the anchor if `own` is None.

    `among` are all the photo's captions, which say whether it has one person or several.
    """
    captions = [Sentence(each) for each in among or [caption]]
    draft = Draft(caption, Sentence(caption), captions, own)
    if not draft.sentence:
        raise Uncaptionable("a caption has no words")
    for strategy in _details(strategies, own):
        state = EDITS[strategy.operation].caption if strategy.operation else _state_phrase
        state(draft, strategy, strategy.after if strategy is own else strategy.before)
    if len(draft.sentences) > _MOST_SENTENCES:
        raise Uncaptionable(f'"{caption}" has no room for another detail')
    sentences = (draft.finish(draft), *draft.sentences)
    return " ".join(s[0].upper() + s[1:] + "." * (not s.endswith(("?", '."'))) for s in sentences)


def _details(strategies: Sequence[Strategy], own: Strategy | None) -> list[Strategy]:
    """The details to state, one for each subject and kind of change, in the order to apply them."""
    details: dict[tuple[str | None, str | None], Strategy] = {}
    for strategy in strategies:
        # Another photo need not share the anchor's colours or layout.
        unknown = own is not None and own.method == "search" and strategy.operation is not None
        replaced = own is not None and own.operation is None and own.subject == strategy.subject
        # Its style is known, though, and is stated first.
        is_global = strategy.operation == "restyle"
        key = (strategy.operation, None if is_global else strategy.subject)
        if strategy is own or (key not in details and (is_global or not (unknown or replaced))):
            details[key] = strategy
    return sorted(details.values(), key=lambda d: ["restyle", None, *EDITS].index(d.operation))


def _state_phrase(draft: Draft, strategy: Strategy, value: str) -> None:
    if not swap(draft.sentence, strategy.before, value):
        draft.in_view.append(value)


def check_rewritable(captions: Sequence[str], strategies: Sequence[Strategy]) -> None:
    """Raise `Uncaptionable` unless every caption can be written for every image."""
    for caption in captions:
        for own in (None, *strategies):
            rewrite(caption, strategies, own, captions)
