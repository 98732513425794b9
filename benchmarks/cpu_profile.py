"""Builds a corpus with the `cpu` profile, and reports its yield and its cost.

python -m benchmarks.cpu_profile CORPUS IMAGES OUT [--photos N] [--beside CHECKOUT]

`--beside` builds the same photos with another version too, and compares the costs.
"""

import argparse
import os
import resource
import subprocess
import sys
from collections import Counter
from pathlib import Path

import ccd
from ccd.core.licences import may_edit

HERE = Path(__file__).parents[1]


def build(checkout, options, workspace):
    """The processor seconds for each photo, with start-up and the loading of the models."""

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        command = [sys.executable, "-P", "-m", "ccd", *map(str, arguments)]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = run("init", workspace, "--corpus", options.corpus, "--images", options.images)
    seconds = run("build", workspace, *["--limit", options.photos] * bool(options.photos)) - before
    rows = ccd.load_release(workspace / "releases" / "1.0.0").rows
    anchors = [row for row in rows if not row.anchor_id]
    editable = sum(may_edit(row.licence) for row in anchors)
    aspects = Counter(row.aspect for row in rows if row.anchor_id)
    print(f"{workspace.name}: {editable} editable photos of {len(anchors)}, {dict(aspects)}")
    print(f"  {seconds / len(anchors):.1f} processor seconds a photo")
    return seconds / len(anchors)


def main():
    parser = argparse.ArgumentParser()
    for name in ("corpus", "images", "out", "--beside"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--photos", type=int)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    ours = build(HERE, options, options.out / "ours")
    if options.beside:
        print(f"{ours / build(options.beside, options, options.out / 'theirs'):.2f} times the cost")


if __name__ == "__main__":
    main()
