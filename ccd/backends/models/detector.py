"""Finds everyday objects with DETR."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ccd.backends.models.loading import LocalModel
from ccd.core.records import Box, Picture

_LOWEST_SCORE = 0.5
_SIDE = 600
# transformers fixes it inside the layer's forward pass.
_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: Box

    @property
    def area(self) -> float:
        left, top, right, bottom = self.box
        return (right - left) * (bottom - top)

    @property
    def centre_x(self) -> float:
        return (self.box[0] + self.box[2]) / 2

    def overlap(self, other: "Detection") -> float:
        """The share of this box that lies inside the other."""
        width = min(self.box[2], other.box[2]) - max(self.box[0], other.box[0])
        height = min(self.box[3], other.box[3]) - max(self.box[1], other.box[1])
        return max(width, 0) * max(height, 0) / max(self.area, 1e-9)


class Detector(LocalModel):
    model_class = "AutoModelForObjectDetection"

    def _load_model(self, loader: Any, **options: Any) -> Any:
        """The same sums in fewer passes over large tensors, which are most of its time on a CPU."""
        import torch
        from torch.nn.utils import fuse_conv_bn_weights
        from transformers.models.detr.modeling_detr import DetrFrozenBatchNorm2d

        model = super()._load_model(loader, **options)
        for parent in list(model.modules()):
            for (_, layer), (name, norm) in pairwise(list(parent.named_children())):
                if isinstance(layer, torch.nn.Conv2d) and isinstance(norm, DetrFrozenBatchNorm2d):
                    statistics = (norm.running_mean, norm.running_var, _NORM_EPSILON)
                    layer.weight, layer.bias = fuse_conv_bn_weights(
                        layer.weight, layer.bias, *statistics, norm.weight, norm.bias
                    )
                    setattr(parent, name, torch.nn.Identity())
        return model.to(memory_format=torch.channels_last).requires_grad_(False)

    @cached_property
    def labels(self) -> set[str]:
        from transformers import AutoConfig

        return set(self.source.load(AutoConfig).id2label.values())

    def detect(self, picture: Picture, side: int = _SIDE) -> list[Detection]:
        """`side` is the length to which the picture's short side is scaled."""
        key = ("detect", self.source.identity, picture.blob, *[side] * (side != _SIDE))
        rows = json.loads(self._seen.get(key, lambda: self._run(picture, side)).tobytes())
        return [Detection(label, score, tuple(box)) for label, score, box in rows]

    def _run(self, picture: Picture, side: int) -> NDArray[np.uint8]:
        model, processor = self._loaded
        size = {"shortest_edge": side, "longest_edge": side * 5 // 3}
        inputs = processor(self._pictures.open(picture), size=size, return_tensors="pt")
        found = processor.post_process_object_detection(model(**inputs), _LOWEST_SCORE)[0]
        rows = [
            (model.config.id2label[label], round(score, 3), [round(edge, 4) for edge in box])
            for label, score, box in zip(
                found["labels"].tolist(),
                found["scores"].tolist(),
                found["boxes"].clamp(0, 1).tolist(),
                strict=True,
            )
        ]
        return np.frombuffer(json.dumps(rows).encode(), np.uint8)
