"""What a model server's refusal means: whose fault it is, and whether asking again can help."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ccd.core.errors import FaultCause, ItemFailure, Rejection, Unavailable
from ccd.core.retry import TransientError, retry_after
from ccd.core.secrets import redact

CONTENT_REFUSED = "content_refused"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_CONTENT = _any_of(
    r"content[ _](filter|policy|management)|moderation|safety (system|checker)|\bnsfw\b",
    r"data_?inspection_?failed|inappropriate content|was flagged|IPInfringement",
)
_NO_CREDIT = _any_of(
    r"insufficient[ _](quota|credit|balance|funds)|arrearage|billing[ _]hard[ _]limit",
    r"exhausted balance|FreeTierOnly|key limit exceeded",
)
# Alibaba words its limit on tokens a minute just as OpenAI words spent credit, but for this link.
_ONLY_A_RATE = "#token-limit"
_BAD_KEY = _any_of(r"(invalid|incorrect)[ _-]?api[ _-]?key|api key not valid")
# Refusals that are about the server's set-up, so that every item would meet them.
_SET_UP_FAULT = _any_of(
    r"at most \d+ image|model.*(mismatch|not exist|not found)",
    r"model_not_(found|supported)|(not a valid|unknown|invalid) model",
)
_OUT_OF_MEMORY = _any_of(r"out of memory|OutOfMemory")
# OpenRouter answers 402 also where only too much is in flight at once.
_IN_FLIGHT = "openrouter_in_flight_budget"
# Stands for the status of an error that came with 200, and has no code.
_IN_THE_BODY = 520
# A gateway gave up waiting, perhaps for work that was then done and charged.
_MAYBE_CHARGED = (504, 524)


class Refusal(Exception):
    """An error as a server sent it, whichever client library met it."""

    def __init__(self, status: int, body: str, headers: Mapping[str, str] | None = None) -> None:
        self.status = status
        self.wait = retry_after(headers or {})
        self._body = redact(body)
        # Shortened only now, so that no key survives by being cut in two.
        self.said = redact(_message_in(body))[:300].rstrip(".")
        super().__init__(self.said)
        self.is_free = status not in _MAYBE_CHARGED
        # Whether the job that it is about can give no result any more.
        self.is_final = status in (400, 422, _IN_THE_BODY)
        self.is_about_form = status in (400, 422) and not _CONTENT.search(self._body)

    def meaning(self, key_variable: str, billing: str) -> Exception:
        status, said, body = self.status, self.said, self._body
        is_broke = status == 402 or (_NO_CREDIT.search(body) and _ONLY_A_RATE not in body)
        if is_broke and _IN_FLIGHT not in body:
            where = f"; buy more at {billing}" * bool(billing)
            return Unavailable(f"the account's credit is spent ({status}: {said}){where}")
        if status in (402, 429):
            return Throttled(said, self.wait)
        if _CONTENT.search(said if status >= 500 else body):
            return Rejection(CONTENT_REFUSED, said)
        if status in (401, 403) or _BAD_KEY.search(body):
            return Unavailable(f"it refuses the key ({status}: {said}); set {key_variable}")
        if status == 404 or _SET_UP_FAULT.search(body[:600]):
            remedy = "check the address and the model's name"
            return Unavailable(f"it says '{said}' ({status}); {remedy}")
        if _OUT_OF_MEMORY.search(said):
            return Unavailable("it ran out of GPU memory; lower its concurrency, or free the card")
        if status in (408, 409) or status >= 500:
            kind = TransientError if self.is_free else Fruitless
            return kind(f"the server answered {status}: {said}", self.wait)
        return ItemFailure(f"the server refused the request ({status}): {said}")


class Throttled(TransientError):
    """The server's rate limit, which is no item's fault."""


class NotConnected(TransientError):
    """No connection was made, so nothing was charged."""


class Fruitless(TransientError):
    """It gave nothing, and may have been charged."""


class DeadJob(TransientError):
    """The provider's queue has given the job up, which is final and free."""


class NoImage(Fruitless):
    """This paid reply will never give one, so the edit must be asked for again."""


def parsed(body: str) -> dict[str, Any]:
    """A reply's JSON. A router that has already sent status 200 puts its error in there."""
    try:
        reply = json.loads(redact(body))
    except ValueError as error:
        raise TransientError(f"the reply was garbled ({type(error).__name__})") from None
    if not isinstance(reply, dict):
        raise TransientError("the reply was garbled (it is no JSON object)")
    if fault := reply.get("error"):
        code = found_in(fault, "code")
        raise Refusal(code if isinstance(code, int) else _IN_THE_BODY, body)
    return reply


def too_slow(seconds: float) -> TransientError:
    said = f"there was no reply within {seconds:g} seconds"
    return Fruitless(said, cause=FaultCause.TIMEOUT, limit=seconds)


def connection_fault(error: BaseException) -> TransientError:
    kind = NotConnected if type(error).__name__ == "ConnectError" else TransientError
    return kind(f"the connection failed ({error})")


def found_in(reply: Any, *path: str | int) -> Any:
    """None where the reply has no such part."""
    with suppress(LookupError, TypeError):
        for key in path:
            reply = reply[key]
        return reply
    return None


def _message_in(body: str) -> str:
    with suppress(ValueError):
        reply = json.loads(body)
        # OpenRouter's own message for a provider's refusal is a fixed phrase.
        if raw := found_in(reply, "error", "metadata", "raw"):
            provider = found_in(reply, "error", "metadata", "provider_name") or "its provider"
            return f"{provider}: {_message_in(raw if isinstance(raw, str) else json.dumps(raw))}"
        for path in (("error", "message"), ("detail", "error"), ("message",), ("error",)):
            if isinstance(message := found_in(reply, *path), str):
                return message
    return body
