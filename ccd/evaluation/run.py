"""Evaluates several models on one dataset, one model in memory at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ccd.core.errors import InputError
from ccd.core.plugins import is_plugin, load_plugin
from ccd.core.progress import Progress
from ccd.core.settings import CorpusSettings
from ccd.evaluation.embeddings import read_npz
from ccd.evaluation.models.checkpoint import OPEN_CLIP, Checkpoint
from ccd.evaluation.models.dual_encoder import DualEncoder, OpenClipModel
from ccd.evaluation.models.embedder import CachedEmbedder, Embedder, Instructions
from ccd.evaluation.models.families import PromptedModel, family_of, named_family
from ccd.evaluation.models.own_model import EmbeddingModel, OwnModel
from ccd.evaluation.models.sentence_model import SentenceModel
from ccd.evaluation.outputs import Outputs, outputs_of
from ccd.evaluation.results import Evaluation, ModelScores, score
from ccd.evaluation.sources import folder_of, open_dataset

T = TypeVar("T")
# Scores a model or an npz file, under the name that it is shown by.
_Scorer = Callable[[str, CachedEmbedder | Path], T]


def given_instructions(
    i2t: str | None, t2i: str | None, i2t_candidate: str | None, t2i_candidate: str | None
) -> Instructions:
    named = {"i2t": i2t, "t2i": t2i, "i2t_candidate": i2t_candidate, "t2i_candidate": t2i_candidate}
    return {role: text for role, text in named.items() if text}


@dataclass(frozen=True)
class EvaluationRequest:
    """The dataset, and the models and npz files to score on it."""

    source: CorpusSettings
    models: Sequence[str | EmbeddingModel]
    files: Sequence[Path]
    instructions: Instructions
    trust_remote_code: bool = False
    # The text's share where a query's text and images are fused.
    text_weight: float | None = None

    def __post_init__(self) -> None:
        if not self.models and not self.files:
            raise InputError(
                "There is nothing to evaluate. Give --model NAME or --embeddings FILE.npz."
            )

    @property
    def folder(self) -> Path:
        return folder_of(self.source)

    def score_each(self, scorer: _Scorer[T], warnings: list[str], progress: Progress) -> list[T]:
        # Cheap work comes first, so that a mistyped name does not surface hours in.
        trust = self.trust_remote_code
        embedders = [open_embedder(model, trust_remote_code=trust) for model in self.models]
        names = _told_apart([e.label for e in embedders] + [file.stem for file in self.files])
        from_files = list(map(scorer, names[len(embedders) :], self.files))
        scored = []
        for name, embedder in zip(names, embedders, strict=False):
            warnings += filter(None, [embedder.warning])
            if self.instructions and not embedder.takes_instructions:
                warnings.append(
                    f"{name} {embedder.why_no_instructions}, so it was given no instruction."
                )
            given = self.instructions if embedder.takes_instructions else {}
            with embedder:
                scored.append(scorer(name, CachedEmbedder(embedder, progress, given)))
        return scored + from_files


def run_evaluation(request: EvaluationRequest, progress: Progress) -> Outputs:
    if request.text_weight is not None:
        raise InputError("--text-weight is for a release of the mmir recipe. Leave it out.")
    dataset = open_dataset(request.source)

    def scorer(name: str, given: CachedEmbedder | Path) -> ModelScores:
        embeddings = read_npz(given, dataset) if isinstance(given, Path) else given.dataset(dataset)
        return score(name, dataset, embeddings, progress)

    scored = request.score_each(scorer, dataset.warnings, progress)
    release = request.folder if dataset.format == "release" else None
    return outputs_of(Evaluation(dataset, scored), release)


def open_embedder(spec: str | EmbeddingModel, *, trust_remote_code: bool = False) -> Embedder:
    if not isinstance(spec, str):
        return OwnModel(spec)
    # A model's folder may have a colon in its name.
    if is_plugin(spec) and not Path(spec).is_dir():
        return OwnModel(load_plugin(spec, Path.cwd(), "--model"), spec)
    architecture, _, weights = ("", "", spec) if Path(spec).exists() else spec.partition("=")
    if Path(weights).expanduser().is_file():
        return OpenClipModel.of_file(architecture, Path(weights).expanduser())
    family, spec = named_family(spec)
    if spec.lower().startswith(("http://", "https://")):
        from ccd.evaluation.models.server import ServedModel

        return ServedModel(spec, family)
    checkpoint = Checkpoint(spec, trust_remote_code=trust_remote_code)
    modules = checkpoint.module_types
    # One that sentence-transformers loads by itself brings its own prompt format.
    if family is None and (checkpoint.brings_code or not modules):
        family = family_of(checkpoint.source.label)
    if family:
        return PromptedModel(checkpoint, family)
    if not (modules or checkpoint.base.is_dual_encoder) and checkpoint.file(OPEN_CLIP):
        return OpenClipModel.of_folder(checkpoint)
    checkpoint.require_trust()
    checkpoint.base.require_trust()
    # A package that adds nothing to a dual encoder gives the vectors of the plain folder.
    is_plain = "text_config" in checkpoint.base.config and checkpoint.base.is_dual_encoder
    adds = checkpoint.brings_code or any(not kind.endswith(".Normalize") for kind in modules[1:])
    runner = SentenceModel if modules and (adds or not is_plain) else DualEncoder
    return runner(checkpoint)


def _told_apart(labels: list[str]) -> list[str]:
    return [
        f"{label} ({labels[: place + 1].count(label)})" if labels.count(label) > 1 else label
        for place, label in enumerate(labels)
    ]
