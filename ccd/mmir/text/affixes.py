"""What may be joined to a name without making it another word. All text here is folded."""

import re
from collections.abc import Iterator

_ENGLISH = ((r"(?<!s)s", ""), (r"(?:(?<=[sxzo])|(?<=[cs]h))es", ""), ("ies", "y"))
_ENDINGS = {
    "en": _ENGLISH,
    "und": _ENGLISH,
    "de": tuple((ending, "") for ending in ("s", "es", "e", "n", "en", "er", "ern")),
    "es": (("s", ""), ("es", "")),
    "fr": (("s", ""), ("x", "")),
    "nl": (("s", ""), ("en", "")),
    "pt": (("s", ""), ("es", "")),
}
# The accusative, the dual, the sound plurals, and "his" and "her". They go by script.
_ARABIC_ENDINGS = (
    *((ending, "") for ending in ("ا", "ان", "ين", "ون", "ات", "ه", "ها")),
    *((ending, "ه") for ending in ("ات", "تان", "تين", "ته", "تها")),
)
_SHORTEST_STEM = 3
_ARTICLE = "ال"
# "And", "with", "like" and "for" in Arabic, and their kin in Hebrew.
_PROCLITICS = re.compile("[وف][بكل]?|[بكل]|[ושכבלמה]{1,3}")
_KOREAN_PARTICLE = re.compile(
    r"들?(?:에서|에게|으로|부터|까지|[이가은는을를의에와과도로만])?[는의]?\b"
)


def primary(language: str) -> str:
    code = re.split("[-_]", language)[0].lower()
    # Hebrew has an older code too.
    return "he" if code == "iw" else code


def without_article(name: str) -> str:
    return name.removeprefix(_ARTICLE) if len(name) > len(_ARTICLE) + 1 else name


def beginnings(text: str, word: int) -> Iterator[tuple[int, int]]:
    """Where a mask could start in the word at `word`, and where the bare name then starts."""
    joined = _PROCLITICS.match(text, word)
    for start in range(word, (joined.end() if joined else word) + 1):
        yield start, start
        if text.startswith(_ARTICLE, start):
            yield start, start + len(_ARTICLE)
        elif start > word and text[start - 1 : start + 1] == "لل":
            # After "for", the article loses its first letter.
            yield start, start + 1


def ends_before_particle(text: str, at: int) -> bool:
    return "가" <= text[at - 1] <= "힣" and bool(_KOREAN_PARTICLE.match(text, at))


def stems(form: str, language: str) -> Iterator[str]:
    """The form itself, then each word that it could be an inflection of."""
    yield form
    is_arabic = "\u0600" <= form[-1] <= "\u06ff"
    for ending, bare in _ARABIC_ENDINGS if is_arabic else _ENDINGS.get(primary(language), ()):
        stem, count = re.subn(f"{ending}$", bare, form)
        if count and len(stem) >= _SHORTEST_STEM:
            yield stem
