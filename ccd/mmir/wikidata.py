"""Wikidata for an entity's names and kind, and Commons for its images and their licences."""

from collections.abc import Iterator
from typing import Any

from ccd.backends.deps import BackendDeps
from ccd.backends.protocols import Identity
from ccd.backends.search.wikimedia import IMAGE_INFO, Wikimedia, hits_in, search_for
from ccd.core.errors import ItemFailure, Unavailable
from ccd.core.records import Credit, Hit, Picture
from ccd.mmir.records import CreditRequest, Item, Lookup, Name
from ccd.mmir.settings import EntitySettings
from ccd.mmir.text import name_key

_IMAGE, _INSTANCE_OF, _COORDINATES, _DEPICTS = "P18", "P31", "P625", "P180"
_CATEGORIES = {"Q5": "person", "Q16521": "species"}
_DISAMBIGUATION_PAGE = "Q4167410"
# The label that holds in every language without one of its own.
_ALL_LANGUAGES = "mul"
_MOST_IMAGES = 5


class Wikidata(Wikimedia):
    """It shares Commons' rate limit, since Wikimedia counts a client across its projects."""

    def __init__(self, deps: BackendDeps, entities: EntitySettings) -> None:
        super().__init__(deps)
        self._url = entities.wikidata_url if entities.wikidata else None
        self.identity = Identity(name=self.name)

    def credit(self, request: CreditRequest) -> Credit:
        hits = self._files([request.file])
        return hits[0].credit if hits else Credit()

    def self_test(self, picture: Picture | None) -> str:
        commons = super().self_test(picture)
        try:
            is_found = self._url and self._search("cat", "en")
        except ItemFailure as fault:
            raise Unavailable(
                f"entities.wikidata cannot be used: {fault}. Build again later, or set it to false."
            ) from None
        return f"{commons}, and Wikidata's item" if is_found else commons

    def _ask(self, **asked: object) -> dict[str, Any]:
        return self._in_turn(self._get, asked, self._url)

    def _search(self, name: str, language: str) -> str | None:
        """The search also matches the start of a name, which is some other thing."""
        body = self._ask(action="wbsearchentities", search=name, language=language, type="item")
        for found in body.get("search") or ():
            if name_key(found.get("match", {}).get("text", "")) == name_key(name):
                return str(found["id"])
        return None

    def _entity(self, lookup: Lookup) -> dict[str, Any]:
        if lookup.page and not lookup.qid:
            site = f"{lookup.language.replace('-', '_')}wiki"
            which = {"sites": site, "titles": lookup.page, "normalize": "1"}
        elif qid := lookup.qid or self._search(lookup.name or "", lookup.language):
            which = {"ids": qid}
        else:
            return {}
        body = self._ask(action="wbgetentities", props="labels|aliases|claims", **which)
        found = (e for e in (body.get("entities") or {}).values() if "missing" not in e)
        return next(found, {})

    def item(self, lookup: Lookup) -> Item:
        entity = self._entity(lookup)
        kinds = [value.get("id") for value in _claimed(entity, _INSTANCE_OF)]
        if not entity or _DISAMBIGUATION_PAGE in kinds:
            return Item()
        labels = {language: label["value"] for language, label in _table(entity, "labels").items()}
        own = (labels.get(language) for language in ("en", _ALL_LANGUAGES, lookup.language))
        category = next((_CATEGORIES[kind] for kind in kinds if kind in _CATEGORIES), None)
        main = self._files(_claimed(entity, _IMAGE)[:_MOST_IMAGES])
        depicting = search_for(f"haswbstatement:{_DEPICTS}={entity['id']}", _MOST_IMAGES)
        return Item(
            qid=entity["id"],
            label=next(filter(None, own), lookup.page or lookup.name or entity["id"]),
            category=category or ("place" if _claimed(entity, _COORDINATES) else None),
            names=tuple(_names(entity, lookup.languages)),
            main_images=main,
            depictions=tuple(hit for hit in self._hits(depicting) if hit not in main),
        )

    def _files(self, names: list[str]) -> tuple[Hit, ...]:
        titles = "|".join(f"File:{name.replace('|', ' ')}" for name in names)
        hits = self._hits({"titles": titles, "redirects": 1}) if names else ()
        return tuple(sorted(hits, key=lambda hit: hit.name))

    def _hits(self, asked: dict[str, Any]) -> tuple[Hit, ...]:
        return tuple(hits_in(self._in_turn(self._get, IMAGE_INFO | asked)))


def _table(entity: dict[str, Any], part: str) -> dict[str, Any]:
    """An empty one comes as a list."""
    return entity.get(part) or {}


def _claimed(entity: dict[str, Any], prop: str) -> list[Any]:
    claims = [c for c in _table(entity, "claims").get(prop, ()) if c.get("rank") != "deprecated"]
    stated = (claim["mainsnak"].get("datavalue") for claim in claims)
    return [value["value"] for value in stated if value]


def _names(entity: dict[str, Any], languages: tuple[str, ...]) -> Iterator[Name]:
    labels = [(label, False) for label in _table(entity, "labels").values()]
    aliases = [(alias, True) for each in _table(entity, "aliases").values() for alias in each]
    for name, is_alias in labels + aliases:
        language = name["language"].partition("-")[0]
        if language in (*languages, _ALL_LANGUAGES):
            tag = None if language == _ALL_LANGUAGES else language
            yield Name(text=name["value"], language=tag, is_alias=is_alias)
