"""Sets up a workspace with a few photos that its dependencies ship."""

import json
from importlib.resources import files
from pathlib import Path

from PIL import Image

from ccd.core.errors import InputError
from ccd.core.files import DATA
from ccd.core.settings import CONFIG_FILE
from ccd.core.text_files import read_toml
from ccd.pipeline.new_workspace import create_workspace
from ccd.recipes import settings_of
from ccd.store.workspace import Workspace

_CORPUS = "demo-corpus"


def demo_workspace(root: Path) -> Workspace:
    """The demo's workspace in `root`, made now unless an earlier demo did."""
    corpus = root.expanduser().resolve() / _CORPUS
    if (corpus.parent / CONFIG_FILE).exists():
        workspace = Workspace(root)
        if settings_of(workspace).corpus.path != _CORPUS:
            raise InputError(f"{root} is a workspace for another corpus. Name another folder.")
        return workspace
    write_demo_corpus(corpus)
    edits = {"pixel_edits": ["recolour", "scenery", "mirror"]}
    return create_workspace(root, {"corpus": {"path": str(corpus)}, "strategies": edits})[0]


def write_demo_corpus(folder: Path) -> None:
    photos = read_toml(DATA / "demo.toml")["photos"]
    folder.mkdir(parents=True, exist_ok=True)
    for photo in photos:
        package, _, path = photo.pop("source").partition("/")
        with Image.open(str(files(package) / path)) as image:
            image.crop(photo.pop("crop", None)).save(folder / photo["file_name"])
    rows = "".join(json.dumps(photo) + "\n" for photo in photos)
    (folder / "metadata.jsonl").write_text(rows, encoding="utf-8")
