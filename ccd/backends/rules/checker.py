"""Confirms with small models that a twin shows the change that was asked for."""

from statistics import fmean

from ccd.backends.models.small_models import SmallModels
from ccd.backends.protocols import SMALL_MODELS, Identity
from ccd.backends.rules import questions
from ccd.backends.rules.editor import EDITS
from ccd.backends.rules.language import words
from ccd.backends.rules.language.sentence import Sentence
from ccd.backends.rules.pixel_edit import Tools, require
from ccd.backends.rules.plan_search import bare, named_things
from ccd.backends.rules.restyle import GREY_BELOW, colourfulness
from ccd.core.errors import Rejection
from ccd.core.prompts import Prompts
from ccd.core.records import Check, CheckRequest
from ccd.store.pictures import Pictures


class SmallModelChecker:
    batching = SMALL_MODELS

    def __init__(
        self, models: SmallModels, pictures: Pictures, prompts: Prompts, min_likeness: float
    ) -> None:
        self._tools = Tools(models, pictures, questions.Questions(models, prompts))
        self._min_likeness = min_likeness
        self.identity = Identity(
            name="small-models",
            models=models.identities(
                "detector", "regions", "questioner", "text_matcher", "likeness"
            ),
            prompts=prompts.sources(*questions.PROMPTS),
            settings={"min_likeness": min_likeness},
        )

    def check(self, request: CheckRequest) -> Check:
        evidence = [self._rest_is_alike(request)] if request.strategy.method == "search" else []
        operation = request.strategy.operation
        found = operation and EDITS[operation].check(request, self._tools)
        evidence.append(found or self._thing_changed(request))
        return Check(evidence="; ".join(evidence))

    def _captions_fit(self, request: CheckRequest) -> str:
        """Beside the anchor's captions, the twin's must suit the twin better than the anchor."""
        if not request.twin_captions:
            raise Rejection("declined", "small models need its `before` and `after`, or captions")
        match = self._tools.models.text_matcher.match
        was, now = (
            fmean(match(picture, caption) for caption in request.twin_captions)
            - fmean(match(picture, caption) for caption in request.captions)
            for picture in (request.anchor, request.twin)
        )
        return require(now > was, f"the lean to its captions went from {was:+.3f} to {now:+.3f}")

    def _thing_changed(self, request: CheckRequest) -> str:
        if request.twin_captions or not request.strategy.has_states:
            return self._captions_fit(request)
        old, new = request.strategy.before, request.strategy.after
        anchor, twin, ask = request.anchor, request.twin, self._tools.ask
        return require(
            ask.is_replaced(old, new, anchor, twin),
            f"the match to {old} fell by {ask.fall(old, anchor, twin):.3f}, "
            f"and to {new} rose by {ask.fall(new, twin, anchor):.3f}",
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
                lost = self._tools.ask.is_only_in(thing, anchor, twin)
                require(not lost, f"it lacks {thing}", "too_different")
        return evidence
