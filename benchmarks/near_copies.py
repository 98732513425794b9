"""Counts the altered copies of real photos that are found, and the other pairs taken for copies.

python -m benchmarks.near_copies FOLDER [--photos N]
"""

import argparse
import io
import time
from functools import partial
from pathlib import Path

from PIL import Image, ImageEnhance, ImageOps

from ccd.images.compare import phash, thumbnail_of
from ccd.images.near_copies import near_copies


def relit(factor: float, image: Image.Image) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(factor)


CHANGES = {
    "mirrored": ImageOps.mirror,
    "grey": ImageOps.grayscale,
    "30% brighter": partial(relit, 1.3),
    "60% brighter": partial(relit, 1.6),
    "half as bright": partial(relit, 0.5),
    "mirrored, grey and brighter": lambda i: ImageOps.mirror(relit(1.3, i).convert("L")),
    "mirrored and cropped by 3%": lambda i: ImageOps.crop(ImageOps.mirror(i), min(i.size) // 33),
}


def saved(image: Image.Image) -> Image.Image:
    image.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=80)
    return Image.open(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, help="take only the first N")
    options = parser.parse_args()
    paths = sorted(options.folder.rglob("*.jpg"))[: options.photos]
    for name, change in CHANGES.items():
        hashes, small = {}, {}
        for path in paths:
            photo = Image.open(path).convert("RGB")
            for key, image in ((str(path), photo), (f"{path} copy", saved(change(photo)))):
                hashes[key], small[key] = phash(image), thumbnail_of(image)
        began = time.process_time()
        pairs = list(near_copies(hashes, small.__getitem__))
        right = sum(second == f"{first} copy" for first, second in pairs)
        print(
            f"{name}: {right} of {len(paths)} found, {len(pairs) - right} other pairs, "
            f"{time.process_time() - began:.1f} s"
        )


if __name__ == "__main__":
    main()
