"""Linear heads on DINOv2's patches: for lettering, scenery, clothes and skin, and for facing."""

from typing import Any, Literal, get_args

import numpy as np
from PIL import Image, ImageOps

from ccd.backends.models.loading import WHOLE, LocalModel, ModelSource, in_place
from ccd.core.errors import Unavailable
from ccd.core.files import DATA
from ccd.core.records import Box, Picture
from ccd.images.compare import Floats
from ccd.store.model_cache import ModelCache
from ccd.store.pictures import Pictures

Surface = Literal["sky", "grass", "water", "top", "bottom", "skin", "other"]
SURFACES: tuple[Surface, ...] = get_args(Surface)
# A column for each surface, and a last for lettering. The last row is the bias.
HEAD = DATA / "regions.npy"
# Its last column for a window, fitted to print on clothes.
PRINTS = DATA / "prints.npy"
_PATCH = 14
# Along the longer side of a whole picture, and of a window in it.
_PATCHES_ALONG, PATCHES_CLOSE_UP = 37, 24
# Strokes show best in the middle layers, and what a thing is in the last.
_LAYERS = (6, 9, 12)
_MEAN, _SPREAD = np.array([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], np.float32)

# A row for the way of the turn, and one for its size. The last column is the bias.
FACING = DATA / "facing.npy"
_FACING_SIDE, _MARGIN = 224, 0.06


class Regions:
    def __init__(self, logits: Floats, picture: Picture, window: Box = WHOLE) -> None:
        from scipy.special import expit, softmax  # type: ignore[import-untyped]

        self._surfaces: Floats = softmax(logits[..., :-1], axis=-1)
        self._lettering: Floats = expit(logits[..., -1])
        self._picture, self._window = picture, window

    def odds(self, *surfaces: Surface) -> Floats:
        """For each pixel, the probability that it shows one of these."""
        chosen = self._surfaces[..., [SURFACES.index(name) for name in surfaces]].sum(axis=-1)
        return in_place(chosen, self._window, self._picture)

    @property
    def lettering(self) -> float:
        """A readable word covers two patches or more."""
        return float(np.sort(self._lettering, axis=None)[-2:].mean())


class RegionFinder(LocalModel):
    def find(self, picture: Picture, window: Box = WHOLE) -> Regions:
        """A window gives a finer map of that part, and odds of 0 elsewhere."""
        key = ("regions", self.source.identity, picture.blob, *[window] * (window != WHOLE))
        logits = self._seen.get(key, lambda: self._run(picture, window))
        return Regions(logits.astype(np.float32), picture, window)

    def _run(self, picture: Picture, window: Box) -> Any:
        part = self._part(picture, window)
        features = self.patches(part, _PATCHES_ALONG if window == WHOLE else PATCHES_CLOSE_UP)
        head = np.load(HEAD)
        if window != WHOLE:
            head[:, -1:] = np.load(PRINTS)
        _require_fit(features.shape[-1], len(head) - 1, self.source)
        return (features @ head[:-1] + head[-1]).astype(np.float16)

    def patches(self, image: Image.Image, along: int = _PATCHES_ALONG) -> Floats:
        scale = along / max(image.size)
        columns, rows = (max(1, round(side * scale)) for side in image.size)
        scaled = image.resize((columns * _PATCH, rows * _PATCH), Image.Resampling.BICUBIC)
        return self.encode(scaled, _LAYERS)

    def encode(self, image: Image.Image, layers: tuple[int, ...]) -> Floats:
        """The features of each patch, by row and column."""
        import torch

        model, _ = self._loaded
        pixels = (np.asarray(image, np.float32) / 255 - _MEAN) / _SPREAD
        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None]
        states = model(batch, output_hidden_states=True).hidden_states
        found = torch.cat([model.layernorm(states[layer])[0, 1:] for layer in layers], 1)
        grid = (image.height // _PATCH, image.width // _PATCH)
        return np.asarray(found.reshape(*grid, -1), np.float32)


def _require_fit(features: int, weights: int, source: ModelSource) -> None:
    if features != weights:
        raise Unavailable(f"models.regions must be DINOv2 small, not {source.label}.")


def turn_from(features: Floats, head: Floats) -> Floats:
    """The second reading holds back those whose body is turned while they look at the camera."""
    way, how_far = ((features * head[:, :-1]).sum(axis=-1) + head[:, -1]).T
    return np.asarray(np.sign(way) * np.sqrt(np.abs(way) * np.maximum(how_far, 0)))


class FacingReader:
    """Says which way a person or an animal faces."""

    def __init__(self, finder: RegionFinder, pictures: Pictures, seen: ModelCache) -> None:
        self._finder, self._pictures, self._seen = finder, pictures, seen

    def read(self, picture: Picture, box: Box) -> float:
        """About 1 in full profile to the picture's right, -1 to its left, and 0 from the front."""
        key = ("facing", self._finder.source.identity, picture.blob, box)
        return float(self._seen.get(key, lambda: self._run(picture, box)))

    def _run(self, picture: Picture, box: Box) -> Floats:
        features, head = self.features(self._pictures.open(picture), box), np.load(FACING)
        _require_fit(features.shape[1], head.shape[1] - 1, self._finder.source)
        return turn_from(features, head)

    def features(self, image: Image.Image, box: Box) -> Floats:
        """A row that changes sign in a mirror, and one that stays. So no side is favoured."""
        edges = np.multiply(box, image.size * 2)
        margin = _MARGIN * (edges[2:] - edges[:2]).max()
        edges = (edges + margin * np.array((-1, -1, 1, 1))).clip(0, image.size * 2)
        left, top, right, bottom = edges.astype(int).tolist()
        part = image.crop((left, top, right, bottom))
        part = part.resize((_FACING_SIDE, _FACING_SIDE), Image.Resampling.BICUBIC)
        seen, mirrored = self._pooled(part), self._pooled(ImageOps.mirror(part))
        return np.array([seen - mirrored, seen + mirrored], np.float32)

    def _pooled(self, part: Image.Image) -> Floats:
        """For the upper half and the lower: what it holds, and on which side."""
        patches = self._finder.encode(part, layers=(-1,))
        halves = patches.reshape(2, -1, *patches.shape[1:]).mean(axis=1)
        across = np.linspace(-1, 1, halves.shape[1])[:, None]
        return np.stack([halves.mean(axis=1), (halves * across).mean(axis=1)], axis=1).ravel()
