"""Looks the listed entities up in Wikidata, then finds the entities that each caption names."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from ccd.core.errors import Rejection
from ccd.engine.item_slots import ItemSlots
from ccd.mmir.records import Item, Link, Linked, Lookup, Mentions, MentionsRequest, Name
from ccd.mmir.settings import UNKNOWN_LANGUAGE
from ccd.mmir.stages.ingest import Caption, PhotoIngest
from ccd.mmir.stages.passes import Pass
from ccd.mmir.status import key
from ccd.mmir.text import MASK, NameIndex, choose, primary

# A name that belongs to no known entity. It still keeps a shorter name inside it from matching.
_NOBODY = ""


def wikidata_language(language: str) -> str:
    return "en" if language == UNKNOWN_LANGUAGE else primary(language)


class Lookups(Pass[Item]):
    title = "Asking Wikidata"
    stages = ("propose",)
    result = Item

    def __init__(self, ingested: PhotoIngest, items: list[str]) -> None:
        super().__init__(ingested, items)
        spoken = {caption.language for caption in ingested.captions.values()}
        self._languages = tuple(sorted(set(map(wikidata_language, spoken))))
        self._of_tables = wikidata_language(ingested.settings.queries.language)

    def _follow(self, item_id: str, slots: ItemSlots) -> Item:
        entity = self._catalogue.entities[item_id]
        if entity.wiki:
            languages = (wikidata_language(entity.wiki),)
            lookup = Lookup(page=entity.name, language=entity.wiki, languages=languages)
        else:
            name = None if entity.wikidata else entity.name
            lookup = Lookup(
                qid=entity.wikidata, name=name, language=self._of_tables, languages=self._languages
            )
        return slots.resolve(key("wikidata"), lookup).read(Item)

    def apply(self) -> None:
        for item_id in self.items:
            if (item := self.results.get(item_id)) and item.qid:
                self._catalogue.adopt(item_id, item)
        for item_id in self.unfinished:
            self._catalogue.entities[item_id].awaits_wikidata = True


class Linking(Pass[Linked]):
    title = "Finding names in captions"
    stages = ("propose",)
    result = Linked

    def __init__(self, ingested: PhotoIngest) -> None:
        super().__init__(ingested, ingested.captions)
        self._index = ingested.catalogue.index()
        self._asks_wikidata = "wikidata" in self._steps.by_name
        self._discovered: dict[tuple[str, str], Item] = {}

    def _follow(self, item_id: str, slots: ItemSlots) -> Linked:
        caption = self._ingested.captions[item_id]
        if MASK.search(caption.text):
            detail = f"it already holds a mask: {caption.text}"
            raise slots.reject(key("linked"), "has_mask", detail)
        page = self._catalogue.current(caption.page)
        asks_model = "mentions" in self._steps.by_name
        index = self._names_by_model(caption, page, slots) if asks_model else self._index
        spans = defaultdict(list)
        for span, owners in index.find(caption.text, caption.language):
            spans[choose(owners, page)].append(span)
        links = tuple(Link(entity_id=own, spans=tuple(at)) for own, at in spans.items() if own)
        if not links:
            reason = "ambiguous_name" if None in spans else "no_entity"
            raise slots.reject(key("linked"), reason, caption.text)
        linked = Linked(caption=caption.text, links=links)
        slots.accept(key("linked"), linked)
        return linked

    def _names_by_model(self, caption: Caption, page: str | None, slots: ItemSlots) -> NameIndex:
        """The model's forms and the known names too, since it may miss an occurrence."""
        picture = self._ingested.photos[caption.photo_id].picture
        request = MentionsRequest(picture=picture, caption=caption.text, language=caption.language)
        mentions = slots.resolve(key("mentions"), request).read(Mentions).found
        index = NameIndex()
        for number, mention in enumerate(mentions, start=1):
            own = self._known_as(mention.name, mention.forms, caption.language, page)
            known: Iterable[Name] = self._catalogue.entities[own].names if own else ()
            if not own and self._asks_wikidata:
                own, known = self._discover(mention.name, caption.language, slots, number)
            for form in (*mention.forms, mention.name):
                index.add(own, Name(text=form))
            for name in known:
                index.add(own, name.model_copy(update={"is_alias": True}))
        return index

    def _known_as(self, name: str, forms: Iterable[str], language: str, page: str | None) -> str:
        by_name, *by_form = (choose(self._index.owners(n, language), page) for n in (name, *forms))
        # A form alone is weaker evidence: "Paris" may be short for a Paris that we lack.
        likely = (own for own in by_form if own and (own == page or not self._asks_wikidata))
        return by_name or next(likely, _NOBODY)

    def _discover(
        self, name: str, language: str, slots: ItemSlots, number: int
    ) -> tuple[str, Iterable[Name]]:
        language = wikidata_language(language)
        lookup = Lookup(name=name, language=language, languages=(language,))
        with suppress(Rejection):
            item = slots.resolve(key("wikidata", number), lookup).read(Item)
            if item.qid:
                self._discovered[item.qid, language] = item
                return self._catalogue.id_of(item.qid), item.names
        return _NOBODY, ()

    def apply(self) -> None:
        """New entities join only now, so that no link depends on the order of the answers."""
        for _, item in sorted(self._discovered.items(), key=lambda pair: pair[0]):
            self._catalogue.adopt(None, item)
