"""What evaluation needs of a model, and embedding with one through the cache."""

import gc
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ccd.core.batches import batched
from ccd.core.hashing import digest, sha256
from ccd.core.progress import Progress
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.embeddings import Embeddings
from ccd.evaluation.ranking import Space, Vectors, unit
from ccd.store.model_cache import open_cache

Batch = NDArray[Any]
# Text and images, in the order in which they are read.
Mixed = Sequence[str | Image.Image]
# By direction for its queries, as "t2i", and for its candidates, as "t2i_candidate".
Instructions = dict[str, str]
# Text, and the positions of images in a dataset.
Parts = list[str | int]
T = TypeVar("T")


class Embedder(AbstractContextManager["Embedder"]):
    """Its model is `_loaded` on first use, and let go of at the end of a `with` block."""

    label: str
    # All that decides the vectors, apart from the input. Never a path or an address.
    identity: str
    # What the user should know about how it is scored.
    warning: str | None = None
    takes_instructions = takes_mixed_input = False
    why_no_instructions = "is a dual encoder"
    # Whether `texts` can tell which ones were cut.
    reports_cuts = True
    batch_size = 16

    def images(self, images: Sequence[Image.Image], instruction: str | None) -> Batch:
        """A row for each image, of any length."""
        return self.mixed([[image] for image in images], instruction)

    def texts(self, texts: Sequence[str], instruction: str | None) -> tuple[Batch, list[bool]]:
        """A row for each text, and whether the model's length limit cut it."""
        return self.mixed([[text] for text in texts], instruction), [False] * len(texts)

    def mixed(self, inputs: Sequence[Mixed], instruction: str | None) -> Batch:
        """A row for each input. Only for a model that `takes_mixed_input`."""
        raise NotImplementedError

    def __exit__(self, *_: object) -> None:
        if vars(self).pop("_loaded", None) is not None:
            gc.collect()


@dataclass
class CachedEmbedder:
    """Gives unit vectors, and asks the model only for those that the cache lacks."""

    model: Embedder
    progress: Progress
    instructions: Instructions = field(default_factory=dict)
    # The texts that the model's length limit has cut.
    _cut: set[str] = field(default_factory=set)

    def dataset(self, dataset: Dataset) -> Embeddings:
        images = cache(partial(self.images, dataset))
        texts = cache(partial(self.texts, dataset.captions))

        @cache
        def space(of_images: str | None, of_texts: str | None) -> Space:
            return Space(images(of_images), texts(of_texts), dataset.owners)

        t2i, i2t = self.each_way(space)
        cut = self.count_cut([caption] for caption in dataset.captions)
        return Embeddings({"i2t": i2t, "t2i": t2i}, cut, self.instructions)

    def each_way(self, embed: Callable[[str | None, str | None], T]) -> tuple[T, T]:
        """For t2i, then i2t. `embed` gets the instruction for images, and that for texts."""
        of = self.instructions.get
        return embed(of("t2i_candidate"), of("t2i")), embed(of("i2t"), of("i2t_candidate"))

    def count_cut(self, wordings: Iterable[Iterable[str]]) -> int | None:
        """The inputs that were cut in any of their wordings. None if the model does not tell."""
        count = sum(not self._cut.isdisjoint(each) for each in wordings)
        return count if self.model.reports_cuts else None

    def images(self, dataset: Dataset, instruction: str | None = None) -> Vectors:
        rows = range(len(dataset.items))
        self.progress.start("Reading images", len(rows))
        hashes = [sha256(dataset.image_bytes(row)) for row in self.progress.counted(rows)]
        return self._vectors("images", instruction, hashes, dataset.image)

    def texts(self, texts: Sequence[str], instruction: str | None) -> Vectors:
        return self._vectors("captions", instruction, texts, texts.__getitem__)

    def mixed(self, inputs: list[Parts], images: Dataset, instruction: str | None) -> Vectors:
        def opened(row: int) -> Mixed:
            return [part if isinstance(part, str) else images.image(part) for part in inputs[row]]

        checksum = cache(lambda row: [sha256(images.image_bytes(row))])
        contents = [digest([p if isinstance(p, str) else checksum(p) for p in i]) for i in inputs]
        return self._vectors("queries", instruction, contents, opened)

    def _vectors(
        self, kind: str, instruction: str | None, contents: Sequence[str], at: Callable[[int], Any]
    ) -> Vectors:
        """`contents` tell the inputs apart. A stopped run loses only the batch that it was in."""
        keys = [digest(self.model.identity, kind, instruction, content) for content in contents]
        # Equal inputs are embedded once, so they tie exactly whatever batch they would fall in.
        rows = {key: row for row, key in enumerate(keys)}
        with open_cache() as stored:
            found = {key: known for key in rows if (known := stored.get(key))}
            missing = [key for key in rows if key not in found]
            self.progress.start(f"Embedding {kind} with {self.model.label}", len(missing))
            for batch in batched(missing, self.model.batch_size):
                inputs, cut = [at(rows[key]) for key in batch], [False] * len(batch)
                if kind == "captions":
                    raw, cut = self.model.texts(inputs, instruction)
                else:
                    embed = self.model.images if kind == "images" else self.model.mixed
                    raw = embed(inputs, instruction)
                vectors = unit(raw)
                stored.put(batch, vectors, cut)
                found.update(zip(batch, zip(vectors, cut, strict=True), strict=True))
                self.progress.advance(len(batch))
        self._cut.update(compress(contents, (found[key][1] for key in keys)))
        return np.stack([found[key][0] for key in keys])
