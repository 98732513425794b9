"""Has real vLLM validate every kind of request that ccd sends. Run by `make test-vllm`."""

import json
import socket
import subprocess
import time

import httpx
import pytest

from ccd.core.progress import Progress
from ccd.core.settings import Settings
from ccd.engine.settings_file import parse_settings
from ccd.servers.processes import installed, isolated
from ccd.servers.vllm import QUIET, VERSION, vllm_command
from tests.support.mmir import World
from tests.support.qwen_servers import completion, is_trial, kind_of
from tests.support.tiny_qwen import save_qwen3_vl

KINDS = {
    "self_test",
    "describe",
    "propose",
    "check",
    "check_compare",
    "check_states",
    "caption_write",
    "caption_check",
    "caption_repair",
    "entity_mentions",
    "entity_visible",
}
COMPILE = """
import json, sys, transformers, xgrammar
from vllm.v1.structured_output.backend_xgrammar import has_xgrammar_unsupported_json_features
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer))
for schema, reply in json.load(sys.stdin):
    assert not has_xgrammar_unsupported_json_features(schema), schema
    grammar = compiler.compile_json_schema(json.dumps(schema), any_whitespace=False)
    assert xgrammar.GrammarMatcher(grammar).accept_string(json.dumps(reply)), reply
    assert not xgrammar.GrammarMatcher(grammar).accept_string('{"other": 1}')
"""


@pytest.fixture(scope="module")
def programs():
    return installed("vllm", VERSION, Progress())


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return save_qwen3_vl(tmp_path_factory.mktemp("qwen"))


def without_gpu(programs):
    return (
        isolated(programs)
        | QUIET
        | {"VLLM_TARGET_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": "", "VLLM_HOST_IP": "127.0.0.1"}
    )


@pytest.fixture(params=["Qwen/Qwen3-VL-32B-Thinking-FP8", "Qwen/Qwen3-VL-8B-Instruct"])
def sent(request, gpu_project, servers, tmp_path, cli):
    """The requests of a doctor and three builds, which between them need every kind."""

    def picky(asked):
        reply = servers.vlm.reply(asked)
        if kind_of(asked) == "caption_check" and not is_trial(asked):
            reply["1"]["fits"] = []
        if (
            kind_of(asked) == "check"
            and not is_trial(asked)
            and len(servers.vlm.of_kind("check")) == 1
        ):
            reply["image_1"] = reply["image_2"]
        if kind_of(asked) == "propose":
            extra = reply["strategies"][0] | {"aspect": "style.presentation", "query": "more"}
            reply["strategies"] = [*reply["strategies"], extra][:4]
        return completion(json.dumps(reply))

    servers.vlm.model, servers.vlm.intercept = request.param, picky
    project = gpu_project(3, vlm={"model": request.param}, strategies={"per_anchor": 4})
    (tmp_path / "corpus" / "metadata.jsonl").unlink()
    cli("doctor", project.root)
    project.build()
    project.configure(backends={"editor": "pixel"})
    project.build(until="propose")
    world = World(tmp_path / "mmir", servers.vlm).fill()
    world.project.configure(vlm={"model": request.param}, queries={"linker": "vlm"})
    world.build()
    assert {kind_of(asked) for asked in servers.vlm.requests} == KINDS
    return servers.vlm.requests


def test_vllm_accepts_our_flags_and_requests(programs, checkpoint, sent, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}"
    model = sent[0].json["model"]
    settings = parse_settings(
        Settings, {"corpus": {"path": "."}, "vlm": {"model": model, "urls": [url]}}, ""
    )
    flags = vllm_command(settings, "127.0.0.1", 1)[3:]
    command = [
        programs / "vllm",
        "launch",
        "render",
        checkpoint,
        "--served-model-name",
        model,
        *flags,
    ]
    log = tmp_path / "vllm.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, env=without_gpu(programs), stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 600
        while "startup complete" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(1)

        def render(body):
            return httpx.post(f"{url}/v1/chat/completions/render", json=body, timeout=300)

        for request in sent:
            rendered = render(request.json)
            assert rendered.status_code == 200, rendered.text
            sampling = rendered.json()["sampling_params"]
            schema = request.json["response_format"]["json_schema"]["schema"]
            assert sampling["structured_outputs"]["json"] == schema
            assert sampling["max_tokens"] == request.json["max_completion_tokens"]
        counts = [len(request.json["messages"][0]["content"]) // 2 - 1 for request in sent]
        print(f"vLLM accepted {len(sent)} requests for {model}, with up to {max(counts)} images")
        assert max(counts) == 5
        crowded = sent[counts.index(5)].json
        crowded["messages"][0]["content"] *= 2
        assert render(crowded).status_code == 400
    finally:
        server.terminate()
        server.wait()


def test_xgrammar_compiles_every_schema(programs, checkpoint, sent, servers):
    schemas = {json.dumps(r.json["response_format"]["json_schema"]["schema"]): r for r in sent}
    pairs = [
        (json.loads(schema), servers.vlm.reply(request)) for schema, request in schemas.items()
    ]

    run = subprocess.run(
        [programs / "python", "-c", COMPILE, checkpoint],
        input=json.dumps(pairs),
        env=without_gpu(programs),
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stderr
    print(f"xgrammar compiled {len(pairs)} schemas")
