"""The steps of an mmir build, made anew from plain data in any process."""

from PIL import Image

from ccd.mmir.backends.small import DetectorSpotter, SiglipSpotter
from ccd.mmir.backends.vlm import VlmReader, VlmSpotter
from ccd.mmir.backends.wikidata import Wikidata
from ccd.mmir.settings import MmirSettings
from ccd.mmir.workspace import MmirWorkspace
from ccd.pipeline.engine.toolkit import Context, Step, Toolkit
from ccd.pipeline.records import Picture, Stage


class MmirContext(Context):
    settings: MmirSettings

    def make_toolkit(self) -> Toolkit:
        return MmirToolkit(self)


def context_of(workspace: MmirWorkspace) -> MmirContext:
    return MmirContext(root=workspace.root, settings=workspace.settings())


class MmirToolkit(Toolkit):
    settings: MmirSettings

    def _make_steps(self) -> list[Step]:
        entities, queries = self.settings.entities, self.settings.queries
        web = Wikidata(self.settings, self.parts.root, self.pictures.blobs)
        self.editor, self.searchers = None, {web.name: web} if entities.wikidata else {}
        steps = []
        if entities.wikidata:
            steps.append(Step("wikidata", Stage.PROPOSE, web.identity, web.pace, web.item))
        if queries.linker == "vlm":
            vlm = VlmReader(self.parts.chat, self.prompts)
            steps.append(Step("mentions", Stage.PROPOSE, vlm.identity, vlm.pace, vlm.read))
        if entities.look_up_licences:
            steps.append(Step("credit", Stage.ACQUIRE, web.identity, web.pace, web.credit))
        for name, stage, checker in (
            ("confirm", Stage.SCREEN, entities.checker),
            ("find", Stage.CAPTION, queries.checker),
        ):
            spotter = self._spotter(checker)
            steps.append(Step(name, stage, spotter.identity, spotter.pace, spotter.look))
        return steps

    def _spotter(self, checker: str) -> VlmSpotter | DetectorSpotter | SiglipSpotter:
        if checker == "vlm":
            return VlmSpotter(self.parts.chat, self.prompts)
        kind = DetectorSpotter if checker == "detector" else SiglipSpotter
        return kind(self.models, self.prompts)

    def _encode_early(self, picture: Picture, image: Image.Image) -> dict[str, str]:
        """Many of the images that are read never reach a release."""
        return {}
