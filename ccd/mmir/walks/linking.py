"""Finds the entities that each caption names."""

from collections.abc import Iterable
from contextlib import suppress

from ccd.mmir.intake import Caption, Intake
from ccd.mmir.records import (
    Item,
    Link,
    Linked,
    Lookup,
    Mention,
    Mentions,
    MentionsRequest,
    Name,
    Span,
)
from ccd.mmir.text.masking import MASK
from ccd.mmir.text.names import NameIndex, choose
from ccd.mmir.walks.lookups import wikidata_language
from ccd.mmir.walks.plan import Pass, key
from ccd.pipeline.engine.toolkit import Toolkit
from ccd.pipeline.engine.trail import Trail
from ccd.pipeline.errors import Rejection
from ccd.pipeline.records import Stage
from ccd.pipeline.store.ledger import Ledger

# A name that belongs to no known entity. It still keeps a shorter name inside it from matching.
_NOBODY = ""


class Linking(Pass[Linked]):
    title = "Finding names in captions"
    stages = (Stage.PROPOSE,)

    def __init__(self, ledger: Ledger, toolkit: Toolkit, intake: Intake) -> None:
        super().__init__(ledger, toolkit, intake.captions)
        self._intake = intake
        self._catalogue = intake.catalogue
        self._index = intake.catalogue.index()
        self._discovered: dict[tuple[str, str], Item] = {}

    def _follow(self, item_id: str, trail: Trail) -> Linked:
        caption = self._intake.captions[item_id]
        if MASK.search(caption.text):
            detail = f"it already holds a mask: {caption.text}"
            raise trail.reject(key("linked"), Stage.PROPOSE, "has_mask", detail)
        page = self._catalogue.current(caption.page)
        asks_model = "mentions" in self._toolkit.steps
        index = self._names_by_model(caption, page, trail) if asks_model else self._index
        spans: dict[str | None, list[Span]] = {}
        for span, bearers in index.find(caption.text, caption.language):
            spans.setdefault(choose(bearers, page), []).append(span)
        links = tuple(Link(entity_id=own, spans=tuple(at)) for own, at in spans.items() if own)
        if not links:
            reason = "ambiguous_name" if None in spans else "no_entity"
            raise trail.reject(key("linked"), Stage.PROPOSE, reason, caption.text)
        linked = Linked(caption=caption.text, links=links)
        trail.accept(key("linked"), Stage.PROPOSE, linked)
        return linked

    def _names_by_model(self, caption: Caption, page: str | None, trail: Trail) -> NameIndex:
        """The model's forms and the known names too, since it may miss an occurrence."""
        picture = self._intake.photos[caption.photo_id].picture
        request = MentionsRequest(picture=picture, caption=caption.text, language=caption.language)
        mentions = trail.resolve(key("mentions"), request).read(Mentions).found
        index = NameIndex()
        for number, mention in enumerate(mentions, start=1):
            own, known = self._link(mention, caption.language, page, trail, number)
            for form in (*mention.forms, mention.name):
                index.add(own, Name(text=form))
            for name in known:
                index.add(own, name.model_copy(update={"is_alias": True}))
        return index

    def _link(
        self, mention: Mention, language: str, page: str | None, trail: Trail, number: int
    ) -> tuple[str, Iterable[Name]]:
        # A form alone is weaker evidence: "Paris" may be short for a Paris that we lack.
        by_name = choose(self._index.bearers(mention.name, language), page)
        forms = (choose(self._index.bearers(form, language), page) for form in mention.forms)
        asks_wikidata = "wikidata" in self._toolkit.steps
        if own := by_name or next((e for e in forms if e and (e == page or not asks_wikidata)), ""):
            return own, self._catalogue.entities[own].names
        if asks_wikidata:
            language = wikidata_language(language)
            lookup = Lookup(name=mention.name, language=language, languages=(language,))
            with suppress(Rejection):
                item = trail.resolve(key("wikidata", number), lookup).read(Item)
                if item.qid:
                    self._discovered[item.qid, language] = item
                    return self._catalogue.id_of(item.qid), item.names
        return _NOBODY, ()

    def apply(self) -> None:
        """New entities join only now, so that no link depends on the order of the answers."""
        for _, item in sorted(self._discovered.items(), key=lambda pair: pair[0]):
            self._catalogue.adopt(None, item)
