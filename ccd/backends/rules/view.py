"""What the proposer knows of one photo: its captions, and the subjects that they name."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from PIL import Image

from ccd.backends.models.detector import Detection
from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules.language import people, words
from ccd.backends.rules.language.colours import stated_colours
from ccd.backends.rules.language.sentence import Sentence, Uncaptionable
from ccd.backends.rules.questions import Questions
from ccd.core.directions import lead
from ccd.core.errors import Rejection
from ccd.core.hashing import draw_from
from ccd.core.records import Picture, ProposeRequest, Strategy
from ccd.core.usage import current_salt
from ccd.store.pictures import Pictures

_SURE = 0.9
# A second one this much smaller is background, and "the man" still means the first.
_MINOR = 0.22
# The least that DETR was trained on. What a caption names is seldom small.
_DETECTOR_SIDE = 480


@dataclass(frozen=True)
class Named:
    """A kind of thing that the captions speak of."""

    noun: str
    kind: words.Kind
    # The share of the captions that name it.
    named_in: float
    is_several: bool


def detections_in(picture: Picture, models: SmallModels) -> list[Detection]:
    return models.detector.detect(picture, _DETECTOR_SIDE)


def the_only(labels: set[str], detections: list[Detection]) -> Detection | None:
    found = sorted((d for d in detections if d.label in labels), key=lambda d: -d.area)
    sure = next((d for d in found if d.score >= _SURE), None)
    if sure is None:
        return None
    for other in found:
        overlaps = (other.overlap(sure), sure.overlap(other))
        # The detector often boxes one thing twice, the second time with less confidence.
        same_thing = min(overlaps) > 0.7 or (other.score < _SURE and max(overlaps) > 0.7)
        if not same_thing and other.area > _MINOR * sure.area:
            return None
    return sure


def all_together(labels: set[str], detections: list[Detection]) -> Detection | None:
    """One box around all of them, if there are several."""
    found = [d for d in detections if d.label in labels]
    if sum(d.score >= _SURE for d in found) < 2:
        return None
    largest = max(d.area for d in found)
    left, top, right, bottom = zip(*(d.box for d in found if d.area > 0.1 * largest), strict=True)
    return Detection(found[0].label, _SURE, (min(left), min(top), max(right), max(bottom)))


def locate(noun: str, detections: list[Detection]) -> Detection | None:
    for name in (noun, *Sentence(noun).words()[-1:]):
        if people.is_person(name):
            find = all_together if people.is_several(name) else the_only
            return find({"person"}, detections)
        if kinds := words.kinds_named(name):
            return the_only({kind.label for kind in kinds}, detections)
        if kinds := [k for k in words.kinds().values() if k.living and name in k.plurals]:
            return all_together({kind.label for kind in kinds}, detections)
    return None


def _named_people(captions: list[Sentence]) -> Iterator[Named]:
    found = [people.people_in(caption) for caption in captions]
    is_several = not people.is_alone(captions)
    # A group that is named after someone else, such as spectators, is not all of them.
    firsts = [p for each in found for p in (each[:1] if is_several else each)]
    fitting = (p.mention.noun for p in firsts if p.is_several == is_several)
    counts = Counter(noun for noun in fitting if people.is_several(noun) == is_several)
    if any(found):
        vague = ("person", "someone", "somebody", "group", "others", "individuals")
        noun = max(counts, key=lambda n: (n not in vague, counts[n]), default="people")
        noun = {"someone": "person", "somebody": "person", "others": "people"}.get(noun, noun)
        yield Named(noun, words.kinds()["person"], sum(map(bool, found)) / len(found), is_several)


def _named_things(captions: list[Sentence]) -> Iterator[Named]:
    said = {word for caption in captions for word in caption.words()}
    for kind in words.kinds().values():
        forms = kind.forms
        if kind.label == "person" or not any(form.split()[-1] in said for form in forms):
            continue
        found = [caption.mentions(forms) for caption in captions]
        is_several = any(
            m.noun in kind.plurals or caption.word(m.start - 1) in words.NUMBERS | {"another"}
            for caption, mentions in zip(captions, found, strict=True)
            for m in mentions
        ) or any(
            sum(caption.word(m.start - 1) in words.ARTICLES for m in mentions) > 1
            for caption, mentions in zip(captions, found, strict=True)
        )
        if counts := Counter(m.noun for mentions in found for m in mentions):
            noun = counts.most_common(1)[0][0]
            noun = words.plural(noun) if is_several and noun in kind.nouns else noun
            yield Named(noun, kind, sum(map(bool, found)) / len(found), is_several)


class View:
    """Each model is consulted only when a plan first needs it."""

    def __init__(
        self,
        request: ProposeRequest,
        models: SmallModels,
        ask: Questions,
        pictures: Pictures,
        chosen: list[Strategy],
        check_captions: Callable[[Strategy], None],
    ) -> None:
        self.request = request
        self.picture = request.anchor
        self.models = models
        self.ask = ask
        self.pictures = pictures
        self.captions = [Sentence(caption) for caption in request.captions]
        self.words = {word for caption in self.captions for word in caption.words()}
        self.chosen = chosen
        self.declined: list[str] = []
        self._check_captions = check_captions

    @property
    def image(self) -> Image.Image:
        return self.pictures.open(self.picture)

    @cached_property
    def detections(self) -> list[Detection]:
        return detections_in(self.picture, self.models)

    @cached_property
    def named(self) -> list[Named]:
        """The most often named first."""
        found = [*_named_people(self.captions), *_named_things(self.captions)]
        return sorted(found, key=lambda thing: -thing.named_in)

    def colours_stated(self, thing: Named) -> set[str]:
        mentions = ((c, m) for c in self.captions for m in c.mentions(thing.kind.nouns))
        return {colour for mention in mentions for colour in stated_colours(*mention)}

    def require_captionable(self, strategy: Strategy) -> None:
        """Beside the strategies chosen so far. It costs far less than any model."""
        try:
            self._check_captions(strategy)
        except Uncaptionable as error:
            raise Rejection("declined", str(error)) from error

    @contextmanager
    def declining(self, what: str) -> Iterator[None]:
        """A rejection ends the block, and is noted as the reason."""
        try:
            yield
        except Rejection as rejection:
            self.declined.append(f"{what}: {rejection.detail}")

    def most_wanted(self, plans: list[Strategy]) -> Strategy:
        """A draw that favours a change whose reverse is ahead, and otherwise the first."""
        leads = [max(-6, min(6, lead(self.request, plan))) for plan in plans]
        odds = [(0.1 if n < 0 else 0.7) ** n * (1 if at else 8) for at, n in enumerate(leads)]
        return self.draw("direction").choices(plans, odds)[0]

    def draw(self, purpose: str) -> random.Random:
        return draw_from(self.request.anchor_id, purpose, current_salt())
