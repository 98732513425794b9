"""Screen: rejects what pixels alone make certain: a copy, a blank, noise or a mere crop.

Whether an edit is good is for the check. A good edit thrown away costs money, and a bad one
passed costs one check.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from PIL import Image, ImageOps

from ccd.backends.plugins import PluginCheck
from ccd.backends.protocols import NO_MODEL, Identity
from ccd.core.errors import InputError, Rejection
from ccd.core.records import (
    Alignment,
    Box,
    Candidate,
    Picture,
    Screened,
    ScreenRequest,
    Twin,
    twin_id,
)
from ccd.core.review_tasks import TwinTask
from ccd.core.settings import Gate, ImageSettings
from ccd.core.taxonomy import ASPECTS, Taxonomy, load_taxonomy
from ccd.corpus.probe import require_usable
from ccd.engine.steps import Step
from ccd.images.codec import decode, encode_png, over, resized, with_long_side
from ccd.images.compare import Comparison, compare, phash
from ccd.images.mending import BORDER, SHAPE, Mended, mended, paste_back, unmendable
from ccd.images.registration import VISIBLE, Registration, register
from ccd.images.same_picture import is_same_picture, views_of
from ccd.pipeline.backends import TwinBackends
from ccd.pipeline.settings import TwinScreenSettings
from ccd.pipeline.state import Attempt, GroupTwin, review_key
from ccd.store.pictures import Pictures
from ccd.store.slots import Slot, result_of

_LARGEST_SPILL = 0.005
# Editors shift the tone by up to about 4 Lab units unasked. More may be the change itself.
_LARGEST_CAST = 6
_SLIGHT_DRIFT = 0.03
# Another processor or library moves a colour by so many levels, which is worth no new check.
_ROUNDING = 2
# These change the whole picture, also where it changes too little to be seen as a region.
_GLOBAL_DIMENSIONS = ("scene.", "style.")


@dataclass(frozen=True)
class Aligned:
    image: Image.Image
    alignment: Alignment | None = None
    region: Box | None = None
    mended: tuple[str, ...] = ()


def steps(backends: TwinBackends) -> Iterator[Step]:
    def encode_early(screened: Screened) -> dict[str, str]:
        return backends.by_products(screened.picture, pictures.open(screened.picture))

    pictures, settings, taxonomy = backends.pictures, backends.settings.screen, backends.taxonomy
    root, budget = backends.deps.root, backends.deps.budget
    checks = [PluginCheck(name, root, "screen.checks", budget) for name in settings.checks]
    limits = settings.model_dump(exclude={"duplicate_radius", "min_likeness"})
    limits["checks"] = [[check.name, check.version] for check in checks]
    local = [aspect.id for aspect in taxonomy.aspects if aspect.local]
    identity = Identity(
        name="screen", version=2, table="screen", settings={**limits, ASPECTS: local}
    )
    run = partial(screen, pictures=pictures, settings=settings, taxonomy=taxonomy, checks=checks)
    # A check of the user's own may be paid for.
    batching = replace(NO_MODEL, is_costly=bool(checks))
    yield Step("screen", identity, batching, run, encode_early)


def align_and_screen(attempt: Attempt, candidate: Candidate) -> GroupTwin:
    """Has a worker run `screen`."""
    group, anchor, added = attempt.group, attempt.group.anchor, attempt.addition
    place = (attempt.strategy_number, attempt.number)
    # A twin that people have seen keeps the strategy that it was made from.
    seen = result_of(group.slots.pinned(review_key(Gate.TWINS, *place)), TwinTask)
    strategy = seen.strategy if seen else attempt.strategy
    last = group.slots.stored.get(attempt.key("screen"))
    earlier = last.read(Screened).picture if last and last.result and not last.freed else None
    request = ScreenRequest(
        anchor=anchor.picture, candidate=candidate, strategy=strategy, earlier=earlier
    )
    screened = group.slots.resolve(attempt.key("screen"), request).read(Screened)
    twin = Twin(
        id=twin_id(anchor.id, screened.picture), picture=screened.picture, strategy=strategy
    )
    return GroupTwin(twin, *place, candidate, attempt.hit, added, screened.alignment)


def finding(anchor_id: str, step: str, slot: Slot) -> str:
    screened = slot.read(Screened)
    aligned = f", {screened.alignment}" * bool(screened.alignment)
    aligned += f", mended: {', '.join(screened.mended)}" * bool(screened.mended)
    measures = f"change {screened.change}, pHash distance {screened.phash_distance}"
    return f"{twin_id(anchor_id, screened.picture)}, {measures}{aligned}"


def screen(
    request: ScreenRequest,
    pictures: Pictures,
    settings: TwinScreenSettings,
    taxonomy: Taxonomy,
    checks: Sequence[PluginCheck] = (),
) -> Screened:
    anchor, candidate, strategy = request.anchor, request.candidate, request.strategy
    size = (anchor.width, anchor.height)
    is_exact = candidate.region or strategy.operation in ("mirror", "restyle")
    if strategy.method == "search" or is_exact:
        _require_size(found := pictures.decoded(candidate.blob), size, settings)
        is_edit = strategy.method == "edit"
        twin = resized(found, size) if is_edit else with_long_side(found, max(size))
        own = phash(twin)
        comparison = compare(pictures.for_comparing(anchor), twin, (anchor.phash, own))
        if is_edit:
            _require_exact(request, twin, comparison, pictures)
        else:
            _require_another_photo(pictures.open(anchor), twin, comparison)
        aligned = Aligned(twin)
    else:
        found = decode(pictures.blobs.get(candidate.blob), keeps_alpha=True)
        aligned, comparison = _screened(
            pictures.open(anchor), found, strategy.aspect, settings, taxonomy
        )
        own = phash(aligned.image)
    for check in checks:
        check.require_pass(pictures.open(anchor), aligned.image, strategy)
    image, picture = aligned.image, request.earlier
    if not (picture and pictures.shows(picture, image, _ROUNDING)):
        blob = candidate.blob if image is found else pictures.blobs.put(encode_png(image))
        picture = Picture(blob=blob, width=image.width, height=image.height, phash=own)
    return Screened(
        picture=picture,
        phash_distance=comparison.phash_distance,
        change=comparison.change,
        alignment=aligned.alignment,
        region=aligned.region,
        mended=aligned.mended,
    )


def rejection_of(anchor: Image.Image, edit: Image.Image, aspect: str) -> Rejection | None:
    """What a new workspace's screen says of the edit."""
    settings, taxonomy = TwinScreenSettings(), load_taxonomy()
    if not (aspect_id := taxonomy.id_of(aspect)):
        raise InputError(f"--aspect takes one of {', '.join(taxonomy.ids)}; not '{aspect}'.")
    try:
        _screened(_as_ingested(anchor), edit, aspect_id, settings, taxonomy)
    except Rejection as rejection:
        return rejection
    return None


