"""Stand-ins for hosted providers. Each refuses what its provider does, and keeps its own bill."""

import base64
import json
import re
import threading
from collections import Counter

import httpx2
import huggingface_hub
from huggingface_hub.inference._providers import _common, fal_ai
from huggingface_hub.utils._http import default_client_factory

from ccd.core.hashing import digest, draw_from
from ccd.images.codec import decode, encode_png
from tests.support.fakes import patched
from tests.support.loopback import Response, Service
from tests.support.qwen_servers import answer_to, form_of, images_of, is_trial, refusal, text_of

KEY = "hf_SecretOfTheTests0123456789"
OPENAI_CHAT = {"model", "messages", "response_format", "temperature", "top_p", "seed", "stream"}


class Refused(Exception):
    def __init__(self, status, message):
        self.response = refusal(status, message)


def require(holds, status, message):
    if not holds:
        raise Refused(status, message)


def only(fields, allowed):
    unknown = sorted(fields.keys() - allowed)
    require(not unknown, 400, f"Unknown parameter: {unknown}.")


def from_data_url(url):
    return decode(base64.b64decode(url.partition(",")[2]))


class Provider(Service):
    """It speaks OpenAI's forms, as DeepInfra does."""

    vlm, editor = "Qwen/Qwen3-VL-235B-A22B-Instruct", "Qwen/Qwen-Image-Edit"
    chat_fields = OPENAI_CHAT | {"max_tokens"}
    edit_fields = {"image", "prompt", "model", "size", "n"}
    sizes = ()
    prices = (0.3, 1.5, 0.03)
    needs_key = True
    context = 10**6
    # Pictures of the size asked for would make the tests slow.
    shrink = 4

    def __init__(self):
        self.dollars, self.sold, self.refused, self.files = 0, Counter(), [], {}
        self.after_sale = lambda kind: None
        self._lock = threading.Lock()
        super().__init__()

    def answer(self, request):
        try:
            if "/files/" in request.path:
                require("authorization" not in request.headers, 400, "Only one auth mechanism.")
                require(name := self.files.get(request.path.rpartition("/")[2]), 403, "Expired.")
                return Response(name, headers={"Content-Type": "image/png"})
            given = request.headers.get("authorization", "").removeprefix("Bearer ")
            require(given == KEY or not self.needs_key, 401, f"Incorrect API key: {given}")
            is_chat = request.path.endswith("/chat/completions")
            return Response(self.chat(request) if is_chat else self.edit(request))
        except Refused as refused:
            self.refused.append(refused.response.body["error"]["message"])
            return refused.response

    def sell(self, kind, order, dollars):
        with self._lock:
            self.dollars += dollars
            self.sold[kind, digest(order)] += 1
        self.after_sale(kind)

    def count(self, kind):
        return sum(count for (sold, _), count in self.sold.items() if sold == kind)

    def chat(self, request):
        fields = request.json
        require(fields["model"] == self.vlm, 404, "The model does not exist.")
        self.check_chat(fields)
        text = text_of(request)
        schema = json.loads(re.search(r"JSON Schema:\n(.*)", text)[1])
        seed = digest(fields["messages"])
        answer = self.worded(request, answer_to(schema, images_of(request), text, seed))
        tokens = min(len(text) // 4 + 1000 * text.count("<image>"), self.context), len(answer) // 4
        self.sell("chat", fields, (tokens[0] * self.prices[0] + tokens[1] * self.prices[1]) / 1e6)
        return {
            "choices": [{"index": 0, "message": self.message(answer), "finish_reason": "stop"}],
            "usage": {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]},
        }

    def worded(self, request, reply):
        return json.dumps(reply)

    def check_chat(self, fields):
        only(fields, self.chat_fields)

    def message(self, answer):
        return {"role": "assistant", "content": answer}

    def edit(self, request):
        require(request.path.endswith("/images/edits"), 404, "Not found.")
        only(form := form_of(request), self.edit_fields)
        png = self.draw(form["model"], decode(form["image"]), form["prompt"], form["size"])
        return {"data": [{"b64_json": base64.b64encode(png).decode()}]}

    def draw(self, model, image, prompt, size, seed=0):
        require(model == self.editor, 404, "The model does not exist.")
        require(not self.sizes or size in self.sizes, 400, f"Invalid size '{size}'.")
        width, height = map(int, size.split("x"))
        require(
            abs(image.width / image.height * height / width - 1) < 0.04, 400, "It is stretched."
        )
        edited = patched(image, prompt, seed).resize((width // self.shrink, height // self.shrink))
        self.sell("edit", (encode_png(image).hex(), prompt, seed), self.price_of(width, height))
        return encode_png(edited)

    def price_of(self, width, height):
        return self.prices[2]

    def link(self, png):
        self.files[name := digest(png.hex())] = png
        return f"{self.url}/files/{name}?signature=x"


class DeepInfra(Provider):
    prices, sizes = (0.2, 0.88, 0.025), ()

    def price_of(self, width, height):
        return self.prices[2] * width * height / 1024**2


class OpenAi(Provider):
    vlm, editor = "gpt-5.4-mini", "gpt-image-2.6-flare"
    chat_fields = OPENAI_CHAT | {"max_completion_tokens"}
    edit_fields = Provider.edit_fields | {"quality", "output_format", "background"}
    prices = (0.75, 4.5, 0.08)

    def draw(self, model, image, prompt, size, seed=0):
        width, height = map(int, size.split("x"))
        is_allowed = not (width % 16 or height % 16) and 655_360 <= width * height <= 8_294_400
        require(is_allowed and 1 / 3 <= width / height <= 3, 400, f"Invalid size '{size}'.")
        return super().draw(model, image, prompt, size, seed)

    def check_chat(self, fields):
        advice = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        require("max_tokens" not in fields, 400, advice)
        require(fields.get("temperature", 1) == 1, 400, "Unsupported value: 'temperature'.")
        super().check_chat(fields)


class OpenRouter(Provider):
    vlm, editor = "qwen/qwen3-vl-235b-a22b-instruct", "EDITOR"
    sizes = ("1024x1024", "1536x1024", "1024x1536")

    def check_chat(self, fields):
        """The provider behind it has no schemas, and its refusal comes wrapped."""
        if fields["response_format"]["type"] == "json_schema":
            raw = json.dumps({"error": {"message": "response_format json_schema is unsupported"}})
            wrapped = {"message": "Provider returned error", "code": 400}
            wrapped["metadata"] = {"raw": raw, "provider_name": "Novita"}
            refused = Refused(400, "")
            refused.response = Response({"error": wrapped}, 400)
            raise refused

    def chat(self, request):
        return super().chat(request) | {"provider": "Novita"}

    def edit(self, request):
        require(request.path.endswith("/api/v1/images"), 404, "Not found.")
        only(fields := request.json, {"model", "prompt", "input_references", "size"})
        image = from_data_url(fields["input_references"][0]["image_url"]["url"])
        png = self.draw(fields["model"], image, fields["prompt"], fields["size"])
        return {"data": [{"b64_json": base64.b64encode(png).decode()}], "usage": {"cost": 0.03}}


class Alibaba(Provider):
    vlm, editor = "qwen3.7-plus", "qwen-image-edit-plus"
    chat_fields = Provider.chat_fields | {"enable_thinking"}
    sizes, prices = (), (0.4, 1.6, 0.03)

    def check_chat(self, fields):
        is_plain = fields["response_format"]["type"] == "json_object"
        require(is_plain, 400, "This response_format type is unavailable now.")
        super().check_chat(fields)

    def message(self, answer):
        return {"role": "assistant", "content": f"Here it is:\n```json\n{answer}\n```"}

    def edit(self, request):
        require(request.path.endswith("/aigc/multimodal-generation/generation"), 404, "Not found.")
        only(fields := request.json, {"model", "input", "parameters"})
        only(options := fields["parameters"], {"n", "size", "prompt_extend", "watermark", "seed"})
        require(options["prompt_extend"] is options["watermark"] is False, 400, "Left on.")
        require(re.fullmatch(r"\d+\*\d+", options["size"]), 400, "The size is W*H.")
        image, text = fields["input"]["messages"][0]["content"]
        order = (from_data_url(image["image"]), text["text"], options["size"].replace("*", "x"))
        link = self.link(self.draw(fields["model"], *order, options["seed"]))
        return {"output": {"choices": [{"message": {"content": [{"image": link}]}}]}}


class Bookkeeper(Alibaba):
    """It lists what it is asked, by kind, and sends tiny pictures by link."""

    vlm, editor, shrink = Provider.vlm, Provider.editor, 20
    prices, checks_to_fail = Provider.prices, 0

    def __init__(self):
        self.asked = Counter()
        super().__init__()

    @property
    def settings(self):
        return {"vlm": {"urls": [self.url]}, "edit": {"url": self.url, "api": "alibaba"}}

    def check_chat(self, fields):
        pass

    def sell(self, kind, order, dollars):
        self.asked.update(["edit"] * (kind == "edit"))
        super().sell(kind, order, dollars)

    def worded(self, request, reply):
        """A check is listed once, by its first look. Trials of the checker are not listed."""
        marks = {"key_details": "propose", "flaws": "check", "images": "caption"}
        kind = next(
            (name for mark, name in (marks | {"1": "caption check"}).items() if mark in reply), None
        )
        with self._lock:
            if kind and not is_trial(request):
                self.asked[kind] += 1
                if kind == "check" and self.checks_to_fail:
                    self.checks_to_fail -= 1
                    flaw = {"seen": "a fault", "kind": "unfit", "obvious": True}
                    reply["flaws"] = [flaw | {"image": number} for number in (1, 2)]
        return json.dumps(reply)

    def message(self, answer):
        return {"role": "assistant", "content": answer}


def refuse_edits(provider, share):
    """Has its model find a flaw in that share of the edits, drawn by their pixels."""

    def worded(request, reply):
        if "flaws" in reply and not is_trial(request):
            flaw = {"seen": "a fault", "kind": "unfit", "obvious": True}
            is_refused = draw_from(sorted(images_of(request))).random() < share
            reply["flaws"] = [flaw | {"image": number} for number in (1, 2)] * is_refused
        return json.dumps(reply)

    provider.worded = worded


def is_caption_check(request):
    """Of a real group."""
    return b"Test each caption" in request.body and not is_trial(request)


class LmStudio(Provider):
    vlm, needs_key, prices = "qwen3-vl:8b-instruct", False, (0, 0, 0)

    def check_chat(self, fields):
        is_schema = fields["response_format"]["type"] == "json_schema"
        require(is_schema, 400, "'response_format.type' must be 'json_schema' or 'text'")

    def message(self, answer):
        return {"role": "assistant", "content": "", "reasoning_content": answer}


class HuggingFace(Provider):
    """The Hub's list of providers, the router, fal's queue and Replicate, on one port."""

    states = ()

    def answer(self, request):
        if not request.path.startswith("/api/models/"):
            return super().answer(request)
        if request.path != f"/api/models/{self.editor}":
            return Response({"error": "Not found"}, 401, {"X-Error-Code": "RepoNotFound"})
        live = {"status": "live", "task": "image-to-image", "providerId": "qwen/edit"}
        mapping = {"fal-ai": live, "replicate": live}
        return Response({"id": self.editor, "inferenceProviderMapping": mapping})

    def edit(self, request):
        if request.path == "/replicate/v1/models/qwen/edit/predictions":
            fields = request.json["input"]
            image = from_data_url(fields["image"])
            order = (
                image,
                fields["prompt"],
                f"{4 * image.width}x{4 * image.height}",
                fields["seed"],
            )
            name = self.link(self.draw(self.editor, *order)).rpartition("/")[2].partition("?")[0]
            return self.prediction(name)
        if request.path.startswith("/replicate/v1/predictions/"):
            return self.prediction(request.path.rpartition("/")[2])
        if request.path == "/v1/models":
            sees = {"input_modalities": ["text", "image"]}
            return {"data": [{"id": self.vlm, "architecture": sees}]}
        if request.path == "/fal-ai/qwen/edit":
            fields = request.json
            require(fields["enable_prompt_expansion"] is False, 400, "Left on.")
            size = "{width}x{height}".format(**fields["image_size"])
            order = (from_data_url(fields["image_url"]), fields["prompt"], size, fields["seed"])
            name = self.link(self.draw(self.editor, *order)).rpartition("/")[2].partition("?")[0]
            place = f"https://queue.fal.run/qwen/edit/requests/{name}"
            return {"request_id": name, "status": "IN_QUEUE", "response_url": place}
        require(request.path.startswith("/fal-ai/qwen/edit/requests/"), 404, "Not found.")
        if request.path.endswith("/status"):
            return {"status": "COMPLETED"}
        return {"images": [{"url": f"{self.url}/files/{request.path.rpartition('/')[2]}"}]}

    def prediction(self, name):
        """Replicate answers after a minute, finished or not, and a failure has a success status."""
        state = self.states.pop(0) if self.states else {"status": "succeeded"}
        done = [f"{self.url}/files/{name}"] if state["status"] == "succeeded" else None
        return {"id": name, "output": done, "error": None} | state

    def __enter__(self):
        """The library has the router's address built in, so its connections are turned here."""
        port = self.port

        class ToLoopback(httpx2.HTTPTransport):
            def handle_request(self, request):
                request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=port)
                return super().handle_request(request)

        self._interval, fal_ai._POLLING_INTERVAL = fal_ai._POLLING_INTERVAL, 0.001
        _common._fetch_inference_provider_mapping.cache_clear()
        huggingface_hub.set_client_factory(lambda: httpx2.Client(transport=ToLoopback()))
        return self

    def __exit__(self, *exception):
        fal_ai._POLLING_INTERVAL = self._interval
        huggingface_hub.set_client_factory(default_client_factory)
        self.stop()
