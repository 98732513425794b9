"""Reads photos and candidate images through the scanner, and keeps count of failing links."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, groupby, tee

from ccd.core.errors import ItemFailure
from ccd.core.records import Picture
from ccd.corpus.entries import Corpus, Entry
from ccd.corpus.probe import Probe
from ccd.engine.jobs import Runner
from ccd.engine.scanning import FailedDownloads, Scanner
from ccd.engine.steps import Context, steps_for
from ccd.images.borders import may_be_placeholder
from ccd.store.ledger import Ledger


@dataclass(slots=True, eq=False)
class ImageRequest:
    """An image that some source lists, and what reading it gave."""

    entry: Entry
    corpus: Corpus
    probe: Probe | None = None


class ImageReader:
    def __init__(self, ledger: Ledger, context: Context) -> None:
        self._ledger = ledger
        self._context = context
        self._numbers = count()
        self._failing: dict[int, tuple[ImageRequest, Scanner]] = {}
        self.failed = FailedDownloads(ledger)
        # Off if reading the same files again might end otherwise.
        self.is_final = True

    def read(self, runner: Runner, images: Iterable[ImageRequest]) -> Iterator[ImageRequest]:
        """In order, each with its probe."""
        for corpus, group in groupby(images, key=lambda image: image.corpus):
            bare, (ahead, behind) = replace(corpus, is_bare=True), tee(group)
            scanner = Scanner(self._ledger, runner, self._context, bare, is_pool=False)
            for entry, probe in scanner.scan(image.entry for image in ahead):
                image, number = next(behind), next(self._numbers)
                image.probe = probe
                self.is_final &= not probe.is_transient
                self.failed.note(number, entry, probe)
                if probe.awaits_download:
                    self._failing[number] = (image, scanner)
                yield image

    def may_be_placeholder(self, picture: Picture) -> bool:
        # A dry run has no pixels.
        with suppress(ItemFailure):
            return may_be_placeholder(steps_for(self._context).pictures.open(picture))
        return False

    def count_failures(self) -> None:
        """Call it once in a build. A link that has failed too often gets its final probe."""
        with self._ledger.db.transaction():
            for number, entry, probe in self.failed.record():
                image, scanner = self._failing[number]
                image.probe = probe
                scanner.settle(entry, probe)
