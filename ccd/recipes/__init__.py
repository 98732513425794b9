"""Chooses what a command does by the recipe of its workspace or release.

A recipe is a module here. Its functions import the rest when they run, which keeps `status` quick.
"""

import os
from pathlib import Path

from ccd.pipeline.errors import InputError
from ccd.pipeline.records import MAIN_RECIPE
from ccd.pipeline.workspace import Workspace
from ccd.recipes import mmir, twins
from ccd.recipes.protocol import Recipe

_RECIPES: dict[str, Recipe] = {MAIN_RECIPE: twins, mmir.RECIPE: mmir}


def named(name: str, origin: object) -> Recipe:
    if name not in _RECIPES:
        raise InputError(
            f"{origin}: '{name}' is not a recipe of this ccd. It has {' and '.join(_RECIPES)}; "
            "a newer one may have more."
        )
    return _RECIPES[name]


def of_workspace(workspace: Workspace) -> Recipe:
    return named(workspace.recipe, workspace.config)


def of_release(release: Path) -> Recipe:
    from ccd.pipeline.release.manifest import recipe_of_release

    return named(recipe_of_release(release), release)


def open_workspace(root: str | os.PathLike[str]) -> Workspace:
    """One whose `settings` are those of its recipe."""
    return of_workspace(Workspace(root)).open_workspace(root)


def require_twins(workspace: Workspace, what: str, remedy: str) -> None:
    if workspace.recipe != MAIN_RECIPE:
        raise InputError(f"{what} is for twins, and this workspace makes none. {remedy}")
