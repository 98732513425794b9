"""Compares a build on real photos with just decoding, hashing and encoding the same images.

python -m benchmarks.real_photos FOLDER_OF_JPEGS [--rounds 7]
"""

import argparse
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

import imagehash
from PIL import Image

from benchmarks import stand_ins
from benchmarks.workloads import generated, prepare


def timed(work: Callable[[], object]) -> tuple[float, float]:
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    return time.process_time() - cpu, time.perf_counter() - wall


def floor(paths: list[Path]) -> None:
    for path in paths:
        data = path.read_bytes()
        image = Image.open(io.BytesIO(data)).convert("RGB")
        sha256(data).hexdigest()
        imagehash.phash(image)
        image.save(io.BytesIO(), "JPEG", quality=95, subsampling=0)


def one_round(photos: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        project = prepare(folder, map(Path.read_bytes, sorted(photos.glob("*.jpg"))))
        images = [*folder.glob("corpus/*.jpg"), *folder.glob("edits/*")]
        least = timed(lambda: floor(images))
        ours = timed(lambda: stand_ins.build(project.workspace))
        released = len(list(project.workspace.releases.glob("1.0.0/images/*")))
    print(
        f"{released} of {len(images)} images released. Floor: {least[0]:.2f} s CPU, "
        f"{least[1]:.2f} s wall. Build: {ours[0]:.2f} s CPU, {ours[1]:.2f} s wall."
    )
    return ours[0] / least[0], ours[1] / least[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    stand_ins.register()
    with tempfile.TemporaryDirectory() as scratch:
        # A first small build pays for the imports, which are no cost per image.
        stand_ins.build(prepare(Path(scratch), generated(40)).workspace)
    ratios = [one_round(options.photos) for _ in range(options.rounds)]
    for name, found in zip(("CPU", "wall"), zip(*ratios, strict=True), strict=True):
        spread = f"{min(found):.2f} to {max(found):.2f}"
        print(f"build against floor, {name}: median {statistics.median(found):.2f}x ({spread})")


if __name__ == "__main__":
    main()
