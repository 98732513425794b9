"""Recall@K of each form of the queries, both ways round, and what the leaks would have added."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ccd.core.hashing import seed_from
from ccd.core.progress import Progress
from ccd.evaluation.bootstrap import Bootstrap
from ccd.evaluation.ranking import Flags, Indices, Scores, Space, Vectors
from ccd.evaluation.recall import CUTOFFS
from ccd.mmir.evaluation.benchmark import FORMS, Benchmark, DirectionVectors, Embedded, fuse
from ccd.mmir.records import LEAKS
from ccd.mmir.release.format import QueryRow

# MTEB's names: image and text to image, and the reverse.
DIRECTIONS = ("it2i", "i2it")
_MANY_ENTITIES = 4
_WEIGHTS = [tenths / 10 for tenths in range(11)]


@dataclass(frozen=True)
class QueryScores:
    # What `--json` shows of the model.
    figures: dict[str, Any]
    # Each query's rank of its photo, by form. It is infinite where the vectors rank nothing.
    ranks: dict[str, Scores]
    # The photo that each query of the report's sample finds first.
    firsts: dict[int, int]


def score(
    name: str, benchmark: Benchmark, embedded: Embedded, sample: list[int], progress: Progress
) -> QueryScores:
    queries, size = benchmark.queries, benchmark.gallery_size
    forward, backward = embedded.to_photos, embedded.to_queries
    progress.start("Ranking", len(FORMS) * len(queries) * (size + len(queries)))
    space = benchmark.space(queries, forward.forms["mixed"], forward.photos[:size])

    def photo_ranks(vectors: Vectors) -> Scores:
        return _ranks(replace(space, texts=vectors), progress)[1]

    def query_ranks(vectors: Vectors) -> Scores:
        return _ranks(_by_query(replace(space, images=backward.photos, texts=vectors)), progress)[0]

    ranks = {f: (photo_ranks(forward.forms[f]), query_ranks(backward.forms[f])) for f in FORMS}
    fusion = None
    if embedded.text_weight is not None:
        progress.start("Trying text weights", len(_WEIGHTS) * len(queries) * size)
        texts, images = forward.forms["text_only"], forward.forms["image_only"]
        fusion = _fusion(queries, np.stack([photo_ranks(fuse(texts, images, w)) for w in _WEIGHTS]))
    recall = _Recall(space.owners, ranks)
    everything = np.arange(len(queries))
    figures = {
        "model": name,
        "text_weight": embedded.text_weight,
        "recall": recall.of(everything),
        "fusion": fusion,
        "intervals": recall.of(everything, Bootstrap(size)),
        "by_entities": recall.by([_entity_count(query) for query in queries]),
        "by_language": recall.by([query.language for query in queries]),
        "leaks": _inflation(benchmark, forward, ranks["mixed"][0]),
        "truncated_captions": embedded.truncated,
        "invalid_embeddings": sum(
            int(np.isnan(vectors[:, 0]).sum())
            for vectors in (forward.photos, *forward.forms.values())
        ),
    }
    firsts = {row: _first(space, row) for row in sample}
    return QueryScores(figures, {form: pair[0] for form, pair in ranks.items()}, firsts)


def _fusion(queries: list[QueryRow], ranks: Scores) -> dict[str, Any]:
    """it2i recall at each text weight, and with each half of the photos at the other's best."""
    halves = np.array([seed_from(query.photo_id, "half") % 2 for query in queries])
    held_out = None
    if halves.min() != halves.max():
        best = [int((ranks[:, halves != half] == 1).sum(axis=1).argmax()) for half in (0, 1)]
        chosen = np.where(halves == 0, ranks[best[0]], ranks[best[1]])
        held_out = {"text_weights": [_WEIGHTS[at] for at in best], **_recall(chosen)}
    sweep = {f"{weight:g}": _recall(each) for weight, each in zip(_WEIGHTS, ranks, strict=True)}
    return {"sweep": sweep, "held_out": held_out}


def _entity_count(query: QueryRow) -> str:
    count = len(query.entities)
    return f"{_MANY_ENTITIES}+" if count >= _MANY_ENTITIES else str(count)


def _ranks(space: Space, progress: Progress) -> list[Scores]:
    """Of each image's right answer, and of each text's."""
    rivals = space.rivals(np.arange(len(space.images)), np.arange(len(space.texts)), progress)
    return [np.where(void, np.inf, n + 1.0) for n, void in zip(rivals, space.void, strict=True)]


