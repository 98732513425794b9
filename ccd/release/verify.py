"""Checks that a release is whole and keeps the rules of its format."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from PIL import Image

from ccd.core.caption_guards import group_faults
from ccd.core.errors import Rejection
from ccd.core.files import inside
from ccd.core.hashing import sha256_of_file
from ccd.core.licences import allowed_by, may_edit
from ccd.core.progress import Progress
from ccd.core.release_records import FIXED, WITH_PEOPLE, BaseManifest, M, Manifest, Row
from ccd.core.releases import (
    MANIFEST,
    METADATA,
    DamagedRelease,
    read_groups,
    read_manifest_as,
    read_rows,
)
from ccd.core.settings import Gate
from ccd.core.wording import wordings
from ccd.images.codec import decode
from ccd.images.mending import mended

_REQUIRED = (METADATA, "README.md", "ATTRIBUTION.csv", "report.html")
_GUARDED_SINCE = 3


def verify_release(release: Path, progress: Progress) -> list[str]:
    return faults_of(release, Manifest, _row_faults, progress)


def faults_of(
    release: Path,
    kind: type[M],
    row_faults: Callable[[Path, M, Progress], Iterator[str]],
    progress: Progress,
) -> list[str]:
    """Every fault found in a release of any recipe; none if it is sound."""
    faults: list[str] = []
    try:
        manifest = read_manifest_as(kind, release, checked=False)
        faults += file_faults(release, manifest.checksums, progress)
        faults += row_faults(release, manifest, progress)
    except DamagedRelease as error:
        faults.append(str(error))
    return faults


def file_faults(release: Path, checksums: dict[str, str], progress: Progress) -> Iterator[str]:
    progress.start("Checking files", len(checksums))
    for name, checksum in progress.counted(checksums.items()):
        path = inside(release, name)
        if path is None:
            yield f"{name} lies outside the release"
        elif not path.is_file():
            yield f"{name} is missing"
        elif sha256_of_file(path) != checksum:
            yield f"{name} does not match its checksum"
    files = (path for path in release.rglob("*") if path.is_file())
    present = {path.relative_to(release).as_posix() for path in files}
    for name in sorted((present | set(_REQUIRED)) - checksums.keys() - {MANIFEST}):
        # Git and file browsers add hidden files of their own.
        if not any(part.startswith(".") for part in name.split("/")):
            yield f"{name} is not listed in the manifest"


def listing_faults(files: Iterable[tuple[str, str, str]], manifest: BaseManifest) -> Iterator[str]:
    """Of one table's rows, each as its id, its file and that file's checksum."""
    previous = ""
    for own, name, checksum in files:
        if own <= previous:
            yield f"{own} is repeated or out of order"
        previous = own
        if manifest.checksums.get(name) != checksum:
            yield f"{own} and the manifest disagree about {name}"


def _row_faults(release: Path, manifest: Manifest, progress: Progress) -> Iterator[str]:
    progress.start("Checking records", manifest.counts.anchors)
    yield from listing_faults(((r.id, r.file_name, r.sha256) for r in read_rows(release)), manifest)
    found = Counter[bool]()
    owners: dict[str, str] = {}
    for group in progress.counted(read_groups(release)):
        images = {}
        for row in group:
            found[row.anchor_id is None] += 1
            if (owner := owners.setdefault(row.sha256, row.id)) != row.id:
                yield f"{row.id} is the same file as {owner}"
            if not row.captions or not all(map(str.strip, row.captions)):
                yield f"{row.id} lacks a caption"
            if (path := inside(release, row.file_name)) and path.is_file():
                try:
                    images[row.id] = decode(path.read_bytes())
                except Rejection as error:
                    yield f"{row.file_name} cannot be read: {error.detail}"
        yield from _group_faults(group, {id: each.size for id, each in images.items()}, manifest)
        if manifest.format_version >= _GUARDED_SINCE and group[1:]:
            yield from _caption_faults(group, manifest)
            yield from _edit_faults(group, images)
    if (found[True], found[False]) != (manifest.counts.anchors, manifest.counts.twins):
        yield f"{METADATA} has {found[True]} anchors and {found[False]} twins, unlike the manifest"


def _group_faults(
    group: list[Row], sizes: dict[str, tuple[int, int]], manifest: Manifest
) -> Iterator[str]:
    anchor, *twins = group
    if anchor.anchor_id is not None:
        yield f"{anchor.id} is a twin of {anchor.anchor_id}, which is not in the release"
        return
    licences = manifest.settings.get("licences", {})
    taken = wordings(anchor.captions)
    for twin in twins:
        if twin.aspect not in manifest.taxonomy.ids:
            yield f"{twin.id} has the aspect {twin.aspect}, which is not in the taxonomy"
        if len(twin.captions) != len(anchor.captions):
            yield f"{twin.id} does not have as many captions as its anchor"
        if wordings(twin.captions) & taken:
            yield f"{twin.id} shares a caption with another image in its group"
        taken |= wordings(twin.captions)
        if {twin.id, anchor.id} <= sizes.keys():
            own, anchors = sizes[twin.id], sizes[anchor.id]
            if own != anchors if twin.origin == "edit" else max(own) != max(anchors):
                yield f"{twin.id} gives itself away by its size"
        if twin.origin == "corpus":
            # Imported from a dataset that does not say how its twins were made.
            continue
        if twin.origin == "search":
            if not allowed_by(licences.get("policy", "non-commercial"), twin.licence):
                yield f"{twin.id} has the licence {twin.licence}, which the policy does not allow"
        elif twin.licence != anchor.licence:
            yield f"{twin.id} does not carry its anchor's licence"
        elif not may_edit(anchor.licence) and not licences.get("edit_no_derivatives"):
            yield f"{twin.id} is an edit of an image under {anchor.licence}"


def _caption_faults(group: list[Row], manifest: Manifest) -> Iterator[str]:
    """Of those that a vision-language model wrote. People's wording stands."""
    is_own_engine = manifest.settings.get("backends", {}).get("captioner") == "vlm"
    names = {"vlm", manifest.models.get("caption", {}).get("name") if is_own_engine else "vlm"}
    written = {
        row.id: row.captions
        for row in group
        if (by := row.provenance.captioned_by or "").startswith(tuple(map(str, names)))
        and not (FIXED in by or WITH_PEOPLE in by or Gate.CAPTIONS in row.provenance.gates_passed)
    }
    for image, k, problem in group_faults(written, group[0].original_captions):
        yield f"{image} has a faulty caption {k + 1}: {problem}"


def _edit_faults(group: list[Row], images: dict[str, Image.Image]) -> Iterator[str]:
    """Of generated edits that the screen has judged, and people have not."""
    for twin in group[1:]:
        is_screened = twin.provenance.alignment and Gate.TWINS not in twin.provenance.gates_passed
        if is_screened and {twin.id, group[0].id} <= images.keys():
            try:
                for fault in mended(images[group[0].id], images[twin.id]).faults:
                    yield f"{twin.id} has an editor's {fault}"
            except Rejection as rejection:
                yield f"{twin.id} is no sound edit: {rejection.detail}"
