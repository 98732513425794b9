"""The evaluation's web page: one file, which needs no network and no image folder."""

import base64
from dataclasses import dataclass
from functools import cache, partial

from ccd.pipeline.errors import InputError
from ccd.pipeline.evaluation.contrasts import Failure
from ccd.pipeline.evaluation.dataset import Dataset
from ccd.pipeline.evaluation.results import Evaluation
from ccd.pipeline.evaluation.tables import difference_tables, recall_tables
from ccd.pipeline.images.codec import encode_jpeg
from ccd.pipeline.templating import render
from ccd.pipeline.word_diff import marked_words

_THUMBNAIL = (320, 320)


@dataclass(frozen=True)
class _Shown:
    """A failure's images and captions. Where there are two, the right answer is first."""

    aspect: str | None
    margin: float
    images: list[int]
    captions: list[list[tuple[str, bool]]]


def render_report(evaluation: Evaluation) -> str:
    dataset = evaluation.dataset
    return render(
        "evaluation.html",
        evaluation=evaluation,
        recall=recall_tables(evaluation),
        differences=difference_tables(evaluation),
        shown=partial(_shown, dataset),
        thumbnail=cache(partial(thumbnail, dataset)),
        shade=_shade,
    )


def _shown(dataset: Dataset, failure: Failure) -> _Shown:
    aspect = dataset.items[failure.twin].aspect
    if failure.direction == "i2t":
        other = dataset.items[dataset.owners[failure.wrong]]
        captions = [
            _marked(dataset.captions[failure.right], other.captions),
            _marked(dataset.captions[failure.wrong], dataset.items[failure.query].captions),
        ]
        return _Shown(aspect, failure.margin, [failure.query], captions)
    caption = _marked(dataset.captions[failure.query], dataset.items[failure.wrong].captions)
    return _Shown(aspect, failure.margin, [failure.right, failure.wrong], [caption])


def _marked(caption: str, others: tuple[str, ...]) -> list[tuple[str, bool]]:
    """Marks what differs from the closest of the others, unless that is most of the caption."""

    def marked_length(runs: list[tuple[str, bool]]) -> int:
        return sum(len(text) for text, differs in runs if differs)

    runs = min((marked_words(caption, [other]) for other in others), key=marked_length)
    return runs if marked_length(runs) < len(caption) / 3 else [(caption, False)]


def thumbnail(dataset: Dataset, row: int) -> str | None:
    try:
        image = dataset.image(row)
    except InputError:
        # An npz needs no image files; the page then gives the image's name.
        return None
    image.thumbnail(_THUMBNAIL)
    return f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(image, 80)).decode()}"


def _shade(value: float, chance: float) -> str:
    """White at chance, blue above it and orange below."""
    if value >= chance:
        return f"hsl(215 75% {100 - 36 * (value - chance) / (100 - chance):.0f}%)"
    return f"hsl(25 90% {100 - 36 * (chance - value) / chance:.0f}%)"
