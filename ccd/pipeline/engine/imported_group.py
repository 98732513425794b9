"""Reads one group of an earlier dataset into the form in which the planner takes it."""

from typing import Literal

from PIL import Image

from ccd.pipeline.config import Settings
from ccd.pipeline.corpus.entries import Entry
from ccd.pipeline.errors import ItemFailure, Rejection
from ccd.pipeline.hashing import ID_DIGITS, sha256
from ccd.pipeline.images.codec import decode, resized, with_long_side
from ccd.pipeline.records import Anchor, Picture, Record, twin_id
from ccd.pipeline.release.rows import Description, FinishedGroup, Member, Provenance
from ccd.pipeline.stages.probe import Probe, probe_of, require_usable
from ccd.pipeline.store.pictures import Pictures

# An editor rounds each side to a multiple of 32, which changes the shape by up to about this.
_SAME_SHAPE = 0.03
_ORIGINS: dict[str, Literal["edit", "search"]] = {"edit": "edit", "search": "search"}


class LeftOut(Record):
    name: str
    reason: str
    detail: str


class Import(Probe):
    """The probe of a group's first image, and the group if that image is its usable anchor."""

    anchor: Anchor | None = None
    images: tuple[str, ...] = ()
    left_out: tuple[LeftOut, ...] = ()

    @property
    def blobs(self) -> tuple[str, ...]:
        group = self.anchor.imported if self.anchor else None
        return (*self.images, group) if group else self.images


def import_group(
    entries: list[Entry],
    faults: dict[str, tuple[str, str]],
    pictures: Pictures,
    settings: Settings,
    *,
    is_finished: bool,
) -> Import:
    group = _Group(faults, pictures, settings, is_finished)
    first, *twins = entries
    try:
        anchor = group.read_anchor(first)
    except (Rejection, ItemFailure) as fault:
        detail = f"its anchor {first.twin_of or first.name} cannot be used"
        left_out = tuple(LeftOut(name=t.name, reason="no_anchor", detail=detail) for t in twins)
        found = dict(probe_of(fault)) | {"passing": group.may_pass}
        return Import(**found, left_out=left_out)
    members, lost = {anchor.picture.blob: anchor}, []
    for entry in twins:
        try:
            twin = group.read_twin(entry, anchor)
            if members.setdefault(twin.picture.blob, twin) is not twin:
                raise Rejection("duplicate", "it is the same file as another image in its group")
        except (Rejection, ItemFailure) as fault:
            lost.append(
                LeftOut(name=entry.name, **probe_of(fault).model_dump(include={"reason", "detail"}))
            )
    # A twin's id starts with its anchor's, so this puts the anchor first.
    finished = FinishedGroup(
        members=tuple(sorted(members.values(), key=lambda m: m.description.id))
    )
    described = anchor.description
    return Import(
        anchor=Anchor(
            id=described.id,
            picture=anchor.picture,
            captions=described.captions,
            source_image=described.source_image,
            split=described.split,
            credit=first.credit,
            imported=pictures.blobs.put(finished.model_dump_json().encode())
            if is_finished
            else None,
        ),
        images=tuple(members),
        left_out=tuple(lost),
        passing=group.may_pass,
    )


class _Group:
    def __init__(
        self,
        faults: dict[str, tuple[str, str]],
        pictures: Pictures,
        settings: Settings,
        is_finished: bool,
    ) -> None:
        self._faults = faults
        self._pictures = pictures
        self._settings = settings
        self._is_finished = is_finished
        # Whether some bytes could not be had, so that the outcome must not be kept.
        self.may_pass = False

    def read_anchor(self, entry: Entry) -> Member:
        if entry.twin_of:
            raise Rejection("no_anchor", f"the dataset does not list its anchor, {entry.twin_of}")
        data, image = self._read(entry)
        if entry.released:
            return self._as_released(entry, data, image)
        if not self._is_finished:
            require_usable(image, self._settings.screen.min_side)
        long_side = min(max(image.size), self._settings.images.max_side)
        picture = self._save(with_long_side(image, long_side), image, data)
        return Member(picture=picture, description=_describe(entry, sha256(data)[:ID_DIGITS]))

    def read_twin(self, entry: Entry, anchor: Member) -> Member:
        data, image = self._read(entry)
        if entry.released:
            return self._as_released(entry, data, image)
        picture = self._save(_sized_like(image, anchor.picture, entry.origin), image, data)
        described = _describe(entry, twin_id(anchor.description.id, picture), anchor.description)
        return Member(picture=picture, description=described)

    def _read(self, entry: Entry) -> tuple[bytes, Image.Image]:
        if entry.name in self._faults:
            raise Rejection(*self._faults[entry.name])
        assert entry.location
        try:
            data = entry.location.read()
        except (Rejection, ItemFailure) as fault:
            self.may_pass |= isinstance(fault, ItemFailure) or not entry.location.url
            raise
        return data, decode(data)

    def _save(self, image: Image.Image, decoded: Image.Image, data: bytes) -> Picture:
        return self._pictures.save(image, data if image is decoded else None)

    def _as_released(self, entry: Entry, data: bytes, image: Image.Image) -> Member:
        row = entry.released
        assert row
        if sha256(data) != row.sha256:
            raise Rejection("unreadable", "it does not match its checksum in the release")
        stated = {name: getattr(row, name) for name in Description.model_fields}
        described = Description(**stated | {"licence": entry.licence, "split": entry.split})
        return Member(picture=self._pictures.save(image, data), description=described)


def _sized_like(twin: Image.Image, anchor: Picture, origin: str | None) -> Image.Image:
    """A twin must not give itself away by its size."""
    stretch = (twin.width / twin.height) / (anchor.width / anchor.height)
    if origin == "edit" or (origin != "search" and abs(stretch - 1) <= _SAME_SHAPE):
        return resized(twin, (anchor.width, anchor.height))
    return with_long_side(twin, max(anchor.width, anchor.height))


def _describe(entry: Entry, image_id: str, anchor: Description | None = None) -> Description:
    """The authors' own files say neither how a twin was made nor who checked it."""
    origin = _ORIGINS.get(entry.origin or "", "corpus") if anchor else "corpus"
    return Description(
        id=image_id,
        anchor_id=anchor and anchor.id,
        origin=origin,
        aspect=entry.aspect,
        strategy=None,
        captions=tuple(entry.captions),
        original_captions=anchor.captions if anchor else tuple(entry.captions),
        source_image=anchor.source_image if anchor else entry.name,
        split=entry.split,
        licence=entry.licence,
        creator=entry.creator,
        source_url=entry.source_url,
        verification="human" if entry.verification == "human" else "machine",
        provenance=Provenance(
            title=entry.title, found_as=anchor and entry.name, made_by="imported"
        ),
    )
