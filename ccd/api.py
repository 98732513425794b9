"""The public functions. docs/python.md takes its reference from their docstrings."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from ccd import operations, recipes
from ccd.backends.plugins import ImageEditor as ImageEditor
from ccd.backends.plugins import ScreenCheck as ScreenCheck
from ccd.backends.plugins import SearchProvider as SearchProvider
from ccd.backends.plugins import VisionLanguageModel as VisionLanguageModel
from ccd.core.environment import keep_loopback_direct, turn_off_telemetry
from ccd.core.errors import CcdError as CcdError
from ccd.core.errors import InputError
from ccd.core.errors import Rejection as Rejection
from ccd.core.errors import Unavailable as Unavailable
from ccd.core.progress import ShownProgress
from ccd.core.release_records import Row as Row
from ccd.core.releases import recipe_of_release
from ccd.core.settings import Profile
from ccd.engine.build import BuildOptions
from ccd.engine.settings_file import source_of
from ccd.evaluation.models.own_model import EmbeddingModel as EmbeddingModel
from ccd.evaluation.outputs import prepare_folder
from ccd.evaluation.run import EvaluationRequest, given_instructions
from ccd.maintenance.check import verify_folder
from ccd.mmir.build import MmirResult
from ccd.mmir.release.format import MmirRelease as MmirRelease
from ccd.mmir.status import MmirStatus
from ccd.pipeline.build import TwinResult
from ccd.pipeline.status import TwinStatus
from ccd.release.export.selection import Part
from ccd.release.loaded import Release as Release
from ccd.release.loaded import TwinGroup as TwinGroup
from ccd.store.workspace import Workspace

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict
    from pandas import DataFrame

_Path = str | os.PathLike[str]
_Model = _Path | EmbeddingModel


def init(
    workspace: _Path,
    corpus: "_Path | Dataset | DatasetDict | DataFrame",
    *,
    profile: Profile = "cpu",
    recipe: Literal["twins", "mmir"] = "twins",
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Makes a workspace and returns its folder. `settings` holds the tables of `ccd.toml`."""
    values = {"profile": profile, "recipe": recipe, **(settings or {})}
    made, opened = recipes.create_workspace(Path(workspace), corpus, values)
    ShownProgress().warn(opened.warnings)
    return made.root


def build(
    workspace: _Path,
    *,
    limit: int | Literal["all"] | None = None,
    until: str | None = None,
    sample: int | None = None,
    seed: int | None = None,
    allow_loss: bool = False,
) -> TwinResult | MmirResult:
    """Does what is missing, and returns the status with `model_calls` and `new_release`. Items that
    wait or fail raise nothing, so look at `waiting` and `failed`."""
    options = BuildOptions.parse(limit, until, sample=sample, seed=seed, allow_loss=allow_loss)
    with ShownProgress() as progress:
        result = operations.run_build(Workspace(workspace), options, progress)
    return cast(TwinResult | MmirResult, result)


def status(workspace: _Path) -> TwinStatus | MmirStatus:
    """Returns an object whose attributes are the keys of `ccd status --json`."""
    return recipes.status_of(Workspace(workspace))


@overload
def load_release(path: _Path | None, recipe: Literal["twins"] | None = None) -> Release: ...
@overload
def load_release(path: _Path | None, recipe: Literal["mmir"]) -> MmirRelease: ...
def load_release(path: _Path | None, recipe: str | None = None) -> Release | MmirRelease:
    """Opens a release. Naming its `recipe` refuses any other, and tells a type checker its type."""
    folder = _folder(path)
    if recipe not in (None, found := recipe_of_release(folder)):
        raise InputError(f"{folder} is a release of the {found} recipe, not of {recipe}.")
    return recipes.of_release(folder).load_release(folder)


def audit(release: _Path, quick: bool = False, *, against: _Path | None = None) -> dict[str, Any]:
    """Looks for shortcuts, copies and false negatives, and returns what `--json` prints."""
    from ccd.evaluation.audit.run import audit_release

    other = source_of(os.fspath(against)) if against else None
    with _working() as progress:
        return audit_release(_folder(release), progress, quick=quick, against=other).figures


def verify(release: _Path) -> list[str]:
    """Returns the faults of a release or a workspace. The list is empty if it is sound."""
    with ShownProgress() as progress:
        return verify_folder(_folder(release), progress)


def export(
    release: _Path,
    format: str | None = None,
    *,
    out: _Path,
    split: str | Sequence[str] = (),
    aspect: str | Sequence[str] = (),
    licence: Literal["commercial"] | None = None,
    without_corpus_images: bool = False,
) -> Path:
    """Writes a release in [another format](publishing.md#formats), and returns the folder."""
    part, folder = Part(tuple(_listed(split)), tuple(_listed(aspect)), licence), _folder(out)
    with ShownProgress() as progress:
        done = recipes.export_release(
            _folder(release), format, folder, part, progress, sealed=without_corpus_images
        )
    progress.warn(done.notes)
    return folder


def evaluate(
    dataset: _Path,
    *,
    models: _Model | Sequence[_Model] = (),
    embeddings: _Path | Sequence[_Path] = (),
    images: _Path | None = None,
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
    out: _Path | None = None,
) -> dict[str, Any]:
    """[Scores models](evaluation.md) or npz files, and returns what `--json` prints."""
    if out:
        prepare_folder(_folder(out))
    options = {"image_column": image_column, "caption_column": caption_column, "encoding": encoding}
    options["images"] = os.fspath(images) if images else None
    source = source_of(os.fspath(dataset), split, **options)
    instructions = given_instructions(
        i2t_instruction, t2i_instruction, i2t_candidate_instruction, t2i_candidate_instruction
    )
    files = [Path(file).expanduser() for file in _listed(embeddings)]
    request = EvaluationRequest(
        source, _listed(models), files, instructions, trust_remote_code, text_weight
    )
    with _working() as progress:
        outputs = recipes.of_release(request.folder).evaluate(request, progress)
    progress.warn(outputs.warnings)
    if out:
        outputs.write(_folder(out))
    return outputs.figures


def _working() -> ShownProgress:
    """For work that may load a model or ask a server."""
    turn_off_telemetry()
    keep_loopback_direct()
    return ShownProgress()


def _folder(path: _Path | None) -> Path:
    if path is None:
        raise InputError("There is no release yet. The build's `holdups` say what it waits for.")
    return Path(path).expanduser().resolve()


def _listed(given: Any) -> list[Any]:
    # A model can be iterable too, as PyTorch's `Sequential` is.
    is_one = isinstance(given, str) or hasattr(given, "embed_images")
    each = given if isinstance(given, Iterable) and not is_one else [given]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in each]
