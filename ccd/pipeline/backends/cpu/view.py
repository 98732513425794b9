"""What the grounded proposer knows about one anchor."""

import random
from functools import cached_property

from PIL import Image

from ccd.pipeline.backends.cpu.questions import Questions
from ccd.pipeline.backends.cpu.subjects import Subject, find_subjects
from ccd.pipeline.backends.local.detector import Detection
from ccd.pipeline.backends.local.models import SmallModels
from ccd.pipeline.hashing import draw_from
from ccd.pipeline.language.sentence import Sentence
from ccd.pipeline.requests import ProposeRequest
from ccd.pipeline.store.pictures import Pictures
from ccd.pipeline.usage import current_salt


class View:
    """Each model is consulted only when a plan first needs it."""

    def __init__(
        self, request: ProposeRequest, models: SmallModels, ask: Questions, pictures: Pictures
    ) -> None:
        self.request = request
        self.picture = request.anchor
        self.models = models
        self.ask = ask
        self.pictures = pictures
        self.captions = [Sentence(caption) for caption in request.captions]
        self.words = {word for caption in self.captions for word in caption.words()}
        self.declined: list[str] = []

    @property
    def image(self) -> Image.Image:
        return self.pictures.open(self.picture)

    @cached_property
    def detections(self) -> list[Detection]:
        return self.models.detector.detect(self.picture)

    @cached_property
    def subjects(self) -> list[Subject]:
        return find_subjects(self.captions, self.detections)

    def draw(self, purpose: str) -> random.Random:
        return draw_from(self.request.anchor_id, purpose, current_salt())
