"""A chat server that leaves each request in a folder, for any model or person to answer.

A request is `KIND/ID.txt`, which names its images and ends with the reply's JSON Schema. It is
answered once `KIND/ID.json` exists. Replies stay, so a run can be repeated without asking again.
Whoever answers `check_compare`, `check` and `caption_check` must not see the other kinds, which
tell which image is the anchor.
"""

import base64
import json
import time
from contextlib import suppress
from pathlib import Path

from transformers import AutoTokenizer

from ccd.backends.models.loading import ModelSource
from ccd.core.backend_settings import ModelSettings
from ccd.core.files import write_atomically
from ccd.core.hashing import digest, sha256
from ccd.images.codec import decode, encode_png
from tests.support.loopback import Request, Response, Service
from tests.support.qwen_servers import completion, kind_of


class Mailbox(Service):
    """It counts an image as Qwen3-VL does. SmolVLM's tokenizer stands in for Qwen's."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tokenizer = ModelSource(ModelSettings().questioner).load(AutoTokenizer)
        super().__init__()

    def answer(self, request: Request) -> Response:
        text, tokens = "", 0
        for part in request.json["messages"][0]["content"]:
            if "text" in part:
                text, tokens = text + part["text"], tokens + self._count(part["text"])
                continue
            data = base64.b64decode(part["image_url"]["url"].partition(",")[2])
            path, image = self._folder / "images" / f"{sha256(data)[:10]}.png", decode(data)
            write_atomically(path, encode_png(image))
            width, height = image.size
            text, tokens = f"{text} [{path}]", tokens + width * height // 32**2 + 2
        schema = json.dumps(request.json["response_format"]["json_schema"]["schema"])
        asked = self._folder / kind_of(request) / f"{digest(request.json)[:10]}.txt"
        write_atomically(asked, f"{text}\n\nJSON Schema of the reply: {schema}\n".encode())
        while True:
            with suppress(FileNotFoundError, ValueError):
                reply = json.dumps(json.loads(asked.with_suffix(".json").read_bytes()))
                break
            time.sleep(0.2)
        response = completion(reply)
        response.body["usage"] = {"prompt_tokens": tokens, "completion_tokens": self._count(reply)}
        return response

    def _count(self, text: str) -> int:
        return len(self._tokenizer.encode(text))