def drift_between(anchor: Image.Image, edit: Image.Image) -> float | None:
    anchor = _as_ingested(anchor)
    registration = register(anchor, resized(edit, anchor.size))
    return round(registration.drift, 4) if registration else None


def _as_ingested(anchor: Image.Image) -> Image.Image:
    return with_long_side(anchor, min(max(anchor.size), ImageSettings().max_side))


def _require_size(found: Image.Image, size: tuple[int, int], settings: TwinScreenSettings) -> None:
    """A twin must not give itself away by its size."""
    require_usable(found, min(settings.min_side, *size))
    if max(found.size) * settings.max_enlargement < max(size):
        sizes = f"{found.width}x{found.height}, against {size[0]}x{size[1]}"
        raise Rejection("too_small", f"it is {sizes} for the anchor")


def _screened(
    anchor: Image.Image,
    found: Image.Image,
    aspect_id: str,
    settings: TwinScreenSettings,
    taxonomy: Taxonomy,
) -> tuple[Aligned, Comparison]:
    _require_size(over(anchor, found), anchor.size, settings)
    edit = mended(anchor, found)
    registration, comparison = edit.registration, compare(anchor, edit.image)
    is_reframed = bool({SHAPE, BORDER} & set(edit.faults))
    try:
        _require_a_change(registration, comparison)
    except Rejection as rejection:
        but = f", but for its {' and '.join(edit.faults)}" * bool(edit.faults)
        raise Rejection(rejection.reason, rejection.detail + but) from None
    # Where most of it differs, the fit may have followed a subject that was meant to move.
    is_sure = registration and not is_reframed and registration.changed_share < 0.5
    if registration and is_sure and registration.drift > settings.max_drift:
        raise Rejection("shifted", f"the picture moved or zoomed by {registration.drift:.0%}")
    aspect, most = taxonomy.get(aspect_id), settings.max_local_change
    share = comparison.changed_share() if aspect and aspect.local else 0
    if most is not None and share > most:
        raise Rejection("too_different", f"{share:.0%} of it changed, for a local edit")
    return align(edit, aspect_id), comparison


def _require_another_photo(anchor: Image.Image, twin: Image.Image, comparison: Comparison) -> None:
    if is_same_picture(views_of(anchor), views_of(twin)):
        raise Rejection("unchanged", f"it is the anchor again (change {comparison.change})")
    _require_a_change(register(anchor, resized(twin, anchor.size)), comparison)


def _require_a_change(registration: Registration | None, comparison: Comparison) -> None:
    """The comparison sees a small copy, which misses a thin change and forgives a harsh JPEG."""
    is_same = comparison.same
    if registration:
        peak, cast = float(registration.difference.max()), math.hypot(*registration.tone)
        is_same = peak < 1.5 * VISIBLE if is_same else peak < VISIBLE and cast < _LARGEST_CAST
    if is_same and registration and registration.drift > _SLIGHT_DRIFT:
        raise Rejection("shifted", f"it is the anchor, moved or zoomed by {registration.drift:.0%}")
    if is_same:
        raise Rejection("unchanged", f"it is the anchor again (change {comparison.change})")


def _require_exact(
    request: ScreenRequest, twin: Image.Image, comparison: Comparison, pictures: Pictures
) -> None:
    """A pixel edit says just what it does, and needs no alignment."""
    _require_a_change(None, comparison)
    region = request.candidate.region
    if request.strategy.operation == "mirror":
        if not compare(ImageOps.mirror(pictures.open(request.anchor)), twin).same:
            raise Rejection("too_different", "it is not the anchor's mirror image")
    elif region and (spill := comparison.changed_share(outside=region)) > _LARGEST_SPILL:
        raise Rejection("too_different", f"{spill:.1%} of it changed outside the subject")


def align(edit: Mended, aspect: str) -> Aligned:
    """Pastes a local change onto the anchor's own pixels."""
    if edit.registration is None:
        return Aligned(edit.image, "redrawn", None, edit.faults)
    if not aspect.startswith(_GLOBAL_DIMENSIONS) and (pasted := paste_back(edit.registration)):
        image, region = pasted
        return Aligned(image, "pasted", region, edit.faults)
    if edit.is_cut:
        raise unmendable(edit.faults, "a part is cut off, and the change cannot be pasted")
    return Aligned(edit.image, "as_delivered", None, edit.faults)
