"""A vision-language model behind vLLM, a provider, or any OpenAI-compatible server."""

import json
import math
import re
from functools import lru_cache
from typing import Any

from ccd.backends.deps import BackendDeps
from ccd.backends.protocols import Batching
from ccd.backends.remote.clients import HuggingFaceClient, ModelClient, OpenAiClient
from ccd.backends.remote.refusals import CONTENT_REFUSED, Refusal, found_in, parsed
from ccd.backends.remote.servers import Servers
from ccd.backends.vlm.chat import BadReply, Question, R, Tries, chat_identity, self_test_question
from ccd.core.backend_settings import VlmSettings
from ccd.core.errors import PROVIDER_REMEDY, FaultCause, Rejection, Unavailable
from ccd.core.records import Picture
from ccd.core.usage import count_model_call, note_how_obtained
from ccd.images.codec import data_url, encode_jpeg, sample_image, within_pixels

_KEY = "CCD_VLM_API_KEY"
_TOKENS = ("prompt_tokens", "completion_tokens")
_BATCH = 8
# A batch lasts as long as its slowest reply, so it takes spare batches to keep every slot full.
_SPARE_BATCHES = 3
# Fewer than any model's patch has: Qwen2-VL's is 28 by 28.
_PIXELS_PER_TOKEN = 400
_OPENAI_REASONING = re.compile(r"gpt-([5-9]|\d\d)|o\d")
_FORMATS = re.compile(r"response_format|json[ _](schema|object|mode)|structured output", re.I)
_TOO_LONG = re.compile(r"context|too large", re.I)


class ChatFields:
    """The fields of a request to one server, less those that it has said it does not take."""

    def __init__(self, settings: VlmSettings) -> None:
        self._settings = settings
        self._refused = set() if settings.api == "vllm" else {"top_k"}
        if settings.api != "vllm" and _OPENAI_REASONING.match(settings.model):
            self._refused |= {"temperature", "top_p", "max_tokens"}

    def of(self, tries: Tries[R], messages: list[Any]) -> dict[str, Any]:
        settings, asked = self._settings, tries.asked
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
            **tries.sampling(),
            **(self._for_vllm(tries) if settings.api == "vllm" else {}),
        }
        return settings.adjusted({k: v for k, v in fields.items() if k not in self._refused})

    def _for_vllm(self, tries: Tries[R]) -> dict[str, Any]:
        if self._settings.thinks:
            return {"thinking_token_budget": tries.thinking_budget()}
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
            has_schema = "json_schema" in sent["response_format"]
            named.add("json_schema" if has_schema else "response_format")
        self._refused |= named
        return bool(named)


