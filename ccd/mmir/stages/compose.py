"""Turns each linked caption into a query that does not give its photo away."""

from collections.abc import Mapping
from typing import NamedTuple

from ccd.core.errors import Rejection
from ccd.engine.item_slots import ItemSlots, all_that_pass
from ccd.mmir.leaks import MEANINGS
from ccd.mmir.records import (
    EntityImage,
    Leak,
    Leaked,
    Link,
    Linked,
    Mask,
    PresenceResult,
    Query,
    RankedEntity,
)
from ccd.mmir.stages.ingest import Caption, PhotoIngest
from ccd.mmir.stages.passes import Pass, key
from ccd.mmir.stages.rank import looking_for
from ccd.mmir.text import has_words, mask_name, masked


class _Seen(NamedTuple):
    link: Link
    entity: RankedEntity
    presence: PresenceResult


class Composing(Pass[None]):
    title = "Making queries"
    stages = ("caption",)

    def __init__(
        self,
        ingested: PhotoIngest,
        linked: Mapping[str, Linked],
        entities: Mapping[str, RankedEntity],
    ) -> None:
        super().__init__(ingested, ingested.captions)
        self._linked = linked
        self._entities = entities
        reader = self._steps.by_name.get("mentions")
        self._linked_by = reader.identity.label if reader else "names"

    def _follow(self, item_id: str, slots: ItemSlots) -> None:
        if item_id not in self._linked:
            return
        caption = self._ingested.captions[item_id]
        seen = self._in_photo(caption, slots)
        canonical = [each.entity.images[0] for each in seen]
        query = self._query(caption, seen, canonical)
        if not has_words(query.text):
            raise slots.reject(key("query"), "no_text_left", query.text)
        if leaks := [leak for image in canonical if (leak := self._leak(caption, image))]:
            leak = min(leaks, key=list(MEANINGS).index)
            clean = [image for each in seen if (image := self._clean_image(caption, each.entity))]
            leaked = Leaked(query=query, leak=leak, is_replaced=len(clean) == len(seen))
            slots.accept(key("leaked"), leaked)
            if not leaked.is_replaced:
                detail = f"{MEANINGS[leak]}, and no other candidate can take its place"
                raise slots.reject(key("query"), "leak", detail)
            query = self._query(caption, seen, clean)
        slots.accept(key("query"), query)

    def _in_photo(self, caption: Caption, slots: ItemSlots) -> list[_Seen]:
        """The caption's entities that have an image and can be seen in the photo."""
        links, photo = self._linked[caption.id].links, self._ingested.photos[caption.photo_id]
        if late := [link.entity_id for link in links if link.entity_id not in self._entities]:
            raise slots.hold(key("query"), f"it waits for the images of {late[0]}")
        doubts = []

        def look(number: int, link: Link) -> _Seen:
            entity = self._entities[link.entity_id]
            request = looking_for(entity, photo.picture)
            presence = slots.resolve(key("find", number), request).read(PresenceResult)
            needed = self._ingested.settings.queries.threshold(entity.category)
            if presence.confidence < needed:
                doubts.append(f"{entity.name} has {presence.confidence:.2f}, under {needed:g}")
                raise Rejection("not_in_photo")
            return _Seen(link, entity, presence)

        pictured = [(n, k) for n, k in enumerate(links, 1) if self._entities[k.entity_id].images]
        if not pictured:
            names = ", ".join(self._entities[link.entity_id].name for link in links)
            detail = f"no candidate passed for {names}"
            raise slots.reject(key("query"), "no_entity_image", detail)
        if seen := all_that_pass(lambda pair: look(*pair), pictured):
            return seen
        raise slots.reject(key("query"), "not_in_photo", "; ".join(doubts))

    def _leak(self, caption: Caption, image: EntityImage) -> Leak | None:
        return self._ingested.leak_index.leak(caption.photo_id, image.picture, image.same_as)

    def _clean_image(self, caption: Caption, entity: RankedEntity) -> EntityImage | None:
        return next((image for image in entity.images if not self._leak(caption, image)), None)

    def _query(self, caption: Caption, seen: list[_Seen], images: list[EntityImage]) -> Query:
        masks = tuple(
            Mask(
                mask=mask_name(number),
                entity_id=each.entity.id,
                name=each.entity.name,
                spans=each.link.spans,
                image_id=image.id,
                is_canonical=image is each.entity.images[0],
                confidence=each.presence.confidence,
                checked_by=each.presence.made_by,
            )
            for number, (each, image) in enumerate(zip(seen, images, strict=True), start=1)
        )
        return Query(
            id=caption.id,
            photo=self._ingested.photos[caption.photo_id],
            caption=caption.text,
            language=caption.language,
            text=masked(caption.text, (mask.spans for mask in masks)),
            masks=masks,
            linked_by=self._linked_by,
        )
