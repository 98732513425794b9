"""Cases whose answers are known, since we draw them: a circle and a square on a sample photo.

They go through the very checks that twins and captions do, and nothing marks them as a test.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from ccd.backends.deps import BackendDeps
from ccd.backends.remote.refusals import CONTENT_REFUSED
from ccd.backends.vlm.captioner import VlmCaptioner
from ccd.backends.vlm.chat import Chat, self_test_question
from ccd.backends.vlm.checker import VlmChecker
from ccd.core.checker_scores import CaseRequest, CaseResult, Role
from ccd.core.errors import ItemFailure, Rejection
from ccd.core.hashing import draw_from
from ccd.core.prompts import Prompts
from ccd.core.records import CaptionRequest, CheckRequest, Picture, Strategy, Twin
from ccd.core.usage import metered
from ccd.images.codec import decode, encode_jpeg
from ccd.store.pictures import Pictures

COLOURS = {
    "red": (225, 20, 20),
    "blue": (20, 50, 230),
    "green": (10, 170, 30),
    "yellow": (250, 225, 10),
    "purple": (150, 20, 200),
}
_PHOTOS = ("chelsea.png", "coffee.png", "rocket.jpg", "astronaut.png")
_SIZE = (448, 336)
# Then they repeat, which bounds the room that their pictures take.
_CASES = 480
_CAPTIONS = (
    "A {circle} circle and a {square} square are laid over a photo.",
    "Two shapes cover parts of a picture: a square in {square} and a circle in {circle}.",
)
_MORE_CONTEXT = (
    "If its context is too short, give the model 16,384 tokens or more, or lower vlm.max_pixels "
    "and vlm.max_tokens."
)
_ROUNDING = 0.95


@dataclass(frozen=True)
class Scene:
    photo: str
    circle: str
    square: str
    # Each shape's centre, as shares of the sides.
    places: tuple[tuple[float, float], ...] = ((0.25, 0.5), (0.75, 0.5))

    def picture(self, pictures: Pictures, size: tuple[int, int] = _SIZE, grain: int = 0) -> Picture:
        image, reach = _backdrop(self.photo, size).copy(), min(size) / 8
        pen = ImageDraw.Draw(image)
        shapes = ((pen.ellipse, self.circle), (pen.rectangle, self.square))
        for (shape, colour), (x, y) in zip(shapes, self.places, strict=True):
            x, y = x * size[0], y * size[1]
            shape((x - reach, y - reach, x + reach, y + reach), fill=COLOURS[colour])
        data = encode_jpeg(image, 85 - grain)
        return pictures.save(decode(data), data)

    @property
    def captions(self) -> list[str]:
        return [caption.format(**vars(self)) for caption in _CAPTIONS]


@cache
def _backdrop(name: str, size: tuple[int, int]) -> Image.Image:
    """Muted, so that no colour in it can be taken for a shape's."""
    photo = decode((files("skimage.data") / name).read_bytes())
    return ImageOps.fit(ImageEnhance.Color(photo).enhance(0.35), size)


def recolouring(shape: str, before: str, after: str) -> Strategy:
    return Strategy(
        aspect="entity.attribute",
        method="edit",
        subject=f"the {shape}",
        before=f"a {before} {shape}",
        after=f"a {after} {shape}",
        instruction=f"Make the {shape} {after}.",
        query="",
    )


