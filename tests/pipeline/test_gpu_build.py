import json
import random
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ccd.core.hashing import digest
from ccd.core.records import EditRequest
from ccd.core.taxonomy import load_taxonomy
from ccd.images.codec import decode
from ccd.pipeline.backends import TwinContext
from ccd.pipeline.propose import aspect_order
from tests.support.fakes import strategy
from tests.support.loopback import Response
from tests.support.photos import photo
from tests.support.projects import metadata_of, rows_of
from tests.support.qwen_servers import completion, edit_reply, form_of, kind_of, refusal, text_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_trial")]

KEY = "sk-not-a-real-key-4471"


def test_twenty_real_photos_reach_a_release(gpu_project, servers, sample_data, monkeypatch, cli):
    def recorded(name):
        return lambda query: json.loads((sample_data / "api" / name).read_text())

    servers.search.replies["openverse"] = recorded("openverse/search_cat.json")
    project = gpu_project(corpus=sample_data / "coco", strategies={"per_anchor": 3})
    monkeypatch.setenv("OPENVERSE_CLIENT_ID", "client")
    servers.search.intercept = lambda r: "token" in r.path and Response({"expires_in": 9999})

    build = cli("build", project.root, "--limit", 20, "--json")

    assert build.code == 0, build.err
    release = Path(json.loads(build.out)["release"])
    assert cli("verify", release).code == 0
    counts = json.loads((release / "manifest.json").read_text())["counts"]
    assert (counts["anchors"], len(counts["aspects"])) == (20, 9)
    assert min(counts["origins"]["edit"], counts["origins"]["search"]) > 0


def test_a_build_records_how_each_twin_was_made_and_what_it_cost(gpu_project, servers):
    result = gpu_project().build()

    _, *twins = rows_of(result)
    edit, found = sorted(twins, key=lambda twin: twin.origin)
    assert edit.provenance.made_by == "Qwen/Qwen-Image-Edit, 28 steps, guidance 4"
    assert edit.provenance.captioned_by == "vlm: Qwen/Qwen3-VL-32B-Thinking-FP8"
    assert (found.licence, found.creator, found.provenance.title) == (
        "CC-BY-2.0",
        "A Flickr user",
        "photo0",
    )
    manifest = json.loads(Path(result.release, "manifest.json").read_text())
    assert manifest["per_twin"]["input_tokens"] == result.per_twin.input_tokens
    assert result.per_twin.input_tokens == len(servers.vlm.requests) * 900 / 2
    assert (result.per_twin.attempts, "127.0.0.1" in json.dumps(manifest)) == (1, False)


def test_passing_faults_change_nothing_and_no_key_leaks(gpu_project, servers, monkeypatch, cli):
    for name in ("CCD_VLM_API_KEY", "CCD_EDIT_API_KEY"):
        monkeypatch.setenv(name, KEY)
    clean = gpu_project(8, "clean").build()
    tries, faults = Counter(), Counter()

    def unreliable(request):
        is_edit = request.path.endswith("edits")
        what = digest(
            request.path, request.query, form_of(request)["seed"] if is_edit else request.body
        )
        tries[what] += 1
        draw = random.Random(f"{what}{tries[what]}")
        if draw.random() >= 0.2:
            return None
        faults[kind := draw.choice(["429", "500", "slow", "cut"])] += 1
        time.sleep(4.2 * (kind == "slow"))
        if kind == "cut" and "chat" in request.path:
            return completion('{"key_details": ["a', "length")
        if kind == "cut":
            return Response(b'{"data": [', headers={"Content-Length": 999})
        return refusal(
            429 if kind == "429" else 500, f"Oops, {request.headers.get('authorization')}"
        )

    for server in vars(servers).values():
        server.intercept = unreliable
    short = {"timeout_seconds": 4}
    project = gpu_project(8, "faulty", vlm=short | {"retries": 1}, edit=short, search=short)
    results = []
    while not (results and results[-1].release) and len(results) < 8:
        results.append(project.build())

    assert len(faults) == 4
    assert metadata_of(results[-1]) == metadata_of(clean)
    assert not [
        p for p in project.root.rglob("*") if p.is_file() and KEY.encode() in p.read_bytes()
    ]


def test_a_key_that_a_server_echoes_is_not_stored_or_shown(gpu_project, servers, monkeypatch, cli):
    monkeypatch.setenv("CCD_VLM_API_KEY", KEY)
    servers.vlm.intercept = lambda r: (
        kind_of(r) == "propose" and refusal(400, r.headers["authorization"])
    )
    project = gpu_project()

    assert project.build().failed == 1

    assert "Bearer [secret]" in cli("status", project.root, "--json").out
    assert not [
        p for p in project.root.rglob("*") if p.is_file() and KEY.encode() in p.read_bytes()
    ]


def test_an_item_that_always_fails_does_not_block_the_release(gpu_project, servers):
    servers.vlm.intercept = lambda r: "number 0" in text_of(r) and refusal(500, "Engine error.")
    project = gpu_project(2)

    *_, third = (project.build() for _ in range(3))

    assert (third.rejected, third.twins, bool(third.release)) == ({"gave_up": 1}, 2, True)


