"""The vision-language model as proposer and describer, and what all its roles share."""

from collections.abc import Sequence
from typing import Any

from ccd.backends.vlm.chat import Chat, R, question
from ccd.backends.vlm.replies import NO_OPERATION, captions_reply, proposal_reply
from ccd.core.caption_guards import fault_of
from ccd.core.directions import direction_of, lead
from ccd.core.errors import ItemFailure
from ccd.core.hashing import digest
from ccd.core.prompts import Prompts
from ccd.core.records import Described, Picture, Proposal, ProposeRequest, Strategy
from ccd.core.taxonomy import ASPECTS, Aspect, Taxonomy
from ccd.store.receipts import Receipts

# The model offers a choice, so that the balance does not rest on its heeding what is wanted.
_OFFERS_PER_ASPECT = 2
_MOST_WANTED = 30


class PromptedRole:
    templates: tuple[str, ...]

    def __init__(self, chat: Chat, prompts: Prompts) -> None:
        self.chat = chat
        self.batching = chat.batching
        self._prompts = prompts
        sources = prompts.sources(*self.templates)
        self.identity = chat.identity.model_copy(update={"prompts": sources})

    def ask(self, prompt: str, pictures: Sequence[Picture], reply: type[R], **values: object) -> R:
        return self.chat.ask(question(self._prompts, prompt, pictures, reply, **values))


class VlmRole(PromptedRole):
    """One whose answers also depend on the taxonomy."""

    def __init__(self, chat: Chat, prompts: Prompts, taxonomy: Taxonomy, paid: Receipts) -> None:
        super().__init__(chat, prompts)
        self._taxonomy, self._paid = taxonomy, paid
        definitions = {aspect.id: self._told_of(aspect) for aspect in taxonomy.aspects}
        settings = chat.identity.settings | {ASPECTS: definitions}
        self.identity = self.identity.model_copy(update={"settings": settings})

    def _told_of(self, aspect: Aspect) -> object:
        return aspect.definition

    def ask_once(
        self, about: object, prompt: str, pictures: Sequence[Picture], reply: type[R], **values: Any
    ) -> R:
        """For a job of several questions. `about` tells apart those that have one prompt."""

        def buy() -> str:
            return self.ask(prompt, pictures, reply, **values).model_dump_json()

        return reply.model_validate_json(self._paid.once(digest(prompt, about), buy))


class VlmProposer(VlmRole):
    templates = ("propose",)
    uses_look_alikes = False

    def _told_of(self, aspect: Aspect) -> object:
        return (aspect.definition, aspect.changes) if aspect.changes else aspect.definition

    def propose(self, request: ProposeRequest) -> Proposal:
        able = request.abilities
        # Only the grounded proposer can tell which scenery the editor is able to find.
        operations = () if able.free_edits else tuple(o for o in able.operations if o != "scenery")
        # Sorted, so that the server compiles one grammar however the aspects were drawn.
        aspects = tuple(sorted(request.aspects))
        most = request.most + request.most // 2
        reply = proposal_reply(aspects, able.methods, operations, _OFFERS_PER_ASPECT * most)
        wanted = [way.reverse for way, _ in request.leads if way.aspect in aspects]
        answer = self.ask(
            "propose",
            [request.anchor],
            reply,
            taxonomy=self._taxonomy.aspects,
            captions=request.captions,
            preferred=request.aspects,
            methods=able.methods,
            operations=operations,
            most=most,
            wanted=wanted[:_MOST_WANTED],
        )
        offers: dict[str, list[Strategy]] = {}
        declined = []
        for planned in answer.strategies:
            values = planned.model_dump()
            if values.get("operation") == NO_OPERATION:
                del values["operation"]
            strategy = Strategy(**values | {"related": values.get("related") or None})
            if strategy.before.casefold() == strategy.after.casefold():
                declined.append(f"it changes nothing: {strategy.instruction}")
            else:
                offers.setdefault(strategy.aspect, []).append(strategy)
        chosen = self.choose(request, offers)
        last = request.aspects.index(chosen[-1].aspect) if len(chosen) == request.most else None
        skipped = [aspect for aspect in request.aspects[:last] if aspect not in offers]
        for is_allowed, words in ((True, "passed over"), (False, "sees no room for")):
            if named := [each for each in skipped if (each in answer.allows) == is_allowed]:
                declined.append(f"the model {words} {', '.join(named)}")
        return Proposal(key_details=answer.key_details, strategies=chosen, declined=declined)

    def choose(self, request: ProposeRequest, offers: dict[str, list[Strategy]]) -> list[Strategy]:
        """For each aspect, the two-way change that is furthest behind, or else free text.

        The aspects that were drawn first keep their places, so that the mix follows its targets.
        For the other places, a plan that adds to the balance goes before one that does not.
        """

        def rank(offer: Strategy) -> tuple[bool, int]:
            way = direction_of(offer, self._taxonomy)
            return not (way and way.change), lead(request, offer, self._taxonomy)

        best = [min(offers[aspect], key=rank) for aspect in request.aspects if aspect in offers]
        fixed = (request.most + 1) // 2
        others = sorted(best[fixed:], key=lambda plan: rank(plan) > (False, 0))
        return sorted(best[:fixed] + others[: request.most - fixed], key=best.index)


class VlmDescriber(VlmRole):
    templates = ("describe",)
    count = 5

    def describe(self, picture: Picture) -> Described:
        answer = self.ask("describe", [picture], captions_reply(self.count), count=self.count)
        if not (sound := [text for text in dict.fromkeys(answer.captions) if not fault_of(text)]):
            raise ItemFailure(f"no caption can be used: {fault_of(answer.captions[0])}")
        return Described(captions=tuple(sound), made_by=self.identity.made_by())