class KnownCases:
    def __init__(self, pictures: Pictures, judge: VlmChecker | VlmCaptioner) -> None:
        self.pictures, self._judge = pictures, judge
        self.role: Role = "twins" if isinstance(judge, VlmChecker) else "captions"

    def run(self, request: CaseRequest) -> CaseResult:
        """Even numbers are sound. The odd ones have each kind of fault in turn."""
        number = request.number % _CASES
        draw, is_sound = draw_from(self.role, number), number % 2 == 0
        circle, square, new, stray = draw.sample(sorted(COLOURS), 4)
        across, shapes = draw.sample((0.25, 0.75), 2), draw.sample(("circle", "square"), 2)
        places = tuple((x + draw.uniform(-0.08, 0.08), draw.uniform(0.2, 0.8)) for x in across)
        anchor = Scene(draw.choice(_PHOTOS), circle, square, places)
        twin, other = (
            replace(anchor, **{shape: colour})  # type: ignore[arg-type]
            for shape, colour in zip(shapes, (new, stray), strict=True)
        )
        if self.role == "captions":
            passed = self._captions_pass(anchor, twin, other, None if is_sound else number)
            return CaseResult(is_sound=is_sound, was_passed=passed)
        change = recolouring(shapes[0], getattr(anchor, shapes[0]), new)
        both = replace(twin, **{shapes[1]: stray})  # type: ignore[arg-type]
        # No change at all, the reverse change, another change, and one change too many.
        faulty = ((anchor, anchor), (twin, anchor), (anchor, other), (anchor, both))
        first, second = (anchor, twin) if is_sound else faulty[number // 2 % len(faulty)]
        return CaseResult(is_sound=is_sound, was_passed=self._twin_passes(first, second, change))

    def _twin_passes(self, anchor: Scene, twin: Scene, change: Strategy) -> bool:
        assert isinstance(self._judge, VlmChecker)
        first, second = anchor.picture(self.pictures), twin.picture(self.pictures, grain=1)
        request = CheckRequest(anchor=first, twin=second, strategy=change, captions=())
        try:
            return bool(self._judge.check(request))
        except Rejection as rejection:
            if rejection.reason == CONTENT_REFUSED:
                raise
            return False

    def _captions_pass(self, anchor: Scene, twin: Scene, other: Scene, fault: int | None) -> bool:
        assert isinstance(self._judge, VlmCaptioner)
        table = [anchor.captions, twin.captions]
        if fault is not None:
            # Each has the other's; one fits neither image; one fits both.
            table = (
                table[::-1],
                [anchor.captions, [other.captions[0], twin.captions[1]]],
                [anchor.captions, [twin.captions[0], "A circle and a square lie over a photo."]],
            )[fault // 2 % 3]
        shown = [scene.picture(self.pictures) for scene in (anchor, twin)]
        fits = self._judge.fits(shown, table[0] + table[1])
        return all(fits[text] == {image} for image, row in enumerate(table) for text in row)


def caption_trial_group(captioner: VlmCaptioner, deps: BackendDeps) -> str:
    """Captions five full-size pictures, which shows what real requests will cost."""
    pictures, prompts, settings = deps.pictures, deps.prompts, deps.settings.vlm
    side, (first, *colours) = math.isqrt(settings.max_pixels), COLOURS
    scenes = [Scene("coffee.png", colour, first) for colour in COLOURS]
    anchor, *others = shown = [scene.picture(pictures, (side, side)) for scene in scenes]
    twins = tuple(
        Twin(id=colour, picture=picture, strategy=recolouring("circle", first, colour))
        for colour, picture in zip(colours, others, strict=True)
    )
    captions = tuple(scenes[0].captions * 3)[:5]
    request = CaptionRequest(anchor_id="trial", anchor=anchor, captions=captions, twins=twins)
    try:
        with metered() as usage:
            captioner.written(request, "caption_write")
    except ItemFailure as failure:
        raise ItemFailure(f"a group of five images failed: {failure}. {_MORE_CONTEXT}") from None
    # vLLM refuses what does not fit. Ollama drops part of it, and says so only in its count.
    if settings.api != "vllm":
        one, two = (_tokens_for(captioner.chat, prompts, shown[:count]) for count in (1, 2))
        needed, read = one + len(others) * (two - one), usage.input_tokens // usage.model_calls
        if read < _ROUNDING * needed:
            raise ItemFailure(
                f"the server read {read:,} tokens of a group whose images alone take {needed:,}. "
                + _MORE_CONTEXT
            )
    tries = f", in {usage.model_calls} tries" if usage.model_calls > 1 else ""
    return (
        f"{len(shown)} images of {side}x{side} took {usage.input_tokens:,} tokens in, "
        f"{usage.output_tokens:,} out and {usage.seconds:.1f} s{tries}"
    )


def _tokens_for(chat: Chat, prompts: Prompts, shown: list[Picture]) -> int:
    with metered() as usage:
        chat.ask(replace(self_test_question(prompts, shown[0]), pictures=shown))
    return usage.input_tokens // usage.model_calls
