"""Reads the images of a corpus or pool, and says whether each is usable."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from PIL import Image
from pydantic import Field

from ccd.core.batches import batched
from ccd.core.errors import InputError, ItemFailure, Rejection
from ccd.core.hashing import sha256
from ccd.core.records import Picture, Record
from ccd.core.text_files import NOT_PULLED
from ccd.corpus.download.addresses import Unreachable
from ccd.corpus.entries import Corpus, Entry, Location
from ccd.images.borders import may_be_placeholder
from ccd.images.codec import decode
from ccd.images.compare import is_blank

# The reasons of a download that a later build tries again.
DOWNLOAD_FAILED = "download_failed"
UNREACHABLE = "unreachable"
PLACEHOLDER = "placeholder"
DETAIL = "it looks like a placeholder, and the same picture has several names and captions"
_LEAST_NAMES, _MOST_NAMES = 3, 100

# The status of a link, which only a build follows.
NOT_DOWNLOADED = "not_downloaded"
_AT_ONCE = 4


class Probe(Record):
    reason: str | None = None
    detail: str = ""
    # Of its bytes. For a photo that a build has read, only the id that it goes by.
    sha256: str | None = None
    size: tuple[int, int] | None = None
    picture: Picture | None = None
    # The bytes could not be had, so the fault is not in the image.
    is_transient: bool = False
    # A server answered just now, so this machine is online. It is never stored.
    reached_server: bool = False
    # Only `ccd inspect` sets it.
    may_be_placeholder: bool = False
    # Entries for the cache, as in an `Answer`.
    by_products: dict[str, str] = Field(default_factory=dict)

    @property
    def awaits_download(self) -> bool:
        return self.reason in (DOWNLOAD_FAILED, UNREACHABLE)


def probe_of(fault: Rejection | ItemFailure) -> Probe:
    if isinstance(fault, Rejection):
        return Probe(reason=fault.reason, detail=fault.detail)
    reason = UNREACHABLE if isinstance(fault, Unreachable) else DOWNLOAD_FAILED
    return Probe(reason=reason, detail=str(fault), is_transient=True)


def require_usable(image: Image.Image, min_side: int) -> None:
    if min(image.size) < min_side:
        size = f"{image.width}x{image.height}"
        raise Rejection("too_small", f"it is {size}, and screen.min_side is {min_side}")
    if is_blank(image):
        raise Rejection("blank", "it is one flat colour")


def probe(
    location: Location, min_side: int, keep: Callable[[Image.Image, bytes], Probe] | None = None
) -> Probe:
    """`keep` stores a usable image, which it gets both decoded and as bytes."""
    size = data = None
    try:
        data = location.read()
        image = decode(data)
        size = image.size
        require_usable(image, min_side)
    except ItemFailure as failure:
        return probe_of(failure)
    except Rejection as rejection:
        is_transient = data is None and not location.url
        return probe_of(rejection).model_copy(update={"size": size, "is_transient": is_transient})
    kept = keep(image, data) if keep else Probe()
    return kept.model_copy(update={"sha256": sha256(data), "size": size})


class Placeholders:
    """Recognises a "photo unavailable" picture, which a downloader saved under many names."""

    def __init__(self) -> None:
        # By their bytes' hash: the names that each has had, and its first captions.
        self._seen: dict[str, tuple[tuple[str, ...], int]] = {}
        self.found: set[str] = set()

    def note(self, content: str, entry: Entry, is_plain: Callable[[], bool]) -> tuple[str, ...]:
        """The names that are now known to be a placeholder's: this one last, after any earlier."""
        if content in self.found:
            return (entry.name,)
        captions = hash(tuple(entry.captions))
        earlier, first = self._seen.get(content, ((), captions))
        is_suspect = len(earlier) + entry.name_count >= _LEAST_NAMES
        if is_suspect and (first != captions or entry.name_count > 1) and is_plain():
            self.found.add(content)
            return (*earlier, entry.name)
        self._seen[content] = (*earlier[:_MOST_NAMES], entry.name), first
        return ()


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
    """Reads every image without a workspace, and without downloading any."""
    if needs_captions:
        corpus.require_captions()
    anchors = {e.name for e in corpus.entries() if not e.twin_of} if corpus.has_groups else set()
    link = Probe(reason=NOT_DOWNLOADED, detail="a build downloads it")

    def look_at(entry: Entry) -> Probe:
        found = Probe()
        try:
            location = corpus.locate(entry)
            found = link if location.url else probe(location, min_side, _judged)
            if found.reason in (None, NOT_DOWNLOADED) and needs_captions and not corpus.is_bare:
                entry.require_captions()
                if entry.twin_of and entry.twin_of not in anchors:
                    raise Rejection("no_anchor", f"its anchor, {entry.twin_of}, is not listed")
        except Rejection as error:
            return probe_of(error).model_copy(update={"size": found.size})
        return found

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        for batch in batched(corpus.entries(), 4 * _AT_ONCE):
            only_links = all(entry.location and entry.location.url for entry in batch)
            found = map(look_at, batch) if only_links else threads.map(look_at, batch)
            yield from zip(batch, found, strict=True)
