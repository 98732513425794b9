"""The arguments and options that several commands take, and short ways to declare others."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ccd.store.workspace import Workspace


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def option(metavar: str, help: str, default: object = ...) -> Any:
    return typer.Option(default, metavar=metavar, help=help)


def flag(name: str, help: str) -> Any:
    return typer.Option(False, name, help=help)


WorkspaceArgument = Annotated[Path, argument("DIR", "The workspace folder.")]
ReleaseArgument = Annotated[Path, argument("RELEASE", "A release's folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def open_workspace(folder: Path) -> "Workspace":
    from ccd.store.workspace import Workspace

    return Workspace(folder)
