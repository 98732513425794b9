"""Finds out, by pixels and by URL, whether an entity image is the photo that a query must find."""

import re
from collections.abc import Iterable, Mapping, MutableMapping
from urllib.parse import parse_qsl, unquote, urlsplit

from ccd.core.records import Picture
from ccd.corpus.cells import IMAGE_SUFFIXES, is_url, usual_split
from ccd.corpus.entries import Entry
from ccd.engine.duplicates import Copies
from ccd.images.compare import HashIndex
from ccd.mmir.records import Leak, Likeness

# Wikimedia's layout is recognised on any host, since mirrors keep it.
_UPLOAD = re.compile(r"/wikipedia/([\w-]+)/(?:thumb/)?[0-9a-f]/[0-9a-f]{2}/([^/]+)")
_FILE_PAGE = re.compile(r"/wiki/(?:File:|Special:FilePath/|Special:Redirect/file/)(.+)")
_FLICKR_FILE = re.compile(r"static\.?flickr\.com/(?:\d+/)+(\d+)_[0-9a-f]+(?:_\w+)?\.\w+$")
_FLICKR_PAGE = re.compile(r"flickr\.com/photos/[^/]+/(\d+)")
_COMMONS = "commons:"
_ASKS_FOR_A_SIZE = {"w", "h", "width", "height", "size", "resize", "fit", "quality", "dpr"}


def urls_of(entry: Entry) -> tuple[str, ...]:
    """A source counts only if it names a file. Many images can come from one gallery's page."""
    own = {entry.name} if is_url(entry.name) else set()
    source = entry.source_url or ""
    if is_url(source) and (_hosted_file(source) or _has_image_suffix(source)):
        own.add(source)
    return tuple(sorted(own))


def address(url: str) -> str:
    """The URL without what never changes the reply: its scheme, escapes and trackers."""
    place, parameters = _split(url)
    return f"{place}?{parameters}"


def file_at(url: str) -> str:
    """The same for a file and all its thumbnails."""
    place, parameters = _split(url)
    others = [pair for pair in parameters if pair[0].lower() not in _ASKS_FOR_A_SIZE]
    return _hosted_file(url) or f"{place}?{others}"


def commons_file(url: str) -> str | None:
    """Its name on Commons. A Wikipedia's own file can have the same name, and other terms."""
    found = "" if ".wikipedia.org/wiki/" in url else _hosted_file(url) or ""
    return found.removeprefix(_COMMONS) if found.startswith(_COMMONS) else None


def _split(url: str) -> tuple[str, list[tuple[str, str]]]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return url, []
    parameters = [pair for pair in parse_qsl(parts.query) if not pair[0].startswith("utm_")]
    return parts.netloc.lower().removeprefix("www.") + unquote(parts.path), sorted(parameters)


def _has_image_suffix(url: str) -> bool:
    return _split(url)[0].rpartition(".")[2].lower() in IMAGE_SUFFIXES


def _hosted_file(url: str) -> str | None:
    place, parameters = _split(url)
    if found := _UPLOAD.search(place):
        return f"{found[1]}:{_title(found[2])}"
    if found := _FILE_PAGE.search(place):
        return _COMMONS + _title(found[1])
    if place.endswith("/w/thumb.php") and (name := dict(parameters).get("f")):
        return _COMMONS + _title(name)
    found = _FLICKR_FILE.search(place) or _FLICKR_PAGE.search(place)
    return f"flickr:{found[1]}" if found else None


def _title(name: str) -> str:
    return name[0].upper() + name[1:].replace("_", " ")


class LeakIndex:
    """Pictures under their ids, to be found again by their pixels or their addresses."""

    def __init__(
        self, copies: Copies, radius: int, pictures: MutableMapping[str, Picture] | None = None
    ) -> None:
        """`pictures` is where to keep them, if not in memory."""
        self._copies, self._radius, self._index = copies, radius, HashIndex()
        self._pictures = {} if pictures is None else pictures
        self._splits: dict[str, str] = {}
        self._addresses: dict[str, set[tuple[str, str]]] = {}

    def add(self, image_id: str, picture: Picture, split: str | None = None) -> None:
        self._pictures[image_id], self._splits[image_id] = picture, usual_split(split)
        self._index.add(image_id, *self._copies.hashes(picture))

    def remove(self, image_id: str) -> None:
        self._index.remove(image_id)
        for owners in self._addresses.values():
            owners.difference_update([each for each in owners if each[0] == image_id])

    def add_urls(self, image_id: str, urls: Iterable[str]) -> None:
        for url in urls:
            self._addresses.setdefault(file_at(url), set()).add((image_id, address(url)))

    def copies_of(self, picture: Picture) -> list[str]:
        near = self._index.near_any(self._copies.hashes(picture), self._radius)
        return [n for n in near if self._copies.are(self._pictures[n], picture)]

    def matches(self, picture: Picture, urls: Iterable[str]) -> dict[str, Likeness]:
        found: dict[str, Likeness] = dict.fromkeys(self.copies_of(picture), "same_picture")
        for url in urls:
            for other, its_address in self._addresses.get(file_at(url), ()):
                is_exact = its_address == address(url) or found.get(other) == "same_url"
                found[other] = "same_url" if is_exact else "thumbnail_url"
        return dict(sorted(found.items()))

    def leak(self, target: str, picture: Picture, matches: Mapping[str, Likeness]) -> Leak | None:
        """How an entity image with these `matches` would give the target away, if it would."""
        if target in matches:
            return matches[target]
        # This one pair is compared however narrow the radius is.
        own = self._pictures[target]
        if self._copies.may_be(own, picture) and self._copies.are(own, picture):
            return "same_picture"
        is_elsewhere = any(self._splits[other] != self._splits[target] for other in matches)
        return "other_split" if is_elsewhere else None
