"""Takes a photo or an entity image, and its copies, out of all later releases."""

from collections import defaultdict
from itertools import starmap
from pathlib import Path

from ccd.core.records import Picture
from ccd.core.releases import checksums_of, image_ids
from ccd.mmir.records import EntityImage, Photo, RankedEntity
from ccd.mmir.release.format import MmirManifest
from ccd.mmir.status import CONSISTENT, results
from ccd.release.retract import Takedown
from ccd.store.ledger import Ledger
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
