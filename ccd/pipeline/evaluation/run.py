"""Evaluates several models on one dataset, one model in memory at a time."""

from collections.abc import Sequence
from pathlib import Path

from ccd.pipeline.corpus.settings import CorpusSettings
from ccd.pipeline.errors import InputError
from ccd.pipeline.evaluation.embeddings import Direction, read_npz
from ccd.pipeline.evaluation.models.choose import open_embedder
from ccd.pipeline.evaluation.models.embed import embed_dataset
from ccd.pipeline.evaluation.results import Evaluation, score
from ccd.pipeline.evaluation.sources import open_dataset
from ccd.pipeline.progress import Progress


def run_evaluation(
    source: CorpusSettings,
    models: Sequence[str],
    files: Sequence[Path],
    instructions: dict[Direction, str | None],
    progress: Progress,
    *,
    trust_remote_code: bool = False,
) -> Evaluation:
    if not models and not files:
        raise InputError(
            "There is nothing to evaluate. Give --model NAME or --embeddings FILE.npz."
        )
    dataset = open_dataset(source)
    # Cheap work comes first, so that a mistyped name does not surface hours in.
    embedders = [open_embedder(model, trust_remote_code=trust_remote_code) for model in models]
    names = _told_apart([embedder.label for embedder in embedders] + [file.stem for file in files])
    from_files = [
        score(name, dataset, read_npz(file, dataset), progress)
        for name, file in zip(names[len(models) :], files, strict=True)
    ]
    given = {direction: text for direction, text in instructions.items() if text}
    scored = []
    for name, embedder in zip(names, embedders, strict=False):
        if given and not embedder.takes_instructions:
            dataset.warnings.append(f"{name} is a dual encoder, so it was given no instruction.")
        used = given if embedder.takes_instructions else {}
        with embedder:
            scored.append(
                score(name, dataset, embed_dataset(embedder, dataset, used, progress), progress)
            )
    return Evaluation(dataset, scored + from_files)


def _told_apart(labels: list[str]) -> list[str]:
    return [
        f"{label} ({labels[: place + 1].count(label)})" if labels.count(label) > 1 else label
        for place, label in enumerate(labels)
    ]
