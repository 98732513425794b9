"""Outlines the thing inside a box with SAM 2."""

from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ccd.backends.models.loading import LocalModel
from ccd.core.records import Box, Picture

# Half of what it was trained on, at a fifth of the cost. Colours then refine its outlines.
_SIDE = 512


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
        def encode(picture: Picture) -> Any:
            model, processor = self._loaded
            size, image = {"height": _SIDE, "width": _SIDE}, self._pictures.open(picture)
            inputs = processor.image_processor(image, size=size, return_tensors="pt")
            return model.get_image_embeddings(inputs["pixel_values"])

        return lru_cache(maxsize=2)(encode)

    def outlines(self, picture: Picture, box: Box) -> list[NDArray[np.bool_]]:
        """The model's readings of what the box holds, its most confident first."""
        key = ("outline", self.source.identity, picture.blob, box, _SIDE)
        logits = self._seen.get(key, lambda: self._run(picture, box)).astype(np.float32)
        return [cv2.resize(plane, (picture.width, picture.height)) > 0 for plane in logits]

    def _run(self, picture: Picture, box: Box) -> NDArray[np.int8]:
        import torch

        model, _ = self._loaded
        boxes = torch.tensor([[box]]) * _SIDE
        output = model(image_embeddings=self._encode(picture), input_boxes=boxes)
        planes = output.pred_masks[0, 0][output.iou_scores[0, 0].argsort(descending=True)]
        return np.asarray((planes * 8).clamp(-127, 127).round(), np.int8)
