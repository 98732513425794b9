"""Has a ledger that does not know the newest release go on from it."""

from pathlib import Path

from ccd.core.progress import Progress
from ccd.core.records import Credit
from ccd.core.releases import image_ids
from ccd.mmir.records import Photo
from ccd.mmir.release.format import QueryRow, read_manifest
from ccd.mmir.status import CONSISTENT, is_photo, store_photo
from ccd.release.adoption import Recovery
from ccd.store.ledger import Ledger
from ccd.store.pictures import BlobStore, Pictures
from ccd.store.workspace import Workspace


def adopt(
    workspace: Workspace,
    ledger: Ledger,
    releases: list[Path],
    knows_takedowns: bool,
    progress: Progress,
) -> Recovery:
    """A release holds only what passed, so the model's answers cannot be had back from it."""
    release, pictures = releases[-1], Pictures(BlobStore(workspace.blobs))
    held = set(image_ids(read_manifest(release).checksums).values())
    progress.start(f"Taking in release {release.name}", None)
    # The next build then notices if the corpus has lost them.
    for row in QueryRow.read(release):
        if is_photo(ledger, row.photo_id):
            continue
        if picture := pictures.of_release(release, row.file_name):
            known = {"name": row.source_image, "split": row.split, "urls": row.urls}
            store_photo(ledger, Photo(id=row.photo_id, picture=picture, credit=Credit(), **known))
            ledger.takedowns.note_released([(row.photo_id, picture)])
    ledger.db.set_meta(CONSISTENT, False)
    note = f"Versions go on from {release.name}. The model is asked what the ledger lacks."
    if knows_takedowns:
        return Recovery([note])
    # These releases do not say why an image left, so none that did may come back unasked.
    left = {
        own: (earlier, name)
        for earlier in releases[:-1]
        for name, own in image_ids(read_manifest(earlier).checksums).items()
        if own not in held
    }
    for own, (earlier, name) in left.items():
        if picture := pictures.of_release(earlier, name):
            ledger.takedowns.add({own: picture}, f"it had left the releases by {release.name}")
    doubt = (
        f"The takedowns are not known, so all {len(left)} image(s) that only earlier releases "
        f"hold are barred. Repeat any takedown made since {release.name}, and any of an image "
        "that was never released."
    )
    return Recovery([note], [doubt])
