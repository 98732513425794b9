"""The small models of one build, shared by every backend that needs one."""

from pathlib import Path

from ccd.pipeline.backends.local.detector import Detector
from ccd.pipeline.backends.local.embedders import LikenessEmbedder, TextMatcher
from ccd.pipeline.backends.local.loading import LocalModel, ModelSource
from ccd.pipeline.backends.local.questioner import Questioner
from ccd.pipeline.backends.local.segmenter import Segmenter
from ccd.pipeline.config import ModelSettings
from ccd.pipeline.store.observations import Observations
from ccd.pipeline.store.pictures import Pictures


class SmallModels:
    def __init__(
        self, settings: ModelSettings, root: Path, pictures: Pictures, seen: Observations
    ) -> None:
        self.detector = Detector(ModelSource(settings.detector, root), pictures, seen)
        self.segmenter = Segmenter(ModelSource(settings.segmenter, root), pictures, seen)
        self.questioner = Questioner(ModelSource(settings.questioner, root), pictures, seen)
        self.text_matcher = TextMatcher(ModelSource(settings.text_matcher, root), pictures, seen)
        self.likeness = LikenessEmbedder(ModelSource(settings.likeness, root), pictures, seen)

    def identities(self, *roles: str) -> dict[str, str]:
        models: dict[str, LocalModel] = vars(self)
        return {role: models[role].source.identity for role in roles}
