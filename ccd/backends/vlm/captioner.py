"""Captions a whole group in one request, checks the result blind, and repairs each fault once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ccd.backends.vlm.replies import fits_reply, group_reply
from ccd.backends.vlm.roles import VlmRole
from ccd.core.caption_guards import group_faults
from ccd.core.hashing import draw_from
from ccd.core.records import CaptionRequest, GroupCaptions, Picture
from ccd.core.wording import wordings

Table = list[list[str]]
# For each caption, the images that the model takes it to fit.
Fits = dict[str, set[int]]
_ANCHOR = 0
_MOST_REPAIRS = 3


@dataclass(frozen=True)
class CaptionFault:
    """Images and captions count from 0 here, and from 1 in prompts."""

    image: int
    caption: int
    problem: str
    # If it is sound but for fitting other images too: which ones.
    also_fits: frozenset[int] = frozenset()

    def blames(self, twins: Iterable[int]) -> Iterable[int]:
        """The twins that cannot stay if the fault does."""
        return (self.also_fits or twins) if self.image == _ANCHOR else [self.image]


class VlmCaptioner(VlmRole):
    templates = ("caption_group", "caption_write", "caption_check", "caption_repair")
    # False where `backends.checker` is "none". The guards still hold.
    is_checked = True

    def caption(self, request: CaptionRequest) -> GroupCaptions:
        given = _given(request)
        table = [given.get(n, row) for n, row in enumerate(self.written(request, "caption_write"))]
        # A caption is judged once, so that one that a repair leaves alone gets no second chance.
        fits: Fits | None = {} if self.is_checked else None
        faults = self._faults(request, table, fits)
        repaired: set[tuple[int, int]] = set()
        for _ in range(_MOST_REPAIRS):
            if (places := {(fault.image, fault.caption) for fault in faults}) <= repaired:
                break
            repaired |= places
            mended = self.written(request, "caption_repair", table=table, faults=faults)
            # Mending one image's caption alone would leave a word that marks that image.
            for image in set(range(len(table))) - given.keys():
                for _, k in places:
                    table[image][k] = mended[image][k]
            faults = self._faults(request, table, fits)
        return _without_faults(request, table, faults)

    def fits(self, pictures: Sequence[Picture], captions: Iterable[str]) -> Fits:
        """The benchmark's own task: the model is not told whose a caption is."""
        texts, order = sorted(set(captions)), list(range(len(pictures)))
        draw = draw_from(pictures, texts)
        draw.shuffle(texts)
        draw.shuffle(order)
        shown, reply = [pictures[n] for n in order], fits_reply(len(order), len(texts))
        answer = self.ask_once(texts, "caption_check", shown, reply, captions=texts)
        return {
            text: {order[number - 1] for number in entry["fits"]}
            for text, entry in zip(texts, answer.model_dump().values(), strict=True)
        }

    def _faults(
        self, request: CaptionRequest, table: Table, fits: Fits | None
    ) -> list[CaptionFault]:
        given = _given(request)
        written = {image: row for image, row in enumerate(table) if image not in given}
        found = [CaptionFault(*fault) for fault in group_faults(written, request.captions)]
        faults = {(f.image, f.caption): f for f in (*_shared(table, written), *found)}
        rest = {
            (image, k): text
            for image, row in written.items()
            for k, text in enumerate(row)
            if (image, k) not in faults
        }
        if fits is not None:
            if new := set(rest.values()) - fits.keys():
                fits |= self.fits(_pictures(request), new)
            for (image, k), text in rest.items():
                if image not in fits[text]:
                    faults[image, k] = CaptionFault(image, k, "it is not true of its image")
                elif others := frozenset(fits[text] - {image}):
                    problem = f"it also fits image {', '.join(str(n + 1) for n in sorted(others))}"
                    faults[image, k] = CaptionFault(image, k, problem, others)
        return [faults[place] for place in sorted(faults)]

    def written(self, request: CaptionRequest, name: str, **values: object) -> Table:
        answer = self.ask_once(
            values.get("table"),
            name,
            _pictures(request),
            group_reply(1 + len(request.twins), len(request.captions)),
            captions=request.captions,
            strategies=[twin.strategy for twin in request.twins],
            differences=[twin.differences for twin in request.twins],
            given=_given(request),
            **values,
        )
        return [image.captions for image in answer.images]


def _pictures(request: CaptionRequest) -> list[Picture]:
    return [request.anchor, *(twin.picture for twin in request.twins)]


def _given(request: CaptionRequest) -> dict[int, list[str]]:
    return {n: list(twin.captions) for n, twin in enumerate(request.twins, 1) if twin.captions}


def _shared(table: Table, written: dict[int, list[str]]) -> Iterator[CaptionFault]:
    for image, row in written.items():
        others = [n for n in range(len(table)) if n < image or n not in written]
        for k, text in enumerate(row):
            if shared := [n for n in others if wordings((text,)) & wordings(tuple(table[n]))]:
                problem = f"it is also a caption of image {shared[0] + 1}"
                yield CaptionFault(image, k, problem, frozenset(shared))


def _without_faults(
    request: CaptionRequest, table: Table, faults: list[CaptionFault]
) -> GroupCaptions:
    """Drops the twins whose faults last, but never all of them for the sake of one caption."""
    twins, left_out = dict(enumerate(request.twins, start=1)), None

    def problems_without(k: int | None) -> dict[int, str]:
        return {n: f.problem for f in faults if f.caption != k for n in f.blames(twins)}

    problems = problems_without(None)
    if len(problems) == len(twins) and len(request.captions) > 1:
        for k in sorted({fault.caption for fault in faults}):
            if len(rest := problems_without(k)) < len(problems):
                problems, left_out = rest, k
    return GroupCaptions(
        anchor=tuple(table[_ANCHOR]),
        twins={twin.id: tuple(table[n]) for n, twin in twins.items() if n not in problems},
        dropped={twin.id: problems[n] for n, twin in twins.items() if n in problems},
        left_out=left_out,
    )
