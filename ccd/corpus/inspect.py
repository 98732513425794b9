"""Reads every image of a corpus without a workspace, and without downloading any."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

from PIL import Image

from ccd.core.errors import InputError, Rejection
from ccd.core.text_files import NOT_PULLED
from ccd.corpus.entries import Corpus, Entry
from ccd.corpus.probe import DETAIL, PLACEHOLDER, Placeholders, Probe, probe, probe_of
from ccd.images.borders import may_be_placeholder

# The status of a link, which only a build follows.
NOT_DOWNLOADED = "not_downloaded"
_AT_ONCE = 4
_LINK = Probe(reason=NOT_DOWNLOADED, detail="a build downloads it")


def nothing_usable(corpus: Corpus, example: str) -> InputError:
    first, place = next(corpus.entries(), None), ""
    remedy = "Mend that, or name another corpus"
    if not (first and first.location) and NOT_PULLED not in example:
        place = f", and they were looked for in {corpus.images}"
        remedy = (
            "If they lie elsewhere, name the folder with --images, or with `images` in ccd.toml"
        )
    read = f"It was read as {corpus.format}{place}; {example}"
    return InputError(f"None of the images in this corpus can be used. {read}. {remedy}.")


def require_captions(corpus: Corpus) -> None:
    if corpus.lacks_captions:
        raise InputError(corpus.lacks_captions)


def _judged(image: Image.Image, data: bytes) -> Probe:
    return Probe(may_be_placeholder=may_be_placeholder(image))


def with_copies_noted(
    results: Iterable[tuple[Entry, Probe]], warnings: list[str]
) -> Iterator[tuple[Entry, Probe]]:
    """From the first image that may be a placeholder, the results wait for the last."""
    placeholders, first_names, held, copies = Placeholders(), dict[str, str](), [], []
    for entry, found in results:
        if content := found.sha256:
            placeholders.note(content, entry, partial(bool, found.may_be_placeholder))
            if first := first_names.get(content):
                copies.append((content, f"{entry.name} is the same picture as {first}"))
            first_names.setdefault(content, entry.name)
        held.append((entry, found))
        if len(held) == 1 and not found.may_be_placeholder:
            yield held.pop()
    rejection = {"reason": PLACEHOLDER, "detail": DETAIL}
    for entry, found in held:
        is_placeholder = found.sha256 in placeholders.found
        yield entry, found.model_copy(update=rejection) if is_placeholder else found
    if examples := [text for content, text in copies if content not in placeholders.found]:
        warnings.append(
            f"{len(examples)} files are copies of others: {examples[0]}. A build of twins keeps "
            "the first with its own captions. If it is a placeholder, remove them all."
        )


def inspect_corpus(
    corpus: Corpus, min_side: int, *, needs_captions: bool = True
) -> Iterator[tuple[Entry, Probe]]:
    if needs_captions:
        require_captions(corpus)
    anchors = {e.name for e in corpus.entries() if not e.twin_of} if corpus.has_groups else set()

    def look_at(entry: Entry) -> Probe:
        found = Probe()
        try:
            location = corpus.locate(entry)
            found = _LINK if location.url else probe(location, min_side, _judged)
            if found.reason in (None, NOT_DOWNLOADED) and needs_captions and not corpus.is_bare:
                entry.require_captions()
                if entry.twin_of and entry.twin_of not in anchors:
                    raise Rejection("no_anchor", f"its anchor, {entry.twin_of}, is not listed")
        except Rejection as error:
            return probe_of(error).model_copy(update={"size": found.size})
        return found

    entries = corpus.entries()
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        while batch := list(islice(entries, 4 * _AT_ONCE)):
            only_links = all(entry.location and entry.location.url for entry in batch)
            found = map(look_at, batch) if only_links else threads.map(look_at, batch)
            yield from zip(batch, found, strict=True)
