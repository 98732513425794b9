"""The screen, alignment and the blind guesser, on a folder of real generative edits.

    python -m benchmarks.real_edits screen|cost|audit FOLDER [--every N --first K]

FOLDER has an index.jsonl with `before`, `after`, `instruction`, `editor`, `aspect` and `label`.
"""

import argparse
import io
import json
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from ccd.core.progress import Progress
from ccd.evaluation.audit.run import audit_release
from ccd.images.codec import decode, encode_jpeg, resized, with_long_side
from ccd.images.mending import Mended
from ccd.images.registration import register
from ccd.pipeline.additions import add_table
from ccd.pipeline.screen import align, rejection_of
from tests.support import fakes
from tests.support.photos import write_rows, zoomed
from tests.support.projects import Project


def cropped(image, left, top, right, bottom):
    width, height = image.size
    return image.crop((left * width, top * height, right * width, bottom * height))


def saved_as(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return decode(file.getvalue())


MERE_COPIES = {
    "zoom 4%": lambda image: zoomed(image, 0.04),
    "zoom 12%": lambda image: zoomed(image, 0.12),
    "zoom 30%": lambda image: zoomed(image, 0.3),
    "corner crop 15%": lambda image: cropped(image, 0, 0, 0.85, 0.85),
    "side crop 6%": lambda image: cropped(image, 0.06, 0, 1, 1),
    "JPEG 30": lambda image: decode(encode_jpeg(image, 30)),
    "WebP at 60% size": lambda image: saved_as(
        with_long_side(image, int(0.6 * max(image.size))), "WEBP", quality=50
    ),
}


def opened(folder, row):
    return [decode((folder / row[name]).read_bytes()) for name in ("before", "after")]


def screen(folder, rows):
    kept, stopped = Counter(), Counter()
    for row in rows:
        anchor, edit = opened(folder, row)
        rejection = rejection_of(anchor, edit, row["aspect"])
        kept[row["label"], rejection.reason if rejection else "kept"] += 1
        for name, copy in MERE_COPIES.items():
            stopped[name] += rejection_of(anchor, copy(anchor), row["aspect"]) is not None
    for (label, outcome), count in sorted(kept.items()):
        print(f"{label:10} {outcome:14} {count}")
    for name, count in stopped.items():
        print(f"{name:18} stopped {count} of {len(rows)}")


def plain_registration(anchor, edit):
    """The yardstick: SIFT at 512 pixels, a ratio test and RANSAC, with no paste."""
    sift, clahe = cv2.SIFT.create(1500, contrastThreshold=0.02), cv2.createCLAHE(2, (4, 4))
    size = [round(side * 512 / max(anchor.size)) for side in anchor.size]
    small = (cv2.resize(np.asarray(i), size, interpolation=cv2.INTER_AREA) for i in (anchor, edit))
    greys = (clahe.apply(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)) for pixels in small)
    (here, ours), (there, theirs) = (sift.detectAndCompute(grey, None) for grey in greys)
    pairs = cv2.BFMatcher().knnMatch(ours, theirs, k=2)
    good = [best for best, second in pairs if best.distance < 0.8 * second.distance]
    points = np.float32([(here[m.queryIdx].pt, there[m.trainIdx].pt) for m in good])
    if len(good) >= 12:
        cv2.estimateAffine2D(points[:, 0].copy(), points[:, 1].copy(), None, cv2.RANSAC, 2.5, 2000)


def ours(anchor, edit):
    align(Mended(edit, register(anchor, edit)), "entity.type")


def cost(folder, rows):
    def timed(name, function, *arguments):
        started = time.process_time()
        result = function(*arguments)
        times.setdefault(name, []).append(1000 * (time.process_time() - started))
        return result

    times = {}
    for row in rows:
        anchor, edit = timed("decoding the pair", opened, folder, row)
        anchor = with_long_side(anchor, 1024)
        edit = resized(edit, anchor.size)
        timed("plain registration alone", plain_registration, anchor, edit)
        timed("our registration and paste", ours, anchor, edit)
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, median in medians.items():
        share = medians["our registration and paste"] / median
        print(f"{name:28} {median:5.0f} CPU ms; ours takes {share:.2f}x that")


def audit(folder, rows):
    """A release of the edits, with every check passed, as it is made and with no paste-back."""
    fakes.register()
    photos = [
        {"file_name": name, "captions": ["A photo."]}
        for name in sorted({row["before"] for row in rows})
    ]
    table = [
        {name: row[name] for name in ("aspect", "instruction")}
        | {"anchor": row["before"], "image": row["after"], "made_by": row["editor"]}
        | {"captions": [f"A photo, changed in way {number}."]}
        for number, row in enumerate(rows)
    ]
    with tempfile.TemporaryDirectory() as name:
        corpus = write_rows(Path(name, "corpus"), photos) / "metadata.jsonl"
        twins = write_rows(Path(name, "twins"), table) / "metadata.jsonl"

        def baseline(title):
            project = Project(Path(name, title), corpus, backends={"editor": "none"})
            project.configure(corpus={"images": str(folder)})
            add_table(project.workspace, twins, folder, Progress())
            result = project.build()
            print(f"{title}: {result.alignment}")
            for found in audit_release(Path(result.release), Progress()).baselines:
                if found.check in ("image_features", "file_size") and found.accuracy is not None:
                    figures = f"{found.accuracy:.1f} {found.interval} {found.verdict}"
                    print(f"  {found.check}, {found.twins}, {found.pairs} pairs: {figures}")

        baseline("with paste-back")
        with patch("ccd.pipeline.screen.paste_back", return_value=None):
            baseline("without")


def main():
    measures = {"screen": screen, "cost": cost, "audit": audit}
    parser = argparse.ArgumentParser()
    parser.add_argument("measure", choices=measures)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    lines = (options.folder / "index.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines[options.first :: options.every]]
    measures[options.measure](options.folder.resolve(), rows)


if __name__ == "__main__":
    main()
