"""Fits ccd/data/regions.npy, and scores its lettering on photos that a fit has not seen.

python -m benchmarks.fit_regions FOLDER [--out FILE.npy [--photos N]]

FOLDER holds flickr30k/images and coco/images. region_labels.json.gz has two grids of patches for
each photo, all model-labelled: surfaces from clusters of DINOv2's patches, and lettering from what
PP-OCRv4 could read. A dot marks a patch that is in doubt.
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from ccd.backends.models.loading import ModelSource
from ccd.backends.models.regions import HEAD, RegionFinder
from ccd.backends.rules.mirror import LETTERING_ABOVE
from ccd.core.backend_settings import ModelSettings

# In the order of `SURFACES`.
_LETTERS = "sgwtbko"


def fitted(features, labels, classes, share_kept):
    """A column for each class, or one for the second of two. The commonest class is thinned."""
    draw, rows, targets = np.random.default_rng(0), [], []
    for patches, marks in zip(features, labels, strict=True):
        kept = draw.random(len(marks)) < [share_kept.get(mark, 0) for mark in marks]
        rows.append(patches[kept])
        targets += [classes.index(mark) for mark in marks[kept]]
    table = np.concatenate(rows).astype(np.float32)
    mean, spread = table.mean(axis=0), table.std(axis=0)
    model = LogisticRegression(C=0.003, max_iter=200).fit((table - mean) / spread, targets)
    weights = (model.coef_ / spread).T
    return np.vstack([weights, model.intercept_ - mean @ weights])


def fit_lettering(features, labels):
    return fitted(features, labels, "-T", {"-": 0.1, "T": 1})


def score_lettering(features, labels):
    found = {True: [], False: []}
    for fold in (0, 1):
        head = fit_lettering(features[1 - fold :: 2], labels[1 - fold :: 2])
        for patches, marks in zip(features[fold::2], labels[fold::2], strict=True):
            if "T" in marks or "." not in marks:
                odds = np.sort(expit(patches @ head[:-1, 0] + head[-1, 0]))[-2:].mean()
                found["T" in marks].append(odds > LETTERING_ABOVE)
    for has_words, name in ((True, "with"), (False, "without")):
        print(
            f"Lettering in {sum(found[has_words])} of {len(found[has_words])} photos {name} words"
        )


def fit(features, grids):
    surfaces, lettering = ([np.array(list("".join(g[k]))) for g in grids] for k in (0, 1))
    score_lettering(features, lettering)
    shares = dict.fromkeys(_LETTERS, 0.3) | {"o": 0.12, "k": 0.6}
    head = [fitted(features, surfaces, _LETTERS, shares), fit_lettering(features, lettering)]
    return np.hstack(head).astype(np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, help="fit to only the first so many; needs --out")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    if options.photos and not options.out:
        parser.error("--photos needs --out, so that a partial fit does not replace the package's")
    labels = Path(__file__).with_name("region_labels.json.gz")
    grids = dict(list(json.loads(gzip.decompress(labels.read_bytes())).items())[: options.photos])
    finder = RegionFinder(ModelSource(ModelSettings().regions), None, None)
    found = (finder.patches(Image.open(options.folder / name).convert("RGB")) for name in grids)
    features = [f.reshape(-1, f.shape[-1]).astype(np.float16) for f in found]
    np.save(options.out or HEAD, fit(features, list(grids.values())))


if __name__ == "__main__":
    main()
