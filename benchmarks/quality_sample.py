"""Writes each twin of a release beside its anchor at full size, for someone to label.

python -m benchmarks.quality_sample RELEASE OUT

OUT gets a picture of each pair, and pairs.jsonl with the stated change and the captions.
"""

import argparse
import json
from pathlib import Path

from PIL import Image

import ccd

_GAP = 8


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("release")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    release = ccd.load_release(options.release)
    options.out.mkdir(parents=True, exist_ok=True)
    by_id = {row.id: row for row in release.rows}
    lines = []
    for number, twin in enumerate((row for row in release.rows if row.anchor_id), 1):
        anchor = by_id[twin.anchor_id]
        left, right = (Image.open(release.image_path(row)) for row in (anchor, twin))
        size = (left.width + _GAP + right.width, max(left.height, right.height))
        sheet = Image.new("RGB", size, "white")
        sheet.paste(left)
        sheet.paste(right, (left.width + _GAP, 0))
        sheet.save(options.out / f"{number:03}.png")
        change = twin.strategy.model_dump(include={"operation", "subject", "before", "after"})
        captions = {
            "corpus_captions": anchor.original_captions,
            "anchor_captions": anchor.captions,
            "twin_captions": twin.captions,
        }
        pair = {"picture": f"{number:03}.png", "photo": anchor.source_image, "twin": twin.id}
        lines.append(json.dumps(pair | change | captions) + "\n")
    (options.out / "pairs.jsonl").write_text("".join(lines))
    print(f"{len(lines)} pairs")


if __name__ == "__main__":
    main()
