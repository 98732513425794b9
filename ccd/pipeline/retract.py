"""Takes an image, its copies and its edits out of all later releases."""

from collections.abc import Iterator
from typing import NamedTuple

from ccd.core.hashing import ID_DIGITS
from ccd.core.records import Picture, Screened
from ccd.core.release_records import FinishedGroup, Manifest, less_rejected
from ccd.core.releases import rows_of_group
from ccd.pipeline.planned import screened_twins
from ccd.release.retract import Takedown


class Trace(NamedTuple):
    picture: Picture
    # Also true of an imported twin whose dataset does not say how it was made.
    is_edit: bool


class TwinTakedown(Takedown):
    naming = "a whole id from a release or its report, or an image's name as the corpus has it"
    manifest = Manifest

    def _named(self, name: str) -> list[str]:
        return self._ledger.groups.once_named(name)

    def _picture_of(self, image_id: str) -> Picture | None:
        anchor_id = image_id[:ID_DIGITS]
        trace = self._stored(anchor_id).get(image_id) or self._traces(anchor_id).get(image_id)
        return trace.picture if trace else None

    def _with_edits(self, images: dict[str, Picture]) -> dict[str, Picture]:
        groups = (self._traces(own) for own in images if len(own) == ID_DIGITS)
        return images | {own: t.picture for g in groups for own, t in g.items() if t.is_edit}

    def _withdraw(self, barred: set[str], *, is_news: bool) -> None:
        self._workspace.rejected_page.unlink(missing_ok=True)
        for anchor_id in {own[:ID_DIGITS] for own in barred}:
            group, form = self._ledger.groups.get(anchor_id, even_if_gone=True), None
            if group and group.finished and anchor_id not in barred:
                form = less_rejected(group.finished, lambda twin: twin.id in barred)
            self._ledger.groups.reopen_as(anchor_id, form)

    def _traces(self, anchor_id: str) -> dict[str, Trace]:
        """By id, the group's images whose pixels are still to be had."""
        found = self._stored(anchor_id)
        for release in self._releases:
            for row in rows_of_group(release, anchor_id):
                picture = row.id not in found and self._pictures.of_release(release, row.file_name)
                if picture:
                    found[row.id] = Trace(picture, bool(row.anchor_id) and row.origin != "search")
        return found

    def _stored(self, anchor_id: str) -> dict[str, Trace]:
        path = self._pictures.blobs.path
        return {own: t for own, t in self._in_ledger(anchor_id) if path(t.picture.blob).exists()}

    def _in_ledger(self, anchor_id: str) -> Iterator[tuple[str, Trace]]:
        if group := self._ledger.groups.get(anchor_id, even_if_gone=True):
            yield anchor_id, Trace(group.anchor.picture, is_edit=False)
            forms = [group.finished] if group.finished else []
            if blob := group.anchor.imported:
                forms.append(FinishedGroup.model_validate_json(self._pictures.blobs.get(blob)))
            for twin in (twin for form in forms for twin in form.members[1:]):
                yield twin.description.id, Trace(twin.picture, twin.description.origin != "search")
        slots = self._ledger.slots.of_group(anchor_id)
        for key, own in screened_twins(anchor_id, slots).items():
            yield own, Trace(slots[key].read(Screened).picture, key._replace(step="edit") in slots)
