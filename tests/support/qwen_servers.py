"""Stand-ins for vLLM and vllm-omni that keep their documented contracts."""

import base64
import email
import email.policy
import json
import re

from ccd.core.hashing import digest
from ccd.images.codec import decode, encode_png
from tests.support import seeing
from tests.support.fakes import patched
from tests.support.loopback import Response, Service


def completion(content, finish_reason="stop"):
    message = {"role": "assistant", "content": content, "reasoning": "Let me look."}
    return Response(
        {
            "id": "chat",
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000},
        }
    )


def refusal(status, message):
    return Response({"error": {"message": message, "code": status}}, status)


def kind_of(request):
    return request.json["response_format"]["json_schema"]["name"]


def text_of(request):
    return "".join(part.get("text", "<image>") for part in request.json["messages"][0]["content"])


def images_of(request):
    parts = request.json["messages"][0]["content"]
    return [part["image_url"]["url"] for part in parts if "image_url" in part]


def is_trial(request):
    """Whether it is a drawn case with a known answer."""
    return all(map(seeing.shapes_in, images_of(request)))


def filled(schema, root, seed):
    """A value that satisfies the schema and depends only on the seed."""
    if "$ref" in schema:
        return filled(root["$defs"][schema["$ref"].rpartition("/")[2]], root, seed)
    if "const" in schema or "enum" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    match schema["type"]:
        case "object":
            return {k: filled(v, root, (seed, k)) for k, v in schema["properties"].items()}
        case "array":
            return [
                filled(schema["items"], root, (seed, n)) for n in range(schema.get("minItems", 0))
            ]
        case "integer":
            return schema["maximum"]
        case "boolean":
            return True
    return f"A scene with detail {digest(seed)[:8]}."


def answer_to(schema, urls, text, seed):
    reply = filled(schema, schema, seed)
    # A provider that is told the schema in the prompt gets no name for it.
    kind = schema["title"]
    if kind == "FirstLook":
        return seeing.compare(urls)
    if kind in ("Choice", "Fits"):
        return (seeing.choose if kind == "Choice" else seeing.match)(urls, text)
    if kind == "States":
        reply["before"] += f" {seeing.tag_of(urls[0])}"
    if kind == "Group":
        for image, url in zip(reply["images"], urls, strict=True):
            image["captions"] = [f"{c[:-1]} in {seeing.tag_of(url)}." for c in image["captions"]]
    if kind == "Proposal":
        strategy = schema["$defs"]["PlannedStrategy"]
        method = strategy["properties"]["method"]
        methods = method.get("enum") or [method["const"]]
        aspects = re.findall(r"[a-z]+\.[a-z]+", text.splitlines()[-1])
        reply["strategies"] = [
            filled(strategy, schema, (seed, n))
            | {"before": f"thing {n} as it is in {seeing.tag_of(urls[0])}"}
            | {"aspect": aspect, "method": methods[n % len(methods)]}
            for n, aspect in enumerate(
                aspects[: min(3, schema["properties"]["strategies"]["maxItems"])]
            )
        ]
        reply["allows"] = aspects
    return reply


class VlmServer(Service):
    model = "Qwen/Qwen3-VL-32B-Thinking-FP8"

    def answer(self, request):
        if request.path != "/v1/chat/completions" or request.json["model"] != self.model:
            return refusal(404, "The model does not exist.")
        return completion(json.dumps(self.reply(request)))

    def reply(self, request):
        schema = request.json["response_format"]["json_schema"]["schema"]
        seed = digest(request.json["messages"])
        return answer_to(schema, images_of(request), text_of(request), seed)

    def of_kind(self, kind):
        """Without the trials of the checker."""
        return [r for r in self.requests if kind_of(r) == kind and not is_trial(r)]


def form_of(request):
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + request.body, policy=email.policy.HTTP).iter_parts()
    form = {
        p.get_param("name", header="content-disposition"): p.get_payload(decode=True) for p in parts
    }
    return {name: value if name == "image" else value.decode() for name, value in form.items()}


def edit_reply(image):
    return Response(
        {"created": 0, "data": [{"b64_json": base64.b64encode(encode_png(image)).decode()}]}
    )


class EditServer(Service):
    def answer(self, request):
        form = form_of(request)
        if request.path != "/v1/images/edits" or "image" not in form:
            return refusal(422, "An image is required.")
        if form["model"] != "Qwen/Qwen-Image-Edit" or form["response_format"] != "b64_json":
            return refusal(400, "Model mismatch.")
        edited = patched(decode(form["image"]), form["prompt"], form["seed"])
        return edit_reply(edited.resize(tuple(map(int, form["size"].split("x")))))
