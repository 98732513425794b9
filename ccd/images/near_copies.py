"""Finds photos that are one picture mirrored, made grey, relit or slightly cropped.

They are not duplicates, since their captions may rightly differ. But a model that was trained on
one has seen the other.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from heapq import nlargest

import cv2
import numpy as np
from PIL import Image

from ccd.images.compare import THUMBNAIL_SIZE, Floats, HashIndex, compare, thumbnail_of

# In a mirror image every other column of cosines changes sign, and nearly all their bits do too.
_MIRRORED_BITS = 0x5555555555555555
_PHASH_WITHIN = 14
# Most chance matches of pHash fail this first look, which spares them an alignment.
_SAME_OUTLINE_FROM = 0.6
# In a catalogue, thousands of photos may pass it. A copy is among the most alike.
_MOST_ALIGNED = 8
# Copies correlate by over 0.75 in their fine detail, and other photos by under 0.2.
_SAME_DETAIL_FROM = 0.6
# Two products on one template share their outline, and differ in a small part only.
_AGREEING_SHARE, _WINDOW, _FLAT_BELOW = 0.95, (8, 8), 2.0


def near_copies(
    phashes: Mapping[str, str], load: Callable[[str], Image.Image]
) -> Iterator[tuple[str, str]]:
    """Each pair of keys once, the earlier first. `load` may give a picture or its thumbnail."""
    index = HashIndex()
    outline = cache(lambda key: _detail(load(key).convert("L").resize((32, 32))))
    for key, phash in phashes.items():
        likeness = {
            (other, step): _likeness(outline(other), outline(key)[:, ::step])
            for step, own in ((1, phash), (-1, f"{int(phash, 16) ^ _MIRRORED_BITS:016x}"))
            for other in index.near_any([own], _PHASH_WITHIN)
        }
        found = {
            other
            for other, step in nlargest(_MOST_ALIGNED, likeness, key=likeness.__getitem__)
            if likeness[other, step] > _SAME_OUTLINE_FROM
            and _share_detail(load(other), load(key), step)
        }
        yield from ((other, key) for other in sorted(found))
        index.add(key, phash)


def _share_detail(first: Image.Image, second: Image.Image, step: int) -> bool:
    """A `step` of -1 mirrors the second."""
    first, second = (thumbnail_of(image).convert("L").convert("RGB") for image in (first, second))
    second = Image.fromarray(np.asarray(second)[:, ::step])
    warp, flags = compare(first, second).warp, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    one, other = _detail(first.convert("L")), _detail(second.convert("L"))
    other = cv2.warpAffine(other, warp, THUMBNAIL_SIZE, flags=flags)
    own, others, joint = (cv2.blur(each, _WINDOW) for each in (one**2, other**2, one * other))
    # Brightening can wash a part out, so only those with detail in both are asked.
    votes = (joint > 0.5 * np.sqrt(np.abs(own * others)))[np.minimum(own, others) > _FLAT_BELOW]
    return _likeness(one, other) > _SAME_DETAIL_FROM and votes.sum() >= _AGREEING_SHARE * votes.size


def _detail(grey: Image.Image) -> Floats:
    values = np.asarray(grey, np.float32)
    return np.asarray(cv2.GaussianBlur(values, (0, 0), 1) - cv2.GaussianBlur(values, (0, 0), 3))


def _likeness(first: Floats, second: Floats) -> float:
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))
