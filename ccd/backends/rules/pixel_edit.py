"""What a pixel edit consists of, and what its parts are given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image

from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules.language import words
from ccd.backends.rules.language.sentence import Sentence
from ccd.backends.rules.questions import Questions
from ccd.backends.rules.view import View
from ccd.core.errors import Rejection
from ccd.core.records import Box, CheckRequest, EditRequest, Strategy
from ccd.store.pictures import Pictures

# The image, and where the change was meant to be, if in one place.
Edited = tuple[Image.Image, Box | None]


class Tools(NamedTuple):
    models: SmallModels
    pictures: Pictures
    ask: Questions

    def is_painted(self, request: CheckRequest) -> bool:
        """Whether it is an exact edit, which leaves the rest of the anchor as it was."""
        anchor, twin = (np.asarray(self.pictures.open(p)) for p in (request.anchor, request.twin))
        return anchor.shape == twin.shape and bool((anchor == twin).all(axis=2).mean() > 0.1)


@dataclass
class Draft:
    """One caption on its way to describing the twin that `own` made, or else the anchor."""

    original: str
    sentence: Sentence
    all_captions: Sequence[Sentence]
    own: Strategy | None
    finish: Callable[["Draft"], str] = lambda draft: draft.text()
    # Things that the caption did not mention, which a search or a builder has changed.
    in_view: list[str] = field(default_factory=list)
    # Such as "under a blue sky".
    setting: str = ""
    # What has no place beside a noun gets a sentence of its own.
    sentences: list[str] = field(default_factory=list)
    # Whether words were added that would say nothing without their colour.
    needs_colour: bool = False

    def add(self, sentence: str | None) -> None:
        self.sentences += filter(None, [sentence])

    def text(self) -> str:
        text = str(self.sentence)
        if self.setting:
            is_open = self.sentence.word(len(self.sentence) - 1) in words.FUNCTION_WORDS
            text += f"{',' * (is_open or 'under' in self.sentence.words())} {self.setting}"
        things = " and ".join(f"{thing} in view" for thing in self.in_view)
        return text + (f", with {things}" if things else "")


class PixelEdit(NamedTuple):
    plan: Callable[[View], Iterator[Strategy]]
    apply: Callable[[EditRequest, Image.Image, SmallModels], Edited]
    # The evidence that the change shows, or None to have it checked as a replacement is.
    check: Callable[[CheckRequest, Tools], str | None]
    # States the detail, given the strategy's `before` or `after`.
    caption: Callable[[Draft, Strategy, str], None]


def require(holds: bool, evidence: str, reason: str = "change_not_visible") -> str:
    if not holds:
        raise Rejection(reason, evidence)
    return evidence
