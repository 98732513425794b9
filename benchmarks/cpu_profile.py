"""Builds with the `cpu` profile on the photos that were set aside before it was tuned.

python -m benchmarks.cpu_profile FOLDER OUT                    100 of Flickr30k, and 50 of MS-COCO
python -m benchmarks.cpu_profile FOLDER OUT --beside CHECKOUT  the cost, beside another version's

FOLDER holds flickr30k/ (1,000 photos and captions.csv) and coco/ (158, and captions.json).
`--photos N` builds only the first N.
"""

import argparse
import csv
import json
import os
import random
import resource
import subprocess
import sys
from collections import Counter
from pathlib import Path

import ccd
from ccd.core.licences import may_edit

HERE = Path(__file__).parents[1]
# Tests had used these already.
_SEEN_IN_COCO, _SEEN_IN_FLICKR = (519208, 196393, 525891, 493652), 20
_COMPARED = 30


def set_aside(folder):
    """Rows for one corpus, Flickr30k's first."""
    draw = random.Random(18)
    with (folder / "flickr30k/captions.csv").open() as file:
        lines = list(csv.DictReader(file))
    names = sorted({line["image"] for line in lines})
    for name in sorted(draw.sample(names[_SEEN_IN_FLICKR:], 100)):
        captions = [line["caption"] for line in lines if line["image"] == name]
        yield {"image": f"flickr30k/images/{name}", "captions": captions}
    coco = json.loads((folder / "coco/captions.json").read_text())
    licences = {each["id"]: each["url"] for each in coco["licenses"]}
    images = {each["id"]: each for each in coco["images"] if each["id"] not in _SEEN_IN_COCO}
    for number in sorted(draw.sample(sorted(images), 50)):
        yield {
            "image": f"coco/images/{images[number]['file_name']}",
            "captions": [n["caption"] for n in coco["annotations"] if n["image_id"] == number],
            "licence": licences[images[number]["license"]],
        }


def build(checkout, rows, folder, workspace):
    """The processor seconds of `ccd build`, with its start-up and the loading of its models."""

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        command = [sys.executable, "-P", "-m", "ccd", *map(str, arguments)]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    corpus = workspace.with_suffix(".jsonl")
    corpus.write_text("".join(json.dumps(row) + "\n" for row in rows))
    before = run("init", workspace, "--corpus", corpus, "--images", folder)
    return run("build", workspace) - before


def report(release):
    rows = ccd.load_release(release).rows
    for source in ("flickr30k", "coco"):
        own = [row for row in rows if row.source_image.startswith(source)]
        editable = sum(may_edit(row.licence) for row in own if not row.anchor_id)
        aspects = Counter(row.aspect for row in own if row.anchor_id)
        print(f"{source}: {editable} editable photos, {dict(aspects)}")


def main():
    parser = argparse.ArgumentParser()
    for name in ("folder", "out", "--beside"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--photos", type=int)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    rows = list(set_aside(options.folder))[: options.photos]
    if options.beside:
        rows = rows[:_COMPARED]
        ours, theirs = (
            build(checkout, rows, options.folder, options.out / name) / len(rows)
            for checkout, name in ((HERE, "ours"), (options.beside, "theirs"))
        )
        print(f"{ours:.1f} processor seconds a photo, against {theirs:.1f}: {ours / theirs:.2f}x")
        return
    seconds = build(HERE, rows, options.folder, options.out / "set-aside")
    print(f"{seconds:.0f} processor seconds for {len(rows)} photos")
    report(options.out / "set-aside/releases/1.0.0")


if __name__ == "__main__":
    main()
