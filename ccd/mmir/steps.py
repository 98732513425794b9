"""The steps of an mmir build, made anew from plain data in any process."""

from ccd.engine.steps import Context, Step, Steps
from ccd.mmir import STAGES
from ccd.mmir.backends.models import DetectorSpotter, SiglipSpotter, VlmReader, VlmSpotter
from ccd.mmir.backends.wikidata import Wikidata
from ccd.mmir.settings import MmirSettings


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

    def _spotter(self, checker: str) -> VlmSpotter | DetectorSpotter | SiglipSpotter:
        if checker == "vlm":
            return VlmSpotter(self.shared_chat(), self.deps.prompts)
        kind = DetectorSpotter if checker == "detector" else SiglipSpotter
        return kind(self.deps.models, self.deps.prompts)
