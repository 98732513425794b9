"""Times all metrics against the bare matrix product, and against sorting the full matrix.

Run it as `python -m benchmarks.evaluation [--scale 1]`. It exits with 1 if the two methods
disagree or, at full scale, if a target is missed.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ccd.core.progress import Progress
from ccd.core.records import Direction
from ccd.core.taxonomy import load_taxonomy
from ccd.evaluation.dataset import Dataset, DatasetImage
from ccd.evaluation.embeddings import Embeddings
from ccd.evaluation.ranking import TILE, Space, Vectors, blocks, unit
from ccd.evaluation.results import Evaluation, score

WIDTH, CAPTIONS = 768, 5
MOST_RATIO, MOST_GIGABYTES = 1.3, 1.0


def synthetic(anchors: int, images: int) -> tuple[Dataset, Vectors, Vectors]:
    """Twins lie near their anchor and captions near their image, as with a fair model."""
    draw, aspects = np.random.default_rng(0), load_taxonomy().ids
    stems = [
        " ".join(map(str, words)) for words in draw.integers(5000, size=(anchors + CAPTIONS, 24))
    ]

    def item(row: int) -> DatasetImage:
        before, after, *more = (f"state{number}" for number in draw.choice(12, 4, replace=False))
        own = stems[row % anchors : row % anchors + CAPTIONS]
        captions = tuple(f"{stem} {after} {' '.join(more[: k % 3])}." for k, stem in enumerate(own))
        if row < anchors:
            return DatasetImage(str(row), captions)
        way = Direction(aspects[row % len(aspects)], "", "", before, after)
        return DatasetImage(str(row), captions, row % anchors, way.aspect, "edit", direction=way)

    items = list(map(item, range(images)))
    dataset = Dataset("synthetic", "synthetic", items, lambda row: b"")
    image = draw.standard_normal((images, WIDTH), np.float32)
    image = image[dataset.anchor_of] + 0.4 * image
    text = draw.standard_normal((images * CAPTIONS, WIDTH), np.float32)
    for rows in blocks(len(text), TILE):
        text[rows] += 0.15 * image[dataset.owners[rows]]
    return dataset, image, text


def all_metrics(dataset: Dataset, image: Vectors, text: Vectors) -> dict[str, Any]:
    """From raw vectors to the JSON, with every interval. They are scaled in place."""
    space = Space(unit(image, image), unit(text, text), dataset.owners)
    embeddings = Embeddings({"i2t": space, "t2i": space})
    return Evaluation(dataset, [score("model", dataset, embeddings, Progress())]).as_json()


def bare_product(image: Vectors, text: Vectors) -> None:
    for columns in blocks(len(text), TILE):
        for rows in blocks(len(image), TILE):
            image[rows] @ text[columns].T


def by_sorting(dataset: Dataset, image: Vectors, text: Vectors) -> list[float]:
    """The authors' method, for just one protocol: R@1 in each direction."""
    scores = unit(image) @ unit(text).T
    by_image = dataset.owners[np.argsort(scores, axis=1)[:, -1]] == np.arange(len(image))
    by_text = np.argsort(scores.T, axis=1)[:, -1] == dataset.owners
    return [100 * float(by_image.mean()), 100 * float(by_text.mean())]


def timed(title: str, work: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    started, used = time.perf_counter(), time.process_time()
    result = work(*arguments)
    seconds, processor = time.perf_counter() - started, time.process_time() - used
    print(f"  {title}: {seconds:.1f} s ({processor:.1f} s of CPU); peak so far {peak():.2f} GB")
    return result, processor


def peak() -> float:
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / 1e9


def sizes(dataset: Dataset) -> str:
    return f"{len(dataset.items):,} images, {len(dataset.owners):,} captions"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of images")
    scale = parser.parse_args().scale
    # Peak memory only rises, so the runs go from the least to the most that they need.
    small = synthetic(round(1000 * scale), round(3600 * scale))
    print(sizes(small[0]))
    result, ours = timed("all metrics", all_metrics, *small)

    dataset, image, text = synthetic(round(5000 * scale), round(19_590 * scale))
    print(sizes(dataset))
    _, before = timed("bare product", bare_product, image, text)
    _, metrics = timed("all metrics", all_metrics, dataset, image, text)
    _, after = timed("bare product again", bare_product, image, text)
    ratio, gigabytes = metrics / ((before + after) / 2), peak()
    print(f"  {ratio:.2f}x the product (target {MOST_RATIO}), in {gigabytes:.2f} GB")
    del dataset, image, text

    print(sizes(small[0]))
    recalls, sorting = timed("sorting the full matrix", by_sorting, *small)
    agree = np.allclose(
        recalls, [result["recall"]["all"][way]["r1"] for way in ("i2t", "t2i")], atol=0.01
    )
    print(
        f"  {sorting / ours:.1f}x the time of all metrics; R@1 {'agrees' if agree else 'DIFFERS'}"
    )
    missed = scale == 1 and (ratio > MOST_RATIO or gigabytes > MOST_GIGABYTES)
    return int(missed or not agree)


if __name__ == "__main__":
    sys.exit(main())
