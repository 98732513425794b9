"""Proposes twins from the corpus's captions, a detector and short questions."""

from collections.abc import Callable, Iterator
from itertools import islice

from ccd.backends.models.small_models import SmallModels
from ccd.backends.protocols import SMALL_MODELS, Identity
from ccd.backends.rules import questions
from ccd.backends.rules.captioner import check_rewritable
from ccd.backends.rules.editor import EDITS
from ccd.backends.rules.language.english import is_english
from ccd.backends.rules.plan_search import plan_pool_search, plan_web_search
from ccd.backends.rules.view import View
from ccd.core.prompts import Prompts
from ccd.core.records import Proposal, ProposeRequest, Strategy
from ccd.store.pictures import Pictures

Plan = Callable[[View], Iterator[Strategy]]


class GroundedProposer:
    batching = SMALL_MODELS
    uses_look_alikes = True

    def __init__(self, models: SmallModels, pictures: Pictures, prompts: Prompts) -> None:
        self._models = models
        self._pictures = pictures
        self._ask = questions.Questions(models, prompts)
        self.identity = Identity(
            name="grounded",
            version=3,
            models=models.identities("detector", "segmenter", "regions", "questioner"),
            prompts=prompts.sources(*questions.PROMPTS),
        )

    def propose(self, request: ProposeRequest) -> Proposal:
        if not is_english(request.captions):
            return Proposal(
                declined=("the cpu profile reads only English captions; try hosted or gpu",)
            )
        chosen: list[Strategy] = []

        def check_captions(strategy: Strategy) -> None:
            check_rewritable(request.captions, [*chosen, strategy])

        view = View(request, self._models, self._ask, self._pictures, chosen, check_captions)
        for plan in self._plans(request):
            chosen.extend(islice(_fitting(view, plan), int(len(chosen) < request.most)))
        return Proposal(
            key_details=tuple(map(_key_detail, chosen)),
            strategies=tuple(chosen),
            declined=tuple(dict.fromkeys(view.declined)),
        )

    @staticmethod
    def _plans(request: ProposeRequest) -> Iterator[Plan]:
        """Each gives at most one twin."""
        able = request.abilities
        if able.pool_search:
            yield plan_pool_search
        if able.web_search and not request.look_alikes:
            yield plan_web_search
        for name, edit in EDITS.items():
            if able.free_edits or name in able.operations:
                yield edit.plan


def _fitting(view: View, plan: Plan) -> Iterator[Strategy]:
    """Each is judged beside those chosen before it, so the caller adds it at once."""
    for strategy in plan(view):
        taken = {(other.operation, other.subject) for other in view.chosen}
        is_wanted = strategy.aspect in view.request.aspects
        if not is_wanted or (strategy.operation, strategy.subject) in taken:
            continue
        with view.declining(f"{strategy.operation or 'search'} to {strategy.after}"):
            view.require_captionable(strategy)
            yield strategy


def _key_detail(strategy: Strategy) -> str:
    parts = [strategy.before, *[strategy.subject] * (strategy.operation not in (None, "restyle"))]
    return " ".join(reversed(parts) if strategy.operation == "mirror" else parts)
