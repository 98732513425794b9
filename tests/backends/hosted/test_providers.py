import json
import re
import shlex
import tomllib

import numpy as np
import pytest
from PIL import Image

from ccd.core.progress import Progress
from tests.support.loopback import Response
from tests.support.photos import write_corpus
from tests.support.projects import REPOSITORY, Project, rows_of
from tests.support.providers import (
    KEY,
    Alibaba,
    DeepInfra,
    HuggingFace,
    LmStudio,
    OpenAi,
    OpenRouter,
)
from tests.support.qwen_servers import completion, edit_reply, form_of, refusal, text_of

pytestmark = pytest.mark.slow

PAGE = (REPOSITORY / "docs" / "hosted-profile.md").read_text()
RECIPES = dict(re.findall(r"^### (.+)\n((?:(?!^##).*\n)+)", PAGE, re.MULTILINE))
IN_PROMPT = "schema in the prompt"
STAND_INS = {
    "Hugging Face": (HuggingFace, IN_PROMPT),
    "DeepInfra": (DeepInfra, IN_PROMPT),
    "OpenAI": (OpenAi, IN_PROMPT),
    "OpenRouter": (OpenRouter, IN_PROMPT),
    "Alibaba Model Studio": (Alibaba, f"JSON mode, cut out of other text, {IN_PROMPT}"),
    "Ollama or LM Studio": (LmStudio, f"read from reasoning_content, {IN_PROMPT}"),
}


def is_edit(request):
    return request.method == "POST" and "/chat/" not in request.path


def is_chat(request):
    return "/chat/" in request.path


@pytest.mark.parametrize("name", RECIPES)
def test_each_recipe_in_the_docs_reaches_a_verified_release(name, hub, cli, tmp_path):
    blocks, (kind, how) = (
        dict(re.findall(r"```(\w+)\n(.*?)```", RECIPES[name], re.S)),
        STAND_INS[name],
    )
    corpus, root = write_corpus(tmp_path / "corpus", range(12)), tmp_path / "bench"
    with kind() as server:
        line = re.sub(r"https?://", f"{server.url}/", blocks["sh"].replace("\\\n", ""))
        line = line.replace("bench", str(root)).replace("captions.json", str(corpus))
        assert "sends your photos" in cli(*shlex.split(line)[1:]).out
        project = Project(root, corpus, base=tomllib.loads((root / "ccd.toml").read_text()))
        project.configure(**tomllib.loads(blocks.get("toml", "")))
        project.configure(backends={"search": []}, strategies={"per_anchor": 1})
        doctor = cli("doctor", root)
        result = project.build()

    assert (doctor.code, result.twins, result.failed, result.waiting) == (0, 12, 0, 0), doctor.out
    assert cli("verify", result.release).code == 0
    assert all("response_format" in said for said in server.refused)
    assert result.dollars_spent == pytest.approx(server.dollars + hub.dollars)
    twins = [row for row in rows_of(result) if row.anchor_id]
    assert {row.provenance.checked_by for row in twins} == {f"vlm: {server.vlm} ({how})"}


