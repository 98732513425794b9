"""How the stand-in for a vision-language model answers the blind checks: from the images alone.

It reads a drawn circle and square from the pixels. It knows any other image by a tag, which it
has written into its own plans and captions.
"""

import base64
import io
import json
import re
import sqlite3
from contextlib import closing
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image

from ccd.backends.vlm.known_cases import COLOURS
from ccd.core.hashing import sha256

_SHAPES = ("circle", "square")
# For plans that it did not write: each state before a change, and the photos that are in it.
_TAUGHT = {}


def teach(before, image):
    _TAUGHT.setdefault(before, []).append(_small(image))


def teach_plans(root):
    """Those of a stored workspace, which is left as it is."""
    with closing(sqlite3.connect(root / "ledger.sqlite")) as db:
        query = "SELECT anchor FROM groups"
        blobs = [json.loads(anchor)["picture"]["blob"] for (anchor,) in db.execute(query)]
        stored = [answer for (answer,) in db.execute("SELECT answer FROM cache")]
    stored += [path.read_text() for path in root.glob("receipts/*.json")]
    for before in set(re.findall(r'before\\*":\\*"([^\\]+)', "".join(stored))):
        for blob in blobs:
            teach(before, Image.open(root / "blobs" / blob[:2] / blob))


def _small(image):
    return np.asarray(image.convert("RGB").resize((24, 24), Image.Resampling.BOX), int)


def tag_of(url):
    return sha256(url.encode())[:8]


def opened(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


@lru_cache(maxsize=4096)
def shapes_in(url):
    """The colours of the circle and the square, if the image has both."""
    image, found = opened(url), {}
    if image.width * 3 // 4 not in range(image.height - 1, image.height + 2):
        return {}
    pixels = np.asarray(image.convert("RGB").resize((128, 96), Image.Resampling.NEAREST), np.int16)
    for name, colour in COLOURS.items():
        mask = (np.abs(pixels - np.int16(colour)).max(axis=2) < 45).astype(np.uint8)
        for *_, width, height, area in cv2.connectedComponentsWithStats(mask)[2][1:]:
            if abs(width - 24) < 4 and abs(height - 24) < 4:
                found[_SHAPES[int(area > 0.92 * width * height)]] = name
    return found if len(found) == 2 else {}


def compare(urls):
    first, second = map(shapes_in, urls)
    states = [("the thing", *(f"as in {tag_of(url)}" for url in urls))]
    if first and second:
        states = [(f"the {shape}", first[shape], second[shape]) for shape in _SHAPES]
    differences = [
        {"subject": subject, "in_image_1": one, "in_image_2": two, "obvious": True}
        for subject, one, two in states
        if one != two
    ]
    return {"differences": differences, "flaws": []}


def choose(urls, text):
    options = {option: letter for letter, option in re.findall(r"(?m)^([A-D])\. (.*)", text)}
    states = [option for option in options if not option.startswith(("both ", "neither "))]
    listed = re.findall(r'(?m)^\d\. (.*?): "', text)
    if all(map(shapes_in, urls)):
        shape = next(shape for shape in _SHAPES if shape in states[0])
        seen = [f"a {shapes_in(url)[shape]} {shape}" for url in urls]
        kinds = ["same" if shape in subject else "separate" for subject in listed]
    else:
        gap, before, anchor = min(
            (_gap(state, url), state, url) for state in states for url in urls
        )
        (after,) = set(states) - {before}
        seen = [(before if url == anchor else after) if gap < 99 else "" for url in urls]
        kinds = ["same"] * len(listed)
    one, two = (options.get(each, options["neither description"]) for each in seen)
    return {"seen": "I have looked.", "image_1": one, "image_2": two, "differences": kinds}


def _gap(state, url):
    if tag_of(url) in state:
        return -1
    return min(
        (np.abs(_small(opened(url)) - was).mean() for was in _TAUGHT.get(state, ())), default=99
    )


def listed_captions(text):
    return dict(re.findall(r"(?m)^(\d+)\. (.*)", text))


def match(urls, text):
    def fits(caption, url):
        if not (shapes := shapes_in(url)) or "circle" not in caption:
            return tag_of(url) in caption
        colours = "|".join(COLOURS)
        said = re.findall(f"({colours}) (circle|square)", caption)
        said += [pair[::-1] for pair in re.findall(f"(circle|square) in ({colours})", caption)]
        return all(shapes[shape] == colour for colour, shape in said)

    return {
        number: {"detail": "", "fits": [n for n, url in enumerate(urls, 1) if fits(caption, url)]}
        for number, caption in listed_captions(text).items()
    }
