"""Reads every image of a corpus without a workspace."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from ccd.pipeline.corpus.entries import Corpus, Entry
from ccd.pipeline.errors import Rejection
from ccd.pipeline.stages.probe import Probe, probe

_AT_ONCE = 4


def inspect_corpus(
    corpus: Corpus, min_side: int, *, needs_captions: bool = True
) -> Iterator[tuple[Entry, Probe]]:
    def look_at(entry: Entry) -> Probe:
        try:
            found = probe(corpus.locate(entry), min_side)
        except Rejection as error:
            return Probe(reason=error.reason, detail=error.detail)
        if found.reason is None and needs_captions and not entry.captions:
            return Probe(
                reason="no_captions", detail="the corpus gives it no caption", size=found.size
            )
        return found

    entries = corpus.entries()
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        while batch := list(islice(entries, 4 * _AT_ONCE)):
            yield from zip(batch, threads.map(look_at, batch), strict=True)
