"""The checks on a candidate that need only its pixels and its anchor's."""

from PIL import Image, ImageOps

from ccd.pipeline.config import ScreenSettings
from ccd.pipeline.errors import Rejection
from ccd.pipeline.images.codec import resized, with_long_side
from ccd.pipeline.images.compare import Comparison, compare, phash
from ccd.pipeline.records import Picture, Screened
from ccd.pipeline.requests import ScreenRequest
from ccd.pipeline.stages.probe import require_usable
from ccd.pipeline.store.pictures import Pictures
from ccd.pipeline.taxonomy import Taxonomy

# Qwen-Image-Edit rounds both sides to multiples of 32, which alters the shape a little.
_SHAPE_TOLERANCE = 0.08
_LARGEST_SPILL = 0.005


def screen(
    request: ScreenRequest, pictures: Pictures, settings: ScreenSettings, taxonomy: Taxonomy
) -> Screened:
    size = (request.anchor.width, request.anchor.height)
    found = pictures.decoded(request.candidate.blob)
    is_edit = request.strategy.method == "edit"
    require_usable(found, min(settings.min_side, *size))
    if max(found.size) * settings.max_enlargement < max(size):
        sizes = f"{found.width}x{found.height}, against {size[0]}x{size[1]}"
        raise Rejection("too_small", f"it is {sizes} for the anchor")
    twin = _fit_edit(found, size) if is_edit else with_long_side(found, max(size))
    twin_hash = phash(twin)
    hashes = (request.anchor.phash, twin_hash)
    comparison = compare(pictures.for_comparing(request.anchor), twin, hashes)
    if comparison.same:
        raise Rejection("unchanged", f"it is the anchor again (change {comparison.change})")
    if is_edit and request.strategy.operation == "mirror":
        if not compare(ImageOps.mirror(pictures.open(request.anchor)), twin).same:
            raise Rejection("too_different", "it is not the anchor's mirror image")
    elif is_edit:
        aspect = taxonomy.get(request.strategy.aspect)
        _require_rest_held(request, comparison, bool(aspect and aspect.local), settings)
    picture = Picture(
        blob=request.candidate.blob, width=twin.width, height=twin.height, phash=twin_hash
    )
    return Screened(
        picture=picture if twin is found else pictures.save(twin),
        phash_distance=comparison.phash_distance,
        change=comparison.change,
    )


def _fit_edit(edit: Image.Image, size: tuple[int, int]) -> Image.Image:
    stretch = (edit.width / edit.height) / (size[0] / size[1])
    if abs(stretch - 1) > _SHAPE_TOLERANCE:
        raise Rejection("too_different", "its shape is not the anchor's")
    return resized(edit, size)


def _require_rest_held(
    request: ScreenRequest, comparison: Comparison, is_local: bool, settings: ScreenSettings
) -> None:
    if comparison.drift > settings.max_drift:
        raise Rejection("shifted", f"the picture moved or zoomed by {comparison.drift:.0%}")
    if not is_local:
        return
    if region := request.candidate.region:
        if (spill := comparison.changed_share(outside=region)) > _LARGEST_SPILL:
            raise Rejection("too_different", f"{spill:.1%} of it changed outside the subject")
    elif (share := comparison.changed_share()) > settings.max_local_change:
        raise Rejection("too_different", f"{share:.0%} of it changed, for a local edit")
