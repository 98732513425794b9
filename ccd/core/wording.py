"""The words of captions: tidied as people type them, and compared."""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import groupby, takewhile
from operator import eq, itemgetter

from ccd.core.records import Captions

# Chinese and Japanese have no spaces, so each of their characters stands alone.
_PIECES = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|\W")


def one_line(text: str) -> str:
    """Without line breaks, control codes and spare spaces."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ufeff]", " ", text).split())


def has_words(text: str) -> bool:
    return re.search(r"\w", text) is not None


def marked_words(caption: str, others: Iterable[str]) -> list[tuple[str, bool]]:
    """The caption in runs, each flagged if some other caption differs there."""
    pieces = _PIECES.findall(caption)
    places = [place for place, piece in enumerate(pieces) if not piece.isspace()]
    own = [pieces[place].casefold() for place in places]
    differs = [False] * len(pieces)
    for other in others:
        theirs = [piece.casefold() for piece in _PIECES.findall(other) if not piece.isspace()]
        for start, end in _unmatched(own, theirs):
            for place in range(places[start], places[end - 1] + 1):
                differs[place] = True
    runs = groupby(zip(pieces, differs, strict=True), key=itemgetter(1))
    return [("".join(piece for piece, _ in run), flag) for flag, run in runs]


def _unmatched(own: list[str], theirs: list[str]) -> Iterator[tuple[int, int]]:
    # Rewrites mostly share their start and their end, which then need no search.
    same = _shared_start(own, theirs)
    own, theirs = own[same:], theirs[same:]
    if ending := _shared_start(own[::-1], theirs[::-1]):
        own, theirs = own[:-ending], theirs[:-ending]
    for action, start, end, _, _ in SequenceMatcher(None, own, theirs, False).get_opcodes():
        if action != "equal" and start < end:
            yield same + start, same + end


def _shared_start(first: list[str], second: list[str]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def wordings(captions: Captions) -> set[str]:
    """Captions without case or punctuation, which tell no images apart."""
    return {" ".join(re.findall(r"\w+", caption.casefold())) for caption in captions}
