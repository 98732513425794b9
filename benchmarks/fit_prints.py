"""Fits ccd/data/prints.npy, which finds lettering in a close look at clothes.

python -m benchmarks.fit_prints FOLDER [--out FILE.npy [--photos N]]

FOLDER is as for fit_regions. Few photos show such print, so words are drawn on the tops of those
that have no lettering: bent, faint and partly hidden, as on real cloth.
"""

import argparse
import gzip
import io
import json
import random
import string
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.fit_regions import fitted
from ccd.backends.models.loading import ModelSource
from ccd.backends.models.regions import PATCHES_CLOSE_UP, PRINTS, RegionFinder
from ccd.backends.rules.masks import box_around, grown, pieces
from ccd.core.backend_settings import ModelSettings

_FOLDER = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
_FONTS = [
    *(f"DejaVu{name}.ttf" for name in ("Sans", "Sans-Bold", "Sans-BoldOblique", "Serif-Bold")),
    *(f"STIXGeneral{name}.ttf" for name in ("Bol", "BolIta")),
]


def ink_on(top, draw):
    """From 0 to 1: a word, somewhere on the top."""
    depth = cv2.distanceTransform(top.astype(np.uint8), cv2.DIST_L2, 3)
    y, x = draw.choice(np.argwhere(depth > 0.6 * depth.max()).tolist())
    letters = draw.choice([string.ascii_uppercase] * 3 + [string.digits, string.ascii_lowercase])
    word = "".join(draw.choices(letters, k=draw.choice([2, 2, 3, 5, 6, 7])))
    size = max(8, depth.max() * draw.uniform(1.3, 2.6) / max(len(word) * 0.7, 2))
    font = ImageFont.truetype(_FOLDER / draw.choice(_FONTS), size)
    sheet = Image.new("L", top.shape[::-1])
    ImageDraw.Draw(sheet).text((x, y), word, 255, font, anchor="mm")
    ink = np.asarray(sheet.rotate(draw.gauss(0, 14), Image.Resampling.BICUBIC, center=(x, y)))
    rows, columns = np.indices(top.shape, np.float32)
    bend = 0.15 * size * np.sin(columns / size * draw.uniform(0.5, 2) + draw.random() * 6)
    ink = cv2.remap(ink, columns, (rows + bend).astype(np.float32), cv2.INTER_LINEAR)
    return cv2.GaussianBlur(ink / np.float32(255), (0, 0), draw.uniform(0.4, 0.8)) * top


def examples(image, surfaces, draw):
    """For each of the two largest tops: a close look at it, and where the word lies in that."""
    marks = np.array([list(row) for row in surfaces]) == "t"
    tops = pieces(cv2.resize(marks.astype(np.float32), image.size) > 0.5)
    sizes = np.bincount(tops.ravel())[1:]
    for number in np.argsort(-sizes)[:2]:
        if (top := tops == number + 1).mean() < 0.008:
            return
        pixels, ink = np.asarray(image, np.float32), ink_on(top, draw)
        light = pixels.mean(axis=2, keepdims=True)
        paint = np.array([draw.uniform(0, 90) for _ in "rgb"])
        paint = 255 - paint if light[top].mean() < 130 else paint
        shade = (light / (light[top].mean() + 1)).clip(0.5, 1.2) ** 0.5
        pixels += ink[..., None] * draw.uniform(0.35, 1) * (paint * shade - pixels)
        buffer = io.BytesIO()
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(buffer, "JPEG", quality=85)
        window = np.multiply(box_around(grown(top, 0.04)), image.size * 2).astype(int)
        left, upper, right, lower = window.tolist()
        yield Image.open(buffer).crop((left, upper, right, lower)), ink[upper:lower, left:right]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, help="fit to only the first so many; needs --out")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    if options.photos and not options.out:
        parser.error("--photos needs --out, so that a partial fit does not replace the package's")
    labels = Path(__file__).with_name("region_labels.json.gz")
    grids = list(json.loads(gzip.decompress(labels.read_bytes())).items())[: options.photos]
    finder = RegionFinder(ModelSource(ModelSettings().regions), None, None)
    draw, features, marks = random.Random(0), [], []
    for name, (surfaces, lettering) in grids:
        if set("".join(lettering)) != {"-"}:
            continue
        for part, ink in examples(Image.open(options.folder / name).convert("RGB"), surfaces, draw):
            patches = finder.patches(part, PATCHES_CLOSE_UP)
            cover = cv2.resize(ink, patches.shape[1::-1], interpolation=cv2.INTER_AREA)
            is_near = cv2.dilate(cover, np.ones((3, 3))) > 0.01
            features.append(patches.reshape(cover.size, -1))
            marks.append(np.where(cover > 0.15, "T", np.where(is_near, ".", "-")).ravel())
    print(f"Fitted to {len(features)} tops")
    np.save(options.out or PRINTS, fitted(features, marks, "-T", {"-": 0.5, "T": 1}).astype("f4"))


if __name__ == "__main__":
    main()
