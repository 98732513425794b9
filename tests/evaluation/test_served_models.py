import base64
import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import ccd
from ccd.core.hashing import seed_from
from ccd.images.codec import decode
from tests.support.releases import fair_group, write_release


class Handler(BaseHTTPRequestHandler):
    """Answers as vLLM does. A caption and an image get one vector if they share a width."""

    def do_GET(self):
        self.reply(
            200, {"data": [{"id": name, "root": self.server.root} for name in self.server.models]}
        )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        content = next(turn["content"] for turn in body["messages"] if turn["role"] == "user")
        self.server.bodies.append(body)
        self.server.asked.append(content)
        if refusal := self.server.refuse(len(self.server.asked)):
            return self.reply(refusal, {"error": {"message": self.headers["Authorization"]}})
        if url := content[0].get("image_url", {}).get("url"):
            width = decode(base64.b64decode(url.partition(",")[2])).width
        elif len(content[0]["text"]) > 100 and "truncate_prompt_tokens" not in body:
            return self.reply(
                400, {"error": {"message": "This model's maximum context length is 9"}}
            )
        else:
            width = int(re.search(r"\d+|$", content[0]["text"])[0] or 0)
        vector = np.random.default_rng(seed_from(width, self.server.weights)).standard_normal(8)
        self.reply(200, {"data": [{"embedding": vector.tolist()}]})

    def reply(self, status, body):
        self.server.keys.add(self.headers["Authorization"])
        self.send_response(status if self.path.startswith("/v1/") else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture
def server():
    with Server(("127.0.0.1", 0), Handler) as server:
        server.models, server.weights, server.asked, server.keys = ["embedder"], 1, [], set()
        server.refuse, server.bodies, server.root = lambda number: None, [], None
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def release(tmp_path):
    groups = [fair_group(seed) for seed in range(3)]
    for width, shot in enumerate((shot for group in groups for shot in group), start=40):
        shot.image, shot.captions = shot.image.resize((width, 30)), [f"It is {width} wide."]
    groups[0][0].captions.append("It is 40 wide" + ", and so on" * 10)
    return write_release(tmp_path / "release", groups)


def test_a_served_model_is_scored_and_its_cut_captions_counted(release, server):
    result = ccd.evaluate(release, models=server.url)
    assert (result["model"], result["recall"]["all"]["rsum"]) == ("embedder", 600)
    assert result["truncated_captions"] == 1


def test_instructions_go_with_queries_only(release, server):
    ccd.evaluate(release, models=server.url, i2t_instruction="Caption?", t2i_instruction="Image?")
    images = [
        [part["text"] for part in parts[1:]] for parts in server.asked if "image_url" in parts[0]
    ]
    assert sorted(images) == [[]] * 6 + [["Caption?"]] * 6
    texts = {parts[0].get("text") for parts in server.asked}
    assert {"It is 41 wide.", "Image? It is 41 wide."} <= texts


def test_candidates_can_take_an_instruction(release, server):
    given = {"t2i_candidate_instruction": "Photo.", "i2t_candidate_instruction": "Caption:"}
    assert len(ccd.evaluate(release, models=server.url, **given)["instructions"]) == 2
    images = [[part["text"] for part in p[1:]] for p in server.asked if "image_url" in p[0]]
    assert sorted(images) == [[]] * 6 + [["Photo."]] * 6
    assert "Caption: It is 41 wide." in {parts[0].get("text") for parts in server.asked}


@pytest.mark.parametrize("known_by", ["name", "root", "option"])
def test_qwen3_vl_embedding_gets_its_own_prompt(release, server, known_by):
    assert "no family" in ccd.evaluate(release, models=server.url)["warnings"][0]
    server.bodies.clear()
    server.models = ["Qwen/Qwen3-VL-Embedding-2B" if known_by == "name" else "embedder"]
    server.root = "/models/qwen3_vl_embedding" if known_by == "root" else None
    model = "qwen3-vl-embedding=" * (known_by == "option") + server.url

    found = ccd.evaluate(release, models=model, t2i_instruction="Find an image")

    assert not any("no family" in warning for warning in found["warnings"])
    systems = Counter(body["messages"][0]["content"][0]["text"] for body in server.bodies)
    assert systems == {"Represent the user's input.": 15, "Find an image.": 8}
    for body in server.bodies:
        assert [turn["role"] for turn in body["messages"]] == ["system", "user"]
        assert body["add_generation_prompt"] and body["add_special_tokens"]
        assert "Find an image" not in str(body["messages"][1])


def test_a_served_gme_is_pooled_at_the_end_of_its_reply(release, server):
    ccd.evaluate(release, models=f"gme={server.url}")
    ending = {"role": "assistant", "content": [{"type": "text", "text": "<|endoftext|>"}]}
    assert all(b["messages"][-1] == ending and b["continue_final_message"] for b in server.bodies)


def test_a_served_vlm2vec_is_told_of_its_template(release, server):
    warnings = ccd.evaluate(release, models=f"vlm2vec={server.url}")["warnings"]
    assert any("vlm2vec_qwen2vl.jinja" in warning for warning in warnings)


def test_the_cache_follows_the_weights_and_not_the_address(release, server):
    first = ccd.evaluate(release, models=server.url)
    server.asked.clear()
    assert ccd.evaluate(release, models=server.url.replace("127.0.0.1", "localhost")) == first
    assert len(server.asked) == 1
    server.weights = 2
    ccd.evaluate(release, models=server.url)
    assert len(server.asked) > 13


def test_a_run_goes_on_where_the_server_failed(cli, release, server):
    server.refuse = lambda number: 503 if number > 7 else None
    run = cli("evaluate", release, "--model", server.url)
    assert run.code == 3 and "what was embedded is kept" in run.err
    server.refuse, server.asked = lambda number: None, []
    assert cli("evaluate", release, "--model", server.url).code == 0
    assert not any("image_url" in parts[0] for parts in server.asked)


def test_one_of_several_models_must_be_named(cli, release, server):
    server.models = ["first", "second"]
    assert "serves first, second" in cli("evaluate", release, "--model", server.url).err
    assert ccd.evaluate(release, models=f"{server.url}#second")["model"] == "second"


@pytest.mark.parametrize("status", [400, 401, 500])
def test_the_key_is_sent_and_never_shown(cli, release, server, monkeypatch, status):
    monkeypatch.setenv("CCD_EMBEDDINGS_API_KEY", "sesame")
    server.refuse = lambda number: status
    run = cli("evaluate", release, "--model", server.url)
    assert server.keys == {"Bearer sesame"}
    assert run.code in (2, 3) and "sesame" not in run.out + run.err


def test_no_other_secret_is_used(cli, release, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sesame")
    assert cli("evaluate", release, "--model", server.url).code == 0
    assert "Bearer sesame" not in server.keys
    run = cli("evaluate", release, "--model", server.url.replace("//", "//me:sesame@"))
    assert run.code == 2 and "sesame" not in run.err


def test_a_missing_image_stops_the_run(cli, release, server):
    missing = next(release.glob("images/*"))
    missing.unlink()
    run = cli("evaluate", release, "--model", server.url)
    assert run.code == 2 and f"Cannot use the image {missing.stem}" in run.err


def test_a_damaged_cache_is_named(cli, release, server, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "embeddings.sqlite").write_text("not a database" * 20)
    run = cli("evaluate", release, "--model", server.url)
    assert run.code == 2 and "embeddings.sqlite" in run.err
