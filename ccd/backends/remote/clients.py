"""The clients of OpenAI-compatible servers and of Hugging Face, with errors turned into ours."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, cast
from urllib.parse import urlsplit

from ccd.backends.remote.refusals import (
    DeadJob,
    NoImage,
    Refusal,
    connection_fault,
    parsed,
    too_slow,
)
from ccd.core import retry
from ccd.core.environment import THIS_MACHINE
from ccd.core.errors import Unavailable
from ccd.core.providers import HUGGING_FACE
from ccd.core.secrets import keep_secret, secret
from ccd.core.usage import note_how_obtained

if TYPE_CHECKING:
    import openai
# Given a function that sends a request and returns its reply, it returns that reply.
Sender = Callable[[Callable[[], str]], str]
_RUNNING = ("starting", "processing")
# While this thread collects an edit that it has paid for: its deadline, and the seconds allowed.
_collecting: ContextVar[tuple[float, float] | None] = ContextVar("collecting", default=None)


class Client(Protocol):
    url: str
    key_variable: str


class OpenAiClient:
    def __init__(self, url: str, key_variable: str, timeout: float) -> None:
        self.url = url
        self.key_variable = key_variable
        self._timeout = timeout

    @cached_property
    def _library(self) -> "openai.OpenAI":
        import openai

        address = urlsplit(self.url)
        return openai.OpenAI(
            base_url=self.url if address.path else f"{self.url}/v1",
            # Naming a key stops the library from sending OPENAI_API_KEY to this server.
            api_key=secret(self.key_variable) or "unused",
            timeout=openai.Timeout(self._timeout, connect=10),
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=address.hostname not in THIS_MACHINE),
        )

    def chat(self, fields: dict[str, Any]) -> str:
        return self.post("/chat/completions", fields)

    def post(self, path: str, fields: dict[str, Any]) -> str:
        with self._explained():
            return self._library.post(path, body=fields, cast_to=str)

    def edit_image(self, png: bytes, prompt: str, fields: dict[str, Any]) -> str:
        with self._explained():
            edit = self._library.images.with_raw_response.edit
            return edit(
                image=("anchor.png", png, "image/png"), prompt=prompt, extra_body=fields
            ).text

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import openai

        try:
            yield
        except openai.APITimeoutError:
            raise too_slow(self._timeout) from None
        except openai.APIConnectionError as error:
            raise connection_fault(error.__cause__ or error) from None
        except openai.APIStatusError as error:
            raise Refusal(error.status_code, error.response.text, error.response.headers) from None


class HuggingFaceClient:
    """A model's name may end in `:provider`."""

    url = HUGGING_FACE
    key_variable = "HF_TOKEN"

    def __init__(self, own_key_variable: str, timeout: float, bill_to: str | None) -> None:
        self._own_key_variable, self._timeout = own_key_variable, timeout
        self._billing = {"X-HF-Bill-To": bill_to} if bill_to else {}

    def chat(self, fields: dict[str, Any]) -> str:
        return self._ask("POST", f"{self.url}/v1/chat/completions", json=fields)

    def vision_models(self) -> list[str]:
        with suppress(Exception):
            listed = parsed(self._ask("GET", f"{self.url}/v1/models"))["data"]
            return [m["id"] for m in listed if "image" in m["architecture"]["input_modalities"]]
        return []

    def _ask(self, method: str, url: str, headers: Any = None, **body: Any) -> str:
        from huggingface_hub import get_session, hf_raise_for_status

        headers = headers or {"Authorization": f"Bearer {self._token()}", **self._billing}
        with self._explained():
            reply = get_session().request(
                method, url, headers=headers, timeout=self._timeout, **body
            )
            hf_raise_for_status(reply)
        if provider := reply.headers.get("x-inference-provider"):
            note_how_obtained(f"through {provider}")
        return reply.text

    def editor_of(self, model: str) -> Any:
        """The library's helper for the provider that the account prefers for the model."""
        from huggingface_hub.inference._providers import get_provider_helper

        name, _, provider = model.partition(":")
        self._token()
        with self._explained(is_lookup=True):
            return get_provider_helper(cast(Any, provider or None), "image-to-image", name)

    def edit_image(
        self, helper: Any, jpeg: bytes, model: str, fields: dict[str, Any], pay: Sender
    ) -> bytes:
        """`pay` gets the request that costs money. The library's helper then collects the image."""
        given = {"inputs": jpeg, "parameters": fields, "model": model.partition(":")[0]}
        with self._explained(is_lookup=True):
            headers = dict(self._billing)
            order = helper.prepare_request(**given, headers=headers, api_key=self._token())
        reply = pay(lambda: self._ask("POST", order.url, order.headers, json=order.json))
        _watch_the_session()
        _collecting.set((time.monotonic() + self._timeout, self._timeout))
        try:
            job = parsed(reply)
            # The library waits a minute for Replicate, and then gives up a job that still runs.
            while helper.provider == "replicate" and job.get("status") in _RUNNING:
                time.sleep(retry.FIRST_PAUSE_SECONDS)
                job = parsed(self._ask("GET", f"{self.url}/replicate/v1/predictions/{job['id']}"))
            with self._explained():
                return cast(bytes, helper.get_response(json.dumps(job).encode(), order))
        except (LookupError, TypeError, ValueError, TimeoutError) as error:
            raise NoImage(f"the provider gave no image ({type(error).__name__}: {error})") from None
        finally:
            _collecting.set(None)

    def _token(self) -> str:
        from huggingface_hub import get_token

        # With any other key, the library would go to the provider, and hand the key to it.
        for token in (secret(self._own_key_variable), get_token()):
            if token and token.startswith("hf_"):
                return keep_secret(token)
        raise Unavailable("there is no token; set HF_TOKEN to one for Inference Providers")

    @contextmanager
    def _explained(self, *, is_lookup: bool = False) -> Iterator[None]:
        import httpx2
        from huggingface_hub import errors

        try:
            yield
        except errors.HfHubHTTPError as error:
            response = error.response
            # The Hub answers 401 for a name that it does not know.
            is_unknown = isinstance(error, errors.RepositoryNotFoundError)
            status = 404 if is_unknown else response.status_code
            raise Refusal(status, response.text, response.headers) from None
        except errors.OfflineModeIsEnabled:
            raise Unavailable("HF_HUB_OFFLINE is set") from None
        except httpx2.TimeoutException:
            raise too_slow(self._timeout) from None
        except httpx2.TransportError as error:
            raise connection_fault(error) from None
        except ValueError as error:
            if not is_lookup:
                raise
            raise Unavailable(f"{str(error).rstrip('.')}; check the model's name") from None


ModelClient = OpenAiClient | HuggingFaceClient


def _watch_the_session() -> None:
    """The library collects an edit with no time limit, and takes an error's body for the result."""
    from huggingface_hub import get_session

    for event, hook in (("request", _limit_time), ("response", _raise_refusal)):
        if hook not in (hooks := get_session().event_hooks[event]):
            hooks.append(hook)


def _limit_time(request: Any) -> None:
    if limit := _collecting.get():
        if (left := limit[0] - time.monotonic()) <= 0:
            raise too_slow(limit[1])
        request.extensions["timeout"] = dict.fromkeys(("connect", "read", "write", "pool"), left)


def _raise_refusal(response: Any) -> None:
    if _collecting.get() and response.is_error:
        if response.status_code in (403, 404, 410):
            raise NoImage(f"the image's link answered {response.status_code}")
        # fal has tried again within its queue, so the error of a completed job is final.
        if response.status_code in (500, 502) and response.url.path.split("/")[-2] == "requests":
            raise DeadJob(f"the provider's job failed ({response.status_code})")
        raise Refusal(
            response.status_code, response.read().decode(errors="replace"), response.headers
        )
