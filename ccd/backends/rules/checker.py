"""Confirms with small models that a twin shows the change that was asked for.

No image-text matcher looks at the twin: it would throw out the very twins that fool it.
"""

from ccd.backends.models.small_models import SmallModels
from ccd.backends.protocols import SMALL_MODELS, Identity
from ccd.backends.rules import questions
from ccd.backends.rules.editor import EDITS
from ccd.backends.rules.language import words
from ccd.backends.rules.language.sentence import Sentence
from ccd.backends.rules.pixel_edit import Tools, require
from ccd.backends.rules.plan_search import bare, named_things
from ccd.backends.rules.restyle import GREY_BELOW, MONOCHROME, colourfulness, style_named
from ccd.core.prompts import Prompts
from ccd.core.records import Check, CheckRequest, Strategy
from ccd.store.pictures import Pictures

# In SmolVLM's odds that a thing is there, which waver for what is only half seen.
_CLEAR_LOSS = 0.8


class SmallModelChecker:
    batching = SMALL_MODELS

    def __init__(
        self, models: SmallModels, pictures: Pictures, prompts: Prompts, min_likeness: float
    ) -> None:
        self._tools = Tools(models, pictures, questions.Questions(models, prompts))
        self._min_likeness = min_likeness
        self.identity = Identity(
            name="small-models",
            version=4,
            models=models.identities("detector", "segmenter", "regions", "questioner", "likeness"),
            prompts=prompts.sources(*questions.PROMPTS),
            settings={"min_likeness": min_likeness},
        )

    def can_judge(self, strategy: Strategy, *, is_added: bool) -> bool:
        is_drawn = strategy.operation == "restyle" and style_named(strategy.after) != MONOCHROME
        return strategy.has_states and not (is_added or (is_drawn and strategy.method == "edit"))

    def check(self, request: CheckRequest) -> Check:
        evidence = [self._rest_is_alike(request)] if request.strategy.method == "search" else []
        operation = request.strategy.operation
        found = operation and EDITS[operation].check(request, self._tools)
        evidence.append(found or self._thing_changed(request))
        return Check(evidence="; ".join(evidence))

    def _thing_changed(self, request: CheckRequest) -> str:
        old, new = request.strategy.before, request.strategy.after
        (was, stays), (had, has) = (
            [self._tools.ask.shows(picture, thing) for picture in (request.anchor, request.twin)]
            for thing in (old, new)
        )
        return require(
            min(was, has) > questions.SHOWN and min(stays, had) < questions.ABSENT,
            f"the odds of {old} went from {was:.2f} to {stays:.2f}, "
            f"and those of {new} from {had:.2f} to {has:.2f}",
        )

    def _rest_is_alike(self, request: CheckRequest) -> str:
        """The anchor's captions will be reused, so all else that they name must be there."""
        anchor, twin, strategy = request.anchor, request.twin, request.strategy
        likeness = self._tools.models.likeness.likeness(anchor, twin)
        evidence = require(
            likeness >= self._min_likeness, f"likeness {likeness:.2f}", "too_different"
        )
        if strategy.operation != "restyle":
            grey = {
                colourfulness(self._tools.pictures.open(p)) < GREY_BELOW for p in (anchor, twin)
            }
            require(len(grey) == 1, "only one of the two is in colour", "too_different")
        for thing in named_things([Sentence(caption) for caption in request.captions]):
            if bare(thing) not in words.synonyms(strategy.subject):
                was, now = (self._tools.ask.shows(picture, thing) for picture in (anchor, twin))
                lost = was - now > _CLEAR_LOSS
                require(not lost, f"it lacks {thing}", "too_different")
        return evidence
