"""Decides whether a thing is in one picture and not in another.

SmolVLM is right when it says that a thing is there, but goes on seeing things that have gone.
The fall in SigLIP's match between two similar pictures shows their going far better.
"""

from ccd.pipeline.backends.cpu.questions import Questions
from ccd.pipeline.backends.local.embedders import TextMatcher
from ccd.pipeline.records import Picture

SHOWN, ABSENT = 0.6, 0.4
# On six edited pairs, things that were replaced fell by 0.029 or more; others by 0.024 at most.
_CLEAR_FALL = 0.028


class Presence:
    def __init__(self, ask: Questions, matcher: TextMatcher) -> None:
        self._ask = ask
        self._matcher = matcher

    def fall(self, thing: str, here: Picture, there: Picture) -> float:
        text = f"a photo of {thing}"
        return self._matcher.match(here, text) - self._matcher.match(there, text)

    def is_only_in(self, thing: str, here: Picture, there: Picture) -> bool:
        return self.fall(thing, here, there) > _CLEAR_FALL and self._ask.shows(here, thing) > SHOWN

    def is_replaced(self, old: str, new: str, anchor: Picture, twin: Picture) -> bool:
        return (
            self.is_only_in(old, anchor, twin)
            and self.is_only_in(new, twin, anchor)
            and min(self._ask.shows(twin, old), self._ask.shows(anchor, new)) < ABSENT
        )
