"""Screens each entity's candidate images, and ranks those that pass."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

from ccd.core.errors import Rejection
from ccd.core.hashing import ID_DIGITS
from ccd.core.licences import allowed_by
from ccd.core.records import UNKNOWN_LICENCE, Credit, Picture
from ccd.engine.duplicates import RETRACTED
from ccd.engine.item_slots import ItemSlots, all_that_pass
from ccd.engine.losses import Expected, LossGuard
from ccd.mmir.entities import Entity, ImageRequest, Offer
from ccd.mmir.leaks import LeakIndex, commons_file, urls_of
from ccd.mmir.records import CreditRequest, EntityImage, Obtained, RankedEntity
from ccd.mmir.stages.ingest import PhotoIngest
from ccd.mmir.stages.passes import Pass, look_for
from ccd.mmir.status import key, results

_GONE = "it is no longer listed, or its pixels have changed"


@dataclass
class _CandidateImage:
    number: int
    offer: Offer
    id: str
    name: str
    picture: Picture
    credit: Credit
    urls: set[str]


class Ranking(Pass[RankedEntity]):
    title = "Choosing entity images"
    stages = ("acquire", "screen")
    result = RankedEntity

    def __init__(self, ingested: PhotoIngest, entities: Collection[str]) -> None:
        super().__init__(ingested, entities)
        self._settings = ingested.settings.entities

    def unread(self) -> list[ImageRequest]:
        """The images to read before the pass."""
        offers = (o for own in self.items for _, o, fault in self._shortlist(own) if not fault)
        return list(dict.fromkeys(offer.image for offer in offers if not offer.image.probe))

    def guard(self, losses: LossGuard) -> None:
        """The images of the user's tables and folders. A page's come and go with the corpus."""
        read, unread, faults = set[str](), set[str](), dict[str, str]()
        for offer in (o for entity in self._catalogue.entities.values() for o in entity.offers):
            name, probe = offer.image.entry.name, offer.image.probe
            if probe is None:
                unread.add(name)
            elif probe.picture and probe.sha256:
                read.add(probe.sha256[:ID_DIGITS])
            else:
                faults[name] = probe.detail
        had, takedowns = [], self._ledger.takedowns
        for image in (i for entity in results(self._ledger, RankedEntity) for i in entity.images):
            if image.source in ("table", "folder") and not takedowns.why(image.id):
                is_there = image.id in read or image.name in unread
                fault = None if is_there else faults.get(image.name, _GONE)
                had.append(Expected(image.id, image.name, takedowns.was_released(image.id), fault))
        losses.check("The source of entities", "images", had, read.__contains__)

    def _shortlist(self, item_id: str) -> Iterator[tuple[int, Offer, Rejection | None]]:
        """Each candidate by position, with what rules it out before it is read."""
        room, offers = self._settings.max_candidates, self._catalogue.entities[item_id].offers
        for number, offer in enumerate(sorted(offers, key=lambda o: o.position), start=1):
            licence = offer.image.entry.licence
            fault = None if licence == UNKNOWN_LICENCE else self._licence_fault(licence)
            if not fault and (room := room - 1) < 0:
                fault = Rejection("surplus", "it lies beyond entities.max_candidates")
            yield number, offer, fault

    def _licence_fault(self, licence: str) -> Rejection | None:
        policy = self._ingested.settings.licences.policy
        detail = f"its licence is {licence}, and the policy is {policy}"
        return None if allowed_by(policy, licence) else Rejection("licence_not_allowed", detail)

    def _follow(self, item_id: str, slots: ItemSlots) -> RankedEntity:
        entity = self._catalogue.entities[item_id]
        if entity.awaits_wikidata:
            # Its names and category enter every request, so all would be asked again.
            raise slots.hold(key("candidates"), "it waits for Wikidata")
        shortlist = self._shortlist(item_id)
        obtained = all_that_pass(lambda each: self._obtain(slots, *each), shortlist)
        distinct = self._merged(slots, obtained)
        images = all_that_pass(partial(self._confirm, slots, entity), distinct)
        ranked = RankedEntity(
            id=entity.id,
            name=entity.name,
            aliases=entity.aliases,
            category=entity.category,
            wikidata=entity.wikidata,
            images=tuple(sorted(images, key=lambda i: (i.position, -i.sighting.confidence, i.id))),
        )
        slots.accept(key("entity" if images else "imageless"), ranked)
        return ranked

    def _obtain(
        self, slots: ItemSlots, number: int, offer: Offer, fault: Rejection | None
    ) -> _CandidateImage:
        name, probe = offer.image.entry.name, offer.image.probe

        def refused(reason: str, detail: str) -> Rejection:
            return slots.reject(key("image", number), reason, f"{name}: {detail}")

        if fault:
            raise refused(fault.reason, fault.detail)
        if probe is None or probe.awaits_download:
            raise slots.hold(key("candidates"), f"{name} has yet to be downloaded")
        if not (probe.picture and probe.sha256):
            raise refused(probe.reason or "unreadable", probe.detail)
        own, urls = probe.sha256[:ID_DIGITS], set(urls_of(offer.image.entry))
        if objection := self._ingested.retractions.objection(own, probe.picture):
            raise refused(RETRACTED, objection)
        credit = self._credit(slots, number, offer, own)
        if fault := self._licence_fault(credit.licence):
            raise refused(fault.reason, fault.detail)
        slots.accept(key("image", number), Obtained(name=name, picture=probe.picture))
        return _CandidateImage(number, offer, own, name, probe.picture, credit, urls)

    def _credit(self, slots: ItemSlots, number: int, offer: Offer, image_id: str) -> Credit:
        """As stated; else the corpus's for the same file; else Commons'; else the assumed one."""
        stated, photo = offer.image.entry.credit, self._ingested.photos.get(image_id)
        if stated.licence != UNKNOWN_LICENCE:
            return stated
        if photo and photo.credit.licence != UNKNOWN_LICENCE:
            return photo.credit
        file = next(filter(None, map(commons_file, urls_of(offer.image.entry))), None)
        if file and self._settings.look_up_licences:
            return slots.resolve(key("credit", number), CreditRequest(file=file)).read(Credit)
        return stated.model_copy(update={"licence": self._settings.licence or UNKNOWN_LICENCE})

    def _merged(self, slots: ItemSlots, candidates: list[_CandidateImage]) -> list[_CandidateImage]:
        """Of copies, the best placed and then the largest stays, and gets all their URLs."""
        radius = self._ingested.settings.screen.duplicate_radius
        leak_index, kept = LeakIndex(self._ingested.copies, radius), dict[str, _CandidateImage]()
        candidates.sort(key=lambda c: (c.offer.position, -c.picture.width * c.picture.height, c.id))
        for each in candidates:
            if copies := leak_index.copies_of(each.picture):
                kept[copies[0]].urls |= each.urls
                detail = f"{each.name}: it is the same picture as {kept[copies[0]].name}"
                slots.reject(key("ranked", each.number), "duplicate", detail)
            else:
                leak_index.add(each.id, each.picture)
                kept[each.id] = each
        return list(kept.values())

    def _confirm(self, slots: ItemSlots, entity: Entity, candidate: _CandidateImage) -> EntityImage:
        picture, number = candidate.picture, candidate.number
        seen = look_for(entity, picture, slots, key("confirm", number))
        if seen.confidence < (needed := self._settings.threshold(entity.category)):
            detail = f"{candidate.name}: the confidence is {seen.confidence:.2f}, under {needed:g}"
            raise slots.reject(key("ranked", number), "not_shown", detail)
        slots.accept(key("ranked", number))
        return EntityImage(
            id=candidate.id,
            picture=picture,
            name=candidate.name,
            source=candidate.offer.source,
            credit=candidate.credit,
            urls=tuple(sorted(candidate.urls)),
            position=candidate.offer.position,
            sighting=seen,
            same_as=self._ingested.leak_index.matches(picture, candidate.urls),
        )
