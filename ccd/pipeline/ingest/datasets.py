"""Takes in the finished groups of another dataset or of a release, each one whole."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import groupby

from PIL import Image

from ccd.core.errors import InputError, ItemFailure, Rejection
from ccd.core.hashing import ID_DIGITS, digest, sha256
from ccd.core.records import Anchor, Picture, Record, twin_id
from ccd.core.release_records import Description, FinishedGroup, Manifest, Member, Provenance, Row
from ccd.core.releases import read_manifest
from ccd.core.taxonomy import TAXONOMY_FILE
from ccd.corpus.entries import Entry
from ccd.corpus.probe import Probe, probe_of, require_usable
from ccd.engine.scanning import Reader, Task, locate_for
from ccd.engine.steps import Context, Steps, steps_for
from ccd.images.codec import decode, resized, with_long_side
from ccd.pipeline.backends import TwinContext
from ccd.store.cache import encoding_request
from ccd.store.ledger import Ledger
from ccd.store.photos import KnownPhoto
from ccd.store.pictures import Pictures

# An editor rounds each side to a multiple of 32, which changes the shape by up to about this.
_SAME_SHAPE = 0.03


class LeftOut(Record):
    name: str
    reason: str
    detail: str


class Import(Probe):
    """The probe of a group's first image, and the group if that image is its usable anchor."""

    anchor: Anchor | None = None
    images: tuple[str, ...] = ()
    left_out: tuple[LeftOut, ...] = ()


@dataclass(frozen=True)
class _Request:
    # The anchor first. Each has its location, and each twin its aspect's id.
    entries: list[Entry]
    # The images that are known to be unusable without reading them, with reason and detail.
    faults: dict[str, tuple[str, str]]
    is_finished: bool


class _GroupReader:
    def __init__(self, request: _Request, steps: Steps) -> None:
        self._request, self._pictures, self._settings = request, steps.pictures, steps.settings
        # Whether some bytes could not be had, so that the outcome must not be kept.
        self._may_pass = False

    def read(self) -> Import:
        first, *twins = self._request.entries
        try:
            anchor = self._member(first)
        except (Rejection, ItemFailure) as fault:
            detail = f"its anchor {first.twin_of or first.name} cannot be used"
            left_out = tuple(LeftOut(name=t.name, reason="no_anchor", detail=detail) for t in twins)
            found = dict(probe_of(fault)) | {"is_transient": self._may_pass}
            return Import(**found, left_out=left_out)
        members, lost = {anchor.picture.blob: anchor}, []
        for entry in twins:
            try:
                twin = self._member(entry, anchor)
                if members.setdefault(twin.picture.blob, twin) is not twin:
                    raise Rejection("duplicate", "another image in its group is the same file")
            except (Rejection, ItemFailure) as fault:
                why = probe_of(fault)
                lost.append(LeftOut(name=entry.name, reason=why.reason, detail=why.detail))
        # A twin's id starts with its anchor's, so this puts the anchor first.
        finished = FinishedGroup(members=sorted(members.values(), key=lambda m: m.description.id))
        stored = finished.model_dump_json().encode()
        blob = self._pictures.blobs.put(stored) if self._request.is_finished else None
        told = anchor.description.model_dump(include={"id", "captions", "source_image", "split"})
        return Import(
            anchor=Anchor(**told, picture=anchor.picture, credit=first.credit, imported=blob),
            images=tuple(members),
            left_out=tuple(lost),
            is_transient=self._may_pass,
        )

    def _member(self, entry: Entry, anchor: Member | None = None) -> Member:
        """Without `anchor`, it is to be the group's anchor."""
        if entry.twin_of and not anchor:
            raise Rejection("no_anchor", f"the dataset does not list its anchor, {entry.twin_of}")
        data = self._read(entry)
        if entry.released:
            row = entry.released.model_copy(update={"licence": entry.licence, "split": entry.split})
            return released_member(row, data, self._pictures)
        decoded = decode(data)
        if anchor:
            image = _sized_like(decoded, anchor.picture, entry.origin)
        else:
            if not self._request.is_finished:
                require_usable(decoded, self._settings.screen.min_side)
            image = with_long_side(decoded, min(max(decoded.size), self._settings.images.max_side))
        picture = self._pictures.save(image, data if image is decoded else None)
        first = anchor.description if anchor else None
        own = twin_id(first.id, picture) if first else sha256(data)[:ID_DIGITS]
        return Member(picture=picture, description=_describe(entry, own, first))

    def _read(self, entry: Entry) -> bytes:
        if entry.name in self._request.faults:
            raise Rejection(*self._request.faults[entry.name])
        assert entry.location
        try:
            return entry.location.read()
        except (Rejection, ItemFailure) as fault:
            self._may_pass |= isinstance(fault, ItemFailure) or not entry.location.url
            raise


def _read_groups(context: Context, requests: Sequence[_Request]) -> list[Import]:
    return [_GroupReader(request, steps_for(context)).read() for request in requests]


