"""Outlines the thing inside a box with SAM 2."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ccd.backends.models.loading import WHOLE, LocalModel, in_place
from ccd.core.records import Box, Picture

# Half of what it was trained on, at a fifth of the cost. It sees only a window of the picture.
_SIDE = 512
Points = tuple[tuple[float, float], ...]


class Segmenter(LocalModel):
    model_class = "Sam2Model"
    processor_class = "Sam2Processor"

    def _load_model(self, loader: Any, **options: Any) -> Any:
        config = self.source.load(loader.config_class)
        config.prompt_encoder_config.image_size = _SIDE
        config.vision_config.backbone_feature_sizes = [[_SIDE // step] * 2 for step in (4, 8, 16)]
        return super()._load_model(loader, config=config, **options)

    @cached_property
    def _encode(self) -> Any:
        def encode(picture: Picture, window: Box) -> Any:
            model, processor = self._loaded
            part, size = self._part(picture, window), {"height": _SIDE, "width": _SIDE}
            inputs = processor.image_processor(part, size=size, return_tensors="pt")
            return model.get_image_embeddings(inputs["pixel_values"])

        return lru_cache(maxsize=2)(encode)

    def outlines(
        self, picture: Picture, box: Box, window: Box = WHOLE, points: Points = ()
    ) -> list[NDArray[np.bool_]]:
        """The model's readings of what fills the box and has the points, its surest first."""
        key = ("outline", self.source.identity, picture.blob, box, window, *points, _SIDE)
        logits = self._seen.get(key, lambda: self._run(picture, box, window, points))
        return [in_place(plane, window, picture) > 0 for plane in logits.astype(np.float32)]

    def _run(self, picture: Picture, box: Box, window: Box, points: Points) -> NDArray[np.int8]:
        import torch

        corner, far = np.reshape(window, (2, 2))
        places = (np.array([box[:2], box[2:], *points]) - corner) / (far - corner)
        within = torch.tensor(places.clip(0, 1) * _SIDE, dtype=torch.float32)
        output = self._loaded[0](
            image_embeddings=self._encode(picture, window),
            input_boxes=within[:2].reshape(1, 1, 4),
            input_points=within[None, None, 2:] if points else None,
        )
        planes = output.pred_masks[0, 0][output.iou_scores[0, 0].argsort(descending=True)]
        return np.asarray((planes * 8).clamp(-127, 127).round(), np.int8)
