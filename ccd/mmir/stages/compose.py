"""Turns each linked caption into a query that does not give its photo away."""

from ccd.core.errors import Rejection
from ccd.engine.item_slots import ItemSlots, all_that_pass
from ccd.mmir.records import LEAKS, Leaked, Link, Mask, Query
from ccd.mmir.stages.ingest import Caption, PhotoIngest
from ccd.mmir.stages.link import Linking
from ccd.mmir.stages.passes import Pass, look_for
from ccd.mmir.stages.rank import Ranking
from ccd.mmir.status import key
from ccd.mmir.text import has_words, mask_name, masked


class Composing(Pass[None]):
    title = "Making queries"
    stages = ("caption",)

    def __init__(self, ingested: PhotoIngest, linking: Linking, ranking: Ranking) -> None:
        super().__init__(ingested, ingested.captions)
        self._linked, self._entities = linking.results, ranking.results
        reader = self._steps.by_name.get("mentions")
        self._linked_by = reader.identity.label if reader else "names"

    def _follow(self, item_id: str, slots: ItemSlots) -> None:
        if item_id not in self._linked:
            return
        caption = self._ingested.captions[item_id]
        masks = self._in_photo(caption, slots)
        query = Query(
            id=caption.id,
            photo=self._ingested.photos[caption.photo_id],
            caption=caption.text,
            language=caption.language,
            text=masked(caption.text, (mask.spans for mask in masks)),
            masks=[m.model_copy(update={"mask": mask_name(n)}) for n, m in enumerate(masks, 1)],
            linked_by=self._linked_by,
        )
        if not has_words(query.text):
            raise slots.reject(key("query"), "no_text_left", query.text)
        slots.accept(key("query"), self._without_leaks(query, slots))

    def _in_photo(self, caption: Caption, slots: ItemSlots) -> list[Mask]:
        """An unnumbered mask for each entity that has an image and can be seen in the photo."""
        links, photo = self._linked[caption.id].links, self._ingested.photos[caption.photo_id]
        if late := [link.entity_id for link in links if link.entity_id not in self._entities]:
            raise slots.hold(key("query"), f"it waits for the images of {late[0]}")
        doubts = []

        def look(number: int, link: Link) -> Mask:
            entity = self._entities[link.entity_id]
            presence = look_for(entity, photo.picture, slots, key("find", number))
            needed = self._ingested.settings.queries.threshold(entity.category)
            if presence.confidence < needed:
                doubts.append(f"{entity.name} has {presence.confidence:.2f}, under {needed:g}")
                raise Rejection("not_in_photo")
            return Mask(
                mask="",
                **dict(link),
                name=entity.name,
                image_id=entity.images[0].id,
                is_canonical=True,
                confidence=presence.confidence,
                checked_by=presence.made_by,
            )

        pictured = [(n, k) for n, k in enumerate(links, 1) if self._entities[k.entity_id].images]
        if not pictured:
            names = ", ".join(self._entities[link.entity_id].name for link in links)
            raise slots.reject(key("query"), "no_entity_image", f"no candidate passed for {names}")
        if seen := all_that_pass(lambda pair: look(*pair), pictured):
            return seen
        raise slots.reject(key("query"), "not_in_photo", "; ".join(doubts))

    def _without_leaks(self, query: Query, slots: ItemSlots) -> Query:
        """Each mask takes its entity's best image that does not give the photo away."""
        leaks, clean = [], []
        for mask in query.masks:
            for rank, image in enumerate(self._entities[mask.entity_id].images):
                leak = self._ingested.leak_index.leak(query.photo.id, image.picture, image.same_as)
                if not leak:
                    shown = {"image_id": image.id, "is_canonical": rank == 0}
                    clean.append(mask.model_copy(update=shown))
                    break
                if rank == 0:
                    leaks.append(leak)
        if leaks:
            leak, is_replaced = min(leaks, key=list(LEAKS).index), len(clean) == len(query.masks)
            slots.accept(key("leaked"), Leaked(query=query, leak=leak, is_replaced=is_replaced))
            if not is_replaced:
                detail = f"{LEAKS[leak]}, and no other candidate can take its place"
                raise slots.reject(key("query"), "leak", detail)
        return query.model_copy(update={"masks": tuple(clean)})
