"""Reads a corpus or pool image and says whether it is usable."""

from collections.abc import Callable

from PIL import Image
from pydantic import Field

from ccd.core.errors import ItemFailure, Rejection
from ccd.core.hashing import sha256
from ccd.core.records import Picture, Record
from ccd.corpus.download.addresses import Unreachable
from ccd.corpus.entries import Entry, Location
from ccd.images.codec import decode
from ccd.images.compare import is_blank

# The reasons of a download that a later build tries again.
DOWNLOAD_FAILED = "download_failed"
UNREACHABLE = "unreachable"
PLACEHOLDER = "placeholder"
DETAIL = "it looks like a placeholder, and the same picture has several names and captions"
_LEAST_NAMES, _MOST_NAMES = 3, 100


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
