"""The table of exact pixel edits, and the editor that makes them."""

from ccd.backends.models.small_models import SmallModels
from ccd.backends.protocols import SMALL_MODELS, Identity
from ccd.backends.rules import jpeg_traces, mirror, recolour, restyle, scenery
from ccd.backends.rules.pixel_edit import PixelEdit
from ccd.core.records import Candidate, EditRequest, Operation, Strategy
from ccd.images.codec import encode_png
from ccd.store.pictures import Pictures

# In the order in which they are planned, and their details stated.
EDITS: dict[Operation, PixelEdit] = {
    "recolour": recolour.EDIT,
    "scenery": scenery.EDIT,
    "mirror": mirror.EDIT,
    "restyle": restyle.EDIT,
}


class PixelEditor:
    batching = SMALL_MODELS
    follows_any_instruction = False

    def __init__(
        self, models: SmallModels, pictures: Pictures, operations: tuple[Operation, ...]
    ) -> None:
        self._models = models
        self._pictures = pictures
        self.operations = operations
        roles = ("detector", "segmenter", "regions")
        self.identity = Identity(name="pixel", version=2, models=models.identities(*roles))

    def attempts(self, strategy: Strategy) -> int:
        return 1

    def edit(self, request: EditRequest) -> Candidate:
        operation, anchor = request.strategy.operation, self._pictures.open(request.anchor)
        # A builder's own strategy has no operation, and may still name a style.
        image, region = EDITS[operation or "restyle"].apply(request, anchor, self._models)
        source = jpeg_traces.as_jpeg(self._pictures.blobs.get(request.anchor.blob), anchor.size)
        if source and operation == "mirror":
            image = jpeg_traces.on_the_grid(image)
        elif source and region:
            image = jpeg_traces.recompressed(image, anchor, source)
        blob = self._pictures.blobs.put(encode_png(image))
        return Candidate(blob=blob, made_by=f"pixel {operation}", region=region)
