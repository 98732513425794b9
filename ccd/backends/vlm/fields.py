"""The fields of a chat request, less those that a server has said it does not take."""

import re
from typing import Any

from ccd.backends.remote.refusals import Refusal
from ccd.backends.vlm.chat import TOP_K, TOP_P, Question, R, Sampling
from ccd.core.backend_settings import VlmSettings

_OPENAI_REASONING = re.compile(r"gpt-([5-9]|\d\d)|o\d")
_FORMATS = re.compile(r"response_format|json[ _](schema|object|mode)|structured output", re.I)
_TOO_LONG = re.compile(r"context|too large", re.I)


class ChatFields:
    """One for each server, which learns from its refusals."""

    def __init__(self, settings: VlmSettings) -> None:
        self._settings = settings
        self._refused: set[str] = set()
        if settings.api != "vllm" and _OPENAI_REASONING.match(settings.model):
            self._refused |= {"temperature", "top_p", "max_tokens"}

    def of(self, asked: Question[R], messages: list[Any], sampling: Sampling) -> dict[str, Any]:
        settings = self._settings
        schema = {"name": asked.name, "schema": asked.schema_for_servers, "strict": True}
        # Servers that do not know the newer name ignore it, and would then have no limit.
        has_new_name = settings.api == "vllm" or "max_tokens" in self._refused
        fields = {
            "model": settings.model,
            "messages": messages,
            "response_format": {"type": "json_object"}
            if "json_schema" in self._refused
            else {"type": "json_schema", "json_schema": schema},
            "max_completion_tokens" if has_new_name else "max_tokens": settings.max_tokens,
            "temperature": sampling.temperature,
            "seed": sampling.seed,
            **({"top_p": TOP_P} if settings.thinks and sampling.temperature else {}),
            **(self._for_vllm(sampling) if settings.api == "vllm" else {}),
        }
        return settings.adjusted({k: v for k, v in fields.items() if k not in self._refused})

    def _for_vllm(self, sampling: Sampling) -> dict[str, Any]:
        if self._settings.thinks:
            budget = {"thinking_token_budget": sampling.thinking_budget}
            return budget | ({"top_k": TOP_K} if sampling.temperature else {})
        # Unless told so, vLLM's qwen3 parser takes all output for thought, unconstrained.
        is_qwen = "qwen" in self._settings.model.lower()
        return {"chat_template_kwargs": {"enable_thinking": False}} if is_qwen else {}

    def learn(self, sent: dict[str, Any], refusal: Refusal) -> bool:
        """Whether it named a field that the next request will do without."""
        settings, said = self._settings, refusal.said
        if settings.api == "vllm" or not refusal.is_about_form:
            return False
        ours = sent.keys() - settings.extra.keys()
        named = {name for name in ours & {"temperature", "top_p", "seed"} if name in said}
        if "max_tokens" in ours and "max_completion_tokens" in said and not _TOO_LONG.search(said):
            named.add("max_tokens")
        if "response_format" in ours and settings.schema_in_prompt and _FORMATS.search(said):
            named.add(
                "json_schema" if "json_schema" in sent["response_format"] else "response_format"
            )
        self._refused |= named
        return bool(named)
