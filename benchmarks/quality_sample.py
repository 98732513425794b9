"""Draws a seeded sample of a release's twins to look at, as contact sheets with their captions.

python -m benchmarks.quality_sample RELEASE OUT [--seed 0]
"""

import argparse
import random
from pathlib import Path

from PIL import Image, ImageDraw

import ccd

SIZE, CELL, PER_SHEET = 20, 330, 10


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("release")
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    release = ccd.load_release(options.release)
    by_id = {row.id: row for row in release.rows}
    options.out.mkdir(parents=True, exist_ok=True)
    for name in ("style", "other"):
        twins = [
            r
            for r in release.rows
            if r.aspect and r.aspect.startswith("style") == (name == "style")
        ]
        sample = random.Random(options.seed).sample(twins, min(SIZE, len(twins)))
        for start in range(0, len(sample), PER_SHEET):
            sheet = Image.new("RGB", (4 * CELL, PER_SHEET // 2 * 260), "white")
            for place, twin in enumerate(sample[start : start + PER_SHEET]):
                label = f"{name} {start + place + 1}"
                print(
                    f"{label}: {twin.strategy.subject}, {twin.strategy.after}",
                    *twin.captions,
                    sep="\n  ",
                )
                for column, row in enumerate((by_id[twin.anchor_id], twin)):
                    image = Image.open(release.image_path(row))
                    image.thumbnail((CELL - 4, 256))
                    ImageDraw.Draw(image).text(
                        (2, 0), label, "yellow", font_size=14, stroke_width=1, stroke_fill="black"
                    )
                    sheet.paste(image, ((place % 2 * 2 + column) * CELL, place // 2 * 260))
            sheet.save(options.out / f"{name}-{start // PER_SHEET + 1}.png")


if __name__ == "__main__":
    main()
