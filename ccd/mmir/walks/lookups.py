"""Looks the entities of tables and pages up in Wikidata."""

from ccd.mmir.entities.catalogue import Catalogue
from ccd.mmir.records import Item, Lookup
from ccd.mmir.settings import UNKNOWN_LANGUAGE
from ccd.mmir.text.affixes import primary
from ccd.mmir.walks.plan import Pass, key
from ccd.pipeline.engine.toolkit import Toolkit
from ccd.pipeline.engine.trail import Trail
from ccd.pipeline.records import Stage
from ccd.pipeline.store.ledger import Ledger


def wiki_language(language: str) -> str:
    return "en" if language == UNKNOWN_LANGUAGE else language


class Lookups(Pass[Item]):
    title = "Asking Wikidata"
    stages = (Stage.PROPOSE,)

    def __init__(
        self, ledger: Ledger, toolkit: Toolkit, catalogue: Catalogue, languages: set[str], own: str
    ) -> None:
        """`languages` are the captions', and `own` is that of the tables' names."""
        super().__init__(ledger, toolkit, list(catalogue.entities))
        self._catalogue = catalogue
        self._languages = tuple(sorted({primary(wiki_language(each)) for each in languages}))
        self._own = wiki_language(own)

    def _follow(self, item_id: str, trail: Trail) -> Item:
        entity = self._catalogue.entities[item_id]
        if entity.page_language:
            language = wiki_language(entity.page_language)
            lookup = Lookup(page=entity.name, language=language, languages=(primary(language),))
        else:
            name = None if entity.wikidata else entity.name
            lookup = Lookup(
                qid=entity.wikidata, name=name, language=self._own, languages=self._languages
            )
        return trail.resolve(key("wikidata"), lookup).read(Item)

    def apply(self) -> None:
        for item_id in self._items:
            if (item := self.results.get(item_id)) and item.qid:
                self._catalogue.adopt(item_id, item)
