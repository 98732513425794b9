"""Align: lays an edit on its anchor, and pastes a local change onto the anchor's own pixels."""

from dataclasses import dataclass

from PIL import Image

from ccd.core.records import Alignment, Box
from ccd.images.mending import Mended, unmendable
from ccd.images.paste_back import paste_back

# These change the whole picture, also where it changes too little to be seen as a region.
_GLOBAL_DIMENSIONS = ("scene.", "style.")


@dataclass(frozen=True)
class Aligned:
    image: Image.Image
    alignment: Alignment | None = None
    region: Box | None = None
    mended: tuple[str, ...] = ()


def align(edit: Mended, aspect: str) -> Aligned:
    if edit.registration is None:
        return Aligned(edit.image, "redrawn", None, edit.faults)
    if not aspect.startswith(_GLOBAL_DIMENSIONS) and (pasted := paste_back(edit.registration)):
        return Aligned(pasted.image, "pasted", pasted.region, edit.faults)
    if edit.is_cut:
        raise unmendable(edit.faults, "a part is cut off, and the change cannot be pasted")
    return Aligned(edit.image, "as_delivered", None, edit.faults)
