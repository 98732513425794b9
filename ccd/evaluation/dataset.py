"""A dataset as evaluation sees it, whatever file it came from."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image

from ccd.core.directions import two_way_weights
from ccd.core.errors import InputError, Rejection
from ccd.core.records import Captions, Direction
from ccd.core.taxonomy import load_taxonomy
from ccd.evaluation.ranking import Indices, Scores
from ccd.images.codec import decode


@dataclass(frozen=True, slots=True)
class DatasetImage:
    """One image. A twin's `anchor` is its anchor's position in the dataset."""

    name: str
    captions: Captions
    anchor: int | None = None
    aspect: str | None = None
    origin: str | None = None
    split: str | None = None
    direction: Direction | None = None


@dataclass
class Dataset:
    name: str
    format: str
    items: list[DatasetImage]
    # The bytes of the image at a position. Raises a `Rejection` if there are none.
    read: Callable[[int], bytes]
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def captions(self) -> list[str]:
        return [caption for item in self.items for caption in item.captions]

    @cached_property
    def caption_counts(self) -> Indices:
        return np.array([len(item.captions) for item in self.items], np.intp)

    @cached_property
    def owners(self) -> Indices:
        """The image of each caption."""
        return np.repeat(np.arange(len(self.items)), self.caption_counts)

    @cached_property
    def caption_numbers(self) -> Indices:
        """The place of each caption among those of its image."""
        starts = np.cumsum(self.caption_counts) - self.caption_counts
        return np.arange(len(self.owners)) - starts[self.owners]

    @cached_property
    def anchor_of(self) -> Indices:
        """The anchor of each image. An anchor's is itself."""
        anchors = (row if i.anchor is None else i.anchor for row, i in enumerate(self.items))
        return np.fromiter(anchors, np.intp)

    @cached_property
    def anchors(self) -> Indices:
        return np.unique(self.anchor_of)

    @cached_property
    def twins(self) -> Indices:
        return np.flatnonzero(self.anchor_of != np.arange(len(self.items)))

    @cached_property
    def groups(self) -> Indices:
        """The group of each image, numbered from 0."""
        return np.searchsorted(self.anchors, self.anchor_of)

    @cached_property
    def shared_captions(self) -> int:
        return count_shared(self.captions, self.owners)

    @cached_property
    def ways(self) -> Indices:
        """A number for each twin's direction. Its reverse's differs in the last bit."""
        cells: dict[object, int] = {None: 0}
        found = np.zeros(len(self.twins), np.intp)
        for pair, twin in enumerate(self.items[row] for row in self.twins):
            # A detector of edits does not see a searched twin, so one cannot offset the other.
            if way := twin.direction:
                cell = cells.setdefault((min(way, way.reverse), twin.origin), len(cells))
                found[pair] = 2 * cell + (way > way.reverse)
        return found

    @cached_property
    def weights(self) -> Scores:
        """Of each twin, in the balanced figures."""
        twins = [self.items[row] for row in self.twins]
        return np.array(two_way_weights([t.direction for t in twins], [t.origin for t in twins]))

    @cached_property
    def slices(self) -> dict[str, Indices]:
        """The pairs behind each figure: overall, then by dimension, aspect and origin."""
        twins = [self.items[row] for row in self.twins]
        if not twins:
            return {}
        aspects = np.array([twin.aspect or "other.unlabelled" for twin in twins])
        origins = np.array([twin.origin or "" for twin in twins])
        present = set(aspects.tolist())
        ordered = [aspect for aspect in load_taxonomy().ids if aspect in present]
        ordered += sorted(present - set(ordered))
        masks = {"overall": np.ones(len(twins), np.bool_)}
        for dimension in (aspect.partition(".")[0] for aspect in ordered):
            masks[dimension] = np.char.startswith(aspects, f"{dimension}.")
        masks |= {aspect: aspects == aspect for aspect in ordered}
        masks |= {f"origin:{origin}": origins == origin for origin in ("edit", "search")}
        return {name: np.flatnonzero(mask) for name, mask in masks.items() if mask.any()}

    def captions_of(self, images: Indices) -> Indices:
        """The positions of these images' captions, image by image."""
        counts = self.caption_counts[images]
        ends = np.cumsum(self.caption_counts)[images]
        return np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())

    def image(self, row: int) -> Image.Image:
        with self._naming(row):
            return decode(self.read(row))

    def image_bytes(self, row: int) -> bytes:
        with self._naming(row):
            return self.read(row)

    @contextmanager
    def _naming(self, row: int) -> Iterator[None]:
        """Leaving an image out would change every score without a trace."""
        try:
            yield
        except Rejection as error:
            remedy = "Mend the file, or name the images' folder with --images."
            if self.format == "release":
                remedy = "`ccd verify` lists all that is wrong with the release."
            name = self.items[row].name
            raise InputError(f"Cannot use the image {name}: {error.detail}. {remedy}") from error


def count_shared(contents: Iterable[Hashable], owners: Indices) -> int:
    """How many of the contents some other owner has too. They tie, and cannot be ranked first."""
    held = Counter(zip(contents, owners.tolist(), strict=True))
    holders = Counter(content for content, _ in held)
    return sum(count for (content, _), count in held.items() if holders[content] > 1)
