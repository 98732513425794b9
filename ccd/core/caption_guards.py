"""What no caption by a model may have, whatever any model says of it."""

import re
import threading
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

K = TypeVar("K")

# The corpus's own captions may have any of these, and their rewrites then may too.
_BANNED = {
    "loops": r"(\S)\1{5,}|(\b.{2,80}?)(?:\W*\2){2,}(?!\w)|(\w{2,12}?)\3{3,}",
    "holds a control token": r"< ?\|[^>]{0,40}>?|</?[a-z_]+(?: [^>]*)?>|\[/?inst\]|```"
    r"|[\x00-\x08\x0b-\x1f\ufffd{}]",
    "names an image by its place": r"\b(?:image|photo|picture) ?#?(?:\d\b|one$|two\b)"
    r"|\b(?:first|second|other|previous|original|anchor|twin) (?:image|photo|picture|version)\b",
    "speaks of editing": r"\b(?:(?:un)?edited|photoshopped|(?:been|was|were) (?:removed|replaced"
    r"|recolou?red))\b",
    "compares": r"\b(?:unlike|instead of|compared (?:to|with)|no longer|as opposed to)\b",
}
# They give away the side that lacks a thing, unless the other sides say them too.
_MARKERS = r"\b(?:only|just|bare|merely)\b"
_OPEN_END = (
    r"(?:\b(?:an?|the|and|or|of|whose|its|their|reads|says)|[,:;(\[“‘\\\-–—]|\.\.\.|…)\s*$"
    r"|\b(?:the|and|or|whose)\.$"
)
_STOP = r"[.!?。！？।؟][\"'”’»」)]*$"
_KANA = {"HIRAGANA": "CJK", "KATAKANA": "CJK", "KATAKANA-HIRAGANA": "CJK", "IDEOGRAPHIC": "CJK"}
# By how much, in log-likelihood, a text must favour one language over another.
_SURE = 12.0
# Or each thread of the first batch would load the language model for itself.
_identifying = threading.Lock()


def group_faults(
    written: Mapping[K, Sequence[str]], originals: Sequence[str]
) -> Iterator[tuple[K, int, str]]:
    """Each faulty caption's image, place and problem. Give only what a model wrote."""
    for image, captions in written.items():
        for k, caption in enumerate(captions):
            others = [row[k] for other, row in written.items() if other != image and row[k:]]
            if problem := fault_of(caption, "".join(originals[k : k + 1]), originals, others):
                yield image, k, problem


def fault_of(
    caption: str, original: str = "", originals: Sequence[str] = (), others: Sequence[str] = ()
) -> str | None:
    """It rewrites `original`, and `others` are its counterparts for the group's other images."""
    text, source = caption.strip().casefold(), original.strip().casefold()
    for problem, pattern in _BANNED.items():
        for found in re.finditer(pattern, text):
            if found[0] not in source:
                return f'it {problem}: "{found[0][:40]}"'
    if _is_cut_off(text, source, others):
        return "it is cut off, or lacks the full stop that the others have"
    if originals and _is_foreign(caption, "\n".join(originals)):
        return "it is not all in the language of the original captions"
    for word in sorted(set(re.findall(_MARKERS, text)) - set(re.findall(_MARKERS, source))):
        if not all(word in re.findall(_MARKERS, other.casefold()) for other in others):
            return f'it says "{word}", and its counterparts do not'
    return None


def _is_cut_off(text: str, source: str, others: Sequence[str]) -> bool:
    def is_open(words: str) -> bool:
        pairs = (("(", ")"), ("«", "»"))
        quotes = len(re.findall(r'(?<!\d)"|[“”„]|(?<=\d)"(?=.?$)', words))
        return bool(quotes % 2) or any(words.count(a) > words.count(b) for a, b in pairs)

    if is_open(text) and not is_open(source):
        return True
    if (end := re.search(_OPEN_END, text)) and not source.endswith(end[0]):
        return True
    return not re.search(_STOP, text) and any(re.search(_STOP, other.strip()) for other in others)


def _is_foreign(caption: str, source: str) -> bool:
    # Lettering in the picture may be quoted in any language.
    prose = re.sub(r"(?<!\w)['\"“‘«][^'\"”’»]*['\"”’»]", " ", caption)
    if _scripts(source) and _scripts(prose) - _scripts(source) - {"LATIN"}:
        return True
    own, theirs = _languages(prose), _languages(source)
    spoken, expected = next(iter(own)), next(iter(theirs))
    return min(own[spoken] - own[expected], theirs[expected] - theirs[spoken]) > _SURE


def _scripts(text: str) -> set[str]:
    letters = (each for each in set(unicodedata.normalize("NFKC", text)) if each.isalpha())
    names = {unicodedata.name(letter, "LATIN").partition(" ")[0] for letter in letters}
    return {_KANA.get(name, name) for name in names} - {"MODIFIER"}


@lru_cache(maxsize=4096)
def _languages(text: str) -> dict[str, float]:
    """The likeliest first."""
    import py3langid

    with _identifying:
        return dict(py3langid.rank(text))
