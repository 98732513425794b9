"""How a local pool ranks its hits."""

from types import SimpleNamespace

import numpy as np
import pytest

from ccd.backends.search.pool import PoolImage, PoolIndex, PoolSearcher
from ccd.core.records import Credit, SearchRequest
from ccd.corpus.entries import Location
from tests.support.backends import deps_in
from tests.support.photos import photo

# By name: its likeness to the anchor, and its caption.
POOL = {
    "near": (0.9, "A red bus in a street."),
    "blue": (0.8, "A blue bus in a street."),
    "uncaptioned": (0.85, None),
    "far": (0.1, "A blue bus."),
}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("a blue bus", ["blue", "near", "uncaptioned"]),
        ("a tram in a", ["near", "uncaptioned", "blue"]),
    ],
)
def test_hits_go_by_likeness_and_captions_and_by_no_image_text_model(tmp_path, query, expected):
    deps = deps_in(tmp_path, licences=SimpleNamespace(policy="commercial"))
    likeness = SimpleNamespace(
        image=lambda picture: np.ones(1), image_by_hash=lambda ref, load: np.array(POOL[ref][:1])
    )
    deps.models = SimpleNamespace(likeness=likeness)
    deps.models.identities = lambda *roles: dict.fromkeys(roles, "stand-in")
    known = {"location": Location(path="unread"), "credit": Credit()}
    images = [
        PoolImage(sha256=name, name=name, captions=[caption] if caption else [], **known)
        for name, (_, caption) in POOL.items()
    ]
    index = deps.pictures.blobs.put(PoolIndex(images=images).model_dump_json().encode())
    pool = PoolSearcher(deps, index, min_likeness=0.6)

    hits = pool.search(SearchRequest(query=query, anchor=deps.pictures.save(photo(1)))).hits

    assert [hit.name for hit in hits] == expected
    assert list(pool.identity.models) == ["likeness"]
