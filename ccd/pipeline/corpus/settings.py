"""Where a corpus is, and how to read it."""

from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator

from ccd.pipeline.errors import InputError
from ccd.pipeline.licences import read_licence_option
from ccd.pipeline.records import Record


def _known_licence(text: str | None) -> str | None:
    try:
        return text and read_licence_option(text)
    except InputError as error:
        raise ValueError(str(error)) from error


Licence = Annotated[str | None, AfterValidator(_known_licence)]


class CorpusSettings(Record):
    PATHS: ClassVar[tuple[str, ...]] = ("path", "images", "split_list", "licences_from", "extends")

    path: str
    images: str | None = None
    split: str | None = None
    # A file that names the images to take, one on each line.
    split_list: str | None = None
    licence: Licence = None
    # COCO's own captions file, or a folder of them, for a corpus that states no licences.
    licences_from: str | None = None
    image_column: str | None = None
    # Several are separated by commas.
    caption_column: str | None = None
    # An earlier dataset whose groups are kept as they are.
    extends: str | None = None


def split_settings(split: str | None) -> dict[str, str | None]:
    """What `--split` stands for: a split's name, or a file that lists its images."""
    file = Path(split or "")
    is_list = file.suffix.lower() == ".txt" or (file.suffix and file.is_file())
    return {"split": None, "split_list": split} if is_list else {"split": split}
