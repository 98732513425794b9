"""Folds away the differences between two spellings of one name, and finds where words part."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

# Arabic and Hebrew vowel marks, the Arabic stretch, and what cannot be seen.
_OPTIONAL = re.compile("[\u064b-\u065f\u0670\u0640\u0591-\u05bd\u05c1\u05c2\xad\u200b-\u200f]")
_VARIANTS = str.maketrans("أإآٱىة’ʼ", "اااايه''")
# Chinese, Japanese, Thai, Lao, Tibetan, Burmese and Khmer.
_UNSPACED = re.compile(
    "[\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]"
)
_KATAKANA_RUN = re.compile("[\u30a1-\u30fa\u30fc]{2}")


@dataclass(frozen=True)
class Folded:
    text: str
    # For each character of `text`, and for its end, the place in the original.
    places: list[int]

    def parts_at(self, at: int) -> bool:
        """Whether a name may start or end here."""
        if at in (0, len(self.text)):
            return True
        return self.places[at - 1] != self.places[at] and _parts(self.text[at - 1 : at + 1])


def fold(text: str) -> Folded:
    folded: list[str] = []
    places: list[int] = []
    for place, character in enumerate(text):
        for piece in _folded(character):
            if piece != " " or folded[-1:] != [" "]:
                folded.append(piece)
                places.append(place)
    return Folded("".join(folded), [*places, len(text)])


def name_key(name: str) -> str:
    return fold(unicodedata.normalize("NFC", name)).text.strip()


@lru_cache(maxsize=2**14)
def _folded(character: str) -> str:
    if character.isspace() or unicodedata.category(character) in ("Pd", "Pc"):
        return " "
    # Turkish capital İ would fold to an i and a dot.
    plain = unicodedata.normalize("NFKC", character).replace("İ", "i").casefold()
    return _OPTIONAL.sub("", plain).translate(_VARIANTS)


@lru_cache(maxsize=2**14)
def _parts(pair: str) -> bool:
    before, after = (unicodedata.category(character)[0] for character in pair)
    if before not in "LNM" or after not in "LNM":
        return True
    return after != "M" and bool(_UNSPACED.search(pair)) and not _KATAKANA_RUN.match(pair)
