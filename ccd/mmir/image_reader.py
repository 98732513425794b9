"""Reads photos and candidate images through the scanner."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, tee

from ccd.corpus.entries import Corpus, Entry
from ccd.corpus.probe import Probe
from ccd.engine.intake import Intake
from ccd.engine.jobs import Runner
from ccd.engine.scanning import Scanner
from ccd.engine.steps import Context
from ccd.store.ledger import Ledger


@dataclass(slots=True, eq=False)
class ImageRequest:
    """An image that some source lists, and what reading it gave."""

    entry: Entry
    corpus: Corpus
    probe: Probe | None = None


@dataclass
class ImageReader:
    ledger: Ledger
    runner: Runner
    context: Context
    intake: Intake

    def read(self, images: Iterable[ImageRequest]) -> Iterator[ImageRequest]:
        """In order, each with its probe."""
        for corpus, group in groupby(images, key=lambda image: image.corpus):
            scanner = Scanner(self.ledger, self.runner, self.context, replace(corpus, is_bare=True))
            ahead, behind = tee(group)
            for entry, probe in scanner.scan(image.entry for image in ahead):
                image = next(behind)
                image.probe = probe
                self.intake.note_probe(entry, probe, partial(_give_up, scanner, image))
                yield image


def _give_up(scanner: Scanner, image: ImageRequest, final: Probe) -> None:
    image.probe = final
    scanner.settle(image.entry, final)
