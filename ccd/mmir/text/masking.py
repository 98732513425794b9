"""Replaces names by masks, and takes a masked caption apart again."""

import re
from collections.abc import Iterable, Sequence

from ccd.mmir.records import Span

MASK = re.compile(r"(\[MASK_\d+\])")


def mask_name(number: int) -> str:
    return f"[MASK_{number}]"


def masked(caption: str, entities: Iterable[Sequence[Span]]) -> str:
    """The first entity's spans all become `[MASK_1]`, and so on."""
    masks = {span: mask_name(n) for n, spans in enumerate(entities, start=1) for span in spans}
    for (start, end), mask in sorted(masks.items(), reverse=True):
        caption = caption[:start] + mask + caption[end:]
    return caption


def without_masks(text: str) -> str:
    return " ".join(MASK.sub(" ", text).split())


def has_words(text: str) -> bool:
    return any(map(str.isalnum, without_masks(text)))