def test_a_new_workspace_shows_its_budget_and_prices(cli, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", range(10))

    said = cli("init", tmp_path / "w", "--corpus", corpus, "--profile", "hosted").out

    written = tomllib.loads((tmp_path / "w" / "ccd.toml").read_text())
    assert (written["budget"], written["edit"]["price"]) == ({"dollars": 5}, 0.03)
    assert "Hugging Face" in said and "$5.00" in said
    assert "It will cost about $1." in cli("build", tmp_path / "w", "--dry-run").out


def test_a_provider_behind_hugging_face_can_be_named(hosted, hub):
    result = hosted(hub, edit={"model": "Qwen/Qwen-Image-Edit:replicate"}).build()

    assert result.twins == sum("/replicate/" in request.path for request in hub.requests) == 2


def test_a_photo_is_padded_to_an_allowed_size_and_cropped_back(hosted, provider):
    project = hosted(provider, edit={"sizes": ["1024x1536"]})
    anchor, *twins = rows_of(result := project.build())

    assert {form_of(r)["size"] for r in provider.requests if is_edit(r)} == {"1024x1536"}
    assert not provider.refused
    before, after = (Image.open(f"{result.release}/{row.file_name}") for row in (anchor, twins[0]))
    assert np.quantile(np.abs(np.asarray(before, int) - np.asarray(after)), 0.6) < 3
    assert twins[0].provenance.seed is None
    assert twins[0].provenance.made_by == "Qwen/Qwen-Image-Edit, padded to 1024x1536"


def test_settings_add_and_omit_fields(hosted, provider):
    provider.chat_fields, provider.edit_fields = {*provider.chat_fields, "provider"}, {"image"}
    provider.edit_fields |= {"prompt", "model", "size", "steps"}
    vlm = {"extra": {"provider": {"order": ["a"]}}, "omit": ["seed"]}

    result = hosted(provider, vlm=vlm, edit={"extra": {"steps": 30}, "omit": ["n"]}).build()

    chat, edit = (
        provider.requests[0].json,
        next(form_of(r) for r in provider.requests if is_edit(r)),
    )
    assert (result.twins, edit["steps"], chat["provider"]) == (2, "30", {"order": ["a"]})
    assert "seed" not in chat


def test_fields_that_a_model_refuses_are_dropped_once(hosted):
    with OpenAi() as server:
        server.vlm, server.editor = "a-deployment", "Qwen/Qwen-Image-Edit"
        result = hosted(server, vlm={"model": server.vlm}).build()

    assert (result.twins, len(server.refused)) == (2, 2)


def test_a_server_with_no_response_format_is_read_from_its_text(hosted, provider):
    provider.chat_fields = provider.chat_fields - {"response_format"}

    _, twin, _ = rows_of(hosted(provider).build())

    assert twin.provenance.proposed_by.endswith(f"(no response format, {IN_PROMPT})")


@pytest.mark.parametrize(
    "answer",
    [
        Response({"error": {"code": "moderation_blocked", "message": "Rejected."}}, 400),
        Response({"code": "DataInspectionFailed", "message": "Inappropriate."}, 400),
        Response({"error": {"code": 403, "message": "Your input was flagged."}}),
        edit_reply(Image.new("RGB", (384, 256))),
    ],
)
def test_a_refused_edit_rejects_only_that_attempt(hosted, provider, answer):
    answers = [answer]
    provider.intercept = lambda request: is_edit(request) and answers and answers.pop()

    result = hosted(provider, strategies={"per_anchor": 1}).build()

    assert (result.twins, result.rejected) == (1, {"content_refused": 1})


def test_fal_refuses_content_only_when_the_result_is_collected(hosted, hub):
    answers = [Response({"detail": [{"type": "content_policy_violation"}]}, 422)]
    hub.intercept = lambda r: re.search(r"requests/\w+$", r.path) and answers and answers.pop()

    result = hosted(hub, strategies={"per_anchor": 1}).build()

    assert (result.twins, result.rejected, hub.count("edit")) == (1, {"content_refused": 1}, 2)


@pytest.mark.parametrize(
    "answer",
    [
        completion(None, "content_filter"),
        Response({"choices": [{"message": {"content": None, "refusal": "I cannot."}}]}),
        Response({"error": {"code": "data_inspection_failed", "message": "No."}}, 400),
    ],
)
def test_a_refused_photo_is_asked_about_once(hosted, provider, answer):
    provider.intercept = lambda request: answer

    result = hosted(provider).build()

    assert (result.rejected, len(provider.requests)) == ({"content_refused": 1}, 1)


@pytest.mark.parametrize("part", [is_chat, is_edit])
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (refusal(401, f"Incorrect API key provided: {KEY}"), "refuses the key"),
        (refusal(400, "x/y is not a valid model ID"), "the model's name"),
        (refusal(402, "You have exceeded your monthly included credits."), "credit is spent"),
        (Response({"error": {"code": "insufficient_quota"}}, 429), "credit is spent"),
        (Response({"code": "Arrearage", "message": "Access denied."}, 400), "credit is spent"),
    ],
)
def test_a_fault_of_the_account_stops_the_backend_at_once(
    hosted, provider, cli, part, answer, cause
):
    provider.intercept = lambda request: part(request) and answer
    project = hosted(provider, 3, vlm={"concurrency": 1}, edit={"concurrency": 1})

    result = project.build()

    assert (sum(map(part, provider.requests)), result.failed, result.rejected) == (1, 0, {})
    assert result.needs_another_build and cause in result.holdups[0].detail
    assert result.dollars_spent == pytest.approx(provider.dollars)
    assert "vllm" not in cli("status", project.root).out.lower()


def test_hugging_face_names_a_missing_token_and_an_unknown_model(
    hosted, hub, monkeypatch, tmp_path
):
    project = hosted(hub, edit={"model": "Qwen/Misspelt"})
    assert "the model's name" in project.build().holdups[0].detail

    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "none"))
    monkeypatch.setenv("CCD_EDIT_API_KEY", "sk-of-another-provider")
    hub.requests.clear()

    assert ("set HF_TOKEN" in project.build().holdups[0].detail, hub.requests) == (True, [])


def test_the_hugging_face_token_goes_to_no_other_server(hosted, provider, monkeypatch):
    monkeypatch.delenv("CCD_VLM_API_KEY")

    hosted(provider).build()

    assert [r.headers["authorization"] for r in provider.requests] == ["Bearer unused"]


@pytest.mark.parametrize("status", [200, 400, 401, 402, 429, 500])
def test_a_key_that_is_echoed_is_written_nowhere(hosted, provider, cli, status, monkeypatch):
    def echo(request):
        if status == 200 and is_chat(request):
            reply = json.dumps(provider.answer(request).body)
            return Response(reply.replace("A scene", f"A {KEY}").encode())
        # The first ends where a message is cut short.
        said = f"{'x' * 280}{KEY} and {KEY}"
        return is_edit(request) and Response({"error": {"message": said}}, status)

    shown, provider.intercept = [], echo
    monkeypatch.setattr(Progress, "say", lambda self, text: shown.append(text))
    monkeypatch.setattr("ccd.backends.remote.pace._PATIENCE", 50)
    project = hosted(provider)
    project.build()

    for command in (["status"], ["status", "--json"], ["why", "0.png"], ["doctor"]):
        ran = cli(command[0], project.root, *command[1:])
        shown += [ran.out, ran.err]
    stored = [path.read_bytes() for path in project.root.rglob("*") if path.is_file()]
    assert "[secret]" in "".join(shown)
    assert KEY[:12] not in "".join(shown) and KEY[:12].encode() not in b"".join(stored)


@pytest.mark.parametrize("says_so", [False, True])
def test_doctor_finds_a_context_too_short_for_a_group(hosted, provider, cli, says_so):
    provider.context = 4096
    too_long = refusal(400, "The number of tokens is greater than the context length.")
    provider.intercept = lambda r: (
        says_so and is_chat(r) and text_of(r).count("<image>") > 3 and too_long
    )

    ran = cli("doctor", hosted(provider).root)

    assert ran.code == 1
    assert re.search(r"FAULT large group.*context is too short", " ".join(ran.out.split()))
