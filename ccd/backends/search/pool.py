"""Search in a local pool of licensed images."""

from functools import cached_property

import numpy as np

from ccd.backends.deps import BackendDeps
from ccd.backends.protocols import NO_MODEL, SMALL_MODELS, Identity
from ccd.backends.search.provider import FILLERS
from ccd.core.errors import ItemFailure, Rejection
from ccd.core.hashing import digest, sha256
from ccd.core.licences import allowed_by
from ccd.core.records import (
    Candidate,
    Captions,
    Credit,
    Hit,
    Hits,
    LookAlike,
    LookAlikes,
    Picture,
    Record,
    SearchRequest,
)
from ccd.core.usage import job_with
from ccd.core.wording import wordings
from ccd.corpus.entries import Location
from ccd.images.codec import decode
from ccd.images.compare import Floats
from ccd.store.pictures import Pictures

_MOST_HITS = 10
_MOST_LOOK_ALIKES = 3
# What it adds to an image's likeness, where its captions have all of the query's words.
_QUERY_WEIGHT = 0.5


class PoolImage(Record):
    sha256: str
    name: str
    location: Location
    captions: Captions
    credit: Credit


class PoolIndex(Record):
    images: tuple[PoolImage, ...]


class PoolFiles:
    batching = NO_MODEL
    identity = Identity(name="pool")

    def __init__(self, index: PoolIndex, pictures: Pictures) -> None:
        self._images = {image.sha256: image for image in index.images}
        self._pictures = pictures

    def read(self, ref: str) -> bytes:
        if ref not in self._images:
            raise Rejection("missing", "it is no longer in the pool")
        image = self._images[ref]
        try:
            data = image.location.read()
        except Rejection as error:
            raise ItemFailure(f"the pool's {image.name}: {error.detail}") from error
        if sha256(data) != ref:
            raise ItemFailure(f"the pool's {image.name} changed during the build")
        return data

    def fetch(self, ref: str) -> Candidate:
        return Candidate(blob=self._pictures.blobs.put(self.read(ref)), made_by="pool")


class PoolSearcher:
    batching = SMALL_MODELS
    ranks_by_likeness = True

    def __init__(self, deps: BackendDeps, index_blob: str, min_likeness: float) -> None:
        self._pictures, self._likeness = deps.pictures, deps.models.likeness
        index = PoolIndex.model_validate_json(self._pictures.blobs.path(index_blob).read_bytes())
        self.images, self.fetcher = index.images, PoolFiles(index, deps.pictures)
        self._min_likeness, self._policy = min_likeness, (policy := deps.settings.licences.policy)
        # Without their locations, so that the pool can be moved.
        content = digest([(i.sha256, i.name, i.captions, i.credit) for i in self.images])
        self.identity = Identity(
            name="pool",
            version=2,
            models=deps.models.identities("likeness"),
            settings={"images": content, "min_likeness": min_likeness, "policy": policy},
        )

    @cached_property
    def _looks(self) -> Floats:
        def embed(ref: str) -> Floats:
            return self._likeness.image_by_hash(ref, lambda: decode(self.fetcher.read(ref)))

        # All jobs share these, so redoing one stage must not repeat them.
        with job_with(salt=0):
            return np.stack([embed(image.sha256) for image in self.images])

    def _resembling(self, anchor: Picture) -> list[tuple[float, PoolImage]]:
        likeness = self._looks @ self._likeness.image(anchor)
        rows = np.argsort(-likeness, kind="stable")[: 5 * _MOST_HITS]
        return [
            (float(likeness[r]), self.images[r]) for r in rows if likeness[r] >= self._min_likeness
        ]

    def look_alikes(self, anchor: Picture) -> LookAlikes:
        """The nearest images that are not mere copies, those that may be used first."""
        found: list[LookAlike] = []
        nearest = [image for _, image in self._resembling(anchor)]
        nearest.sort(key=lambda image: not allowed_by(self._policy, image.credit.licence))
        for image in nearest:
            data = self.fetcher.read(image.sha256)
            picture = self._pictures.save(decode(data), data)
            if not self._pictures.compare(anchor, picture).same:
                found.append(LookAlike(picture=picture, captions=image.captions))
            if len(found) == _MOST_LOOK_ALIKES:
                break
        return LookAlikes(found=tuple(found))

    def search(self, request: SearchRequest) -> Hits:
        """No image-text model ranks them: the twins that it chose would flatter its own score."""
        assert request.anchor
        wanted = _words_in(request.query)

        def fit(likeness: float, image: PoolImage) -> float:
            named = len(wanted & _words_in(*image.captions)) / max(1, len(wanted))
            return likeness + _QUERY_WEIGHT * named

        if not (ranked := sorted(self._resembling(request.anchor), key=lambda pair: -fit(*pair))):
            raise Rejection("no_match", "nothing in the pool resembles the anchor")
        hits = (Hit(provider="pool", ref=i.sha256, name=i.name, credit=i.credit) for _, i in ranked)
        return Hits(hits=tuple(hits)[:_MOST_HITS])


def _words_in(*texts: str) -> set[str]:
    return set(" ".join(wordings(texts)).split()) - FILLERS
