"""Times the corpus reader and ingest, each against a floor that is measured in the same run.

python -m benchmarks.corpus_reading [coco] [links] [rebuild] [datasets] [--rows N]
"""

import argparse
import json
import multiprocessing
import os
import random
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from ccd.core.progress import Progress
from ccd.core.settings import CorpusSettings
from ccd.corpus.reader import open_corpus
from ccd.engine.losses import LossGuard
from ccd.pipeline.backends import TwinContext
from ccd.pipeline.ingest.corpus import Ingest
from ccd.recipes import settings_of
from ccd.store.workspace import Workspace
from tests.support.image_server import ImageServer, jpeg, reply
from tests.support.projects import thread_runner

T = TypeVar("T")

_WORDS = ("a", "man", "woman", "dog", "red", "large", "on", "with", "table", "holding", "the")
_ROUNDS = 5
_PILOT = 100


def write_coco(path: Path, images: int) -> Path:
    """With the fields of captions_train2017.json, and its five captions out of order."""
    draw = random.Random(0)
    ids = draw.sample(range(600_000), images)
    document = {
        "licenses": [{"id": 1, "url": "http://creativecommons.org/licenses/by-nc-sa/2.0/"}],
        "images": [
            {
                "license": 1,
                "file_name": f"{id:012}.jpg",
                "coco_url": f"http://images.example/train2017/{id:012}.jpg",
                "height": 480,
                "width": 640,
                "date_captured": "2013-11-14 11:18:45",
                "flickr_url": f"http://photos.example/8186/{id}_4dcdd976b7_z.jpg",
                "id": id,
            }
            for id in ids
        ],
        "annotations": [
            {"image_id": id, "id": number, "caption": " ".join(draw.choices(_WORDS, k=11)) + ". "}
            for number, id in enumerate(draw.sample(ids * 5, images * 5))
        ],
    }
    path.write_text(json.dumps(document))
    return path


def best_times(*tasks: Callable[[], object]) -> list[float]:
    """The least processor time of each task, over rounds in which they take turns."""
    times: list[list[float]] = [[] for _ in tasks]
    for _ in range(_ROUNDS):
        for task, taken in zip(tasks, times, strict=True):
            began = time.process_time()
            task()
            taken.append(time.process_time() - began)
    return [min(taken) for taken in times]


def load_json(path: Path) -> dict:
    with path.open() as file:
        return json.load(file)


def coco(folder: Path, images: int = 118_000) -> None:
    path = write_coco(folder / "captions_train2017.json", images)

    def read() -> None:
        corpus = open_corpus(CorpusSettings(path=str(path)), folder)
        assert sum(len(entry.captions) for entry in corpus.entries()) == 5 * images

    floor, ours = best_times(lambda: load_json(path), read)
    print(f"COCO, {path.stat().st_size / 1e6:.0f} MB: json.load {floor:.2f} s, reader {ours:.2f} s")
    print(f"  ratio {ours / floor:.2f} (target: at most 3)")


def workspace_for(corpus: Path, settings: str) -> Path:
    root = corpus.with_suffix(".workspace")
    root.mkdir()
    (root / "ccd.toml").write_text(f"[corpus]\npath = {json.dumps(str(corpus))}\n{settings}")
    return root


def ingest(root: Path, limit: int | None) -> int:
    workspace = Workspace(root)
    context = TwinContext(root=root, settings=settings_of(workspace), run="benchmark")
    with workspace.writing() as ledger, thread_runner(4) as runner:
        corpus = open_corpus(context.settings.corpus, root)
        losses = LossGuard(ledger, workspace.root, 1, False, Progress())
        ledger.db.set_meta("limit", limit)
        Ingest(ledger, runner, context, corpus).run(Progress(), losses)
        return ledger.db.value("SELECT count(*) FROM groups WHERE present")


