"""What each command does, by the recipe of its workspace or release.

A recipe is imported only when it is used, which keeps `ccd status` quick.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ccd import mmir
from ccd.core.errors import InputError
from ccd.core.progress import Progress
from ccd.core.records import MAIN_RECIPE
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace

if TYPE_CHECKING:
    from ccd.core.settings import Settings
    from ccd.corpus.entries import Corpus
    from ccd.engine.build import Build, BuildOptions
    from ccd.engine.status import Line
    from ccd.engine.steps import Context
    from ccd.evaluation.outputs import Outputs
    from ccd.evaluation.run import EvaluationRequest
    from ccd.mmir.release.format import MmirRelease
    from ccd.mmir.status import MmirStatus
    from ccd.pipeline.status import TwinStatus
    from ccd.release.cut import Cut
    from ccd.release.export.selection import Exported, Part
    from ccd.release.loaded import Release
    from ccd.release.retract import Retraction


@dataclass(frozen=True)
class Recipe:
    create_workspace: Callable[[Path, dict[str, Any]], tuple[Workspace, Corpus]]
    context: type[Context]
    build: type[Build]
    apply_verdicts: Callable[[Workspace, Ledger], None]
    history: Callable[[Ledger, str], Line]
    cut: type[Cut[Any]]
    retract: Callable[[Workspace, str, str], Retraction]
    # Takes the last of these releases into a ledger. The flag: whether its takedowns are known.
    # It gives what was done, and what the user has to see to.
    adopt: Callable[[Workspace, Ledger, list[Path], bool, Progress], tuple[str, list[str]]]
    load_release: Callable[[Path], Release | MmirRelease]
    verify: Callable[[Path, Progress], list[str]]
    evaluate: Callable[[EvaluationRequest, Progress], Outputs]
    export: Callable[[Path, str, Path, Part, Progress], Exported]
    # The configurations by which `datasets` loads a release.
    loaders: Callable[[Path], list[dict[str, Any]]]


def _twins() -> Recipe:
    from ccd.evaluation.run import run_evaluation
    from ccd.pipeline import backends, build, release, retract, why
    from ccd.pipeline.ingest import adoption
    from ccd.release import loaded, verify
    from ccd.release.documents import twin_loaders
    from ccd.release.export.twins import export_twins

    return Recipe(
        build.create_workspace,
        backends.TwinContext,
        build.TwinBuild,
        build.apply_verdicts,
        why.history,
        release.TwinCut,
        retract.TwinTakedown.retract,
        adoption.adopt,
        loaded.load_release,
        verify.verify_release,
        run_evaluation,
        export_twins,
        twin_loaders,
    )


def _mmir() -> Recipe:
    from ccd.mmir import build, new_workspace, ratings, retract, status, steps
    from ccd.mmir.evaluation.run import run_evaluation
    from ccd.mmir.export import export_mmir
    from ccd.mmir.release import cut, format, verify

    return Recipe(
        new_workspace.create_workspace,
        steps.MmirContext,
        build.MmirBuild,
        ratings.update_sample,
        status.history,
        cut.MmirCut,
        retract.MmirTakedown.retract,
        retract.adopt,
        format.load_release,
        verify.verify_release,
        run_evaluation,
        export_mmir,
        cut.loaders,
    )


_RECIPES = {MAIN_RECIPE: _twins, mmir.RECIPE: _mmir}


def _known(name: str, origin: object) -> str:
    if name not in _RECIPES:
        raise InputError(
            f"{origin}: '{name}' is not a recipe of this ccd. It has {' and '.join(_RECIPES)}; "
            "a newer one may have more."
        )
    return name


def named(name: str, origin: object) -> Recipe:
    return _RECIPES[_known(name, origin)]()


def of_workspace(workspace: Workspace) -> Recipe:
    return named(workspace.recipe, workspace.config)


def of_release(release: Path) -> Recipe:
    from ccd.core.releases import recipe_of_release, require_restored

    require_restored(release)
    return named(recipe_of_release(release), release)


def create_workspace(
    root: Path, corpus: object, values: dict[str, Any]
) -> tuple[Workspace, Corpus]:
    """`values` are as in ccd.toml. A corpus that is in memory is stored in the workspace."""
    create = named(values["recipe"], "--recipe").create_workspace
    # A program may give its paths as objects.
    values = json.loads(json.dumps(values, default=str))
    source = values.setdefault("corpus", {})
    if isinstance(corpus, str | os.PathLike):
        source["path"] = os.fspath(corpus)
        return create(root, values)
    from ccd.engine.in_memory import stored

    with stored(corpus, root, source):
        return create(root, values)


def export_release(
    release: Path, format: str | None, out: Path, part: Part, progress: Progress, *, sealed: bool
) -> Exported:
    """`sealed` asks for the export without corpus images, in place of a format."""
    from ccd.release.without_corpus import export_without_corpus_images

    if sealed and (format or part.splits or part.aspects or part.licence):
        raise InputError(
            "--without-corpus-images writes the whole release, so that it can be restored. Leave "
            "out --format, --licence, --split and --aspect; they work on the restored copy."
        )
    if sealed:
        return export_without_corpus_images(release, out, progress)
    if not format:
        raise InputError("Give --format NAME, or --without-corpus-images.")
    return of_release(release).export(release, format, out, part, progress)


def settings_of(workspace: Workspace) -> Settings:
    return of_workspace(workspace).context.of(workspace).settings


def prepare_build(
    workspace: Workspace, ledger: Ledger, options: BuildOptions, progress: Progress
) -> Build:
    from ccd.annotation.sync import Sync

    settings = settings_of(workspace)
    has_reviews = settings.review.tool != "none"
    reviews = Sync(workspace, settings, ledger, progress) if has_reviews else None
    return of_workspace(workspace).build(workspace, ledger, options, progress, reviews)


def status_of(workspace: Workspace) -> TwinStatus | MmirStatus:
    from ccd.mmir import status as of_queries
    from ccd.pipeline import status as of_twins

    makes_twins = _known(workspace.recipe, workspace.config) == MAIN_RECIPE
    with workspace.reading() as ledger:
        if makes_twins:
            return of_twins.read_status(workspace, ledger)
        return of_queries.read_status(workspace, ledger)


def require_twins(workspace: Workspace, what: str, remedy: str) -> None:
    if workspace.recipe != MAIN_RECIPE:
        raise InputError(f"{what} is for twins, and this workspace makes none. {remedy}")
