"""A model behind vLLM's embeddings API, which takes an image as a chat message."""

import base64
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Annotated, Any

import numpy as np
import openai
from httpx import URL, InvalidURL
from PIL import Image
from pydantic import Field, TypeAdapter

from ccd.core.errors import InputError, Unavailable
from ccd.core.hashing import digest
from ccd.evaluation.models.embedder import Batch, Embedder, Mixed
from ccd.evaluation.models.families import FAMILIES, PLAIN, Family, family_of
from ccd.images.codec import encode_png

API_KEY = "CCD_EMBEDDINGS_API_KEY"
_REQUESTS_AT_ONCE = 16
_TOO_LONG = ("maximum context length", "maximum model length")
# A server may write a NaN as null.
_VECTOR = TypeAdapter(Annotated[list[float | None], Field(min_length=1)])


class _TooLong(InputError):
    """The input does not fit the model's context."""


class ServedModel(Embedder):
    """`URL#NAME` chooses among several models on one server."""

    why_no_instructions = "has a fixed prompt"
    batch_size = 64

    def __init__(self, spec: str, family: Family | None = None) -> None:
        address, _, name = spec.partition("#")
        self._url = _base_url(address)
        self._key = os.environ.get(API_KEY, "").strip()
        # Given no key, the client would send OPENAI_API_KEY to this server.
        self._client = openai.OpenAI(base_url=self._url, api_key=self._key or "none", timeout=300)
        card = self._choose(name)
        self.label = str(card["id"])
        # vLLM gives the checkpoint's own name as `root`, whatever it is served as.
        family = family or family_of(self.label, str(card.get("root") or ""))
        self._family = family or FAMILIES[PLAIN]
        self.takes_instructions = self.takes_mixed_input = self._family.takes_instructions
        if family is None:
            self.warning = (
                f"{self.label} is of no family that ccd knows by name, so each input was one user "
                f"message. If it needs another prompt, give FAMILY=URL: {', '.join(FAMILIES)}."
            )
        elif family.template:
            self.warning = f"{self.label} is scored wrongly unless served with {family.template}."
        # A served name can stand for other weights tomorrow; what they answer tells them apart.
        probe = self._embed(["A photo of a dog."], None)
        direction = np.round(probe / (np.linalg.norm(probe) or 1), 3) + 0.0
        # The probe does not show the words that go with an image.
        words = [p for p in self._family.turns([Image.Image()], None).user if isinstance(p, str)]
        self.identity = digest("served", self.label, self._family.name, direction.tolist(), words)

    def _choose(self, name: str) -> dict[str, Any]:
        with self._explained():
            listed = self._client.get("/models", cast_to=dict[str, Any])["data"]
            cards: dict[str, dict[str, Any]] = {str(card["id"]): card for card in listed}
        if name in cards or (not name and len(cards) == 1):
            return cards[name or next(iter(cards))]
        served = ", ".join(cards) or "no model"
        raise InputError(f"{self._url} serves {served}. Name one, as {self._url}#NAME.")

    def mixed(self, inputs: Sequence[Mixed], instruction: str | None) -> Batch:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return np.stack(list(threads.map(lambda p: self._embed(p, instruction), inputs)))

    def texts(self, texts: Sequence[str], instruction: str | None) -> tuple[Batch, list[bool]]:
        def embed(text: str) -> tuple[Batch, bool]:
            try:
                return self._embed([text], instruction), False
            except _TooLong:
                return self._embed([text], instruction, truncate_prompt_tokens=-1), True

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            found = list(threads.map(embed, texts))
        return np.stack([vector for vector, _ in found]), [cut for _, cut in found]

    def _chat(self, parts: Mixed, instruction: str | None) -> dict[str, Any]:
        family = self._family
        system, user = family.turns(parts, instruction)
        content = [_text(p) if isinstance(p, str) else _image(family.prepare(p)) for p in user]
        messages = [{"role": "system", "content": [_text(system)]}] if system else []
        messages.append({"role": "user", "content": content})
        if family.reply is None:
            return {"messages": messages}
        # vLLM does neither by default, and would then pool another token.
        if family.reply:
            messages.append({"role": "assistant", "content": [_text(family.reply)]})
        ending = "continue_final_message" if family.reply else "add_generation_prompt"
        return {"messages": messages, ending: True, "add_special_tokens": True}

    def _embed(self, parts: Mixed, instruction: str | None, **options: int) -> Batch:
        chat = self._chat(parts, instruction)
        body = {"model": self.label, **chat, "encoding_format": "float", **options}
        with self._explained():
            reply = self._client.post("/embeddings", cast_to=dict[str, Any], body=body)
            return np.array(_VECTOR.validate_python(reply["data"][0]["embedding"]), np.float64)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            raise self._refusal(error) from None
        except openai.APIConnectionError:
            raise Unavailable(
                f"{self._url} does not answer. Start the server and run this again; "
                "what was embedded is kept."
            ) from None
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{self._url} does not answer like vLLM's embeddings API.") from error

    def _refusal(self, error: openai.APIStatusError) -> Exception:
        said = error.message.replace(self._key, "[key]") if self._key else error.message
        answer = f"{self._url} answered: {said[:300]}"
        if error.status_code in (401, 403):
            return InputError(f"{self._url} refused the key. Put the right one in {API_KEY}.")
        if error.status_code == 429 or error.status_code >= 500:
            return Unavailable(f"{answer}. Run this again; what was embedded is kept.")
        if any(words in said for words in _TOO_LONG):
            return _TooLong(f"{answer}. Serve the model with a larger --max-model-len.")
        return InputError(f"{answer}. Is it a multimodal model, served with --runner pooling?")

    def __exit__(self, *_: object) -> None:
        self._client.close()


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _image(image: Image.Image) -> dict[str, Any]:
    url = f"data:image/png;base64,{base64.b64encode(encode_png(image)).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _base_url(address: str) -> str:
    try:
        url = URL(address)
    except InvalidURL as error:
        raise InputError("The model's URL is malformed. Write http://HOST:PORT/v1.") from error
    if url.userinfo or url.query or not url.host:
        raise InputError(f"Write the model's URL as http://HOST:PORT/v1, and any key in {API_KEY}.")
    path = url.path.rstrip("/").removesuffix("/embeddings")
    return str(url.copy_with(path=path or "/v1"))
