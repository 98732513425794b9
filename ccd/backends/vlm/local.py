"""A vision-language model in this process, through transformers, held to its schema."""

from functools import cached_property
from typing import Any

from PIL import Image

from ccd.backends.deps import BackendDeps
from ccd.backends.devices import choose_device, guarding_memory
from ccd.backends.models.loading import ModelSource
from ccd.backends.protocols import Batching
from ccd.backends.vlm.chat import InProcessChat, Question, R, Tries, chat_identity
from ccd.core.usage import count_model_call

# The keys and values of 12,000 tokens take a fifth of Qwen3-VL-4B's weights.
_WITH_ITS_CACHE = 1.2
_ADVICE = "Stop other programs on the card, lower vlm.max_pixels, or choose a smaller vlm.model."


class _SchemaGuide:
    """A logits processor: free thought, if the model thinks, then only what the schema allows."""

    def __init__(
        self, vocabulary: Any, schema: dict[str, Any], end_of_thought: int | None, budget: int
    ) -> None:
        from llguidance import LLMatcher

        # Free whitespace lets a model pad until its token limit.
        spacing = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        grammar = LLMatcher.grammar_from_json_schema(schema, overrides=spacing)
        self._matcher = LLMatcher(vocabulary, grammar, log_level=0)
        self._end_of_thought = end_of_thought
        self._budget = budget
        self._steps = 0
        self.answer_starts: int | None = 0 if end_of_thought is None else None

    def __call__(self, tokens: Any, scores: Any) -> Any:
        import torch

        last = int(tokens[0, -1])
        if self.answer_starts is not None:
            if self._steps > self.answer_starts:
                self._matcher.consume_token(last)
        elif self._steps and last == self._end_of_thought:
            self.answer_starts = self._steps
        self._steps += 1
        allowed = torch.zeros(scores.shape[-1], dtype=torch.bool)
        if self.answer_starts is not None:
            raw = bytearray(self._matcher.compute_logit_bias())
            bias = torch.frombuffer(raw, dtype=torch.uint8)
            allowed[: len(bias)] = bias[: len(allowed)] > 0
        elif self._steps > self._budget:
            allowed[self._end_of_thought] = True
        else:
            return scores
        return scores.masked_fill(~allowed.to(scores.device), -torch.inf)


class LocalChat(InProcessChat):
    def __init__(self, deps: BackendDeps) -> None:
        self._deps, self._settings = deps, (settings := deps.settings.vlm)
        self._source = ModelSource(settings.model, deps.root)
        self.name = self._source.label
        self.identity = chat_identity(settings, self._source.identity)
        self.batching = Batching(
            "vlm", 2, needs_gpu=True, device=settings.device, max_tokens=settings.max_tokens
        )

    def memory_needed(self) -> int:
        return int(sum(self._source.weights.parts()) * _WITH_ITS_CACHE)

    @cached_property
    def _loaded(self) -> tuple[Any, Any, Any]:
        from llguidance.hf import from_tokenizer
        from transformers import AutoModelForImageTextToText, AutoProcessor

        device = choose_device(self._settings.device, "vlm", self.memory_needed, _ADVICE)
        processor = self._source.load(AutoProcessor)
        model = self._source.load(AutoModelForImageTextToText, dtype="auto", device_map=device)
        return model, processor, from_tokenizer(processor.tokenizer)

    def ask(self, asked: Question[R]) -> R:
        with guarding_memory(_ADVICE, lambda: vars(self).pop("_loaded", None)):
            return super().ask(asked)

    def _generate(self, images: list[Image.Image], tries: Tries[R]) -> R:
        import torch

        model, processor, vocabulary = self._loaded
        asked, tokenizer, settings = tries.asked, processor.tokenizer, self._settings
        messages = asked.messages(lambda _: {"type": "image"})
        text = processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        inputs = processor(text=[text], images=images, return_tensors="pt").to(model.device)
        end_of_thought = tokenizer.get_added_vocab().get("</think>") if settings.thinks else None
        guide = _SchemaGuide(vocabulary, asked.schema, end_of_thought, tries.thinking_budget())
        sampling = tries.sampling()
        torch.manual_seed(sampling.pop("seed"))
        options = (
            sampling | {"do_sample": True} if sampling["temperature"] else {"do_sample": False}
        )
        output = model.generate(
            **inputs, **options, max_new_tokens=settings.max_tokens, logits_processor=[guide]
        )
        prompt_length = inputs["input_ids"].shape[1]
        new = output[0, prompt_length:]
        count_model_call(prompt_length, len(new))
        said = [] if guide.answer_starts is None else new[guide.answer_starts :]
        answer = tokenizer.decode(said, skip_special_tokens=True)
        return tries.read(answer, "length" if len(new) >= settings.max_tokens else "stop")
