"""Takes the groups of the newest release, whole, into a ledger that has lost them."""

from collections.abc import Iterator
from pathlib import Path

from ccd.core.errors import Rejection
from ccd.core.files import read_inside
from ccd.core.hashing import ID_DIGITS, digest
from ccd.core.progress import Progress
from ccd.core.records import Anchor, Credit, Picture
from ccd.core.release_records import FinishedGroup, Member, Row
from ccd.core.releases import DamagedRelease, read_groups, read_manifest, rows_of_group
from ccd.images.codec import decode
from ccd.pipeline.ingest.datasets import quality_of, released_member, spare_encoding
from ccd.release.retract import NO_PICTURE, listed_as_retracted
from ccd.store.ledger import Ledger
from ccd.store.photos import KnownPhoto
from ccd.store.pictures import BlobStore, Pictures
from ccd.store.workspace import Workspace


def _key(anchor_id: str) -> str:
    return digest("adopted", anchor_id)


def as_adopted(anchor: Anchor, ledger: Ledger) -> Anchor:
    """A photo of the corpus, with the group that the adopted release has for it."""
    answer = None if anchor.imported else ledger.cache.get(_key(anchor.id))
    return anchor.model_copy(update={"imported": answer.result}) if answer else anchor


def adopt(
    workspace: Workspace,
    ledger: Ledger,
    releases: list[Path],
    knows_takedowns: bool,
    progress: Progress,
) -> tuple[str, list[str]]:
    release, pictures = releases[-1], Pictures(BlobStore(workspace.blobs))
    manifest = read_manifest(release)
    progress.start(f"Taking in release {release.name}", manifest.counts.anchors)
    ledger.groups.let_all_depart()
    for position, rows in enumerate(read_groups(release)):
        group = FinishedGroup(members=tuple(_member(release, row, pictures) for row in rows))
        blob = pictures.blobs.put(group.model_dump_json().encode())
        ledger.groups.adopt(position, _anchor_of(group, blob), group)
        if not ledger.photos.from_bytes(own := rows[0].id):
            ledger.photos.put(own, rows[0].source_image, KnownPhoto(own, group.members[0].picture))
        ledger.takedowns.note_released((m.description.id, m.picture) for m in group.members)
        ledger.cache.remove(_key(rows[0].id))
        ledger.cache.put_results({_key(rows[0].id): blob})
        spare_encoding(ledger, (row.sha256 for row in rows), quality_of(manifest))
        progress.advance()
    ledger.db.set_meta("settled", None)
    retracted = listed_as_retracted(manifest.withdrawn)
    for own in sorted(retracted - ledger.takedowns.pictures().keys()):
        picture = next(_traces(own, releases, pictures), NO_PICTURE)
        ledger.takedowns.add({own: picture}, f"release {release.name} lists it as retracted")
    doubt = (
        f"Only the takedowns that {release.name} lists are known. Repeat any made since, and any "
        "of an image that was never released."
    )
    note = f"Took in the {manifest.counts.anchors} groups of {release.name} as they are."
    return note, [] if knows_takedowns else [doubt]


def _member(release: Path, row: Row, pictures: Pictures) -> Member:
    try:
        return released_member(row, read_inside(release, row.file_name), pictures)
    except Rejection:
        raise DamagedRelease(
            f"{release / row.file_name} is missing or altered. Restore it, or move the release "
            "away to go on from the one before."
        ) from None


def _anchor_of(group: FinishedGroup, blob: str) -> Anchor:
    """It stands in until a build has read the corpus."""
    picture, row = group.members[0].picture, group.members[0].description
    return Anchor(
        id=row.id,
        picture=picture,
        captions=(),
        source_image=row.source_image,
        split=row.split,
        credit=Credit(licence=row.licence),
        imported=blob,
    )


def _traces(image_id: str, releases: list[Path], pictures: Pictures) -> Iterator[Picture]:
    for release in reversed(releases):
        for row in rows_of_group(release, image_id[:ID_DIGITS]):
            if row.id == image_id and (picture := pictures.of_release(release, row.file_name)):
                yield picture
    # An id ends with the start of its blob's name.
    start = image_id.rpartition("-")[2]
    for path in pictures.blobs.root.glob(f"{start[:2]}/{start}*") if start.isalnum() else ():
        try:
            yield pictures.save(decode(data := path.read_bytes()), data)
        except Rejection:
            continue
