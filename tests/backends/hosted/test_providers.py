import json
import re
import shlex
import tomllib

import numpy as np
import pytest
from PIL import Image

from ccd.core.progress import Progress
from ccd.core.providers import providers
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

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_trial")]

PAGE = (REPOSITORY / "docs" / "hosted-profile.md").read_text()
RECIPES = dict(re.findall(r"^### (.+)\n((?:(?!^##).*\n)+)", PAGE, re.MULTILINE))
IN_PROMPT = "schema in the prompt"
STAND_INS = {
    "Hugging Face": (HuggingFace, IN_PROMPT),
    "DeepInfra": (DeepInfra, IN_PROMPT),
    "OpenAI": (OpenAi, IN_PROMPT),
    "OpenRouter": (OpenRouter, f"JSON mode, {IN_PROMPT}, through Novita"),
    "Alibaba Model Studio": (Alibaba, f"JSON mode, cut out of other text, {IN_PROMPT}"),
    "Ollama or LM Studio": (LmStudio, f"read from reasoning_content, {IN_PROMPT}"),
}


@pytest.mark.parametrize("record", providers(), ids=lambda record: record.name)
def test_each_providers_recipe_says_what_its_record_does(record):
    urls = {"--vlm-url": record.chat_url, "--edit-url": record.edit_url}
    stated = [f"{option} {url}" for option, url in urls.items() if url]
    for key, value in (*record.vlm.items(), *record.edit.items()):
        stated += [value] * (key == "model") + [f"${value:g}" for _ in range("price" in key)]

    assert [each for each in stated if each not in RECIPES[record.name]] == []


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
    corpus, root = write_corpus(tmp_path / "corpus", range(4)), tmp_path / "bench"
    with kind() as server:
        line = re.sub(r"https?://", f"{server.url}/", blocks["sh"].replace("\\\n", ""))
        line = line.replace("bench", str(root)).replace("captions.json", str(corpus))
        assert "sends your photos" in cli(*shlex.split(line)[1:]).out
        project = Project(root, corpus, base=tomllib.loads((root / "ccd.toml").read_text()))
        project.configure(**tomllib.loads(blocks.get("toml", "")))
        project.configure(backends={"search": []}, strategies={"per_anchor": 1})
        doctor = cli("doctor", root)
        result = project.build()

    assert (doctor.code, result.twins, result.failed, result.waiting) == (0, 4, 0, 0), doctor.out
    assert cli("verify", result.release).code == 0
    assert all(re.search("response_format|Provider returned", said) for said in server.refused)
    # DeepInfra's price goes by an edit's exact area.
    margin = 0.02 if kind is DeepInfra else 1e-6
    assert result.dollars_spent == pytest.approx(server.dollars + hub.dollars, rel=margin)
    twins = [row for row in rows_of(result) if row.anchor_id]
    assert {row.provenance.checked_by for row in twins} == {f"vlm: {server.vlm} ({how})"}


def test_a_new_workspace_shows_its_budget_and_prices(cli, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", range(10))

    said = cli("init", tmp_path / "w", "--corpus", corpus, "--profile", "hosted").out

    written = tomllib.loads((tmp_path / "w" / "ccd.toml").read_text())
    assert (written["budget"], written["edit"]["price"]) == ({"dollars": 5}, 0.03)
    assert all(words in said for words in ("to OpenRouter", "$5.00", "free Hugging Face account"))
    assert "It will cost about $1." in cli("build", tmp_path / "w", "--dry-run").out


def test_a_provider_behind_hugging_face_can_be_named(hosted, hub):
    result = hosted(hub, edit={"model": "Qwen/Qwen-Image-Edit:replicate"}).build()

    assert result.twins == sum("/replicate/" in request.path for request in hub.requests) == 2
    assert rows_of(result)[1].provenance.made_by.endswith(" at replicate")


@pytest.mark.parametrize(
    ("states", "edits", "rejected"),
    [
        ([{"status": "starting"}, {"status": "processing"}], 1, {}),
        ([{"status": "failed", "error": "NSFW content detected."}], 2, {"content_refused": 1}),
        ([{"status": "processing"}, {"status": "failed", "error": "It crashed."}], 2, {}),
    ],
    ids=["slow", "refused", "crashed"],
)
def test_replicate_is_polled_and_its_failures_are_read(hosted, hub, states, edits, rejected):
    hub.states = states
    edit = {"model": "Qwen/Qwen-Image-Edit:replicate"}

    result = hosted(hub, edit=edit, strategies={"per_anchor": 1}).build()

    assert (result.twins, hub.count("edit"), result.rejected) == (1, edits, rejected)


def test_a_job_that_never_ends_is_bought_once_and_not_polled_for_ever(hosted, hub):
    hub.intercept = lambda r: r.path.endswith("/status") and Response({"status": "IN_PROGRESS"})
    project = hosted(hub, edit={"timeout_seconds": 0.3}, strategies={"per_anchor": 1})

    first, second = project.build(), project.build()

    orders = [r for r in hub.requests if is_edit(r) and "circle" not in r.json["prompt"]]
    assert (len(orders), first.needs_another_build, second.rejected) == (1, True, {})


def test_a_dead_job_at_fal_is_refunded_and_ordered_again(hosted, hub):
    def first_is_dead(request):
        if hub.count("edit") == 1 and re.search(r"requests/\w+$", request.path):
            return Response({"detail": "Internal Server Error"}, 500)

    hub.intercept, project = first_is_dead, hosted(hub, strategies={"per_anchor": 1})

    result = project.build()

    assert (result.twins, hub.count("edit")) == (1, 2)
    assert result.dollars_spent == pytest.approx(hub.dollars - 0.03)


def test_credit_is_spoken_of_before_any_is_spent_and_an_organisation_can_pay(hosted, hub, cli):
    hub.intercept = lambda r: (
        r.method == "POST" and "x-hf-bill-to" not in r.headers and refusal(402, "No credits.")
    )
    project = hosted(hub)

    doctor = " ".join(cli("doctor", project.root).out.split())

    assert doctor.index("cannot pay for a pilot") < doctor.index("buy more at https://hugging")
    project.configure(budget={"bill_to": "a-lab"})
    assert project.build().twins == 2


def test_doctor_lists_the_routers_vision_models_where_ours_is_gone(hosted, hub, cli):
    said = cli("doctor", hosted(hub, vlm={"model": "Qwen/Retired"}).root).out

    assert f"Its vision models are: {hub.vlm}" in " ".join(said.split())


def test_too_much_in_flight_is_a_rate_limit_and_no_spent_credit(hosted, provider):
    limit = {"code": 402, "metadata": {"limit_source": "openrouter_in_flight_budget"}}
    answers = [Response({"error": limit}, 402, {"Retry-After": "0"})] * 2
    provider.intercept = lambda request: answers and answers.pop()

    assert hosted(provider).build().twins == 2


def test_qwens_editor_is_asked_for_its_working_size(hosted, provider):
    hosted(provider).build()

    assert {form_of(r)["size"] for r in provider.requests if is_edit(r)} == {"1184x896"}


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

    assert "set HF_TOKEN" in project.build().holdups[0].detail
    assert all(map(is_chat, hub.requests)) and not hub.count("edit")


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