def _by_query(space: Space) -> Space:
    """Gives each query a copy of its photo, to which the photo's other queries are no rivals.

    A photo's rank within any slice is then that of its best query there.
    """
    rows, asking = np.arange(len(space.owners)), defaultdict(list)
    for row, photo in enumerate(space.owners.tolist()):
        asking[photo].append(row)
    no_rivals = np.transpose(space.no_rivals(rows)).tolist()
    ignored = np.array([(row, query) for photo, query in no_rivals for row in asking[photo]])
    return Space(space.images[space.owners], space.texts, rows, (ignored[:, 0], ignored[:, 1]))


def _first(space: Space, row: int) -> int:
    scores = np.nan_to_num(space.images @ space.texts[row], nan=-np.inf)
    # Its own photo leads the list, and the others are its inputs.
    scores[space.no_rivals(np.array([row]))[0][1:]] = -np.inf
    return int(scores.argmax())


@dataclass(frozen=True)
class _Recall:
    targets: Indices
    ranks: dict[Any, tuple[Scores, Scores]]

    def of(self, rows: Indices, bootstrap: Bootstrap | None = None) -> dict[str, Any]:
        """By form, direction and cutoff. With `bootstrap`, intervals in place of the figures."""
        photos, places = np.unique(self.targets[rows], return_inverse=True)
        found: dict[str, Any] = {}
        for form, (forward, backward) in self.ranks.items():
            best = np.full(len(photos), np.inf)
            np.minimum.at(best, places, backward[rows])
            ways = zip(DIRECTIONS, (self.targets[rows], photos), (forward[rows], best), strict=True)
            found[form] = {way: _recall(ranks, groups, bootstrap) for way, groups, ranks in ways}
        return found

    def by(self, labels: Sequence[str]) -> dict[str, Any]:
        names, places = np.unique(labels, return_inverse=True)
        slices = ((str(name), np.flatnonzero(places == at)) for at, name in enumerate(names))
        return {name: {"queries": len(rows), "recall": self.of(rows)} for name, rows in slices}


def _recall(
    ranks: Scores, groups: Indices | None = None, bootstrap: Bootstrap | None = None
) -> dict[str, Any]:
    if bootstrap is None or groups is None:
        return {f"r{k}": _percent(ranks <= k) for k in CUTOFFS}
    found = {k: bootstrap.percent(groups, ranks <= k, np.ones(len(ranks))) for k in CUTOFFS}
    return {f"r{k}": [round(end, 4) for end in each.interval] for k, each in found.items()}


def _percent(hits: Sequence[bool] | Flags) -> float | None:
    return round(100 * float(np.mean(hits)), 4) if len(hits) else None


def _inflation(
    benchmark: Benchmark, side: DirectionVectors, released: Scores
) -> dict[str, Any] | None:
    """Recall@1 of the benchmark as it would have been released without the leak check."""
    if side.leaks is None:
        return None
    leaked = {row.id for row in benchmark.leaks}
    clean = [row for row, query in enumerate(benchmark.queries) if query.id not in leaked]
    queries = [*(benchmark.queries[row] for row in clean), *benchmark.leaks]
    vectors = np.concatenate([side.forms["mixed"][clean], side.leaks])
    hits = _ranks(benchmark.space(queries, vectors, side.photos), Progress())[1] == 1
    before = dict(zip((query.id for query in queries), hits.tolist(), strict=True))
    after = dict(zip((query.id for query in benchmark.queries), released == 1, strict=True))

    def of_kind(ids: list[str]) -> dict[str, Any]:
        replaced = [after[own] for own in ids if own in after]
        return {
            "queries": len(ids),
            "r1_with_leak": _percent([before[own] for own in ids]),
            "replaced": len(replaced),
            "r1_replaced": _percent(replaced),
        }

    kinds = {kind: [row.id for row in benchmark.leaks if row.leak == kind] for kind in LEAKS}
    return {
        "r1_unfiltered": _percent(hits),
        "r1_released": _percent(released == 1),
        "inflation": round(100 * float(hits.mean() - (released == 1).mean()), 4),
        "kinds": {kind: of_kind(ids) for kind, ids in kinds.items() if ids},
    }
