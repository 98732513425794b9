"""Figures that others report, and the one split on which they can stand beside ours."""

import re

from ccd.pipeline.evaluation.dataset import Dataset
from ccd.pipeline.evaluation.recall import is_five_thousand
from ccd.pipeline.records import Record
from ccd.pipeline.resources import DATA
from ccd.pipeline.text_files import read_toml

_COCO_NAME = re.compile(r"(?<!\d)(\d{12})\.jpg$")
# Its 25,010 captions, or just the first five of each image.
_TEST_CAPTIONS = (25_010, 25_000)
_FIRST_TEST_IMAGE = 391895


class Published(Record):
    model: str
    i2t_r1: float
    note: str = "reported by others"


def published_figures(dataset: Dataset) -> list[Published]:
    if not _is_coco_5k_test(dataset):
        return []
    return [Published(**figure) for figure in read_toml(DATA / "published.toml")["coco_5k_test"]]


def _is_coco_5k_test(dataset: Dataset) -> bool:
    """Karpathy's validation split and val2017 have 5,000 images too, so size is not enough."""
    if not is_five_thousand(dataset) or len(dataset.owners) not in _TEST_CAPTIONS:
        return False
    ids = [int(found[1]) for item in dataset.items if (found := _COCO_NAME.search(item.name))]
    is_test = _FIRST_TEST_IMAGE in ids or all(item.split == "test" for item in dataset.items)
    return len(ids) == len(dataset.items) and is_test
