"""The client of a server that speaks OpenAI's forms, with its errors turned into ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import urlsplit

from ccd.backends.remote.refusals import Refusal, connection_fault, too_slow
from ccd.core.environment import THIS_MACHINE
from ccd.core.secrets import secret

if TYPE_CHECKING:
    import openai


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
