"""Finds every image that a group has ever held, in the ledger and in old releases."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ccd.pipeline.files import inside
from ccd.pipeline.hashing import ID_DIGITS
from ccd.pipeline.images.codec import decode
from ccd.pipeline.records import Anchor, Picture, Screened, twin_id
from ccd.pipeline.release.load import rows_of_group
from ccd.pipeline.release.manifest import read_manifest
from ccd.pipeline.release.rows import FinishedGroup
from ccd.pipeline.store.ledger import Ledger
from ccd.pipeline.store.pictures import Pictures


@dataclass(frozen=True)
class Trace:
    id: str
    picture: Picture
    # Also true of an imported twin whose dataset does not say how it was made.
    is_edit: bool


class Traces:
    def __init__(self, ledger: Ledger, pictures: Pictures, releases: list[Path]) -> None:
        self._ledger = ledger
        self._pictures = pictures
        self._releases = releases
        for release in releases:
            # A newer format is refused by name here; its rows would only seem damaged.
            read_manifest(release)

    def of_image(self, image_id: str) -> Trace | None:
        anchor_id = image_id[:ID_DIGITS]
        return self._stored(anchor_id).get(image_id) or self.of_group(anchor_id).get(image_id)

    def of_group(self, anchor_id: str) -> dict[str, Trace]:
        """By id, those whose pixels are still to be had."""
        found = self._stored(anchor_id)
        for release in self._releases:
            for row in rows_of_group(release, anchor_id):
                path = inside(release, row.file_name)
                if row.id not in found and path and path.is_file():
                    picture = self._pictures.save(decode(data := path.read_bytes()), data)
                    is_edit = row.anchor_id is not None and row.origin != "search"
                    found[row.id] = Trace(row.id, picture, is_edit)
        return found

    def _stored(self, anchor_id: str) -> dict[str, Trace]:
        return {
            trace.id: trace
            for trace in self._in_ledger(anchor_id)
            if self._pictures.blobs.path(trace.picture.blob).exists()
        }

    def _in_ledger(self, anchor_id: str) -> Iterator[Trace]:
        query = "SELECT anchor, finished FROM groups WHERE anchor_id = ?"
        for stored, finished in self._ledger.db.run(query, anchor_id).fetchall():
            anchor = Anchor.model_validate_json(stored)
            yield Trace(anchor_id, anchor.picture, is_edit=False)
            imported = anchor.imported and self._pictures.blobs.get(anchor.imported)
            for form in filter(None, (finished, imported)):
                for twin in FinishedGroup.model_validate_json(form).members[1:]:
                    described = twin.description
                    yield Trace(described.id, twin.picture, described.origin != "search")
        slots = self._ledger.slots.of_group(anchor_id)
        for key, slot in slots.items():
            if key.step == "screen" and slot.result:
                picture = slot.read(Screened).picture
                is_edit = key._replace(step="edit") in slots
                yield Trace(twin_id(anchor_id, picture), picture, is_edit)