def _timed_pilot(root: Path, rows: int) -> tuple[float, float, int]:
    began = time.monotonic()
    assert ingest(root, _PILOT) == min(_PILOT, rows)
    return began, time.monotonic(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def links(folder: Path, most_rows: int = 3_000_000) -> None:
    results = []
    with ImageServer() as server:
        arrivals: list[float] = []
        for number in range(200):
            send = reply(jpeg(number))
            server.serve(
                f"/{number}.jpg",
                lambda to, send=send: (arrivals.append(time.monotonic()), send(to)),
            )
        for rows in (min(1_000, most_rows // 2), most_rows):
            path = folder / f"links-{rows}.tsv"
            with path.open("w") as file:
                for number in range(rows):
                    file.write(f"{' '.join(_WORDS)} {number}\t{server.url(f'/{number}.jpg')}\n")
            root = workspace_for(path, "[download]\nallow_private_addresses = true\n")
            arrivals.clear()
            began, ended, peak = in_a_fresh_process(_timed_pilot, root, rows)
            results.append((ended - began, peak))
            print(
                f"{rows:,} links, {path.stat().st_size / 1e6:.1f} MB, limit {_PILOT}: first "
                f"download after {arrivals[0] - began:.2f} s, {len(arrivals)} downloads, "
                f"done after {ended - began:.2f} s, peak {peak} MiB"
            )
    (short_time, short_peak), (long_time, long_peak) = results
    print(f"  ratio {long_time / short_time:.2f} in time, {long_peak / short_peak:.2f} in memory")


def rebuild(folder: Path, images: int = 50_000) -> None:
    path = write_coco(folder / "captions.json", images)
    for seed, image in enumerate(load_json(path)["images"]):
        (folder / image["file_name"]).write_bytes(jpeg(seed, (100, 100)))
    # Generated pictures are more alike than photos, and comparing them is not what is timed.
    root = workspace_for(path, "[screen]\nduplicate_radius = 0\n")
    anchors = ingest(root, None)

    def read_and_stat() -> None:
        for image in load_json(path)["images"]:
            os.stat(f"{folder}/{image['file_name']}")

    floor, ours = best_times(read_and_stat, lambda: ingest(root, None))
    print(f"{anchors:,} unchanged anchors: json.load and stat {floor:.2f} s, ingest {ours:.2f} s")
    print(f"  ratio {ours / floor:.2f}")


def _write_dataset(folder: Path, images: int) -> None:
    """Each photo has bytes of its own, and 20 kB of them."""
    from datasets import Dataset, Features, Image, Value

    def rows() -> Iterator[dict]:
        for seed in range(images):
            data = jpeg(seed, (100, 100)).ljust(20_000, b"\0")
            yield {"image": {"bytes": data, "path": None}, "text": f"{' '.join(_WORDS)} {seed}"}

    features = Features({"image": Image(), "text": Value("string")})
    made = Dataset.from_generator(rows, features, cache_dir=str(folder / "cache"))
    made.save_to_disk(folder / "saved")
    made.to_parquet(folder / "one.parquet")


def _peak_of_ingest(root: Path, images: int) -> int:
    assert ingest(root, None) > 0.99 * images
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def in_a_fresh_process(task: Callable[..., T], *arguments: object) -> T:
    """So that its peak memory is this task's alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(task, *arguments).result()


def datasets(folder: Path, usual: int = 5_000) -> None:
    peaks: dict[str, list[int]] = {"saved": [], "one.parquet": []}
    for images in (usual, 10 * usual):
        in_a_fresh_process(_write_dataset, folder / str(images), images)
        for form, found in peaks.items():
            root = workspace_for(folder / str(images) / form, "[screen]\nduplicate_radius = 0\n")
            found.append(in_a_fresh_process(_peak_of_ingest, root, images))
    for form, (small, large) in peaks.items():
        print(f"{form}: {usual:,} photos take {small} MiB, and ten times as many {large} MiB")
        print(f"  ratio {large / small:.2f} in memory (target: at most 2)")


def main() -> None:
    cases = {case.__name__: case for case in (coco, links, rebuild, datasets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="|".join(cases))
    parser.add_argument("--rows", type=int, help="in place of each case's own size")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(cases):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    size = [options.rows] if options.rows else []
    for name in options.cases or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch), *size)


if __name__ == "__main__":
    main()
