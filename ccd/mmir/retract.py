"""Keeps images out of later releases: on request, and when a ledger goes on from a release."""

from collections import defaultdict
from itertools import starmap
from pathlib import Path

from ccd.core.progress import Progress
from ccd.core.records import Credit, Picture
from ccd.core.releases import checksums_of, image_ids
from ccd.mmir.records import EntityImage, Photo, RankedEntity
from ccd.mmir.release.format import MmirManifest, QueryRow, read_manifest
from ccd.mmir.status import CONSISTENT, is_photo, results, store_photo
from ccd.release.retract import Takedown
from ccd.store.ledger import Ledger
from ccd.store.pictures import BlobStore, Pictures
from ccd.store.workspace import Workspace


class MmirTakedown(Takedown):
    naming = "a photo_id or an image_id from a release, or the image's name as its source has it"
    manifest = MmirManifest

    def __init__(self, workspace: Workspace, ledger: Ledger) -> None:
        super().__init__(workspace, ledger)
        self._files: dict[str, list[tuple[Path, str]]] = defaultdict(list)
        for release in self._releases:
            for name, own in image_ids(checksums_of(release)).items():
                self._files[own].append((release, name))
        of_entities = (image for each in results(ledger, RankedEntity) for image in each.images)
        self._images: list[Photo | EntityImage] = [*results(ledger, Photo), *of_entities]
        self._held = {image.id: image.picture for image in self._images}

    def _named(self, name: str) -> list[str]:
        return sorted({image.id for image in self._images if image.name == name})

    def _known_ids(self) -> set[str]:
        return super()._known_ids() | self._held.keys()

    def _picture_of(self, image_id: str) -> Picture | None:
        released = filter(None, starmap(self._pictures.of_release, self._files[image_id]))
        return self._held.get(image_id) or next(released, None)

    def _withdraw(self, barred: set[str], *, is_news: bool) -> None:
        if is_news:
            self._ledger.db.set_meta(CONSISTENT, False)


def adopt(
    workspace: Workspace,
    ledger: Ledger,
    releases: list[Path],
    knows_takedowns: bool,
    progress: Progress,
) -> tuple[str, list[str]]:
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
        return note, []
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
    return note, [doubt]
