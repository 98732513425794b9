"""Reads a release's anchor-twin pairs for the blind baselines."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path

from PIL import Image

from ccd.pipeline.audit.clues import Pair, Side
from ccd.pipeline.evaluation.ranking import Vectors
from ccd.pipeline.files import inside
from ccd.pipeline.release.load import read_groups
from ccd.pipeline.release.manifest import DamagedRelease
from ccd.pipeline.release.rows import Row


def read_pairs(
    release: Path, most_groups: int, features: Callable[[Row], Vectors] | None = None
) -> list[Pair]:
    """Groups are in order of their ids, which are hashes, so the first ones are a fair sample."""
    pairs = []
    for group in islice((group for group in read_groups(release) if len(group) > 1), most_groups):
        anchor, *twins = (_side(release, row, features) for row in group)
        pairs += [
            Pair(group[0].id, row.aspect or "", row.origin, anchor, twin)
            for row, twin in zip(group[1:], twins, strict=True)
        ]
    return pairs


def _side(release: Path, row: Row, features: Callable[[Row], Vectors] | None) -> Side:
    path = inside(release, row.file_name)
    try:
        if path is None or not path.is_file():
            raise FileNotFoundError
        # Released images are upright JPEGs, so the header has the size and no pixel is decoded.
        with Image.open(path, formats=("JPEG",)) as image:
            size = image.size
    except (OSError, Image.DecompressionBombError) as error:
        raise DamagedRelease(
            f"{release / row.file_name} is missing or damaged. Run `ccd verify`."
        ) from error
    return Side(row.captions, size, path.stat().st_size, features(row) if features else None)
