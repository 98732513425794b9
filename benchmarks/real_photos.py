"""Compares a build on real photos with just decoding, hashing and encoding the same images.

python -m benchmarks.real_photos FOLDER_OF_JPEGS
"""

import io
import sys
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


def main(photos: Path) -> None:
    stand_ins.register()
    with tempfile.TemporaryDirectory() as scratch:
        # A first small build pays for the imports, which are no cost per image.
        stand_ins.build(prepare(Path(scratch, "warm"), generated(40)).workspace)
        folder = Path(scratch, "real")
        project = prepare(folder, map(Path.read_bytes, sorted(photos.glob("*.jpg"))))
        images = [*folder.glob("corpus/*.jpg"), *folder.glob("edits/*")]
        least = timed(lambda: floor(images))
        ours = timed(lambda: stand_ins.build(project.workspace))
        released = len(list(project.workspace.releases.glob("1.0.0/images/*")))
    print(f"{len(images)} images, {released} released")
    for name, (cpu, wall) in (("floor", least), ("build", ours)):
        print(f"{name}: {cpu:.2f} s CPU, {wall:.2f} s wall")
    print(f"build against floor: {ours[0] / least[0]:.2f}x CPU, {ours[1] / least[1]:.2f}x wall")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
