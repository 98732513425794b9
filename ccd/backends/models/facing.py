"""Says which way a person or an animal faces, by a linear head on DINOv2's patches."""

import numpy as np
from PIL import Image, ImageOps

from ccd.backends.models.regions import RegionFinder, require_fit
from ccd.core.files import DATA
from ccd.core.records import Box, Picture
from ccd.images.compare import Floats
from ccd.store.model_cache import ModelCache
from ccd.store.pictures import Pictures

# A row for the way of the turn, and one for its size. The last column is the bias.
HEAD = DATA / "facing.npy"
_SIDE = 224
_MARGIN = 0.06


def turn_from(features: Floats, head: Floats) -> Floats:
    """The second reading holds back those whose body is turned while they look at the camera."""
    way, how_far = ((features * head[:, :-1]).sum(axis=-1) + head[:, -1]).T
    return np.asarray(np.sign(way) * np.sqrt(np.abs(way) * np.maximum(how_far, 0)))


class FacingReader:
    def __init__(self, finder: RegionFinder, pictures: Pictures, seen: ModelCache) -> None:
        self._finder, self._pictures, self._seen = finder, pictures, seen

    def read(self, picture: Picture, box: Box) -> float:
        """About 1 in full profile to the picture's right, -1 to its left, and 0 from the front."""
        key = ("facing", self._finder.source.identity, picture.blob, box)
        return float(self._seen.get(key, lambda: self._run(picture, box)))

    def _run(self, picture: Picture, box: Box) -> Floats:
        features, head = self.features(self._pictures.open(picture), box), np.load(HEAD)
        require_fit(features.shape[1], head.shape[1] - 1, self._finder.source)
        return turn_from(features, head)

    def features(self, image: Image.Image, box: Box) -> Floats:
        """A row that changes sign in a mirror, and one that stays. So no side is favoured."""
        edges = np.multiply(box, image.size * 2)
        margin = _MARGIN * (edges[2:] - edges[:2]).max()
        edges = (edges + margin * np.array((-1, -1, 1, 1))).clip(0, image.size * 2)
        left, top, right, bottom = edges.astype(int).tolist()
        part = image.crop((left, top, right, bottom))
        part = part.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
        seen, mirrored = self._pooled(part), self._pooled(ImageOps.mirror(part))
        return np.array([seen - mirrored, seen + mirrored], np.float32)

    def _pooled(self, part: Image.Image) -> Floats:
        """For the upper half and the lower: what it holds, and on which side."""
        patches = self._finder.encode(part, layers=(-1,))
        halves = patches.reshape(2, -1, *patches.shape[1:]).mean(axis=1)
        across = np.linspace(-1, 1, halves.shape[1])[:, None]
        return np.stack([halves.mean(axis=1), (halves * across).mean(axis=1)], axis=1).ravel()