class ServerChat:
    def __init__(self, deps: BackendDeps) -> None:
        self._deps, self._settings = deps, (settings := deps.settings.vlm)
        timeout = settings.timeout_seconds
        clients: list[ModelClient] = [OpenAiClient(url, _KEY, timeout) for url in settings.urls]
        if settings.api == "huggingface":
            clients = [HuggingFaceClient(_KEY, timeout, deps.settings.budget.bill_to)]
        self._fields = {client.url: ChatFields(settings) for client in clients}
        is_paid = settings.dollars(1, 1) > 0
        cause = None if settings.api == "vllm" else FaultCause.PROVIDER
        remedy = PROVIDER_REMEDY if cause else "`ccd serve vllm` starts one."
        limits = (settings.concurrency, settings.retries)
        self._servers = Servers(
            "vision-language model", clients, *limits, remedy, deps.stopping, is_paid, cause
        )
        self._shown = lru_cache(maxsize=64)(self._encode)
        self.identity = chat_identity(settings, settings.model)
        self.batching = Batching(
            "vlm",
            _BATCH,
            math.ceil(settings.concurrency * len(clients) / _BATCH) * _SPARE_BATCHES,
            threads_per_batch=_BATCH,
            is_paid=is_paid or settings.api != "vllm",
            timeout=timeout,
            max_tokens=settings.max_tokens,
        )

    def ask(self, asked: Question[R]) -> R:
        tries, messages = Tries(asked, self._settings), self._messages(asked)
        return self._servers.call(
            lambda client: self._send(client, messages, tries),
            lambda client: self._probe(client, self._deps.pictures.save(sample_image())),
            affinity=int(asked.pictures[0].blob[:8], 16),
        )

    def self_test(self, picture: Picture) -> str:
        timed = self._servers.on_each(lambda each: self._probe(each, picture))
        client = self._servers.clients[0]
        try:
            return "; ".join(f"{url} kept to a schema in {took:.1f} s" for url, took in timed)
        except Unavailable as outage:
            served = client.vision_models() if isinstance(client, HuggingFaceClient) else []
            if not served or self._settings.model.partition(":")[0] in served:
                raise
            raise Unavailable(f"{outage} Its vision models are: {', '.join(served)}.") from None

    def _probe(self, client: ModelClient, picture: Picture) -> None:
        asked = self_test_question(self._deps.prompts, picture)
        try:
            self._send(client, self._messages(asked), Tries(asked, self._settings))
        except BadReply as fault:
            if self._settings.schema_in_prompt:
                raise
            raise BadReply(
                f"it does not enforce a JSON schema: {fault}; set vlm.schema_in_prompt = true"
            ) from None

    def _messages(self, asked: Question[R]) -> list[Any]:
        if not self._settings.schema_in_prompt:
            return asked.messages(self._shown)
        schema = json.dumps(asked.schema_for_servers, separators=(",", ":"))
        note = self._deps.prompts.render("schema", schema=schema)
        return asked.messages(self._shown, f"\n{note}")

    def _encode(self, picture: Picture) -> object:
        """vLLM refuses a pixel limit in the request, so images are scaled before they are sent."""
        image = within_pixels(self._deps.pictures.open(picture), self._settings.max_pixels)
        return {"type": "image_url", "image_url": {"url": data_url(encode_jpeg(image, 92), "jpeg")}}

    def _send(self, client: ModelClient, messages: list[Any], tries: Tries[R]) -> R:
        fields = self._fields[client.url]
        while True:
            sent = fields.of(tries, messages)
            try:
                return self._read(self._buy(client, sent), sent, tries)
            except Refusal as refusal:
                if not fields.learn(sent, refusal):
                    raise

    def _buy(self, client: ModelClient, sent: dict[str, Any]) -> dict[str, Any]:
        settings = self._settings
        at_most = settings.dollars(self._most_tokens_in(sent), settings.max_tokens)
        with self._deps.budget.paying(at_most) as bill:
            reply = parsed(client.chat(sent))
            usage = (found_in(reply, "usage", key) for key in _TOKENS)
            tokens = [count for count in usage if isinstance(count, int)]
            if len(tokens) == 2 and tokens[0]:
                bill.dollars = settings.dollars(*tokens)
            bill.take_stated_cost(reply)
        count_model_call(*tokens)
        if isinstance(provider := reply.get("provider"), str):
            note_how_obtained(f"through {provider}")
        return reply

    def _most_tokens_in(self, sent: dict[str, Any]) -> int:
        """No token is shorter than a byte."""
        per_image = self._settings.max_pixels // _PIXELS_PER_TOKEN
        parts = sent["messages"][0]["content"]
        sizes = (len(part["text"].encode()) if "text" in part else per_image for part in parts)
        return sum(sizes) + len(json.dumps(sent.get("response_format")))

    def _read(self, reply: dict[str, Any], sent: dict[str, Any], tries: Tries[R]) -> R:
        message = found_in(reply, "choices", 0, "message")
        finish_reason = found_in(reply, "choices", 0, "finish_reason")
        if finish_reason == "content_filter" or found_in(message, "refusal"):
            raise Rejection(CONTENT_REFUSED, str(found_in(message, "refusal") or "it was filtered"))
        if not message or not isinstance(message, dict):
            raise BadReply("the reply held no answer")
        if isinstance(parts := message.get("content"), list):
            said = (part.get("text") for part in parts if found_in(part, "type") == "text")
            message["content"] = "".join(text for text in said if isinstance(text, str))
        texts = {
            name: text
            for name in ("content", "reasoning_content", "reasoning")
            if isinstance(text := message.get(name), str)
            and (text.strip() if name == "content" else "{" in text)
        }
        source = next(iter(texts), "content")
        answer = tries.read(texts.get(source, ""), finish_reason)
        if self._settings.schema_in_prompt:
            note_how_obtained("schema in the prompt")
        if (kind := found_in(sent, "response_format", "type")) != "json_schema":
            note_how_obtained("JSON mode" if kind else "no response format")
        if source != "content":
            note_how_obtained(f"read from {source}")
        return answer
