"""A question to a vision-language model, and the reading of its reply."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Literal, Protocol, TypeVar

from PIL import Image
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from ccd.backends.deps import BackendDeps
from ccd.backends.protocols import Backend, Identity
from ccd.core.backend_settings import VlmSettings
from ccd.core.errors import FaultCause, InputError, ItemFailure, describe_invalid
from ccd.core.hashing import seed_from
from ccd.core.prompts import Prompts
from ccd.core.records import Picture
from ccd.core.retry import TransientError, with_retries
from ccd.core.usage import current_salt, note_how_obtained, running_job
from ccd.images.codec import within_pixels

# Qwen's advice for Thinking models, which can loop when decoded greedily.
_WARM, _LIKELIEST = 0.6, {"top_p": 0.95, "top_k": 20}
_THINKING_SHARE = 0.75
_IMAGES = uuid.uuid4().hex


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


R = TypeVar("R", bound=Reply)


@dataclass(frozen=True)
class Question(Generic[R]):
    """Fixed text, then the images, then the text that varies: the order for prefix caching."""

    name: str
    instructions: str
    pictures: Sequence[Picture]
    task: str
    reply: type[R]

    def messages(self, shown: Callable[[Picture], object], note: str = "") -> list[Any]:
        """`shown` gives the part that stands for an image. `note` comes before the task."""
        parts = _said(self.instructions)
        for number, picture in enumerate(self.pictures, start=1):
            parts += [*_said(f"\nImage {number}:"), shown(picture)]
        return [{"role": "user", "content": [*parts, *_said(note, f"\n{self.task}")]}]

    @property
    def schema(self) -> dict[str, Any]:
        return self.reply.model_json_schema()

    @property
    def schema_for_servers(self) -> dict[str, Any]:
        """Lengths are checked on reading: given one, xgrammar allows no quote in a string."""
        return self.reply.model_json_schema(schema_generator=_WithoutLengths)


def _said(*texts: str) -> list[object]:
    return [{"type": "text", "text": text} for text in texts if text]


class _WithoutLengths(GenerateJsonSchema):
    def str_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": "string"}


def question(
    prompts: Prompts, name: str, pictures: Sequence[Picture], reply: type[R], **values: object
) -> Question[R]:
    # A caption must not be able to pose as one of the model's control tokens.
    text = prompts.render(name, images=_IMAGES, **values).replace("<|", "< |")
    instructions, marker, task = text.partition(_IMAGES)
    if not marker:
        raise InputError(f"The prompt {name}.j2 needs {{{{ images }}}} where the images go.")
    return Question(name, instructions.strip(), pictures, task.strip(), reply)


class BadReply(TransientError):
    def __init__(self, message: str, **about: Any) -> None:
        super().__init__(message, wait=0, **about)


@dataclass
class Tries(Generic[R]):
    """One question's tries. A cut-off, or two bad replies, is no accident: the next try differs."""

    asked: Question[R]
    _settings: VlmSettings
    _bad: int = 0
    _cut_offs: int = 0

    def sampling(self) -> dict[str, Any]:
        """The next try's `seed` and `temperature`; for a model that thinks, `top_p` and `top_k`."""
        round_ = max(0, self._bad - (not self._cut_offs))
        earlier, salt = running_job().cut_offs, current_salt()
        temperature = max(_temperature(self._settings), _WARM if round_ or earlier or salt else 0)
        seed = seed_from(self.asked.pictures, round_ + 100 * earlier, salt)
        narrowed = _LIKELIEST if temperature and self._settings.thinks else {}
        return {"temperature": temperature, "seed": seed, **narrowed}

    def thinking_budget(self) -> int:
        """The most tokens of thought, which leaves the rest of vlm.max_tokens for the answer."""
        was_cut_off = self._cut_offs or running_job().cut_offs
        return int(self._settings.max_tokens * _THINKING_SHARE / (2 if was_cut_off else 1))

    def read(self, text: str, finish_reason: str | None) -> R:
        # A sound reply ends the tries, so each counts as bad for the next.
        self._bad += 1
        if finish_reason == "length":
            self._cut_offs += 1
            most = self._settings.max_tokens
            said = f"the reply was cut off at vlm.max_tokens ({most})"
            raise BadReply(said, cause=FaultCause.MAX_TOKENS, limit=most)
        if finish_reason not in ("stop", "eos", "eos_token", None):
            raise BadReply(f"the reply ended with '{finish_reason}'")
        answer = text.strip()
        if not answer.startswith("{"):
            answer = answer.partition("</think>")[2].strip() or answer
        if not answer:
            raise BadReply("the reply was empty; check vlm.thinking and the reasoning parser")
        inner = _last_object_in(answer) or answer
        try:
            reply = self.asked.reply.model_validate_json(inner)
        except ValidationError as error:
            faults = describe_invalid(error)[:200]
            raise BadReply(f"the reply breaks its schema ({faults})") from None
        if inner != answer:
            note_how_obtained("cut out of other text")
        return reply


def _last_object_in(text: str) -> str | None:
    """A model that is not held to its schema may put a code fence or remarks around its JSON."""
    found, start = None, text.find("{")
    while start >= 0:
        end = start + 1
        with suppress(ValueError, RecursionError):
            end = json.JSONDecoder().raw_decode(text, start)[1]
            found = text[start:end]
        start = text.find("{", end)
    return found


class _Proof(Reply):
    proof: Literal["schema-7391"]


def self_test_question(prompts: Prompts, picture: Picture) -> Question[_Proof]:
    """The prompt never names the only valid answer, so only an enforced schema can give it."""
    return question(prompts, "self_test", [picture], _Proof)


def _temperature(settings: VlmSettings) -> float:
    if settings.temperature is None:
        return _WARM if settings.thinks else 0.0
    return settings.temperature


def chat_identity(settings: VlmSettings, model: str) -> Identity:
    # max_tokens is left out: a reply that it cut short is never kept.
    affecting = {"temperature": _temperature(settings), "max_pixels": settings.max_pixels}
    affecting |= settings.model_dump(include={"schema_in_prompt", "extra", "omit"})
    affecting["thinking"] = settings.thinks
    return Identity(name="vlm", table="vlm", models={"vlm": model}, settings=affecting)


class Chat(Backend, Protocol):
    def ask(self, asked: Question[R]) -> R: ...

    def self_test(self, picture: Picture) -> str: ...


class InProcessChat(ABC):
    """A `Chat` that needs no server, and so has only bad replies to try again."""

    name: str
    _deps: BackendDeps

    def ask(self, asked: Question[R]) -> R:
        settings, pictures = self._deps.settings.vlm, self._deps.pictures
        images = [within_pixels(pictures.open(p), settings.max_pixels) for p in asked.pictures]
        generate = partial(self._generate, images, Tries(asked, settings))
        try:
            return with_retries(generate, settings.retries)
        except TransientError as fault:
            raise ItemFailure(f"{self.name}: {fault}", fault.cause, fault.limit) from None

    def self_test(self, picture: Picture) -> str:
        self.ask(self_test_question(self._deps.prompts, picture))
        return f"{self.name} loaded and kept to a schema"

    @abstractmethod
    def _generate(self, images: list[Image.Image], tries: Tries[R]) -> R: ...
