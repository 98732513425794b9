"""Takes the colours out of a caption, for a picture that has none."""

from ccd.backends.rules.language import clothing, colours, words
from ccd.backends.rules.language.sentence import Sentence, Uncaptionable

# As true of a drawing in pencil, whether of a coat, a person or a kind of bear.
_STILL_SEEN = words.listed("black white gray grey silver and , & or dark light colored coloured")
# A colour before any other noun may be part of its name: "golden retriever", "red wine".
_OF_ANY_COLOUR = words.listed(
    "wall walls building house door fence roof tent blanket towel rug carpet mat bag bucket box "
    "toy ball balloon flag ribbon rope leash collar cart tractor slide swing plate bowl cup table "
    "flower flowers grass field lawn trees bushes leaves water sky dog dogs cat horse cow bird"
)
_PATTERNS = words.listed("striped checkered flowered spotted painted")


def _can_lose_its_colour(noun: str | None) -> bool:
    paintable = any(kind.paintable for kind in words.kinds_named(noun or ""))
    return paintable or noun in _OF_ANY_COLOUR


def remove_colours(sentence: Sentence) -> None:
    if words.COLOUR_NOUNS & set(sentence.words()):
        raise Uncaptionable(f'"{sentence}" is about colour')
    for start, end in reversed(colours.colour_spans(sentence)):
        if colours.parts(sentence, start, end) <= _STILL_SEEN:
            continue
        is_name = start > 0 and sentence.tokens[start].istitle() and not str(sentence).istitle()
        is_compound = colours.parts(sentence, end - 1, end) - words.COLOURS - words.SHADES
        if is_name or is_compound - words.COLOURED or not _is_spare(sentence, start, end):
            raise Uncaptionable(f'"{sentence}" needs its colour words')
        before, joiner = sentence.word(start - 2), sentence.word(start - 1)
        start -= joiner in ("and", ",") and before in words.BEFORE_COLOUR
        sentence.replace(start, end + (sentence.word(end) == ","), [])


def _is_spare(sentence: Sentence, start: int, end: int) -> bool:
    for garment in clothing.garments(sentence):
        if garment.start <= start < garment.head:
            is_bare = (garment.start, garment.head) == (start, end)
            is_idle = garment.noun in clothing.VAGUE or "dressed" in sentence.words(0, start)
            return not (is_bare and is_idle) and sentence.word(end) not in ("and", "&")
    # In "a brown faced cow" it belongs to the participle.
    is_attached = sentence.word(end).endswith("ed") and sentence.word(end) not in _PATTERNS
    return not is_attached and _can_lose_its_colour(colours.noun_after(sentence, start, end))