def released_member(row: Row, data: bytes, pictures: Pictures) -> Member:
    """An image of a release of ours, which keeps its bytes and all that is said of it."""
    if sha256(data) != row.sha256:
        raise Rejection("unreadable", "it does not match its checksum in the release")
    described = Description(**{name: getattr(row, name) for name in Description.model_fields})
    return Member(picture=pictures.save(decode(data), data), description=described)


def spare_encoding(ledger: Ledger, blobs: Iterable[str], quality: int) -> None:
    """A released image has been through our encoder, and a second pass would change it."""
    with ledger.db.transaction():
        ledger.cache.put_results({encoding_request(blob, quality): blob for blob in blobs})


def _sized_like(twin: Image.Image, anchor: Picture, origin: str | None) -> Image.Image:
    """A twin must not give itself away by its size."""
    stretch = (twin.width / twin.height) / (anchor.width / anchor.height)
    if origin == "edit" or (origin != "search" and abs(stretch - 1) <= _SAME_SHAPE):
        return resized(twin, (anchor.width, anchor.height))
    return with_long_side(twin, max(anchor.width, anchor.height))


def _describe(entry: Entry, image_id: str, anchor: Description | None) -> Description:
    """The authors' own files say neither how a twin was made nor who checked it."""
    return Description(
        id=image_id,
        anchor_id=anchor and anchor.id,
        origin=entry.origin if anchor and entry.origin in ("edit", "search") else "corpus",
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


@dataclass
class Importer(Reader[list[Entry], _Request, Import]):
    context: TwinContext
    # If it is off, an anchor of the authors' format that has no twin is a new anchor.
    keep_all: bool

    def units(self) -> Iterator[list[Entry]]:
        """Each anchor followed by its twins; or twins alone, whose anchor is not listed."""
        entries = self.corpus.entries
        if next(entries()).released:
            together = groupby(entries(), key=lambda entry: entry.twin_of or entry.name)
            return (list(group) for _, group in together)
        groups = {entry.name: [entry] for entry in entries() if not entry.twin_of}
        for entry in entries():
            if entry.twin_of:
                groups.setdefault(entry.twin_of, []).append(entry)
        return iter(groups.values())

    def facts(self, unit: list[Entry]) -> str:
        return f"{self._task_for(unit)[1].stamp}{unit[0].rows}"

    def scan(self, units: Iterator[list[Entry]]) -> Iterator[tuple[Entry, Import]]:
        quality = self.context.settings.images.jpeg_quality
        is_ours = next(self.corpus.entries()).released
        is_encoded_alike = is_ours and quality_of(read_manifest(self.corpus.images)) == quality
        for first, found in super().scan(units):
            if is_encoded_alike:
                spare_encoding(self.ledger, found.images, quality)
            yield first, found

    def _submit(self, items: list[_Request]) -> Future[list[Import]]:
        return self.runner.submit("import", _read_groups, self.context, items)

    def _kept(self, item: _Request, stored: str) -> Import | None:
        known = Import.model_validate_json(stored)
        blobs = filter(None, [*known.images, known.anchor.imported if known.anchor else None])
        return known if all(self.pictures.blobs.path(blob).exists() for blob in blobs) else None

    def _amend(self, entry: Entry, found: Import) -> Import:
        if not (anchor := found.anchor) or anchor.imported:
            return found
        known = self._recognised(entry.name, KnownPhoto(anchor.id, anchor.picture), {})
        anchor = anchor.model_copy(update=known._asdict())
        return found.model_copy(update={"anchor": anchor, "images": (known.picture.blob,)})

    def _task_for(self, unit: list[Entry]) -> tuple[Entry, Task[_Request]]:
        settings = self.context.settings
        is_finished = self.keep_all or len(unit) > 1 or bool(unit[0].released)
        request = _Request([], {}, is_finished)
        facts: list[object] = [is_finished, settings.images.max_side, settings.screen.min_side]
        for entry in unit:
            entry = replace(entry, aspect=self._aspect_of(entry))
            facts.append(repr(replace(entry, location=None, released=None)))
            facts.append(entry.released and entry.released.model_dump_json())
            try:
                entry.require_captions()
                entry.location = locate_for(self.context, self.corpus, entry)
                facts.append(entry.location.stamp())
            except Rejection as error:
                request.faults[entry.name] = (error.reason, error.detail)
            request.entries.append(entry)
        key = f"import:{self.corpus.images}:{unit[0].name}"
        return unit[0], Task(key, digest(facts, request.faults), request)

    def _aspect_of(self, entry: Entry) -> str | None:
        taxonomy = self.context.steps.taxonomy
        if entry.aspect is None or (found := taxonomy.id_of(entry.aspect)):
            return entry.aspect and found
        raise InputError(
            f"{entry.name} has the aspect '{entry.aspect}', which is not one of "
            f"{', '.join(taxonomy.ids)}. Define it, or add it to an aspect's aliases, in the "
            f"workspace's {TAXONOMY_FILE}."
        )


def quality_of(manifest: Manifest) -> int:
    return int(manifest.settings.get("images", {}).get("jpeg_quality", 0))
