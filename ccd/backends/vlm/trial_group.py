"""A group of five full-size pictures, whose captions show what real requests will cost."""

import math
from dataclasses import replace

from ccd.backends.vlm.captioner import VlmCaptioner
from ccd.backends.vlm.chat import Chat, self_test_question
from ccd.backends.vlm.known_cases import COLOURS, Scene, recolouring
from ccd.core.backend_settings import VlmSettings
from ccd.core.errors import ItemFailure
from ccd.core.prompts import Prompts
from ccd.core.records import CaptionRequest, Picture, Twin
from ccd.core.usage import metered
from ccd.store.pictures import Pictures

_MORE_CONTEXT = (
    "If its context is too short, give the model 16,384 tokens or more, or lower vlm.max_pixels "
    "and vlm.max_tokens."
)
_ROUNDING = 0.95


def caption_trial_group(
    captioner: VlmCaptioner, pictures: Pictures, prompts: Prompts, settings: VlmSettings
) -> str:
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
