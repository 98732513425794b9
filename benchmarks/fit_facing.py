"""Fits ccd/data/facing.npy, and scores it on photos that a fit has not seen.

python -m benchmarks.fit_facing FOLDER [--out FILE.npy [--boxes N]]

FOLDER holds flickr30k/images and coco/images. facing_labels.json.gz lists a photo, a box and how
far its subject is turned to the right, from -1 to 1. All are model-labelled: people by the lesser
turn of head and shoulders in MediaPipe Pose, and animals by a vision-language model.
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from ccd.backends.models.loading import ModelSource
from ccd.backends.models.regions import FACING, FacingReader, RegionFinder, turn_from
from ccd.backends.rules.sides import TURNED_ABOVE
from ccd.core.backend_settings import ModelSettings

# The sine of about 25 degrees.
_CLEARLY = 0.4


def fitted(table, targets, is_signed):
    spread = np.sqrt((table**2).mean(axis=0)) if is_signed else table.std(axis=0)
    model = Ridge(alpha=table.shape[1] * (1 if is_signed else 2), fit_intercept=not is_signed)
    model.fit(table / spread, targets)
    return np.append(model.coef_ / spread, model.intercept_)


def fit(features, turns):
    rows = [fitted(features[:, 0], turns, True), fitted(features[:, 1], abs(turns), False)]
    return np.array(rows, np.float32)


def score(features, turns, names):
    found = np.zeros(len(turns))
    for known, unseen in GroupKFold(5).split(features, groups=names):
        head = fit(features[known], turns[known])
        found[unseen] = turn_from(features[unseen], head)
    agreed = (np.sign(found) * turns)[abs(found) > TURNED_ABOVE]
    print(
        f"Of {len(turns)} boxes, {len(agreed)} are said to face one way. By their labels, "
        f"{sum(agreed > _CLEARLY)} clearly do, and {sum(agreed < -_CLEARLY)} face the other."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--boxes", type=int, help="fit to only the first so many; needs --out")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    if options.boxes and not options.out:
        parser.error("--boxes needs --out, so that a partial fit does not replace the package's")
    labels = Path(__file__).with_name("facing_labels.json.gz")
    rows = json.loads(gzip.decompress(labels.read_bytes()))[: options.boxes]
    names, boxes, turns = zip(*rows, strict=True)
    finder = RegionFinder(ModelSource(ModelSettings().regions), None, None)
    reader = FacingReader(finder, None, None)
    images = (Image.open(options.folder / name).convert("RGB") for name in names)
    features = np.array(list(map(reader.features, images, boxes)))
    score(features, np.array(turns), names)
    np.save(options.out or FACING, fit(features, np.array(turns)))


if __name__ == "__main__":
    main()
