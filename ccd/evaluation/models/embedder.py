"""What evaluation needs of a model, and embedding with one through the cache."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ccd.core.hashing import digest, sha256
from ccd.core.progress import Progress
from ccd.evaluation.dataset import Dataset
from ccd.evaluation.embeddings import Embeddings, spaces_of
from ccd.evaluation.ranking import Flags, Vectors, blocks, unit
from ccd.store.model_cache import open_cache

Batch = NDArray[Any]
# Text and images, in the order in which they are read.
Mixed = Sequence[str | Image.Image]
# By direction for its queries, as "t2i", and for its candidates, as "t2i_candidate".
Instructions = dict[str, str]


class Embedder(AbstractContextManager["Embedder"]):
    """It loads on first use, and lets go of its memory at the end of a `with` block."""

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

    @abstractmethod
    def close(self) -> None: ...

    def __exit__(self, *_: object) -> None:
        self.close()


def embed_dataset(
    embedder: Embedder, dataset: Dataset, instructions: Instructions, progress: Progress
) -> Embeddings:
    of_images, of_texts = instructions.get("t2i_candidate"), instructions.get("i2t_candidate")
    images = embed_images(embedder, dataset, progress, of_images)
    texts, cut = embed_texts(embedder, dataset.captions, progress, of_texts)
    image_queries = text_queries = None
    if (instruction := instructions.get("i2t")) != of_images:
        image_queries = embed_images(embedder, dataset, progress, instruction)
    if (instruction := instructions.get("t2i")) != of_texts:
        text_queries, cut_queries = embed_texts(embedder, dataset.captions, progress, instruction)
        cut |= cut_queries
    spaces = spaces_of(dataset, images, texts, image_queries, text_queries)
    return Embeddings(spaces, int(cut.sum()) if embedder.reports_cuts else None, instructions)


def embed_images(
    embedder: Embedder, dataset: Dataset, progress: Progress, instruction: str | None = None
) -> Vectors:
    progress.start("Reading images", len(dataset.items))
    hashes = [sha256(dataset.image_bytes(r)) for r in progress.counted(range(len(dataset.items)))]

    def compute(rows: list[int]) -> tuple[Batch, list[bool]]:
        images = [dataset.image(row) for row in rows]
        return embedder.images(images, instruction), [False] * len(rows)

    return cached_vectors(embedder, "images", instruction, hashes, compute, progress)[0]


def embed_texts(
    embedder: Embedder, texts: Sequence[str], progress: Progress, instruction: str | None = None
) -> tuple[Vectors, Flags]:
    """Unit vectors, and which texts the model's length limit cut."""

    def compute(rows: list[int]) -> tuple[Batch, list[bool]]:
        return embedder.texts([texts[row] for row in rows], instruction)

    return cached_vectors(embedder, "captions", instruction, texts, compute, progress)


def cached_vectors(
    embedder: Embedder,
    kind: str,
    instruction: str | None,
    contents: Sequence[str],
    compute: Callable[[list[int]], tuple[Batch, list[bool]]],
    progress: Progress,
) -> tuple[Vectors, Flags]:
    """Embeds what the cache lacks, a batch at a time, so that a stopped run loses one batch.

    `contents` tell the inputs apart, and `compute` embeds those at some of their positions.
    """
    keys = [digest(embedder.identity, kind, instruction, content) for content in contents]
    # Equal inputs are embedded once, so they tie exactly whatever batch they would fall in.
    rows = {key: row for row, key in enumerate(keys)}
    with open_cache() as cache:
        found = {key: known for key in rows if (known := cache.get(key))}
        missing = [key for key in rows if key not in found]
        progress.start(f"Embedding {kind} with {embedder.label}", len(missing))
        for block in blocks(len(missing), embedder.batch_size):
            batch = missing[block]
            raw, cut = compute([rows[key] for key in batch])
            vectors = unit(raw)
            cache.put(batch, vectors, cut)
            found.update(zip(batch, zip(vectors, cut, strict=True), strict=True))
            progress.advance(len(batch))
    return np.stack([found[key][0] for key in keys]), np.array([found[key][1] for key in keys])
