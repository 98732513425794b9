"""Carries a correction of the corpus's captions into a group, and leaves the rest as it is."""

import re
from collections.abc import Iterable, Iterator

from ccd.backends.rules.language.english import is_common_word
from ccd.core.records import Addition, Anchor, Captions, Strategy
from ccd.core.release_records import FinishedGroup, Member

_WORD = re.compile(r"\w+")
_SENTENCE_START = re.compile(r"(?:^|[.!?]\s)\W*$")
_PLAN_TEXTS = {"subject", "before", "after", "instruction", "query", "related"}


def places_in(old: Captions, new: Captions) -> list[int | None]:
    """For each new caption, where it stood among the old; None if it is new or corrected."""
    unused = dict(enumerate(old))
    places = []
    for caption in new:
        places.append(place := next((k for k in unused if unused[k] == caption), None))
        unused.pop(-1 if place is None else place, None)
    return places


def with_struck_names(anchor: Anchor, earlier: Anchor | None) -> Anchor:
    earlier = earlier or anchor
    if anchor.imported or (earlier.captions == anchor.captions and not earlier.struck):
        return anchor
    left = set(_WORD.findall(" ".join(anchor.captions).casefold()))
    names = {*earlier.struck, *(name for text in earlier.captions for name in _names_in(text))}
    struck = sorted(name for name in names if name.casefold() not in left)
    return anchor.model_copy(update={"struck": tuple(struck)})


def _names_in(caption: str) -> Iterator[str]:
    for word in _WORD.finditer(caption):
        is_first = _SENTENCE_START.search(caption, 0, word.start())
        is_capitalised = word[0][0].isupper() and len(word[0]) > 1
        if is_capitalised and not (is_first and is_common_word(word[0].lower())):
            yield word[0]


def names_any(anchor: Anchor, texts: Iterable[str]) -> bool:
    """Whether they hold a name that was struck from the anchor's captions."""
    return bool(anchor.struck) and not set(anchor.struck).isdisjoint(_WORD.findall(" ".join(texts)))


def without_struck_names(plan: Strategy, anchor: Anchor) -> Strategy:
    """A plan outlasts the captions that it was made from, but must not bring their names back."""
    if not anchor.struck:
        return plan
    name = rf"\b(?:{'|'.join(anchor.struck)})\b"
    texts = plan.model_dump(include=_PLAN_TEXTS, exclude_none=True)
    return plan.model_copy(
        update={part: re.sub(rf"{name}(?: {name})*", "the subject", t) for part, t in texts.items()}
    )


def own_captions(added: Addition | None, anchor: Anchor) -> list[str]:
    """An added twin's caption for each of the anchor's, or "" where it has none to keep."""
    given = added.captions if added else ()
    old = added.originals if added and len(added.originals) == len(given) else anchor.captions
    if len(old) != len(given):
        return [""] * len(anchor.captions)
    places = places_in(old, anchor.captions)
    # A corrected caption takes the place of one that is gone.
    gone = (k for k in range(len(old)) if k not in places)
    found = (next(gone, None) if place is None else place for place in places)
    return ["" if k is None or names_any(anchor, [given[k]]) else given[k] for k in found]


def as_corrected(form: FinishedGroup, anchor: Anchor) -> FinishedGroup | None:
    """Without what the corpus has withdrawn. None if that leaves it no caption."""
    images = [member.description for member in form.members]
    originals = images[0].original_captions
    is_unchanged = originals == anchor.captions and not anchor.struck
    if anchor.imported or not anchor.captions or is_unchanged:
        return form
    places = [k for k in places_in(originals, anchor.captions) if k is not None]
    if originals != anchor.captions:
        # Its writers may have spread a name from one caption to the others.
        places = [k for k in places if not names_any(anchor, (i.captions[k] for i in images))]
    members = []
    for member, image in zip(form.members, images, strict=True):
        changes = {
            "captions": tuple(image.captions[k] for k in places),
            "original_captions": tuple(originals[k] for k in places),
            "strategy": image.strategy and without_struck_names(image.strategy, anchor),
        }
        members.append(Member(picture=member.picture, description=image.model_copy(update=changes)))
    return FinishedGroup(members=tuple(members)) if places else None
