"""The steps of an mmir build, and the models that find entities in captions and pictures."""

import math
from typing import Annotated

from pydantic import Field

from ccd.backends.models.small_models import SmallModels
from ccd.backends.protocols import SMALL_MODELS, Identity
from ccd.backends.vlm.chat import Reply
from ccd.backends.vlm.replies import Phrase, Remark
from ccd.backends.vlm.roles import PromptedRole
from ccd.core.prompts import Prompts
from ccd.engine.steps import Context, Step, Steps
from ccd.mmir import STAGES
from ccd.mmir.records import Mentions, MentionsRequest, PresenceRequest, PresenceResult
from ccd.mmir.settings import MmirSettings
from ccd.mmir.wikidata import Wikidata

_MOST_ALIASES = 8

# About SigLIP's own scale, from a difference of cosines to a logit.
_SHARPNESS = 100
_PROMPTS = ("entity_phrase", "entity_background")


class MmirContext(Context):
    STAGES = STAGES
    settings: MmirSettings

    def make_steps(self) -> Steps:
        return MmirSteps(self)


class MmirSteps(Steps):
    settings: MmirSettings
    # Many of the images that are read never reach a release.
    encodes_early = False
    makes_images = False

    def _make_steps(self, context: Context) -> list[Step]:
        entities, queries = self.settings.entities, self.settings.queries
        web = Wikidata(self.deps, entities)
        self.backends = {web.name: web} if entities.wikidata else {}
        steps = []
        if entities.wikidata:
            steps.append(Step.of("wikidata", web, web.item, budget="searches"))
        if queries.linker == "vlm":
            vlm = VlmReader(self.shared_chat(), self.deps.prompts)
            steps.append(Step.of("mentions", vlm, vlm.read, budget="requests"))
        if entities.look_up_licences:
            steps.append(Step.of("credit", web, web.credit, budget="searches"))
        for name, checker in (("confirm", entities.checker), ("find", queries.checker)):
            spotter = self._spotter(checker)
            steps.append(Step.of(name, spotter, spotter.look, budget="requests"))
        return steps

    def _spotter(self, checker: str) -> "VlmSpotter | DetectorSpotter | SiglipSpotter":
        if checker == "vlm":
            return VlmSpotter(self.shared_chat(), self.deps.prompts)
        kind = DetectorSpotter if checker == "detector" else SiglipSpotter
        return kind(self.deps.models, self.deps.prompts)


class NamedEntity(Reply):
    forms: Annotated[list[Phrase], Field(min_length=1, max_length=6)]
    name: Phrase


class MentionsReply(Reply):
    entities: Annotated[list[NamedEntity], Field(max_length=12)]


class VisibleReply(Reply):
    # First, so that a model that does not think still looks before it judges.
    evidence: Remark
    confidence: Annotated[int, Field(ge=0, le=100)]


class VlmReader(PromptedRole):
    templates = ("entity_mentions",)

    def read(self, request: MentionsRequest) -> Mentions:
        values = {"caption": request.caption, "language": request.language}
        reply = self.ask("entity_mentions", [request.picture], MentionsReply, **values)
        return Mentions(found=reply.model_dump()["entities"])


class VlmSpotter(PromptedRole):
    templates = ("entity_visible",)

    def look(self, request: PresenceRequest) -> PresenceResult:
        aliases = request.aliases[:_MOST_ALIASES]
        values = {"entity": request.name, "category": request.category, "aliases": aliases}
        reply = self.ask("entity_visible", [request.picture], VisibleReply, **values)
        return PresenceResult(
            confidence=reply.confidence / 100,
            made_by=self.identity.made_by(),
            evidence=reply.evidence,
        )


class SiglipSpotter:
    """A name must fit better than phrases that fit any photo, since cosines vary by the photo."""

    batching = SMALL_MODELS

    def __init__(self, models: SmallModels, prompts: Prompts) -> None:
        self._matcher = models.text_matcher
        self._prompts = prompts
        used, sources = models.identities("text_matcher"), prompts.sources(*_PROMPTS)
        self.identity = Identity(name="siglip", models=used, prompts=sources)

    def look(self, request: PresenceRequest) -> PresenceResult:
        picture, match = request.picture, self._matcher.match
        phrase = self._prompts.render("entity_phrase", name=request.name)
        background = self._prompts.render("entity_background").splitlines() or [""]
        usual = sum(match(picture, line) for line in background) / len(background)
        confidence = 1 / (1 + math.exp(_SHARPNESS * (usual - match(picture, phrase))))
        return PresenceResult(confidence=round(confidence, 6), made_by=self.identity.label)


class DetectorSpotter:
    """The detector has a fixed set of classes. SigLIP 2 judges all other entities."""

    batching = SMALL_MODELS

    def __init__(self, models: SmallModels, prompts: Prompts) -> None:
        self._detector = models.detector
        self._others = SiglipSpotter(models, prompts)
        self._label = Identity(name="detector", models=models.identities("detector")).label
        used, sources = models.identities("detector", "text_matcher"), prompts.sources(*_PROMPTS)
        self.identity = Identity(name="detector", models=used, prompts=sources)

    def look(self, request: PresenceRequest) -> PresenceResult:
        # Case counts: the city of Orange is not an orange.
        classes = self._detector.labels & {request.name, *request.aliases}
        if not classes:
            return self._others.look(request)
        found = self._detector.detect(request.picture)
        confidence = max((each.score for each in found if each.label in classes), default=0)
        return PresenceResult(confidence=confidence, made_by=self._label)
