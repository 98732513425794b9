"""The client of Hugging Face's Inference Providers, with its errors turned into ours."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

from PIL import Image

from ccd.backends.remote.refusals import NoImage, Refusal, connection_fault, too_slow
from ccd.core.errors import Unavailable
from ccd.core.secrets import keep_secret, secret

# Given a function that sends a request and returns its reply, it returns that reply.
Sender = Callable[[Callable[[], str]], str]
# While this thread collects an edit that it has paid for: its deadline, and the seconds allowed.
_collecting: ContextVar[tuple[float, float] | None] = ContextVar("collecting", default=None)


class HuggingFaceClient:
    """A model's name may end in `:provider`."""

    url = "https://router.huggingface.co"
    key_variable = "HF_TOKEN"

    def __init__(self, own_key_variable: str, timeout: float) -> None:
        self._own_key_variable = own_key_variable
        self._timeout = timeout

    def chat(self, fields: dict[str, Any]) -> str:
        from huggingface_hub import get_session, hf_raise_for_status

        url = f"{self.url}/v1/chat/completions"
        headers = {"Authorization": f"Bearer {self._token()}"}
        with self._explained():
            response = get_session().post(url, json=fields, headers=headers, timeout=self._timeout)
            hf_raise_for_status(response)
        return response.text

    def editor_of(self, model: str) -> str:
        """The provider that the account prefers among those that serve the model."""
        from huggingface_hub.inference._providers import get_provider_helper

        name, _, provider = model.partition(":")
        self._token()
        try:
            with self._explained():
                chosen = get_provider_helper(cast(Any, provider or None), "image-to-image", name)
                chosen._prepare_mapping_info(name)
        except ValueError as error:
            raise Unavailable(f"{str(error).rstrip('.')}; check the model's name") from None
        return chosen.provider

    def edit_image(
        self, jpeg: bytes, model: str, provider: str, fields: dict[str, Any], pay: Sender
    ) -> Image.Image:
        """`pay` gets the request that costs money. The library then collects the image."""
        from huggingface_hub import InferenceClient

        library: Any = InferenceClient(
            provider=cast(Any, provider), token=self._token(), timeout=self._timeout
        )
        post = library._inner_post

        def send(request: Any) -> str:
            with self._explained():
                return str(post(request).decode(errors="replace"))

        def pay_and_collect(request: Any, **_: object) -> bytes:
            reply = pay(lambda: send(request))
            _collecting.set((time.monotonic() + self._timeout, self._timeout))
            return reply.encode()

        # The library has no public hook between paying for an edit and waiting for it.
        library._inner_post = pay_and_collect
        _watch_the_session()
        try:
            with self._explained():
                image = library.image_to_image(jpeg, model=model.partition(":")[0], **fields)
                return cast(
                    Image.Image, image.convert("RGBA" if image.has_transparency_data else "RGB")
                )
        except (LookupError, TypeError, ValueError, OSError) as error:
            if getattr(error, "errno", None):
                raise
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
    def _explained(self) -> Iterator[None]:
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
        except (errors.InferenceTimeoutError, httpx2.TimeoutException):
            raise too_slow(self._timeout) from None
        except httpx2.TransportError as error:
            raise connection_fault(error) from None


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
        raise Refusal(
            response.status_code, response.read().decode(errors="replace"), response.headers
        )