def test_a_server_that_fails_everything_is_down_and_no_item_is_given_up(gpu_project, servers):
    servers.vlm.intercept = lambda request: refusal(500, "Engine is dead.")
    project = gpu_project(2)

    *_, last = (project.build() for _ in range(4))

    assert (last.waiting, last.rejected, last.server_needed) == (2, {}, "vlm")


def test_a_dead_link_moves_on_to_the_next_hit(gpu_project, servers):
    servers.search.intercept = lambda r: r.path.endswith("photo0.jpg") and Response(status=404)

    result = gpu_project().build()

    assert result.rejected == {"dead_link": 1}
    assert [r.provenance.title for r in rows_of(result) if r.origin == "search"] == ["photo1"]


def test_a_spent_quota_pauses_what_cannot_be_edited(gpu_project, servers):
    spent = Response({"detail": "Throttled."}, 429, {"X-RateLimit-Available-anon_sustained": 0})
    servers.search.intercept = lambda request: spent
    project = gpu_project(3, backends={"editor": "none"})

    result = project.build()

    assert (result.waiting, result.twins, result.needs_another_build) == (6, 0, False)
    assert len(servers.search.requests) == 1
    servers.search.intercept = lambda request: None
    assert project.build().twins == 6


def test_the_ladder_climbs_from_a_draft_to_the_papers_setting(gpu_project, servers):
    def first_two_are_bad(request):
        if len(servers.editor.requests) == 1:
            return edit_reply(Image.new("RGB", (1184, 896)))
        return len(servers.editor.requests) == 2 and edit_reply(Image.open(project_photo))

    project = gpu_project(edit={"lightning": "/on/the/server/lightning"})
    project_photo = Path(project.settings["corpus"]["path"], "0.png")
    servers.editor.intercept = first_two_are_bad

    assert project.build().rejected == {"blank": 1, "unchanged": 1}

    forms = [form_of(request) for request in servers.editor.requests]
    sent = [(f["num_inference_steps"], f["true_cfg_scale"], "lora" in f) for f in forms]
    assert sent == [("4", "1.0", True), ("28", "4.0", False), ("28", "4.0", False)]
    assert len({form["seed"] for form in forms}) == 3
    assert {form["size"] for form in forms} == {"1184x896"}


def test_the_paper_preset_makes_the_authors_one_attempt(gpu_project, servers):
    servers.editor.intercept = lambda request: edit_reply(Image.new("RGB", (1184, 896)))

    gpu_project(edit={"preset": "paper", "steps": 5, "lightning": "x"}).build()

    (form,) = map(form_of, servers.editor.requests)
    keys = ("num_inference_steps", "true_cfg_scale", "seed", "negative_prompt")
    assert [form[key] for key in keys] == ["28", "4.0", "0", " "]


@pytest.mark.parametrize(
    ("shape", "size", "padded", "working"),
    [
        ("5:4", (160, 120), (160, 128), "1152x928"),
        ("square", (121, 160), (160, 160), "1024x1024"),
        ("5:4", (150, 150), (150, 150), "1024x1024"),
    ],
)
def test_a_padded_photo_is_cropped_back_to_its_place(
    servers, gpu_project, shape, size, padded, working
):
    def unchanged(request):
        return edit_reply(decode(form_of(request)["image"]).resize(map(int, working.split("x"))))

    servers.editor.intercept = unchanged
    steps = TwinContext.of(gpu_project(edit={"pad_to": shape}).workspace).steps
    editor, pictures, original = steps.editor, steps.pictures, photo(1, size)

    edit = editor.edit(
        EditRequest(
            anchor_id="a", anchor=pictures.save(original), strategy=strategy("red"), attempt=1
        )
    )

    form = form_of(servers.editor.requests[0])
    assert (decode(form["image"]).size, form["size"]) == (padded, working)
    difference = np.asarray(pictures.decoded(edit.blob), int) - np.asarray(original)
    assert np.abs(difference).mean() < 1
    assert ("padded" in edit.made_by) == (size != padded)
    assert editor.identity.settings["pad_to"] == shape


def test_two_models_take_turns_on_one_card(gpu_project, servers, cli):
    project = gpu_project(edit={"attempts_ahead": 3}, backends={"search": []})
    project.configure(strategies={"per_anchor": 1})
    servers.editor.stop()
    assert project.build().server_needed == "editor"

    servers.vlm.stop()
    servers.editor.restart()
    assert project.build().server_needed == "vlm"
    assert "ccd serve vllm" in cli("status", project.root).out
    assert len(servers.editor.requests) == 3

    def rejects_twice(request):
        if request in servers.vlm.of_kind("check_compare")[:2]:
            return completion(json.dumps({"differences": [], "flaws": []}))

    servers.editor.stop()
    servers.vlm.restart()
    servers.vlm.intercept = rejects_twice
    result = project.build()
    assert (result.twins, result.rejected, result.server_needed) == (
        1,
        {"change_not_visible": 2},
        None,
    )


