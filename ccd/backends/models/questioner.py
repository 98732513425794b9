"""Puts short multiple-choice questions about an image to SmolVLM."""

import copy
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ccd.backends.models.loading import LocalModel
from ccd.core.records import Picture

_QUESTION_MARK = "\0"


class Questioner(LocalModel):
    """Reads answers from the next token's odds, so the model cannot ramble or invent."""

    model_class = "AutoModelForImageTextToText"
    processor_class = "AutoProcessor"

    @cached_property
    def _around_question(self) -> list[str]:
        content = [{"type": "image"}, {"type": "text", "text": _QUESTION_MARK}]
        chat: str = self._loaded[1].apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        return chat.split(_QUESTION_MARK)

    @cached_property
    def _look_at(self) -> Any:
        """The model's state after the image, shared by all questions about it."""

        def look_at(picture: Picture) -> Any:
            model, inputs = self._loaded[0], self._inputs(picture, self._around_question[0])
            return model(**inputs, use_cache=True, logits_to_keep=1).cache

        return lru_cache(maxsize=16)(look_at)

    def _inputs(self, picture: Picture, text: str) -> Any:
        processor, images = self._loaded[1], [self._pictures.open(picture)]
        return processor(text=text, images=images, do_image_splitting=False, return_tensors="pt")

    def choose(self, picture: Picture, question: str, options: Sequence[str]) -> dict[str, float]:
        """The probability of each option, given that the answer is one of them."""
        key = ("choose", self.source.identity, picture.blob, question, list(options))
        odds = self._seen.get(key, lambda: self._run(picture, question, options))
        return dict(zip(options, odds.tolist(), strict=True))

    def yes(self, picture: Picture, question: str) -> float:
        return self.choose(picture, question, ("yes", "no"))["yes"]

    def first_sentence(self, picture: Picture, request: str) -> str:
        def write() -> NDArray[np.uint8]:
            model, processor = self._loaded
            # Starting the answer for it avoids "In this image we can see".
            inputs = self._inputs(picture, request.join(self._around_question) + " A")
            output = model.generate(**inputs, max_new_tokens=40, do_sample=False)
            new = output[0, inputs["input_ids"].shape[1] :]
            text = "A" + processor.tokenizer.decode(new, skip_special_tokens=True)
            return np.frombuffer(text.encode(), np.uint8)

        key = ("describe", self.source.identity, picture.blob, request)
        text = self._seen.get(key, write).tobytes().decode()
        return text.partition(". ")[0].strip().rstrip(".") + "."

    def _run(self, picture: Picture, question: str, options: Sequence[str]) -> NDArray[np.float32]:
        import torch

        model, processor = self._loaded

        def tokens(text: str, **options: bool) -> list[int]:
            return list(processor.tokenizer.encode(text, add_special_tokens=False, **options))

        ids = tokens(question, split_special_tokens=True) + tokens(self._around_question[1])
        state = copy.deepcopy(self._look_at(picture))
        output = model(input_ids=torch.tensor([ids]), cache=state, logits_to_keep=1)
        logits = output.logits[0, -1]
        starts = [[tokens(f" {word}")[0], tokens(f" {word.title()}")[0]] for word in options]
        return np.asarray(logits[torch.tensor(starts)].logsumexp(1).softmax(0), np.float32)
