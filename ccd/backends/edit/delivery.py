"""Gets the image that a provider's reply holds or links to."""

import base64
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
from PIL import Image

from ccd.backends.remote.clients import THIS_MACHINE
from ccd.backends.remote.refusals import NoImage
from ccd.core.backend_settings import DownloadSettings
from ccd.core.errors import ItemFailure, Rejection
from ccd.core.retry import TransientError
from ccd.corpus.download.addresses import checked_addresses, resolve_with_system
from ccd.corpus.download.replies import read_body
from ccd.images.codec import decode


def delivered(text: str, server_url: str, limits: DownloadSettings) -> Image.Image:
    is_link = text.startswith(("http://", "https://"))
    with suppress(Rejection, ValueError, httpx.InvalidURL):
        data = _download(text, server_url, limits) if is_link else base64.b64decode(text)
        return whole_image(data)
    return whole_image(b"")


def whole_image(data: bytes) -> Image.Image:
    with suppress(Rejection):
        return decode(data, keeps_alpha=True)
    raise NoImage("the reply held no whole image")


def _download(link: str, server_url: str, limits: DownloadSettings) -> bytes:
    """The link is not shown in any message, since it is its own password."""
    server = urlsplit(server_url).hostname

    def check(request: httpx.Request) -> None:
        if request.url.host != server and not limits.allow_private_addresses:
            try:
                checked_addresses(request.url.host, resolve_with_system, allow_private=False)
            except Rejection as refusal:
                raise ItemFailure(f"the image's link is refused: {refusal}") from None

    client = httpx.Client(
        timeout=limits.timeout_seconds,
        follow_redirects=True,
        headers={"Accept-Encoding": "identity"},
        event_hooks={"request": [check]},
        trust_env=server not in THIS_MACHINE,
    )
    try:
        with client, client.stream("GET", link) as response:
            status = response.status_code
            if response.is_success:
                return read_body(response, int(limits.max_megabytes * 1e6))
    except httpx.HTTPError as error:
        raise TransientError(f"the image's link failed ({type(error).__name__})") from None
    kind = TransientError if status in (408, 429) or status >= 500 else NoImage
    raise kind(f"the image's link answered {status}")
