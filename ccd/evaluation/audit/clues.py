"""What a blind guesser may see of a pair. Each clue is the twin's value less the anchor's."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ccd.core.directions import direction_of
from ccd.core.files import inside
from ccd.core.records import Captions, Direction
from ccd.core.release_records import Row
from ccd.core.releases import DamagedRelease, read_groups
from ccd.core.taxonomy import Taxonomy
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.ranking import Vectors

Clues = dict[str, float]


@dataclass(frozen=True)
class ImageTraits:
    captions: Captions
    size: tuple[int, int] = (1, 1)
    file_bytes: int = 0
    # What a model and a noise meter make of the pixels. The cheap checks go without.
    features: Vectors | None = None


@dataclass(frozen=True)
class Pair:
    group: str
    aspect: str
    origin: str
    anchor: ImageTraits
    twin: ImageTraits
    direction: Direction | None = None

    @property
    def captions(self) -> list[tuple[str, str]]:
        """Caption k of the anchor beside caption k of the twin."""
        return list(zip(self.anchor.captions, self.twin.captions, strict=False))

    @cached_property
    def length_clues(self) -> list[Clues]:
        return [
            _larger(words=(len(words(anchor)), len(words(twin))), letters=(len(anchor), len(twin)))
            for anchor, twin in self.captions
        ]

    @cached_property
    def size_clues(self) -> Clues:
        return image_size(self)[0] | file_size(self)[0]


def words(caption: str) -> list[str]:
    return re.findall(r"\w+", caption.casefold())


def _larger(**values: tuple[float, float]) -> Clues:
    """Only which is larger: a habit shows in that, and one huge difference cannot drown it."""
    return {name: float(np.sign(twin - anchor)) for name, (anchor, twin) in values.items()}


def _counted(anchor: list[str], twin: list[str]) -> Clues:
    counts = Counter(twin)
    counts.subtract(anchor)
    return {token: float(count) for token, count in counts.items() if count}


def caption_words(pair: Pair) -> list[Clues]:
    def tokens(caption: str) -> list[str]:
        # Case and punctuation stay, since a rewriter's habits show in them too.
        pieces = re.findall(r"\w+|[^\w\s]", caption)
        return pieces + [" ".join(both) for both in pairwise(pieces)]

    return [_counted(tokens(anchor), tokens(twin)) for anchor, twin in pair.captions]


def image_size(pair: Pair) -> list[Clues]:
    def habits(width: int, height: int) -> list[str]:
        """Generators favour certain sizes, which can be larger or smaller than the photo's."""
        grids = [f"grid {step}" for step in (8, 16, 32, 64) if width % step == height % step == 0]
        return [f"long {max(width, height)}", f"shape {width / height:.2f}", *grids]

    (aw, ah), (tw, th) = pair.anchor.size, pair.twin.size
    larger = _larger(width=(aw, tw), height=(ah, th), area=(aw * ah, tw * th))
    return [larger | _counted(habits(aw, ah), habits(tw, th))]


def file_size(pair: Pair) -> list[Clues]:
    anchor, twin = (side.file_bytes / np.prod(side.size) for side in (pair.anchor, pair.twin))
    return [_larger(bytes=(pair.anchor.file_bytes, pair.twin.file_bytes), density=(anchor, twin))]


def image_features(pair: Pair) -> list[Clues]:
    assert pair.anchor.features is not None and pair.twin.features is not None
    change = pair.twin.features - pair.anchor.features
    return [dict(zip(map(str, range(len(change))), change.tolist(), strict=True))]


def noise_profile(image: Image.Image) -> Vectors:
    """The energy of fine detail, where generators leave traces that a model's resize erases."""
    planes = np.asarray(image.convert("YCbCr"), np.float32)
    energies = []
    for blur in (0.6, 1.2, 2.4):
        detail = np.abs(planes - cv2.GaussianBlur(planes, (0, 0), blur))
        energies += [detail.mean(axis=(0, 1)), np.median(detail[::2, ::2], axis=(0, 1))]
    return np.asarray(np.log(np.concatenate(energies) + 0.01), np.float32)


def read_pairs(
    release: Path,
    taxonomy: Taxonomy | None,
    most_groups: int,
    features: Callable[[Row], Vectors] | None = None,
) -> list[Pair]:
    """Groups are in order of their ids, which are hashes, so the first ones are a fair sample."""
    pairs = []
    for group in islice((group for group in read_groups(release) if len(group) > 1), most_groups):
        anchor, *twins = (_traits(release, row, features) for row in group)
        for row, twin in zip(group[1:], twins, strict=True):
            way = direction_of(row.strategy, taxonomy)
            pairs.append(Pair(group[0].id, row.aspect or "", row.origin, anchor, twin, way))
    return pairs


def caption_pairs(dataset: Dataset, most_groups: int) -> list[Pair]:
    """Of any dataset, with no clues from its images, and from groups that are spread evenly."""
    step, pairs = math.ceil(len(set(dataset.groups[dataset.twins])) / most_groups), []
    for row in dataset.twins[dataset.groups[dataset.twins] % step == 0]:
        anchor, twin = dataset.items[dataset.anchor_of[row]], dataset.items[row]
        traits = ImageTraits(anchor.captions), ImageTraits(twin.captions)
        labels = f"{dataset.groups[row]:09}", twin.aspect or "", twin.origin or ""
        pairs.append(Pair(*labels, *traits, twin.direction))
    return pairs


def _traits(release: Path, row: Row, features: Callable[[Row], Vectors] | None) -> ImageTraits:
    path = inside(release, row.file_name)
    try:
        if path is None or not path.is_file():
            raise FileNotFoundError
        # Released images are upright JPEGs, so the header has the size and no pixel is decoded.
        with Image.open(path, formats=("JPEG",)) as image:
            size = image.size
    except (OSError, Image.DecompressionBombError) as error:
        raise DamagedRelease(
            f"{release / row.file_name} is missing or damaged. Run `ccd verify`."
        ) from error
    return ImageTraits(row.captions, size, path.stat().st_size, features(row) if features else None)
