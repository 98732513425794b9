"""The arguments and options that several commands take, and short ways to declare others."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ccd.store.workspace import Workspace


def argument(metavar: str, help: str, **more: Any) -> Any:
    return typer.Argument(metavar=metavar, help=help, **more)


def option(metavar: str, help: str, default: object = None) -> Any:
    """With `...` for its default, it is required."""
    return typer.Option(default, metavar=metavar, help=help)


def flag(name: str, help: str) -> Any:
    return typer.Option(False, name, help=help)


WorkspaceArgument = Annotated[Workspace, argument("DIR", "The workspace folder.", parser=Workspace)]
ReleaseArgument = Annotated[Path, argument("RELEASE", "A release's folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
# These say how to read a corpus.
IMAGES = option("DIR", "The images' folder, if it is not found.")
SPLIT = option("NAME|FILE", "Take this split, or the images listed.")
IMAGE_COLUMN = option("NAME", "The column with the images, or JMESPath.")
CAPTION_COLUMN = option("NAME[,NAME]", "Caption columns, or JMESPath.")
ENCODING = option("NAME", "Of text that is not Unicode, such as gbk.")
LICENCES_FROM = option("PATH", "COCO's captions, for their licences.")
