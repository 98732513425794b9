"""Tries each part of a workspace's set-up with one tiny real request."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol, runtime_checkable

from ccd.pipeline.backends.local.models import SmallModels
from ccd.pipeline.corpus.reader import open_corpus
from ccd.pipeline.corpus.settings import CorpusSettings
from ccd.pipeline.engine.toolkit import Context
from ccd.pipeline.errors import CcdError, ItemFailure, Rejection
from ccd.pipeline.images.sample import sample_image
from ccd.pipeline.records import Picture
from ccd.pipeline.store.observations import Observations


@dataclass(frozen=True)
class Finding:
    part: str
    is_well: bool
    detail: str


@runtime_checkable
class SelfTesting(Protocol):
    def self_test(self, picture: Picture) -> str: ...


def finding(part: str, test: Callable[[], str]) -> Finding:
    try:
        return Finding(part, True, test())
    except (CcdError, ItemFailure, Rejection) as error:
        return Finding(part, False, str(error))


def examine_backends(context: Context) -> Iterator[Finding]:
    settings, root, toolkit = context.settings, context.root, context.make_toolkit()
    yield finding("corpus", partial(_readable, settings.corpus, root))
    if settings.pool:
        yield finding("pool", partial(_readable, settings.pool, root))
    picture = toolkit.pictures.save(sample_image())
    # The chat exists only if some role asked for it.
    backends = {"vlm": vars(toolkit.parts).get("chat"), "editor": toolkit.editor}
    for part, backend in (backends | toolkit.searchers).items():
        if isinstance(backend, SelfTesting):
            yield finding(part, partial(backend.self_test, picture))
    roles = {role for step in toolkit.steps.values() for role in step.identity.models}
    if settings.pool:
        roles |= {"text_matcher", "likeness"}
    # An empty cache makes each model really load and run.
    with TemporaryDirectory() as empty:
        models = SmallModels(settings.models, root, toolkit.pictures, Observations(Path(empty)))
        for role, test in _small_model_tests(models, picture).items():
            if role in roles:
                yield finding(role, test)


def _readable(source: CorpusSettings, root: Path) -> str:
    corpus = open_corpus(source, root)
    first = next(corpus.entries(), None)
    if first is None:
        raise ItemFailure("it lists no images")
    corpus.locate(first).stamp()
    return f"{corpus.format}; its first image, {first.name}, is there"


def _small_model_tests(models: SmallModels, picture: Picture) -> dict[str, Callable[[], str]]:
    middle = (0.25, 0.25, 0.75, 0.75)
    return {
        "detector": lambda: f"ran, and found {len(models.detector.detect(picture))} things",
        "segmenter": lambda: f"gave {len(models.segmenter.outlines(picture, middle))} outlines",
        "questioner": lambda: f"sees red at {models.questioner.yes(picture, 'Is there red?'):.2f}",
        "text_matcher": lambda: f"matched text at {models.text_matcher.match(picture, 'red'):.2f}",
        "likeness": lambda: f"gave {len(models.likeness.image(picture))} dimensions",
    }
