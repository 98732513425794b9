"""Items that clash: captions that fit more than their own image, and copies of one picture."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Self

import numpy as np
from PIL import Image

from ccd.core.batches import on_all_cores
from ccd.core.errors import InputError, ItemFailure, Rejection
from ccd.core.progress import Progress
from ccd.core.records import Record
from ccd.core.release_records import Row
from ccd.core.settings import ScreenSettings
from ccd.corpus.entries import Corpus, Entry
from ccd.evaluation.audit.clues import words
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.ranking import Scores, Space, nearest
from ccd.images.codec import decode
from ccd.images.compare import HashIndex, phash
from ccd.images.near_copies import near_copies
from ccd.images.same_picture import inner_hashes, is_same_picture, views_of

_MOST_EXAMPLES = 1000
_RADIUS = ScreenSettings().duplicate_radius


class Clash(Record):
    """`image` is of the release. `other` is too, unless it is of the corpus audited against."""

    image: str
    other: str
    caption: str | None = None
    # By how much a model prefers `other` to the caption's own group; null if both have the caption.
    margin: float | None = None


class Clashes(Record):
    """A full count, and enough examples to act on."""

    count: int
    examples: tuple[Clash, ...]

    @classmethod
    def of(cls, clashes: Iterable[Clash]) -> Self:
        rest = iter(clashes)
        examples = tuple(islice(rest, _MOST_EXAMPLES))
        return cls(count=len(examples) + sum(1 for _ in rest), examples=examples)


def shared_captions(groups: Iterable[list[Row]]) -> Iterator[Clash]:
    """Within a group, whatever the case and punctuation."""
    for group in groups:
        owners: dict[str, str] = {}
        for row in group:
            for caption in row.captions:
                if (owner := owners.setdefault(" ".join(words(caption)), row.id)) != row.id:
                    yield Clash(image=row.id, other=owner, caption=caption)


def false_negatives(dataset: Dataset, space: Space | None) -> Iterator[Clash]:
    """Captions that another group has too, then those that a model prefers for another group."""
    repeated = _repeated(dataset)
    for text, other in repeated.items():
        yield _clash(dataset, text, other)
    if space is None or len(dataset.anchors) < 2:
        return
    apart = (dataset.groups[dataset.owners], dataset.groups)
    others, scores = nearest(space.texts, space.images, 1, apart)
    margins = scores[:, 0] - _best_in_own_group(dataset, space)
    for text in np.argsort(-margins, kind="stable").tolist():
        if margins[text] > 0 and text not in repeated:
            yield _clash(dataset, text, int(others[text, 0]), round(float(margins[text]), 4))


def _best_in_own_group(dataset: Dataset, space: Space) -> Scores:
    """A model that misses an edit may prefer a sibling image, and that says nothing of others."""
    members, sizes = np.argsort(dataset.groups), np.bincount(dataset.groups)
    groups, best = dataset.groups[dataset.owners], space.own_scores.copy()
    for place in range(sizes.max()):
        texts = np.flatnonzero(sizes[groups] > place)
        images = members[(np.cumsum(sizes) - sizes)[groups[texts]] + place]
        best[texts] = np.maximum(best[texts], space.scores(images, texts))
    return best


def _repeated(dataset: Dataset) -> dict[int, int]:
    """For each caption that an earlier group has too, the image there that has it."""
    firsts: dict[str, int] = {}
    repeated = {}
    for text, owner in enumerate(dataset.owners.tolist()):
        first = firsts.setdefault(" ".join(words(dataset.captions[text])), owner)
        if dataset.groups[first] != dataset.groups[owner]:
            repeated[text] = first
    return repeated


def _clash(dataset: Dataset, text: int, other: int, margin: float | None = None) -> Clash:
    image, other_name = (dataset.items[row].name for row in (dataset.owners[text], other))
    return Clash(image=image, other=other_name, caption=dataset.captions[text], margin=margin)


def _hashes_of(image: Image.Image) -> list[str]:
    return [phash(image), *inner_hashes(image)]


class CopyFinder:
    """pHash finds candidates, and the aligned colour difference confirms them."""

    def __init__(self, dataset: Dataset, progress: Progress) -> None:
        self._dataset, self._progress = dataset, progress
        rows = range(len(dataset.items))
        progress.start("Hashing images", len(rows))
        hashes = on_all_cores(lambda row: _hashes_of(dataset.image(row)), rows)
        self._hashes, self._index = list(progress.counted(hashes)), HashIndex()
        for row, found in enumerate(self._hashes):
            self._index.add(str(row), *found)

    def across_groups(self) -> Iterator[Clash]:
        items, groups = self._dataset.items, self._dataset.groups

        def copies(row: int) -> list[Clash]:
            near = [r for r in self._near(self._hashes[row]) if groups[r] < groups[row]]
            same = self._confirmed(self._dataset.image(row), near) if near else []
            return [Clash(image=items[row].name, other=items[other].name) for other in same]

        self._progress.start("Looking for duplicates", len(items))
        for found in self._progress.counted(on_all_cores(copies, range(len(items)))):
            yield from found

    def across_splits(self) -> Iterator[Clash]:
        """Mirrored, grey or relit copies too. An edit would only repeat its anchor's."""
        items = self._dataset.items
        if len({item.split for item in items}) < 2:
            return
        rows = {item.name: row for row, item in enumerate(items) if item.origin != "edit"}
        hashes = {name: self._hashes[row][0] for name, row in rows.items()}
        for first, second in near_copies(hashes, lambda name: self._dataset.image(rows[name])):
            if items[rows[first]].split != items[rows[second]].split:
                yield Clash(image=second, other=first)

    def in_corpus(self, corpus: Corpus, warnings: list[str]) -> Iterator[Clash]:
        def copies(entry: Entry) -> list[Clash] | None:
            try:
                image = decode(corpus.locate(entry).read())
            except (Rejection, ItemFailure):
                return None
            same = self._confirmed(image, self._near(_hashes_of(image)))
            return [Clash(image=self._dataset.items[row].name, other=entry.name) for row in same]

        self._progress.start("Comparing with the other corpus", corpus.size)
        total = unread = 0
        for found in self._progress.counted(on_all_cores(copies, corpus.entries())):
            total, unread = total + 1, unread + (found is None)
            yield from found or ()
        if unread == total:
            raise InputError(
                f"No image of the other corpus can be read in {corpus.images}. "
                "Name their folder with --images."
            )
        if unread:
            warnings.append(f"{unread} of the other corpus's {total} images could not be compared.")

    def _near(self, wanted: list[str]) -> list[int]:
        return list(map(int, self._index.near_any(wanted, _RADIUS)))

    def _confirmed(self, image: Image.Image, rows: list[int]) -> list[int]:
        own = views_of(image) if rows else []
        return [row for row in rows if is_same_picture(views_of(self._dataset.image(row)), own)]
