"""The small models of one build, shared by every backend that needs one."""

from pathlib import Path

from ccd.backends.models.detector import Detector
from ccd.backends.models.embedders import ImageEmbedder, TextMatcher
from ccd.backends.models.loading import LocalModel, ModelSource
from ccd.backends.models.questioner import Questioner
from ccd.backends.models.regions import FacingReader, RegionFinder
from ccd.backends.models.segmenter import Segmenter
from ccd.core.backend_settings import ModelSettings
from ccd.store.model_cache import ModelCache
from ccd.store.pictures import Pictures


class SmallModels:
    def __init__(
        self, settings: ModelSettings, root: Path, pictures: Pictures, seen: ModelCache
    ) -> None:
        self.detector = Detector(ModelSource(settings.detector, root), pictures, seen)
        self.segmenter = Segmenter(ModelSource(settings.segmenter, root), pictures, seen)
        self.regions = RegionFinder(ModelSource(settings.regions, root), pictures, seen)
        self.facing = FacingReader(self.regions, pictures, seen)
        self.questioner = Questioner(ModelSource(settings.questioner, root), pictures, seen)
        self.text_matcher = TextMatcher(ModelSource(settings.text_matcher, root), pictures, seen)
        self.likeness = ImageEmbedder(ModelSource(settings.likeness, root), pictures, seen)

    def identities(self, *roles: str) -> dict[str, str]:
        models: dict[str, LocalModel] = vars(self)
        return {role: models[role].source.identity for role in roles}
