"""Evaluates several models on one mmir release, and lays out the figures."""

import heapq
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from ccd.core.errors import InputError
from ccd.core.hashing import digest
from ccd.core.progress import Progress
from ccd.core.templating import render
from ccd.evaluation.dataset import count_shared
from ccd.evaluation.models.embedder import CachedEmbedder
from ccd.evaluation.outputs import Outputs, thumbnail
from ccd.evaluation.recall import CUTOFFS
from ccd.evaluation.results import TIES
from ccd.evaluation.run import EvaluationRequest
from ccd.evaluation.tables import Table
from ccd.mmir import RECIPE
from ccd.mmir.evaluation.benchmark import Benchmark, embed_queries, read_npz
from ccd.mmir.evaluation.scores import DIRECTIONS, QueryScores, score
from ccd.mmir.text import MASK

_SHOWN_QUERIES = 20
_USUAL_TEXT_WEIGHT = 0.5

_Figures = dict[str, Any]
_RECALLS = [f"{way} R@{k}" for way in DIRECTIONS for k in CUTOFFS]


def run_evaluation(request: EvaluationRequest, progress: Progress) -> Outputs:
    weight = _USUAL_TEXT_WEIGHT if request.text_weight is None else request.text_weight
    if not 0 <= weight <= 1:
        raise InputError(f"--text-weight takes a number from 0 to 1; not {weight}.")
    benchmark = Benchmark(request.folder, request.source.split or request.source.split_list)
    queries = benchmark.queries
    sample = heapq.nsmallest(_SHOWN_QUERIES, range(len(queries)), lambda r: digest(queries[r].id))

    def scorer(name: str, given: CachedEmbedder | Path) -> QueryScores:
        if isinstance(given, Path):
            return score(name, benchmark, read_npz(given, benchmark, weight), sample, progress)
        return score(name, benchmark, embed_queries(given, benchmark, weight), sample, progress)

    scored = request.score_each(scorer, benchmark.warnings, progress)
    models = [each.figures for each in scored]
    warnings = [*benchmark.warnings, *(text for model in models for text in _warnings(model))]
    asked = ((query.query, *(mask.image for mask in query.entities)) for query in queries)
    if shared := count_shared(asked, benchmark.targets(queries)):
        warnings.append(f"{shared} queries are identical to another photo's. {TIES}")
    dataset = {
        "name": benchmark.name,
        "recipe": RECIPE,
        "split": benchmark.split,
        "queries": len(queries),
        "photos": benchmark.gallery_size,
    }
    # With one model, its figures also stand at the top.
    top = models[0] if len(models) == 1 else {}
    tables = [table for model in models for table in tables_of(model)]
    rows = [row for model in models for row in csv_rows(model)]
    return Outputs(
        top | {"dataset": dataset, "models": models, "warnings": warnings},
        tables,
        tables,
        [("model", "figure", "value", "low", "high"), *rows],
        lambda: _report(benchmark, scored, sample, warnings),
    )


def _warnings(model: dict[str, Any]) -> Iterator[str]:
    if cut := model["truncated_captions"]:
        yield f"{model['model']}: the text of {cut} queries was cut at its length limit."
    if invalid := model["invalid_embeddings"]:
        yield f"{model['model']}: {invalid} embeddings are NaN, infinite or zero: all misses."
    mixed, text = (model["recall"][form]["it2i"]["r1"] for form in ("mixed", "text_only"))
    if model["fusion"] and mixed < text:
        yield (
            f"{model['model']}: at text weight {model['text_weight']:g}, fusion ({mixed:.1f}) does "
            f"worse than the text alone ({text:.1f}). See the table by text weight."
        )


def _report(
    benchmark: Benchmark, scored: list[QueryScores], sample: list[int], warnings: list[str]
) -> str:
    @cache
    def source(path: str) -> str:
        if path in benchmark.photo_files:
            return thumbnail(benchmark.photos, benchmark.photo_files[path]) or ""
        return thumbnail(benchmark.entity_images, benchmark.entity_files[path]) or ""

    return render(
        "mmir/evaluation.html",
        benchmark=benchmark,
        scored=scored,
        sample=sample,
        warnings=warnings,
        tables_of=tables_of,
        photo_files=list(benchmark.photo_files),
        pieces=MASK.split,
        source=source,
    )


def tables_of(model: _Figures) -> Iterator[Table]:
    name, weight = model["model"], model["text_weight"]
    how = "queries taken whole" if weight is None else f"embeddings fused, text weight {weight:g}"
    rows = [[form.replace("_", " "), *_cells(each)] for form, each in model["recall"].items()]
    yield Table(f"{name} ({how})", ["Query", *_RECALLS], rows)
    for part, heading in (("by_entities", "Entities"), ("by_language", "Language")):
        rows = [
            [f"{label}: {form.replace('_', ' ')}", str(each["queries"]), *_cells(figures)]
            for label, each in model[part].items()
            for form, figures in each["recall"].items()
        ]
        title = f"{name}, by {'number of entities' if part == 'by_entities' else 'language'}"
        yield Table(title, [heading, "Queries", *_RECALLS], rows)
    if (leaks := model["leaks"]) and leaks["kinds"]:
        yield _leak_table(name, leaks)
    if model["fusion"]:
        yield _fusion_table(name, **model["fusion"])


def _fusion_table(name: str, sweep: _Figures, held_out: _Figures | None) -> Table:
    named, note = dict(sweep), ""
    if held_out:
        named["held out"] = held_out
        weights = " and ".join(f"{weight:g}" for weight in held_out["text_weights"])
        note = f"Held out: each half of the photos at the other half's best weight ({weights})."
    rows = [[label, *(f"{each[f'r{k}']:.1f}" for k in CUTOFFS)] for label, each in named.items()]
    return Table(f"{name}, by text weight", ["Text weight", *_RECALLS[:3]], rows, note)


def _cells(recall: _Figures) -> list[str]:
    return [f"{recall[way][f'r{k}']:.1f}" for way in DIRECTIONS for k in CUTOFFS]


def _leak_table(name: str, leaks: _Figures) -> Table:
    rows = []
    for kind, each in leaks["kinds"].items():
        with_it = [str(each["queries"]), f"{each['r1_with_leak']:.1f}"]
        replaced = f"{each['r1_replaced']:.1f}" if each["replaced"] else "-"
        rows.append([kind, *with_it, str(each["replaced"]), replaced])
    title = (
        f"{name}: without the leak check, it2i R@1 would be {leaks['r1_unfiltered']:.1f} instead "
        f"of {leaks['r1_released']:.1f} ({leaks['inflation']:+.1f})"
    )
    return Table(title, ["Leak", "Queries", "R@1 with it", "Replaced", "R@1 once replaced"], rows)


def csv_rows(model: _Figures) -> Iterator[tuple[object, ...]]:
    def leaves(path: str, node: Any, intervals: Any) -> Iterator[tuple[object, ...]]:
        if not isinstance(node, dict):
            yield (model["model"], path, node, *(intervals or (None, None)))
            return
        for name, below in node.items():
            yield from leaves(f"{path}/{name}", below, intervals and intervals[name])

    yield from leaves("recall", model["recall"], model["intervals"])
    for part in ("by_entities", "by_language", "leaks", "fusion"):
        yield from leaves(part, model[part] or {}, None)
