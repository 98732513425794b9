"""Compares the disk that nightly releases take with that of as many full copies.

python -m benchmarks.release_storage FOLDER_OF_JPEGS [--nights 7]

The corpus gains one photo before each night's build.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.processes import run
from benchmarks.workloads import prepare


def disk_of(folder: Path, *, count_shared_once: bool) -> int:
    files = [path.stat() for path in folder.rglob("*") if path.is_file()]
    counted = {file.st_ino: file for file in files}.values() if count_shared_once else files
    return sum(file.st_blocks * 512 for file in counted)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--nights", type=int, default=7)
    options = parser.parse_args()
    photos = sorted(options.photos.glob("*.jpg"))
    with tempfile.TemporaryDirectory() as folder:
        workspace = prepare(Path(folder), (path.read_bytes() for path in photos)).workspace
        listing = Path(folder, "corpus", "metadata.jsonl")
        rows = listing.read_text().splitlines(keepends=True)
        for left in reversed(range(options.nights)):
            listing.write_text("".join(rows[: len(rows) - left]))
            run("benchmarks.stand_ins", "build", workspace.root)
        run("ccd", "verify", workspace.root)
        releases = sorted(workspace.releases.iterdir())
        used, copies = (disk_of(workspace.releases, count_shared_once=s) for s in (True, False))
        newest = disk_of(releases[-1], count_shared_once=False)
    print(f"{len(releases)} releases of up to {len(photos)} anchors take {used / 1e6:.1f} MB:")
    print(f"  {used / newest:.2f}x the newest alone, {used / copies:.2f}x full copies")
