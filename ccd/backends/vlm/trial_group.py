"""A group of five full-size pictures, whose caption check shows what real requests will cost."""

import math
from dataclasses import replace

from PIL import ImageDraw

from ccd.backends.vlm.captioner import VlmCaptioner
from ccd.backends.vlm.chat import Chat, self_test_question
from ccd.core.backend_settings import VlmSettings
from ccd.core.errors import ItemFailure
from ccd.core.prompts import Prompts
from ccd.core.records import CaptionRequest, Picture, Strategy, Twin
from ccd.core.usage import metered
from ccd.images.codec import sample_image
from ccd.store.pictures import Pictures

_MORE_CONTEXT = (
    "If its context is too short, give the model 16,384 tokens or more, or lower vlm.max_pixels "
    "and vlm.max_tokens."
)
_ROUNDING = 0.95
_COLOURS = ("red", "blue", "green", "yellow", "purple")
_CAPTIONS = (
    "A {} circle lies in the middle of a background that fades from black to white.",
    "A flat {} disc in front of a smooth grey gradient, with nothing else in view.",
    "A simple drawing of one {} dot, darker above it and lighter below it.",
    "One round {} shape is centred on a backdrop that brightens towards the bottom.",
    "A plain graphic shows a solid {} ball against shades of grey.",
)


def check_trial_group(
    captioner: VlmCaptioner, pictures: Pictures, prompts: Prompts, settings: VlmSettings
) -> str:
    side = math.isqrt(settings.max_pixels)
    anchor, *others = (_picture(pictures, colour, side) for colour in _COLOURS)
    table = [[caption.format(colour) for caption in _CAPTIONS] for colour in _COLOURS]
    twins = tuple(
        Twin(id=colour, picture=picture, strategy=_strategy(colour))
        for colour, picture in zip(_COLOURS[1:], others, strict=True)
    )
    request = CaptionRequest(
        anchor_id="trial", anchor=anchor, captions=tuple(table[0]), twins=twins
    )
    try:
        with metered() as usage:
            captioner.check(request, table)
    except ItemFailure as failure:
        raise ItemFailure(f"a group of five images failed: {failure}. {_MORE_CONTEXT}") from None
    # vLLM refuses what does not fit. Ollama drops part of it, and says so only in its count.
    if settings.api != "vllm":
        one, two = (
            _tokens_for(captioner.chat, prompts, [anchor, *others][:count]) for count in (1, 2)
        )
        needed, read = one + len(others) * (two - one), usage.input_tokens // usage.model_calls
        if read < _ROUNDING * needed:
            raise ItemFailure(
                f"the server read {read:,} tokens of a group whose images alone take {needed:,}. "
                + _MORE_CONTEXT
            )
    tries = f", in {usage.model_calls} tries" if usage.model_calls > 1 else ""
    return (
        f"{len(table)} images of {side}x{side} took {usage.input_tokens:,} tokens in, "
        f"{usage.output_tokens:,} out and {usage.seconds:.1f} s{tries}"
    )


def _tokens_for(chat: Chat, prompts: Prompts, shown: list[Picture]) -> int:
    with metered() as usage:
        chat.ask(replace(self_test_question(prompts, shown[0]), pictures=shown))
    return usage.input_tokens // usage.model_calls


def _picture(pictures: Pictures, colour: str, side: int) -> Picture:
    image = sample_image().resize((side, side))
    ImageDraw.Draw(image).ellipse((side // 5, side // 5, side * 4 // 5, side * 4 // 5), fill=colour)
    return pictures.save(image)


def _strategy(colour: str) -> Strategy:
    return Strategy(
        aspect="entity.attribute",
        method="edit",
        subject="the circle",
        before=_COLOURS[0],
        after=colour,
        instruction=f"Make the circle {colour}.",
        query=f"{colour} circle",
    )
