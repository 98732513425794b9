"""A vision-language model behind vLLM, a provider, or any OpenAI-compatible server."""

import base64
import json
import math
import threading
from functools import lru_cache
from typing import Any

from ccd.backends.protocols import Batching
from ccd.backends.remote.budget import DollarBudget
from ccd.backends.remote.clients import OpenAiClient
from ccd.backends.remote.hugging_face import HuggingFaceClient
from ccd.backends.remote.refusals import CONTENT_REFUSED, Refusal, found_in, parsed
from ccd.backends.remote.servers import Servers
from ccd.backends.vlm.chat import (
    BadReply,
    Question,
    R,
    Tries,
    chat_identity,
    self_test_question,
    within_pixels,
)
from ccd.backends.vlm.fields import ChatFields
from ccd.core.backend_settings import VlmSettings
from ccd.core.errors import PROVIDER_REMEDY, FaultCause, Rejection, Unavailable
from ccd.core.prompts import Prompts
from ccd.core.records import Picture
from ccd.core.usage import count_model_call, note_how_obtained
from ccd.images.codec import encode_jpeg, sample_image
from ccd.store.pictures import Pictures

Client = OpenAiClient | HuggingFaceClient

_KEY = "CCD_VLM_API_KEY"
_BATCH = 8
# A batch lasts as long as its slowest reply, so it takes spare batches to keep every slot full.
_SPARE_BATCHES = 3
# Fewer than any model's patch has: Qwen2-VL's is 28 by 28.
_PIXELS_PER_TOKEN = 400


class ServerChat:
    def __init__(
        self,
        settings: VlmSettings,
        pictures: Pictures,
        prompts: Prompts,
        budget: DollarBudget,
        bill_to: str | None,
        stopping: threading.Event,
    ) -> None:
        self._settings = settings
        self._pictures = pictures
        self._prompts = prompts
        self._budget = budget
        clients: list[Client] = [
            OpenAiClient(url, _KEY, settings.timeout_seconds) for url in settings.urls
        ]
        if settings.api == "huggingface":
            clients = [HuggingFaceClient(_KEY, settings.timeout_seconds, bill_to)]
        self._fields = {client.url: ChatFields(settings) for client in clients}
        is_paid = settings.dollars(1, 1) > 0
        cause = None if settings.api == "vllm" else FaultCause.PROVIDER
        remedy = PROVIDER_REMEDY if cause else "`ccd serve vllm` starts one."
        limits = (settings.concurrency, settings.retries)
        self._servers = Servers(
            "vision-language model", clients, *limits, remedy, stopping, is_paid, cause
        )
        self._data_url = lru_cache(maxsize=64)(self._encode)
        self.identity = chat_identity(settings, settings.model)
        self.batching = Batching(
            "vlm",
            _BATCH,
            math.ceil(settings.concurrency * len(clients) / _BATCH) * _SPARE_BATCHES,
            threads_per_batch=_BATCH,
            is_paid=is_paid or settings.api != "vllm",
            timeout=settings.timeout_seconds,
            max_tokens=settings.max_tokens,
        )

    def ask(self, asked: Question[R]) -> R:
        tries, messages = Tries(asked, self._settings), self.messages(asked)
        return self._servers.call(
            lambda client: self._send(client, asked, messages, tries),
            lambda client: self._probe(client, self._pictures.save(sample_image())),
            affinity=int(asked.pictures[0].blob[:8], 16),
        )

    def self_test(self, picture: Picture) -> str:
        timed, client = (
            self._servers.on_each(lambda c: self._probe(c, picture)),
            self._servers.clients[0],
        )
        try:
            return "; ".join(f"{url} kept to a schema in {took:.1f} s" for url, took in timed)
        except Unavailable as outage:
            served = client.vision_models() if isinstance(client, HuggingFaceClient) else []
            if not served or self._settings.model.partition(":")[0] in served:
                raise
            raise Unavailable(f"{outage} Its vision models are: {', '.join(served)}.") from None

    def _probe(self, client: Client, picture: Picture) -> None:
        asked = self_test_question(self._prompts, picture)
        try:
            self._send(client, asked, self.messages(asked), Tries(asked, self._settings))
        except BadReply as fault:
            if self._settings.schema_in_prompt:
                raise
            raise BadReply(
                f"it does not enforce a JSON schema: {fault}; set vlm.schema_in_prompt = true"
            ) from None

    def messages(self, asked: Question[R]) -> list[Any]:
        parts = asked.content()
        if self._settings.schema_in_prompt:
            schema = json.dumps(asked.schema_for_servers, separators=(",", ":"))
            parts.insert(-1, f"\n{self._prompts.render('schema', schema=schema)}")
        content = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image_url", "image_url": {"url": self._data_url(part)}}
            for part in parts
        ]
        return [{"role": "user", "content": content}]

    def _encode(self, picture: Picture) -> str:
        image = within_pixels(self._pictures.open(picture), self._settings.max_pixels)
        return f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(image, 92)).decode()}"

    def _send(self, client: Client, asked: Question[R], messages: list[Any], tries: Tries[R]) -> R:
        fields = self._fields[client.url]
        while True:
            sent = fields.of(asked, messages, tries.sampling())
            try:
                return self._read(self._buy(client, sent), sent, tries)
            except Refusal as refusal:
                if not fields.learn(sent, refusal):
                    raise

    def _buy(self, client: Client, sent: dict[str, Any]) -> dict[str, Any]:
        settings = self._settings
        at_most = settings.dollars(self._most_tokens_in(sent), settings.max_tokens)
        with self._budget.paying(at_most) as bill:
            reply = parsed(client.chat(sent))
            usage = [
                found_in(reply, "usage", f"{side}_tokens") for side in ("prompt", "completion")
            ]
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
        answer = tries.read(texts.get(source), finish_reason)
        if self._settings.schema_in_prompt:
            note_how_obtained("schema in the prompt")
        if (kind := found_in(sent, "response_format", "type")) != "json_schema":
            note_how_obtained("JSON mode" if kind else "no response format")
        if source != "content":
            note_how_obtained(f"read from {source}")
        return answer