def test_an_address_or_a_pace_is_not_part_of_a_request(gpu_project, servers):
    project = gpu_project()
    project.build()
    project.configure(vlm={"urls": [servers.editor.url], "concurrency": 2}, edit={"concurrency": 9})

    again = project.build()

    assert (again.model_calls, again.new_release) == (0, False)


def test_a_photo_without_captions_is_described_first(gpu_project, tmp_path):
    project = gpu_project()
    (tmp_path / "corpus" / "metadata.jsonl").unlink()

    rows = rows_of(project.build())

    assert {(len(row.captions), row.provenance.described_by) for row in rows} == {
        (5, "vlm: Qwen/Qwen3-VL-32B-Thinking-FP8")
    }


def test_targets_bring_a_rare_aspect_forward():
    aspects = load_taxonomy()

    def share_in_first_four(targets):
        orders = [aspect_order(str(anchor), aspects, targets) for anchor in range(600)]
        return sum("scene.type" in order[:4] for order in orders) / (4 * len(orders))

    assert share_in_first_four({}) == pytest.approx(1 / 9, abs=0.02)
    assert share_in_first_four({"scene.type": 0.2}) == pytest.approx(0.2, abs=0.03)
    assert share_in_first_four({"scene.type": 0}) == 0


def test_a_dry_run_estimates_and_changes_nothing(gpu_project, servers, cli):
    project = gpu_project(4)

    def forecast(*options):
        return json.loads(cli("build", project.root, "--dry-run", "--json", *options).out)[
            "forecast"
        ]

    fresh, pilot = forecast(), forecast("--limit", "1")
    assert (fresh["new_anchors"], pilot["new_anchors"], servers.vlm.requests) == (4, 1, [])
    assert fresh["gpu_hours"] > pilot["gpu_hours"] > 0
    project.build(until="propose")
    assert (forecast()["searches"], forecast()["edits"]) == (4, round(4 * 1.6))
    assert project.build().anchors == 4
    assert (forecast()["requests"], forecast("--redo", "caption")["requests"]) == (
        0,
        4 * 2.5 + 2 * 8,
    )
    assert project.build().model_calls == 0
    assert "assumed" in cli("build", project.root, "--dry-run").out


def test_doctor_tries_each_backend_and_notices_an_ignored_schema(gpu_project, servers, cli):
    project = gpu_project()
    healthy = cli("doctor", project.root)
    assert (healthy.code, healthy.out.count("ok   ")) == (0, 7)
    assert [len(server.requests) for server in vars(servers).values()] == [2 + 37 + 20, 1, 2]
    assert text_of(servers.vlm.of_kind("caption_write")[0]).count("<image>") == 5
    assert "5 images of 1024x1024 took 900 tokens in, 100 out" in healthy.out

    servers.vlm.intercept = lambda request: completion('{"hello": "there"}')
    servers.editor.stop()
    servers.search.intercept = lambda r: r.path.startswith("/image/") and Response(status=403)
    faulty = cli("doctor", project.root)

    assert (faulty.code, faulty.out.count("FAULT")) == (1, 3)
    assert "its hits cannot be fetched" in faulty.out
    assert "does not enforce a JSON schema" in faulty.out


def test_serve_prints_its_command_and_installs_nothing_without_a_gpu(
    gpu_project, cli, monkeypatch, tmp_path
):
    project = gpu_project()
    thinking = cli("serve", "vllm", project.root, "--print").out
    project.configure(vlm={"model": "Qwen/Qwen3-VL-8B-Instruct"})
    assert "--reasoning-parser qwen3" in thinking
    assert "--host 127.0.0.1" in thinking
    assert "reasoning" not in cli("serve", "vllm", project.root, "--print").out

    assert (
        "CUDA_VISIBLE_DEVICES=1 vllm"
        in cli("serve", "vllm", project.root, "--print", "--device", 1).out
    )

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    refused = cli("serve", "vllm", project.root)
    assert (refused.code, "needs an NVIDIA GPU" in refused.err) == (2, True)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("status", [403, 429, 503])
def test_a_search_that_is_down_holds_up_no_group_that_may_be_edited(gpu_project, servers, status):
    servers.search.intercept = lambda r: Response(
        {}, status, {"Retry-After": "0" if status == 503 else "9999"}
    )
    project = gpu_project(2)

    result = project.build()
    servers.search.intercept = lambda request: None

    assert (result.twins, result.waiting, result.rejected) == (4, 0, {"search_down": 2})
    project.configure(screen={"max_drift": 0.16})
    assert metadata_of(project.build()) == metadata_of(result)


def test_google_itself_is_skipped_with_a_warning(gpu_project, cli):
    review = {"tool": "label-studio", "strategies": {"share": 0.0}}
    project = gpu_project(backends={"search": ["google"]}, review=review)
    del project.settings["search"]["google_url"]
    project.configure()

    assert not any("google" in step for step in TwinContext.of(project.workspace).steps.by_name)
    assert "Google closed its" in cli("build", project.root, "--until", "ingest").err
