"""The public functions."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from ccd.backends.plugins import ImageEditor as ImageEditor
from ccd.backends.plugins import ScreenCheck as ScreenCheck
from ccd.backends.plugins import SearchProvider as SearchProvider
from ccd.backends.plugins import VisionLanguageModel as VisionLanguageModel
from ccd.core.environment import keep_loopback_direct, turn_off_telemetry
from ccd.core.errors import CcdError as CcdError
from ccd.core.errors import Rejection as Rejection
from ccd.core.errors import Unavailable as Unavailable
from ccd.core.progress import Progress
from ccd.engine.build import BuildOptions, BuildResult
from ccd.engine.settings_file import source_of
from ccd.engine.status import Status
from ccd.evaluation.models.own_model import EmbeddingModel as EmbeddingModel
from ccd.evaluation.outputs import prepare_folder
from ccd.evaluation.run import EvaluationRequest, given_instructions
from ccd.operations import run_build
from ccd.recipes import of_release, status_of
from ccd.store.workspace import Workspace

_Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_Model = str | os.PathLike[str] | EmbeddingModel


def build(
    workspace: str | os.PathLike[str],
    *,
    limit: int | Literal["all"] | None = None,
    until: str | None = None,
    sample: int | None = None,
    seed: int | None = None,
    allow_loss: bool = False,
) -> BuildResult:
    """Do what is missing in a workspace, as `ccd build` does."""
    options = BuildOptions.parse(limit, until, sample=sample, seed=seed, allow_loss=allow_loss)
    return run_build(Workspace(workspace), options, Progress())


def status(workspace: str | os.PathLike[str]) -> Status:
    """Where a workspace stands. It works while a build runs."""
    return status_of(Workspace(workspace))


def load_release(path: str | os.PathLike[str]) -> Any:
    """A release's version and rows, which are those of its recipe."""
    folder = Path(path).expanduser().resolve()
    return of_release(folder).load_release(folder)


def evaluate(
    dataset: str | os.PathLike[str],
    *,
    models: _Model | Sequence[_Model] = (),
    embeddings: _Paths = (),
    images: str | os.PathLike[str] | None = None,
    split: str | None = None,
    image_column: str | None = None,
    caption_column: str | None = None,
    encoding: str | None = None,
    i2t_instruction: str | None = None,
    t2i_instruction: str | None = None,
    i2t_candidate_instruction: str | None = None,
    t2i_candidate_instruction: str | None = None,
    trust_remote_code: bool = False,
    text_weight: float | None = None,
    out: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Score models or npz files on a dataset. Returns what `ccd evaluate --json` prints."""
    turn_off_telemetry()
    keep_loopback_direct()
    if out:
        prepare_folder(Path(out))
    source = source_of(
        os.fspath(dataset),
        split,
        images=os.fspath(images) if images else None,
        image_column=image_column,
        caption_column=caption_column,
        encoding=encoding,
    )
    instructions = given_instructions(
        i2t_instruction, t2i_instruction, i2t_candidate_instruction, t2i_candidate_instruction
    )
    files = [Path(file) for file in _listed(embeddings)]
    request = EvaluationRequest(
        source, _listed(models), files, instructions, trust_remote_code, text_weight
    )
    outputs = of_release(request.folder).evaluate(request, Progress())
    if out:
        outputs.write(Path(out))
    return outputs.figures


def _listed(given: Any) -> list[Any]:
    # A model can be iterable too, as PyTorch's `Sequential` is.
    is_one = isinstance(given, str) or hasattr(given, "embed_images")
    each = given if isinstance(given, Iterable) and not is_one else [given]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in each]
